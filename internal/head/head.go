// Package head answers: which terms have a logit above the floor at some position, and how large is it?
//
// A masked-language head multiplies every position's hidden state by every term's row, yet in a sparse encoder
// about one pair in ten thousand matters. So the product is first taken in 8-bit integers, where it is four times
// as fast and nothing but running maxima is written, and only the pairs that could matter are scored in float32.
//
// The result is exact, not likely so. With x = x' + dx and w = w' + dw split into their 8-bit values and the rest,
//
//	x·w = x'·w' + dx·w' + x·dw <= x'·w' + |dx||w'| + |x||dw|
//
// by Cauchy and Schwarz, and a pair is passed over only if that bound cannot beat the floor or a better position.
package head

import (
	"errors"
	"math"
	"math/bits"
	"slices"
	"sync"

	"spladecar/expand"
)

// A Head pools hidden states into logits. It is safe for concurrent use.
type Head struct {
	screen
	decoder []float32 // terms by width
	kernel  kernel
}

// Supports reports whether this processor has a fast kernel for hidden states of that width.
func Supports(width int) bool { return len(kernels()) > 0 && width%8 == 0 }

// Kernel names the instructions that a Head uses on this processor.
func Kernel() string { return bestKernel().name }

// New returns a Head over a decoder matrix and the screen that Build made for it. It keeps both slices.
func New(decoder []float32, screenData []byte, width int) (*Head, error) {
	if len(screenData) != screenSize(len(decoder)/width, width) {
		return nil, errors.New("the screen does not fit the decoder")
	}
	return &Head{screen: viewScreen(screenData, len(decoder)/width, width), decoder: decoder, kernel: bestKernel()}, nil
}

// Pool returns, for each window's hidden states, each term's largest logit if it exceeds floor, in order of id.
// Windows given together share one pass over the weights, which threads goroutines divide.
func (h *Head) Pool(hidden [][]float32, floor float32, threads int) ([][]expand.Logit, error) {
	windows := make([]*window, len(hidden))
	for i, states := range hidden {
		windows[i] = spareWindows.Get().(*window)
		defer windows[i].release()
		if err := h.quantize(windows[i], states); err != nil {
			return nil, err
		}
	}
	parts := make([][][]expand.Logit, threads)
	part := func(t int) { parts[t] = h.scan(windows, floor, len(h.terms)*t/threads, len(h.terms)*(t+1)/threads) }
	var wg sync.WaitGroup
	for t := range threads - 1 {
		wg.Go(func() { part(t) })
	}
	part(threads - 1)
	wg.Wait()
	for _, rest := range parts[1:] {
		for i := range rest {
			parts[0][i] = append(parts[0][i], rest[i]...)
		}
	}
	return parts[0], nil
}

// A window is hidden states with their 8-bit form.
type window struct {
	states []float32
	rows   int
	packed []byte   // groups by steps by groupRows by stepWidth
	groups []bounds // one for each groupRows positions
}

// bounds are what a group of positions adds to the bound on a logit. The assembly knows this layout.
//
// A trained model keeps most logits just below zero. There one set for a whole window, which its few largest states
// would decide, leaves fourteen times as many pairs to score.
type bounds struct {
	unit   float32 // the value of one integer step
	slip   float32 // the largest |dx|
	length float32 // the largest |x|
}

var spareWindows = sync.Pool{New: func() any { return new(window) }}

func (w *window) release() {
	w.states = nil
	spareWindows.Put(w)
}

func (h *Head) quantize(w *window, states []float32) error {
	w.states, w.rows, w.groups = states, len(states)/h.width, w.groups[:0]
	groupSize := groupRows * h.width
	size := (w.rows + groupRows - 1) / groupRows * groupSize
	w.packed = slices.Grow(w.packed[:0], size)[:size]
	for rows := range slices.Chunk(states, groupSize) {
		b := h.quantizeGroup(w.packed[len(w.groups)*groupSize:], rows)
		if b.length-b.length != 0 {
			return errors.New("the hidden states are not finite")
		}
		w.groups = append(w.groups, b)
	}
	return nil
}

func (h *Head) quantizeGroup(to []byte, rows []float32) bounds {
	var peak, length, slip float32
	for row := range slices.Chunk(rows, h.width) {
		p, squares := h.kernel.measure(row, h.centre, h.spread)
		peak, length = max(peak, p), max(length, squares)
	}
	unit := max(peak, 1e-6) / float32(h.kernel.levels)
	for i := range groupRows {
		row := rows[min(i*h.width, len(rows)-h.width):][:h.width] // the last row also fills its group
		slip = max(slip, h.kernel.round(to[i*stepWidth:], row, h.centre, h.spread, 1/unit, h.kernel.zero))
	}
	return bounds{unit: unit, slip: unit * sqrt(slip), length: sqrt(length)}
}

func sqrt(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// scan pools a range of tiles.
func (h *Head) scan(windows []*window, floor float32, from, to int) [][]expand.Logit {
	logits := make([][]expand.Logit, len(windows))
	groups := 0
	for _, w := range windows {
		groups = max(groups, len(w.groups))
	}
	maxima, ceilings := make([]tileMaxima, groups), make([]float32, groups)
	for tile := from; tile < to; tile++ {
		weights, terms := h.weights[tile*tileTerms*h.width:][:tileTerms*h.width], &h.terms[tile]
		for i, w := range windows {
			maxima, ceilings := maxima[:len(w.groups)], ceilings[:len(w.groups)]
			h.kernel.multiply(maxima, w.packed, weights)
			for open := h.kernel.sift(maxima, w.groups, terms, h.kernel.zero, floor); open != 0; open &= open - 1 {
				lane := bits.TrailingZeros64(open)
				for g, b := range w.groups {
					ceilings[g] = terms.bound(lane, maxima[g][lane], h.kernel.zero, b)
				}
				id := tile*tileTerms + lane
				if value := h.score(w, id, ceilings, floor); value > floor {
					logits[i] = append(logits[i], expand.Logit{ID: int32(id), Value: value})
				}
			}
		}
	}
	return logits
}

// score returns a term's largest logit, or floor if that is larger, given a bound on it in each group of positions.
// It starts at the likeliest group, whose exact value rules out most others.
func (h *Head) score(w *window, id int, ceilings []float32, floor float32) float32 {
	weights, first := h.decoder[id*h.width:][:h.width], 0
	for group, ceiling := range ceilings {
		if ceiling > ceilings[first] {
			first = group
		}
	}
	exact := func(group int) float32 {
		rows := w.states[group*groupRows*h.width : min((group+1)*groupRows, w.rows)*h.width]
		return h.kernel.largestDot(rows, weights) + h.bias[id]
	}
	best := max(floor, exact(first))
	for group, ceiling := range ceilings {
		if ceiling > best && group != first {
			best = max(best, exact(group))
		}
	}
	return best
}
