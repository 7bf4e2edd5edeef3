package parity

import (
	"context"
	"fmt"
	"slices"

	"spladecar/compare"
	"spladecar/internal/parity/model"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

// causeOrder lists each cause before those that follow from it.
var causeOrder = []string{
	report.CauseTokens, compare.FactorFreq, report.CauseNorms, compare.FactorLength, compare.FactorDocFreq, compare.FactorDocs,
	compare.FactorAvgLength, compare.FactorIDF, compare.FactorK1, compare.FactorB, compare.FactorLegacy,
	compare.FactorWeight, compare.FactorBoost,
}

// diagnose has the engine explain a document, and records the first factor in which it departs from the reference.
func (r *run) diagnose(ctx context.Context, t *trial, check string, doc scored, engineScore string) error {
	if !r.report.WantsExample(r.index.label, check) {
		return nil
	}
	key := r.docs.keys[doc.shard][doc.doc]
	parts := t.query.Parts(r.docs.shards[doc.shard], r.stats.on(int(doc.shard), t.dfs), int(doc.doc))
	together, apart, err := r.explain(ctx, t, key, parts)
	if err != nil {
		return err
	}
	d := report.Difference{Cause: report.CauseScore, Engine: engineScore, Reference: doc.String()}
	if check == report.Ranking {
		d.Cause = report.CauseRanking
	}
	if found := factorDifferences(t, parts, together, apart); len(found) > 0 {
		d = slices.MinFunc(found, byCause)
		d.Scores = fmt.Sprintf("score: engine %s, reference %s", engineScore, doc)
	}
	d.Check, d.Query, d.Document = check, t.label, key.ID
	r.differ(d)
	return nil
}

func byCause(a, b report.Difference) int {
	return slices.Index(causeOrder, a.Cause) - slices.Index(causeOrder, b.Cause)
}

// explain returns the engine's leaves for a document under the trial's query, and under a query for each part alone.
// The second shows what the document holds also where the whole query does not match it.
func (r *run) explain(ctx context.Context, t *trial, key snapshot.Key, parts []model.Part) (together, apart []compare.Explanation, err error) {
	alone := []any{object{"match_none": object{}}}
	for _, part := range parts {
		alone = append(alone, part.Leaf.Alone)
	}
	var searches []snapshot.Search
	for _, should := range []any{t.dsl, alone} {
		query := object{"bool": object{"filter": snapshot.IDs(key.ID), "should": should}}
		searches = append(searches, snapshot.Search{Query: query, Size: r.index.Shards, DFS: t.dfs, Explain: true})
	}
	var leaves [2][]compare.Explanation
	err = r.snap.Search(ctx, searches, func(i int, answer snapshot.Answer) {
		for _, hit := range answer.Hits {
			if hit.Key == key {
				leaves[i] = hit.Explanation.Leaves()
			}
		}
	})
	return leaves[0], leaves[1], err
}

func factorDifferences(t *trial, parts []model.Part, together, apart []compare.Explanation) []report.Difference {
	var found []report.Difference
	for _, leaf := range together {
		if !slices.ContainsFunc(parts, func(p model.Part) bool { return p.Name == leaf.Name }) && !insideFilter(t, leaf) {
			found = append(found, presence(leaf, true))
		}
	}
	for _, part := range parts {
		isPart := func(leaf compare.Explanation) bool { return leaf.Name == part.Name }
		if i := slices.IndexFunc(together, isPart); i >= 0 {
			found = append(found, closest(together[i], parts, true)...)
		} else if i := slices.IndexFunc(apart, isPart); i >= 0 {
			found = append(found, closest(apart[i], parts, false)...)
		} else if len(part.Details) > 0 || part.Leaf.Field.Kind == schema.Features {
			found = append(found, presence(part.Explanation, false))
		}
	}
	return found
}

// insideFilter reports whether a leaf that the model does not know may belong to a filter that it left to the engine.
func insideFilter(t *trial, leaf compare.Explanation) bool {
	for own := range t.query.Leaves() {
		if own.String() == leaf.Name {
			return false
		}
	}
	return len(t.filters()) > 0
}

// presence describes a leaf that only one side finds in the document.
func presence(leaf compare.Explanation, inEngine bool) report.Difference {
	d := report.Difference{Subject: leaf.Name, Cause: report.CauseTokens, Engine: "present", Reference: "absent"}
	if weight, isFeature := leaf.Factor(compare.FactorWeight); isFeature {
		d.Cause, d.Engine = compare.FactorWeight, format(weight)
	} else if _, isTerm := leaf.Factor(compare.FactorFreq); !isTerm { // a feature in a filter
		d.Cause = compare.FactorWeight
	}
	if !inEngine {
		d.Engine, d.Reference = d.Reference, d.Engine
	}
	return d
}

// closest holds one of the engine's leaves against the parts of that name: there are several where a term is in
// two clauses or two nested children. It returns nothing if any agrees, and else the latest first difference.
func closest(leaf compare.Explanation, parts []model.Part, withBoost bool) []report.Difference {
	var firsts []report.Difference
	for _, part := range parts {
		if part.Name == leaf.Name {
			differences := differingFactors(leaf, part, withBoost)
			if len(differences) == 0 {
				return nil
			}
			firsts = append(firsts, slices.MinFunc(differences, byCause))
		}
	}
	return []report.Difference{slices.MaxFunc(firsts, byCause)}
}

func differingFactors(leaf compare.Explanation, part model.Part, withBoost bool) []report.Difference {
	var found []report.Difference
	for _, factor := range part.Details {
		if factor.Name == compare.FactorBoost {
			if withBoost {
				found = append(found, differingBoost(leaf, part)...)
			}
			continue
		}
		engine, explained := leaf.Factor(factor.Name)
		if !explained || format(engine) == format(factor.Value) {
			continue
		}
		d := report.Difference{Subject: leaf.Name, Cause: factor.Name, Engine: format(engine), Reference: format(factor.Value)}
		if d.Cause == compare.FactorLength && (engine == 1 || !part.Leaf.Field.Norms) {
			d.Cause, d.Engine, d.Reference = report.CauseNorms, "length "+d.Engine, "length "+d.Reference
		}
		found = append(found, d)
	}
	return found
}

// differingBoost tells the k1 + 1 factor from the query's boost, which the engine explains as one number.
func differingBoost(leaf compare.Explanation, part model.Part) []report.Difference {
	engine, explained := leaf.Factor(compare.FactorBoost)
	if !explained {
		engine = 1
	}
	factor, other := float32(1), float32(1)
	if bm25, ok := part.Leaf.Field.Similarity.(compare.BM25); ok && bm25.Legacy {
		factor += bm25.K1
	} else if ok {
		other += bm25.K1
	}
	switch float32(engine) {
	case part.Boost * factor:
		return nil
	case part.Boost * other:
		return []report.Difference{{Subject: leaf.Name, Cause: compare.FactorLegacy, Engine: fmt.Sprint(other), Reference: fmt.Sprint(factor)}}
	}
	return []report.Difference{{Subject: leaf.Name, Cause: compare.FactorBoost, Engine: format(engine), Reference: fmt.Sprint(part.Boost * factor)}}
}

// format prints a count in full and anything else as the float32 that it is.
func format(value float64) string {
	if value == float64(int64(value)) {
		return fmt.Sprint(int64(value))
	}
	return fmt.Sprint(float32(value))
}
