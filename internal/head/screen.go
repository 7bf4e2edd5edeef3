package head

import (
	"math"
	"slices"
	"unsafe"
)

// The shape of the integer product, which the assembly shares.
const (
	tileTerms  = 64 // terms in one pass over the positions
	stripTerms = 16 // terms whose weights are interleaved
	groupRows  = 6  // positions multiplied together, and the unit that is scored exactly
	stepWidth  = 4  // channels in one multiply-add
)

// A screen is the decoder in 8 bits, as views into one block of bytes that can be mapped from a file.
type screen struct {
	width   int
	weights []int8      // tiles by strips by steps by stripTerms by stepWidth
	terms   []termStats // by tile
	// x = (state - centre) * spread and w = row / spread, which evens out the channels and so tightens the bound.
	centre, spread []float32
	bias           []float32
}

// termStats are what a tile's terms add to the bound on a logit. The assembly knows this layout.
type termStats struct {
	sum    [tileTerms]int32   // of the integer weights
	unit   [tileTerms]float32 // the value of one integer step
	base   [tileTerms]float32 // the logit at the centre
	length [tileTerms]float32 // |w'|
	slip   [tileTerms]float32 // |dw|
}

// bound turns a term's largest integer product with a group into a bound on its logit there.
func (t *termStats) bound(lane int, product, zero int32, b bounds) float32 {
	return float32(product-zero*t.sum[lane])*t.unit[lane]*b.unit + (t.base[lane] + b.slip*t.length[lane] + b.length*t.slip[lane])
}

func tileCount(terms int) int { return (terms + tileTerms - 1) / tileTerms }

func screenSize(terms, width int) int {
	return tileCount(terms)*(tileTerms*width+int(unsafe.Sizeof(termStats{}))) + 4*(2*width+terms)
}

func viewScreen(data []byte, terms, width int) screen {
	return screen{
		width:   width,
		weights: carve[int8](&data, tileCount(terms)*tileTerms*width),
		terms:   carve[termStats](&data, tileCount(terms)),
		centre:  carve[float32](&data, width),
		spread:  carve[float32](&data, width),
		bias:    carve[float32](&data, terms),
	}
}

// carve takes n values off the front of data, without copying.
func carve[T any](data *[]byte, n int) []T {
	values := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(*data))), n)
	*data = (*data)[n*int(unsafe.Sizeof(values[0])):]
	return values
}

// Build returns the screen for a decoder matrix, which has one row for each bias. The sample holds typical hidden
// states: it decides how much work the screen saves, and never the result.
func Build(decoder, bias, sample []float32) []byte {
	width := len(decoder) / len(bias)
	data := make([]byte, screenSize(len(bias), width))
	s := viewScreen(data, len(bias), width)
	copy(s.bias, bias)
	mean, deviation := moments(sample, width)
	rowMean, rowDeviation := moments(decoder, width)
	for k := range width {
		const tiny = 1e-6 // keeps a dead channel's ratio finite
		s.centre[k] = float32(mean[k])
		s.spread[k] = float32(math.Sqrt((math.Hypot(rowMean[k], rowDeviation[k]) + tiny) / (deviation[k] + tiny)))
	}
	for id := range len(s.terms) * tileTerms {
		if id < len(bias) {
			s.setTerm(id, decoder[id*width:][:width])
		} else {
			s.terms[id/tileTerms].base[id%tileTerms] = float32(math.Inf(-1))
		}
	}
	return data
}

// moments returns each column's mean and standard deviation.
func moments(matrix []float32, width int) (mean, deviation []float64) {
	mean, deviation = make([]float64, width), make([]float64, width)
	for row := range slices.Chunk(matrix, width) {
		for k, v := range row {
			mean[k] += float64(v)
			deviation[k] += float64(v) * float64(v)
		}
	}
	rows := float64(len(matrix) / width)
	for k := range width {
		mean[k] /= rows
		deviation[k] = math.Sqrt(max(deviation[k]/rows-mean[k]*mean[k], 0))
	}
	return mean, deviation
}

func (s screen) setTerm(id int, row []float32) {
	var peak float32 = 1e-12
	for k, v := range row {
		peak = max(peak, abs(v/s.spread[k]))
	}
	unit := peak / math.MaxInt8
	strip := s.weights[id/stripTerms*stripTerms*s.width+id%stripTerms*stepWidth:]
	var sum, squares, slip float64
	base := float64(s.bias[id])
	for k, v := range row {
		w := float64(v / s.spread[k] / unit)
		q := math.RoundToEven(w)
		strip[k/stepWidth*stripTerms*stepWidth+k%stepWidth] = int8(q)
		sum, squares, slip = sum+q, squares+q*q, slip+(w-q)*(w-q)
		base += float64(v) * float64(s.centre[k])
	}
	// The two small additions cover float32's own rounding, in the bound and in the exact product.
	t, lane, length := &s.terms[id/tileTerms], id%tileTerms, unit*sqrt(float32(squares))
	t.sum[lane], t.unit[lane], t.length[lane] = int32(sum), unit, length
	t.base[lane], t.slip[lane] = float32(base)+1e-3, unit*sqrt(float32(slip))+1e-4*length
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }
