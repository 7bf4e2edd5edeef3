package compare

import (
	"cmp"
	"slices"
	"sync"
)

// impacts holds one term's score in each document that has it.
type impacts struct {
	docs     []int32
	scores   []float32
	min, max float32 // both take in 0
}

func (p *impacts) append(score float32) {
	p.scores = append(p.scores, score)
	p.min, p.max = min(p.min, score), max(p.max, score)
}

// A clause adds float32(factor * score) to each of a term's documents.
type clause struct {
	*impacts
	factor float32
}

func (c clause) bound() float64 { return float64(float32(c.factor * c.max)) }

// sum adds up clauses as Lucene does: in float64, rounding once at the end.
func sum(clauses []clause, docs int) []float32 {
	totals := make([]float64, docs)
	for _, c := range clauses {
		for i, doc := range c.docs {
			totals[doc] += float64(float32(c.factor * c.scores[i]))
		}
	}
	scores := make([]float32, docs)
	for doc, total := range totals {
		scores[doc] = float32(total)
	}
	return scores
}

// topOfSum finds the k best sums without finishing the others (MaxScore: Turtle and Flood, 1995).
// It adds the strongest clauses first. Once the rest together cannot lift a new document into the top,
// they are only looked up for the documents that can still get there.
func topOfSum(clauses []clause, docs, k int) []Hit {
	if k = min(k, docs); k <= 0 {
		return nil
	}
	slices.SortFunc(clauses, func(a, b clause) int { return cmp.Compare(b.bound(), a.bound()) })
	var remaining float64
	onlyRises := true
	for _, c := range clauses {
		remaining += c.bound()
		onlyRises = onlyRises && c.min >= 0 && c.factor >= 0
	}
	a := newAccumulator(docs)
	defer a.release()
	closed := false
	for _, c := range clauses {
		if onlyRises && (closed || len(c.docs) >= len(a.candidates)) {
			closed = a.narrow(k, remaining) || closed
		}
		if closed {
			a.addToCandidates(c)
		} else {
			a.add(c)
		}
		remaining -= c.bound()
	}
	best := a.best(k)
	return best.sorted()
}

// An accumulator holds the partial sums of one search. Only candidates have a total or a mark.
type accumulator struct {
	totals     []float64
	marked     []bool
	candidates []int32
}

var accumulators = sync.Pool{New: func() any { return new(accumulator) }}

func newAccumulator(docs int) *accumulator {
	a := accumulators.Get().(*accumulator)
	if len(a.totals) < docs {
		a.totals, a.marked = make([]float64, docs), make([]bool, docs)
	}
	return a
}

func (a *accumulator) release() {
	for _, doc := range a.candidates {
		a.totals[doc], a.marked[doc] = 0, false
	}
	a.candidates = a.candidates[:0]
	accumulators.Put(a)
}

func (a *accumulator) add(c clause) {
	for i, doc := range c.docs {
		if !a.marked[doc] {
			a.marked[doc] = true
			a.candidates = append(a.candidates, doc)
		}
		a.totals[doc] += float64(float32(c.factor * c.scores[i]))
	}
}

func (a *accumulator) addToCandidates(c clause) {
	const stepsPerSearch = 32 // what one binary search costs, in postings scanned
	if len(a.candidates)*stepsPerSearch < len(c.docs) {
		for _, doc := range a.candidates {
			if i, found := slices.BinarySearch(c.docs, doc); found {
				a.totals[doc] += float64(float32(c.factor * c.scores[i]))
			}
		}
		return
	}
	for i, doc := range c.docs {
		if a.marked[doc] {
			a.totals[doc] += float64(float32(c.factor * c.scores[i]))
		}
	}
}

// narrow drops the candidates that cannot reach the top k by gaining remaining,
// and reports whether that also holds for every document not yet seen.
func (a *accumulator) narrow(k int, remaining float64) bool {
	const margin = 1 - 1e-6 // keeps what may tie once rounded to float32
	need := float64(a.best(k).floor)*margin - remaining
	if need <= 0 {
		return false
	}
	kept := a.candidates[:0]
	for _, doc := range a.candidates {
		if a.totals[doc] >= need {
			kept = append(kept, doc)
		} else {
			a.totals[doc], a.marked[doc] = 0, false
		}
	}
	a.candidates = kept
	return true
}

func (a *accumulator) best(k int) leaders {
	best := newLeaders(k)
	for _, doc := range a.candidates {
		best.offer(int(doc), float32(a.totals[doc]))
	}
	return best
}
