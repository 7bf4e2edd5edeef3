package eval

import (
	"cmp"
	"fmt"
	"slices"

	"spladecar/internal/corpus"
)

// resultFormat is the version of a Result's JSON, which users keep as baselines.
const resultFormat = 1

// A Result is the outcome of one evaluation.
type Result struct {
	Format     int    `json:"format"`
	Collection string `json:"collection"`
	// Index is the live index that was searched, or "" in process.
	Index     string `json:"index,omitempty"`
	Documents int    `json:"documents"`
	Queries   int    `json:"queries"`
	Judged    bool   `json:"judged"`
	// Fingerprint is a hash of the queries and their judgments.
	Fingerprint string   `json:"fingerprint"`
	Depth       int      `json:"depth"`
	Model       *Model   `json:"model,omitzero"`
	Methods     []Method `json:"methods"`
	// Unanswered lists the queries that keyword search leaves empty.
	Unanswered []Unanswered `json:"keyword_empty"`
	// Curve is the quality of splade at each cost, if it was asked for.
	Curve []CurvePoint `json:"flops_curve,omitempty"`
	Notes []string     `json:"notes,omitempty"`

	// Asked holds the queries in the order of each Method's Answers.
	Asked []corpus.Query `json:"-"`
	// Baseline is bm25, whether or not it is among Methods.
	Baseline Method `json:"-"`
}

// Model describes the encoder behind the SPLADE methods.
type Model struct {
	Name      string  `json:"name"`
	Precision string  `json:"precision"`
	Untrained bool    `json:"untrained"`
	Prune     float32 `json:"prune"`
	Tuned     bool    `json:"tuned"`
	// QueryMillis is the median time to encode a query. The methods' latencies leave it out.
	QueryMillis float64 `json:"query_encoding_ms,omitzero"`
}

// A Method is how one way of searching did.
type Method struct {
	Name string `json:"name"`
	// Metrics and Versus are nil without judgments, and Versus is nil for bm25 itself.
	*Metrics
	Versus *Difference `json:"vs_bm25,omitzero"`
	// Overlap is the mean share of the first ten hits that bm25 has too.
	Overlap float64 `json:"overlap_with_bm25"`
	// Empty counts the queries with no hit.
	Empty int `json:"empty"`
	Cost
	MedianMillis float64 `json:"latency_ms"`
	TailMillis   float64 `json:"latency_p95_ms"`

	Answers []Answer `json:"-"`
}

// Cost is the size of a method's index and the work of its queries. Zero means unknown.
type Cost struct {
	// Terms is the mean count of distinct terms in a document.
	Terms float64 `json:"terms_per_document,omitzero"`
	// FLOPS is the mean count of terms that a query and a document share (Formal et al., SIGIR 2021).
	FLOPS float64 `json:"flops,omitzero"`
}

func (c Cost) plus(other Cost) Cost { return Cost{c.Terms + other.Terms, c.FLOPS + other.FLOPS} }

// An Answer is one method's outcome on one query.
type Answer struct {
	Metrics
	// Page holds the first ten hits.
	Page   []Hit
	Millis float64
}

// Overlap returns the share of two answers' first ten hits that both have.
func (a Answer) Overlap(other Answer) float64 { return overlap(a.Page, other.Page) }

// Unanswered is a query with no keyword hit.
type Unanswered struct {
	ID   string `json:"id"`
	Text string `json:"text"`
	// FoundBy names the methods that do find something.
	FoundBy []string `json:"found_by"`
}

// A CurvePoint is splade's quality with the documents' vectors thinned one way.
type CurvePoint struct {
	Prune float32 `json:"prune"`
	Tuned bool    `json:"tuned"`
	Cost
	// Quality is nDCG@10 or, without judgments, the share of the unpruned top 10 that stays.
	Quality float64 `json:"quality"`
}

