package graph

import (
	"math"
	"slices"
	"strings"

	"spladecar/internal/checkpoint"
)

// The values of Plan.PairLimit.
const (
	AnyPair = 2 * math.MaxInt8
	// SafePair is for x86 without VNNI, which adds the products of inputs 2k and 2k+1 in 16 bits and saturates.
	// Bounding their sum loses far less than dropping a bit from every weight. Rounding may add 1, and 128 x 255 fits.
	SafePair = math.MaxInt8
)

// int8Product quantizes x as it runs, so no text is ever clipped to the calibration's ranges.
func (m *model) int8Product(name, x string, seen Channels, layers []checkpoint.Affine) []string {
	matrices := make([][]float32, len(layers))
	for i, l := range layers {
		matrices[i] = m.read(l.Weight)
	}
	factors := smoothing(seen.Ranges, matrices)
	x = m.op("Mul", in(x, m.floats(factors, len(factors))))
	if strings.HasSuffix(name, feedOut) {
		return in(m.perTokenProduct(x, m.quantize(matrices[0], m.read(layers[0].Bias), factors, seen.Means)))
	}
	q := m.node("", "DynamicQuantizeLinear", in(x), 3)
	results := make([]string, len(layers))
	for i, l := range layers {
		w := m.quantize(matrices[i], m.read(l.Bias), factors, seen.Means)
		results[i] = m.node(microsoft, "MatMulIntegerToFloat", in(q[0], w.integers, q[1], w.units, q[2], "", w.bias), 1)[0]
	}
	return results
}

// perTokenProduct gives each token its own scale. After the activation, a few tokens such as [SEP] hold values a
// hundred times the others', and one scale for all would do most of the damage that 8 bits can do.
func (m *model) perTokenProduct(x string, w quantized) string {
	const zero = 32 // levels below zero, where the activation has little
	above := m.op("Mul", in(m.op("ReduceMax", in(x, m.ints(2))), m.scalar(1.0/(math.MaxUint8-zero))))
	below := m.op("Mul", in(m.op("ReduceMin", in(x, m.ints(2))), m.scalar(-1.0/zero)))
	unit := m.op("Max", in(above, below, m.scalar(1e-12)))
	flat := m.op("Reshape", in(unit, m.ints(-1)))
	zeroPoint := m.constant(typeUint8, []byte{zero})
	q := m.op("QuantizeLinear", in(x, flat, m.op("Expand", in(zeroPoint, m.op("Shape", in(flat))))), intAttribute("axis", 1))
	product := m.node(microsoft, "MatMulIntegerToFloat", in(q, w.integers, m.scalar(1), w.units, zeroPoint), 1)[0]
	return m.op("Add", in(m.op("Mul", in(product, unit)), w.bias))
}

// smoothing returns what to multiply each input channel by, and divide its weights by, so that the two share the
// range of the outlying channels (SmoothQuant, Xiao et al. 2023).
func smoothing(ranges []float32, matrices [][]float32) []float32 {
	const least = 1e-3
	squares := make([]float64, len(ranges))
	for _, matrix := range matrices {
		for row := range slices.Chunk(matrix, len(ranges)) {
			for k, w := range row {
				squares[k] += float64(w * w)
			}
		}
	}
	// A channel that the sample left quiet may not be so in other text, and must not be blown up.
	quiet := max(slices.Sorted(slices.Values(ranges))[len(ranges)/2]/2, least)
	factors := make([]float32, len(ranges))
	for k := range factors {
		factors[k] = float32(math.Sqrt(max(math.Sqrt(squares[k]), least) / float64(max(ranges[k], quiet))))
	}
	return factors
}

// quantized names a dense layer's tensors in 8 bits.
type quantized struct{ integers, units, bias string }

// quantize takes a matrix of outputs by inputs, and overwrites it and the bias. What rounding would add to each
// output on average is taken off the bias.
func (m *model) quantize(matrix, bias, factors, means []float32) quantized {
	outputs, inputs := len(bias), len(factors)
	integers, units := make([]int8, len(matrix)), make([]float32, outputs)
	for j := range outputs {
		row := matrix[j*inputs:][:inputs]
		for k := range row {
			row[k] /= factors[k]
		}
		units[j] = step(row, m.plan.PairLimit)
		for k, w := range row {
			q := float32(math.RoundToEven(float64(w / units[j])))
			integers[j*inputs+k] = int8(q)
			bias[j] -= (q*units[j] - w) * factors[k] * means[k]
		}
	}
	return quantized{
		integers: m.constant(typeInt8, Bytes(transpose(integers, outputs, inputs)), inputs, outputs),
		units:    m.floats(units, outputs), bias: m.floats(bias, outputs),
	}
}

// step returns the smallest unit in which every weight fits a byte and every pair fits the limit.
func step(row []float32, pairLimit int) float32 {
	var single, pair float32 = 1e-12, 0
	for k, w := range row {
		if single = max(single, w, -w); k%2 == 1 {
			pair = max(pair, w+row[k-1], -w-row[k-1])
		}
	}
	return max(single/float32(min(pairLimit, math.MaxInt8)), pair/float32(pairLimit))
}
