package head

import (
	"math"
	"slices"
)

// tileMaxima holds a largest integer product for each term of a tile.
type tileMaxima [tileTerms]int32

// A kernel is the arithmetic for one instruction set. The portable one defines what each function does.
type kernel struct {
	name string
	// A state is stored as a byte, from zero-levels to zero+levels. With a zero of 0 the byte is signed.
	zero, levels int32

	measure    func(row, centre, spread []float32) (peak, squares float32)
	round      func(to []byte, row, centre, spread []float32, scale float32, zero int32) (slip float32)
	multiply   func(maxima []tileMaxima, packed []byte, weights []int8)
	sift       func(maxima []tileMaxima, groups []bounds, terms *termStats, zero int32, floor float32) uint64
	largestDot func(rows, weights []float32) float32
}

var portable = kernel{"portable", 128, 127, measureGo, roundGo, multiplyGo, siftGo, largestDotGo}

func bestKernel() kernel { return append(kernels(), portable)[0] }

// measureGo returns the largest magnitude in x and the sum of its squares.
func measureGo(row, centre, spread []float32) (peak, squares float32) {
	for k, v := range row {
		x := (v - centre[k]) * spread[k]
		peak, squares = max(peak, abs(x)), squares+x*x
	}
	return peak, squares
}

// roundGo writes scale*x as one row of a packed group, and returns the sum of the squared rounding errors.
func roundGo(to []byte, row, centre, spread []float32, scale float32, zero int32) (slip float32) {
	for k, v := range row {
		x := (v - centre[k]) * spread[k] * scale
		q := float32(math.RoundToEven(float64(x)))
		to[k/stepWidth*groupRows*stepWidth+k%stepWidth] = byte(int32(q) + zero)
		slip += (x - q) * (x - q)
	}
	return slip
}

// multiplyGo sets maxima[g] to each term's largest product with group g.
func multiplyGo(maxima []tileMaxima, packed []byte, weights []int8) {
	width := len(weights) / tileTerms
	for lane := range tileTerms {
		w := weights[lane/stripTerms*stripTerms*width+lane%stripTerms*stepWidth:]
		for g := range maxima {
			var sums [groupRows]int32
			for step := range width / stepWidth {
				for i, x := range packed[g*groupRows*width+step*groupRows*stepWidth:][:groupRows*stepWidth] {
					sums[i/stepWidth] += int32(x) * int32(w[step*stripTerms*stepWidth+i%stepWidth])
				}
			}
			maxima[g][lane] = slices.Max(sums[:])
		}
	}
}

// siftGo returns a bit for each term whose bound exceeds the floor in some group.
func siftGo(maxima []tileMaxima, groups []bounds, terms *termStats, zero int32, floor float32) (open uint64) {
	for g, b := range groups {
		for lane, product := range &maxima[g] {
			if terms.bound(lane, product, zero, b) > floor {
				open |= 1 << lane
			}
		}
	}
	return open
}

// largestDotGo returns the largest dot product of weights with a row.
func largestDotGo(rows, weights []float32) float32 {
	best := float32(math.Inf(-1))
	for row := range slices.Chunk(rows, len(weights)) {
		var a, b, c, d float32
		for k := 0; k+4 <= len(row); k += 4 {
			x, w := row[k:k+4], weights[k:k+4]
			a, b, c, d = a+x[0]*w[0], b+x[1]*w[1], c+x[2]*w[2], d+x[3]*w[3]
		}
		best = max(best, a+b+c+d)
	}
	return best
}