// summarize fills in all that follows from a method's answers and from bm25's.
func (m *Method) summarize(baseline []Answer, judged bool) {
	millis := make([]float64, len(m.Answers))
	for i, answer := range m.Answers {
		millis[i] = answer.Millis
		if len(answer.Page) == 0 {
			m.Empty++
		}
	}
	m.Overlap = meanOverlap(m.Answers, baseline)
	m.MedianMillis, m.TailMillis = quantile(millis, 0.5), quantile(millis, 0.95)
	if !judged {
		return
	}
	m.Metrics = &Metrics{
		NDCG:   meanNDCG(m.Answers),
		MRR:    meanOf(m.Answers, func(a Answer) float64 { return a.MRR }),
		Recall: meanOf(m.Answers, func(a Answer) float64 { return a.Recall }),
		MAP:    meanOf(m.Answers, func(a Answer) float64 { return a.MAP }),
	}
	if m.Name != BM25 {
		m.Versus = new(difference(m.Answers, baseline))
	}
}

func meanNDCG(answers []Answer) float64 {
	return meanOf(answers, func(a Answer) float64 { return a.NDCG })
}

func difference(answers, baseline []Answer) Difference {
	differences := make([]float64, len(answers))
	for i, answer := range answers {
		differences[i] = answer.NDCG - baseline[i].NDCG
	}
	return pairedTest(differences)
}

func meanOverlap(a, b []Answer) float64 {
	sum := 0.0
	for i := range a {
		sum += a[i].Overlap(b[i])
	}
	return sum / float64(len(a))
}

// quantile sorts values, of which there must be some.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1)+0.5)]
}

func (r *Result) listUnanswered() {
	for i, answer := range r.Baseline.Answers {
		if len(answer.Page) > 0 {
			continue
		}
		query := Unanswered{ID: r.Asked[i].ID, Text: r.Asked[i].Text}
		for _, m := range r.Methods {
			if len(m.Answers[i].Page) > 0 {
				query.FoundBy = append(query.FoundBy, m.Name)
			}
		}
		r.Unanswered = append(r.Unanswered, query)
	}
}

// Verdict says in a sentence what the result shows, or is "" where nothing was compared.
func (r *Result) Verdict() string {
	if !r.Judged {
		return fmt.Sprintf("There are no judgments, so rankings are compared but not scored. Keyword search leaves %d of %d queries empty.",
			len(r.Unanswered), r.Queries)
	}
	others := slices.DeleteFunc(slices.Clone(r.Methods), func(m Method) bool { return m.Versus == nil })
	if len(others) == 0 {
		return ""
	}
	best := slices.MaxFunc(others, func(a, b Method) int { return cmp.Compare(a.NDCG, b.NDCG) })
	if best.Versus.Mean <= 0 {
		return fmt.Sprintf("No method here beats bm25, whose nDCG@10 is %.4f.", r.Baseline.NDCG)
	}
	chance := "which could be chance"
	if best.Versus.Significant() {
		chance = "a significant gain"
	}
	return fmt.Sprintf("%s ranks best: nDCG@10 %.4f against %.4f for bm25, %s (p %s).", best.Name, best.NDCG, r.Baseline.NDCG, chance, best.Versus.Chance())
}

// Scope says in a line what was searched, and with which model.
func (r *Result) Scope() string {
	scope := fmt.Sprintf("%d documents, %d queries, top %d, in process", r.Documents, r.Queries, r.Depth)
	if r.Index != "" {
		scope = fmt.Sprintf("%d documents, %d queries, top %d, in the index %s", r.Documents, r.Queries, r.Depth, r.Index)
	}
	if r.Model == nil {
		return scope
	}
	scope += fmt.Sprintf("; model %s, %s, pruned at %g", r.Model.Name, r.Model.Precision, r.Model.Prune)
	if r.Model.Tuned {
		scope += ", tuned"
	}
	if r.Model.Untrained {
		scope += ", untrained"
	}
	return scope
}
