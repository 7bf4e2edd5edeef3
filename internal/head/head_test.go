package head

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"spladecar/expand"
)

func normals(r *rand.Rand, n int, scale float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.NormFloat64() * scale)
	}
	return values
}

func plainHead(decoder, bias, states []float32) []float64 {
	width := len(decoder) / len(bias)
	logits := slices.Repeat([]float64{math.Inf(-1)}, len(bias))
	for id := range bias {
		for row := range slices.Chunk(states, width) {
			sum := float64(bias[id])
			for k, x := range row {
				sum += float64(x) * float64(decoder[id*width+k])
			}
			logits[id] = max(logits[id], sum)
		}
	}
	return logits
}

// awkwardStates are unlike the sample that the screen was built from, each in its own way.
func awkwardStates(r *rand.Rand, decoder []float32, width int) []float32 {
	rows := 1 + r.IntN(40)
	states := normals(r, rows*width, 1)
	switch r.IntN(6) {
	case 0: // one value sets the scale, so that all others round to nothing
		states[r.IntN(len(states))] = 500
	case 1: // one row again and again, all but equal
		for i := range states {
			states[i] = states[i%width] + 1e-3*states[i]
		}
	case 2: // every product at its largest, where 16-bit sums would saturate
		for i := range states {
			states[i] = float32(math.Copysign(1, float64(decoder[i%len(decoder)])))
		}
	case 3:
		clear(states)
	}
	return states
}

func checkLogits(got []expand.Logit, want []float64, floor float32) error {
	if !slices.IsSortedFunc(got, func(a, b expand.Logit) int { return int(a.ID - b.ID) }) {
		return fmt.Errorf("ids out of order: %v", got)
	}
	values := slices.Repeat([]float32{floor}, len(want))
	for _, l := range got {
		values[l.ID] = l.Value
	}
	for id, w := range want {
		if w = max(w, float64(floor)); math.Abs(float64(values[id])-w) > 1e-4*max(1, math.Abs(w)) {
			return fmt.Errorf("term %d: got %v, want %v", id, values[id], w)
		}
	}
	return nil
}

func TestEveryKernelGivesThePlainHead(t *testing.T) {
	for _, k := range append(kernels(), portable) {
		t.Run(k.name, func(t *testing.T) {
			for seed := range uint64(150) {
				r := rand.New(rand.NewPCG(seed, 0))
				width, terms := 8*(1+r.IntN(12)), 1+r.IntN(300)
				decoder, bias := normals(r, terms*width, 0.2), normals(r, terms, 1)
				if seed%5 == 0 {
					for i, w := range decoder {
						decoder[i] = float32(math.Copysign(0.2, float64(w)))
					}
				}
				h, err := New(decoder, Build(decoder, bias, normals(r, (1+r.IntN(200))*width, 1)), width)
				if err != nil {
					t.Fatal(err)
				}
				h.kernel = k
				hidden := [][]float32{awkwardStates(r, decoder, width), awkwardStates(r, decoder, width)}
				floor := float32(r.NormFloat64() * 3)
				got, err := h.Pool(hidden, floor, 1+r.IntN(3))
				for i := 0; i < len(hidden) && err == nil; i++ {
					err = checkLogits(got[i], plainHead(decoder, bias, hidden[i]), floor)
				}
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
		})
	}
}

// The screen would still be exact if a kernel let too much through, so its work is checked too.
func TestKernelsLetLittleThrough(t *testing.T) {
	const width, terms = 128, 2048
	r := rand.New(rand.NewPCG(1, 1))
	decoder, states := normals(r, terms*width, 0.1), normals(r, 300*width, 1)
	states[0] = 30 // an outlying state, as trained models have, must loosen the bound of its own group only
	for _, k := range append(kernels(), portable) {
		h, err := New(decoder, Build(decoder, make([]float32, terms), normals(r, 200*width, 1)), width)
		if err != nil {
			t.Fatal(err)
		}
		h.kernel = k
		scored := 0
		h.kernel.largestDot = func(rows, weights []float32) float32 {
			scored++
			return k.largestDot(rows, weights)
		}
		got, err := h.Pool([][]float32{states}, 4, 1)
		if err != nil || len(got[0]) < 20 || scored > 4*len(got[0]) {
			t.Errorf("%s scored %d groups for %d terms (error %v)", k.name, scored, len(got[0]), err)
		}
	}
}

func TestStatesThatAreNotFiniteAreRefused(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	decoder := normals(r, 64, 1)
	h, err := New(decoder, Build(decoder, make([]float32, 8), normals(r, 64, 1)), 8)
	if err != nil {
		t.Fatal(err)
	}
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		states := normals(r, 24, 1)
		states[9] = float32(bad)
		if _, err := h.Pool([][]float32{states}, 0, 1); err == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
}

func BenchmarkPool(b *testing.B) {
	const terms = 30522
	r := rand.New(rand.NewPCG(3, 3))
	for _, width := range []int{128, 768} {
		decoder := normals(r, terms*width, 1/math.Sqrt(float64(width)))
		h, err := New(decoder, Build(decoder, make([]float32, terms), normals(r, 200*width, 1)), width)
		if err != nil {
			b.Fatal(err)
		}
		for _, rows := range []int{12, 84, 330} {
			states := [][]float32{normals(r, rows*width, 1)}
			for _, h.kernel = range kernels() {
				b.Run(fmt.Sprintf("%s/width=%d/rows=%d", h.kernel.name, width, rows), func(b *testing.B) {
					for b.Loop() {
						if _, err := h.Pool(states, 4.5, 1); err != nil {
							b.Fatal(err)
						}
					}
					b.ReportMetric(float64(b.N*rows*width*terms)/float64(b.Elapsed()), "Gmuladd/s")
				})
			}
		}
	}
}
