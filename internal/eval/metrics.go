// Package eval answers one question: how well does each way of searching rank this collection, and at what cost?
package eval

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// A Hit is a ranked document. Its score is a float32, as the engines' and trec_eval's are.
type Hit struct {
	ID    string  `json:"id"`
	Score float32 `json:"score"`
}

// sortHits orders hits as trec_eval does: by falling score, and equal scores by falling id.
func sortHits(hits []Hit) {
	slices.SortFunc(hits, func(a, b Hit) int {
		if a.Score != b.Score {
			return cmp.Compare(b.Score, a.Score)
		}
		return strings.Compare(b.ID, a.ID)
	})
}

const (
	// pageSize is how many hits a searcher looks at: the cut-off of nDCG and of every comparison of rankings.
	pageSize    = 10
	recallDepth = 100
)

// Metrics are trec_eval's ndcg_cut_10, recip_rank, recall_100 and map, of one query or as a mean over queries.
type Metrics struct {
	NDCG   float64 `json:"ndcg@10"`
	MRR    float64 `json:"mrr"`
	Recall float64 `json:"recall@100"`
	MAP    float64 `json:"map"`
}

// Named returns the metric with the given JSON name.
func (m Metrics) Named(name string) (float64, error) {
	value, ok := map[string]float64{"ndcg@10": m.NDCG, "mrr": m.MRR, "recall@100": m.Recall, "map": m.MAP}[name]
	if !ok {
		return 0, fmt.Errorf("unknown metric %q, want ndcg@10, mrr, recall@100 or map", name)
	}
	return value, nil
}

// measure scores one query's sorted hits against its grades. A document's gain is its grade.
func measure(hits []Hit, grades map[string]int) Metrics {
	best := slices.DeleteFunc(slices.Sorted(maps.Values(grades)), func(grade int) bool { return grade <= 0 })
	if len(best) == 0 {
		return Metrics{}
	}
	slices.Reverse(best)
	ideal := 0.0
	for i, grade := range best[:min(len(best), pageSize)] {
		ideal += discounted(grade, i)
	}
	var m Metrics
	relevant, found := float64(len(best)), 0.0
	for i, hit := range hits {
		grade := grades[hit.ID]
		if grade <= 0 {
			continue
		}
		found++
		m.MRR = max(m.MRR, 1/float64(i+1))
		m.MAP += found / float64(i+1) / relevant
		if i < recallDepth {
			m.Recall = found / relevant
		}
		if i < pageSize {
			m.NDCG += discounted(grade, i) / ideal
		}
	}
	return m
}

func discounted(grade, place int) float64 { return float64(grade) / math.Log2(float64(place+2)) }

// meanOf returns the mean of f over items, or 0 for none.
func meanOf[T any](items []T, f func(T) float64) float64 {
	sum := 0.0
	for _, item := range items {
		sum += f(item)
	}
	return sum / float64(max(len(items), 1))
}

// overlap returns the share of two first pages that is on both. Two empty pages agree.
func overlap(a, b []Hit) float64 {
	if len(a) == 0 && len(b) == 0 {
		return 1
	}
	shared := 0
	for _, hit := range a {
		if slices.ContainsFunc(b, func(other Hit) bool { return other.ID == hit.ID }) {
			shared++
		}
	}
	return float64(shared) / float64(max(len(a), len(b)))
}
