package compare

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync"
)

const (
	// Documents are scored in windows whose sums fit the processor's first cache.
	// The first are small, so that there soon is a score to beat.
	firstWindow = 64
	maxWindow   = 4096
	// lookUpShare is how much of the score to beat may be left to clauses that are only looked up.
	// More would skip more postings, and leave too many documents to look up.
	lookUpShare = 0.15
	// margin keeps the sums that may tie once rounded to float32.
	margin = 1 - 1e-6
)

// A cursor is the part of a clause that lies ahead.
type cursor struct {
	docs   []int32
	scores []float32
	factor float32
	// bound is the most that the clause adds to a document, and rest the most that it and all after it add.
	bound, rest float64
}

// A window holds the partial sums of a run of documents, and marks those that may reach the top.
type window struct {
	sums  [maxWindow]float64
	marks [maxWindow / 64]uint64
}

var windows = sync.Pool{New: func() any { return new(window) }}

// topOfSum finds the k best sums without finishing the others (MaxScore: Turtle and Flood, 1995).
// Common terms that add little are not read through, only looked up for the documents that the others bring near the top.
func topOfSum(clauses []clause, docs, k int) []Hit {
	if k = min(k, docs); k <= 0 {
		return nil
	}
	cursors, onlyRises := newCursors(clauses)
	best, w := newLeaders(k), windows.Get().(*window)
	defer windows.Put(w)
	read := len(cursors)
	for size := firstWindow; ; size = min(2*size, maxWindow) {
		need := math.Inf(-1) // what the clauses that are read must give a document
		if onlyRises && best.floor > 0 {
			need = float64(best.floor) * margin
			for read > 0 && cursors[read-1].rest < need*lookUpShare {
				read--
			}
			if read < len(cursors) {
				need -= cursors[read].rest
			}
		}
		start := nextDoc(cursors[:read])
		if start == math.MaxInt32 {
			return best.sorted()
		}
		for i := range read {
			w.add(&cursors[i], start, int32(size), need)
		}
		w.finish(start, size, cursors[read:], &best)
	}
}

// newCursors puts last the clauses that add least for their length. onlyRises is false if any can lower a sum.
func newCursors(clauses []clause) (cursors []cursor, onlyRises bool) {
	cursors, onlyRises = make([]cursor, 0, len(clauses)), true
	for _, c := range clauses {
		if len(c.docs) > 0 {
			cursors = append(cursors, cursor{docs: c.docs, scores: c.scores, factor: c.factor, bound: float64(float32(c.factor * c.max))})
			onlyRises = onlyRises && c.min >= 0 && c.factor >= 0
		}
	}
	slices.SortFunc(cursors, func(a, b cursor) int { return cmp.Compare(b.bound*float64(len(a.docs)), a.bound*float64(len(b.docs))) })
	rest := 0.0
	for i := len(cursors) - 1; i >= 0; i-- {
		rest += cursors[i].bound
		cursors[i].rest = rest
	}
	return cursors, onlyRises
}

func nextDoc(cursors []cursor) int32 {
	next := int32(math.MaxInt32)
	for i := range cursors {
		if docs := cursors[i].docs; len(docs) > 0 {
			next = min(next, docs[0])
		}
	}
	return next
}

// add reads a clause up to the end of the window.
func (w *window) add(c *cursor, start, size int32, need float64) {
	docs, scores, factor := c.docs, c.scores[:len(c.docs)], c.factor
	i := 0
	for ; i < len(docs) && docs[i]-start < size; i++ {
		slot := uint32(docs[i]-start) % maxWindow
		sum := w.sums[slot] + float64(float32(factor*scores[i]))
		if w.sums[slot] = sum; sum >= need {
			w.marks[slot/64] |= 1 << (slot % 64)
		}
	}
	c.docs, c.scores = docs[i:], scores[i:]
}

// finish completes the marked sums from the clauses that were not read, offers them, and empties the window.
func (w *window) finish(start int32, size int, unread []cursor, best *leaders) {
	for word, marks := range w.marks[:size/64] {
		for ; marks != 0; marks &= marks - 1 {
			slot := word*64 + bits.TrailingZeros64(marks)
			doc, sum, i := start+int32(slot), w.sums[slot], 0
			for ; i < len(unread) && sum+unread[i].rest >= float64(best.floor)*margin; i++ {
				sum += unread[i].seek(doc)
			}
			if i == len(unread) {
				best.offer(int(doc), float32(sum))
			}
		}
	}
	clear(w.sums[:size])
	clear(w.marks[:size/64])
}

// seek moves up to doc, in steps that double, and returns what the clause adds to it.
func (c *cursor) seek(doc int32) float64 {
	step := 1
	for step < len(c.docs) && c.docs[step] < doc {
		step *= 2
	}
	i, found := slices.BinarySearch(c.docs[step/2:min(step+1, len(c.docs))], doc)
	if c.docs, c.scores = c.docs[step/2+i:], c.scores[step/2+i:]; !found {
		return 0
	}
	return float64(float32(c.factor * c.scores[0]))
}
