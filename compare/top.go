package compare

import (
	"cmp"
	"math"
	"slices"
)

// Top returns the k documents with the highest scores, best first, leaving out those that score 0.
// Of equal scores the earlier document wins. It ranks scores that the caller has combined.
func Top(scores []float32, k int) []Hit {
	best := newLeaders(min(k, len(scores)))
	for doc, score := range scores {
		if score != 0 {
			best.offer(doc, score)
		}
	}
	return best.sorted()
}

// byRank orders hits best first.
func byRank(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Doc-b.Doc) }

// leaders keeps the best hits offered to it, as a heap with the worst on top.
type leaders struct {
	hits []Hit
	// floor is the score to reach: the worst of those kept once the heap is full.
	floor float32
}

func newLeaders(k int) leaders {
	return leaders{hits: make([]Hit, 0, max(k, 0)), floor: float32(math.Inf(-1))}
}

func (l *leaders) offer(doc int, score float32) {
	if score >= l.floor {
		l.insert(Hit{doc, score})
	}
}

func (l *leaders) insert(hit Hit) {
	if len(l.hits) < cap(l.hits) {
		if l.hits = append(l.hits, hit); len(l.hits) == cap(l.hits) {
			slices.SortFunc(l.hits, func(a, b Hit) int { return byRank(b, a) })
			l.floor = l.hits[0].Score
		}
		return
	}
	if len(l.hits) == 0 || !below(l.hits[0], hit) {
		return
	}
	i := 0
	for child := 1; child < len(l.hits); i, child = child, 2*child+1 {
		if child+1 < len(l.hits) && below(l.hits[child+1], l.hits[child]) {
			child++
		}
		if !below(l.hits[child], hit) {
			break
		}
		l.hits[i] = l.hits[child]
	}
	l.hits[i] = hit
	l.floor = l.hits[0].Score
}

func below(a, b Hit) bool { return a.Score < b.Score || a.Score == b.Score && a.Doc > b.Doc }

func (l *leaders) sorted() []Hit {
	slices.SortFunc(l.hits, byRank)
	return l.hits
}
