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
func (m *model) int8Product(name, x string, ranges []float32, layers []checkpoint.Affine) []string {
	if strings.HasSuffix(name, feedOut) {
		return in(m.perTokenProduct(x, layers[0]))
	}
	matrices := make([][]float32, len(layers))
	for i, l := range layers {
		matrices[i] = m.read(l.Weight)
	}
	factors := smooth(ranges, matrices)
	q := m.node("", "DynamicQuantizeLinear", in(m.op("Mul", in(x, m.floats(factors, len(factors))))), 3)
	results := make([]string, len(layers))
	for i, l := range layers {
		weights, units := m.quantize(matrices[i], len(ranges))
		results[i] = m.node(microsoft, "MatMulIntegerToFloat", in(q[0], weights, q[1], units, q[2], "", m.tensor(l.Bias)), 1)[0]
	}
	return results
}

// perTokenProduct gives each token its own scale. After the activation, a few tokens such as [SEP] hold values a
// hundred times the others', and one scale for all would do most of the damage that 8 bits can do.
func (m *model) perTokenProduct(x string, l checkpoint.Affine) string {
	const (
		zero   = 16   // levels below zero
		lowest = 0.17 // how far below zero GELU reaches
	)
	largest := m.op("ReduceMax", in(x, m.ints(2)))
	unit := m.op("Clip", in(m.op("Mul", in(largest, m.scalar(1.0/(math.MaxUint8-zero)))), m.scalar(lowest/zero)))
	flat := m.op("Reshape", in(unit, m.ints(-1)))
	zeroPoint := m.constant(typeUint8, []byte{zero})
	q := m.op("QuantizeLinear", in(x, flat, m.op("Expand", in(zeroPoint, m.op("Shape", in(flat))))), intAttribute("axis", 1))
	weights, units := m.quantize(m.read(l.Weight), l.Weight.Shape[1])
	product := m.node(microsoft, "MatMulIntegerToFloat", in(q, weights, m.scalar(1), units, zeroPoint), 1)[0]
	return m.op("Add", in(m.op("Mul", in(product, unit)), m.tensor(l.Bias)))
}

// smooth moves the outlying channels' range from the input into the weights (SmoothQuant, Xiao et al. 2023).
// It scales the matrices' columns and returns what to multiply the input by.
func smooth(ranges []float32, matrices [][]float32) []float32 {
	const strength, least = 0.7, 1e-3
	peaks := make([]float32, len(ranges))
	for _, matrix := range matrices {
		for row := range slices.Chunk(matrix, len(ranges)) {
			for k, w := range row {
				peaks[k] = max(peaks[k], w, -w)
			}
		}
	}
	// A channel that the sample left quiet may not be so in other text, and must not be blown up.
	quiet := max(slices.Sorted(slices.Values(ranges))[len(ranges)/2]/4, least)
	factors := make([]float32, len(ranges))
	for k := range factors {
		factors[k] = float32(math.Pow(float64(max(peaks[k], least)), 1-strength) / math.Pow(float64(max(ranges[k], quiet)), strength))
	}
	for _, matrix := range matrices {
		for row := range slices.Chunk(matrix, len(ranges)) {
			for k := range row {
				row[k] /= factors[k]
			}
		}
	}
	return factors
}

// quantize adds a matrix of outputs by inputs in integers, transposed, and the value of one step for each output.
func (m *model) quantize(matrix []float32, inputs int) (weights, units string) {
	outputs := len(matrix) / inputs
	integers, steps := make([]int8, len(matrix)), make([]float32, outputs)
	for j := range outputs {
		row := matrix[j*inputs:][:inputs]
		steps[j] = step(row, m.plan.PairLimit)
		for k, w := range row {
			integers[j*inputs+k] = int8(math.RoundToEven(float64(w / steps[j])))
		}
	}
	return m.constant(typeInt8, Bytes(transpose(integers, outputs, inputs)), inputs, outputs), m.floats(steps, outputs)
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
