package onnx

import (
	"cmp"
	"context"
	_ "embed"
	"maps"
	"math"
	"slices"
	"strings"

	"spladecar/expand"
	"spladecar/internal/graph"
)

// The samples are texts of many kinds, one a line. One set shapes the 8-bit model, and the other judges it.
var (
	//go:embed samples/calibration.txt
	calibrationSample string
	//go:embed samples/check.txt
	checkSample string

	calibrationTexts = strings.Split(strings.TrimSpace(calibrationSample), "\n")
	checkTexts       = strings.Split(strings.TrimSpace(checkSample), "\n")
)

const (
	// goodCosine is the mean cosine to float32 that int8 must reach on the sample for auto to choose it.
	goodCosine = 0.998
	// A sparse encoder gives a sample paragraph up to a few hundred terms, and a plain model many thousands.
	denseTerms  = 2000
	sparseTerms = 300
)

// sparseOffset returns 0 for the logits of a sparse encoder. For a plain masked-language model it returns the whole
// number that leaves a paragraph about sparseTerms terms.
func sparseOffset(logits [][]expand.Logit) float32 {
	var values []float32
	for _, text := range logits {
		for _, l := range text {
			values = append(values, l.Value)
		}
	}
	if len(values) <= denseTerms*len(logits) {
		return 0
	}
	slices.Sort(values)
	return max(1, float32(math.Round(float64(values[len(values)-sparseTerms*len(logits)]))))
}

// chooseInt8 writes the fastest 8-bit graph that stays close to the reference logits, putting the products with
// the largest error back in float32 as needed. If more than half would go back, it leaves the precision as it was.
func (p *preparer) chooseInt8(ctx context.Context, found *findings, ranges map[string][]float32, reference [][]expand.Logit) error {
	var worst []string
	for keep := 0; keep <= len(ranges)/2; keep += 1 + keep/2 {
		plan := graph.Plan{Int8: maps.Clone(ranges), WeightBits: p.target.weightBits}
		var err error
		if keep == 1 {
			if worst, err = p.rankProducts(ctx, plan); err != nil {
				return err
			}
		}
		for _, name := range worst[:keep] {
			delete(plan.Int8, name)
		}
		if found.Cosine, err = p.cosine(ctx, plan, reference, found.Offset); err != nil {
			return err
		}
		p.log.Debug("int8 measured", "cosine", found.Cosine, "kept_in_float32", worst[:keep])
		if found.Cosine >= goodCosine || p.target.precision == precisionInt8 {
			found.Precision, found.Kept = precisionInt8, worst[:keep]
			return nil
		}
	}
	return nil
}

// rankProducts orders the products by the error that 8 bits bring to each, largest first.
func (p *preparer) rankProducts(ctx context.Context, plan graph.Plan) ([]string, error) {
	plan.Probe = graph.Errors
	result, err := p.try(ctx, plan, p.windows([]string{checkSample}), 1)
	if err != nil {
		return nil, err
	}
	names := graph.Products(p.weights.Config)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(result.probes[b][0], result.probes[a][0]) })
	return names, nil
}

// cosine returns how close a plan's weights come to the reference's, on average.
func (p *preparer) cosine(ctx context.Context, plan graph.Plan, reference [][]expand.Logit, offset float32) (float64, error) {
	result, err := p.try(ctx, plan, p.windows(checkTexts), 0)
	if err != nil {
		return 0, err
	}
	logits, err := p.tables.head.Pool(result.states, offset, p.target.workers)
	if err != nil {
		return 0, err
	}
	weights := func(logits []expand.Logit) (v expand.Vector) {
		for _, l := range logits {
			if l.Value > offset {
				v = append(v, expand.Term{ID: l.ID, Weight: expand.Recipe{}.Weight(l.Value - offset)})
			}
		}
		return v
	}
	sum := 0.0
	for i := range logits {
		sum += weights(logits[i]).Cosine(weights(reference[i]))
	}
	return sum / float64(len(logits)), nil
}
