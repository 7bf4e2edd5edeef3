package onnx

import (
	"context"
	_ "embed"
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
	// A sparse encoder gives a sample paragraph up to a few hundred terms, and a plain model many thousands.
	denseTerms  = 2000
	sparseTerms = 150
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

// A sample is what the float32 model made of the built-in texts.
type sample struct {
	inputs      map[string]graph.Channels // by product
	states      []float32                 // of all calibration texts
	checkStates [][]float32               // of each check text
}

func (p *preparer) calibrate(ctx context.Context) (sample, error) {
	c, result := p.weights.Config, sample{inputs: map[string]graph.Channels{}}
	products := graph.Products(c)
	s, err := p.try(graph.Plan{Watched: true}, nil, products)
	if err != nil {
		return result, err
	}
	defer func() { _ = s.close() }()
	seen, outputs := make([][]float32, len(products)), make([]argument, len(products))
	for i, name := range products {
		width := graph.InputWidth(c, name)
		seen[i], result.inputs[name] = make([]float32, 2*width), graph.Channels{Ranges: make([]float32, width), Means: make([]float32, width)}
		outputs[i] = tensor(seen[i], len(seen[i]))
	}
	windows := p.windows(calibrationTexts)
	tokens := float32(len(slices.Concat(windows...)))
	for _, window := range windows {
		states, err := p.states(ctx, s, [][]int32{window}, nil, outputs)
		if err != nil {
			return result, err
		}
		result.states = append(result.states, states[0]...)
		for i, name := range products {
			in := result.inputs[name]
			for k := range in.Ranges {
				in.Ranges[k] = max(in.Ranges[k], seen[i][k])
				in.Means[k] += seen[i][len(in.Ranges)+k] / tokens
			}
		}
	}
	result.checkStates, err = p.states(ctx, s, p.windows(checkTexts), nil, outputs)
	return result, err
}

// try writes a plan's graph as the prepared one and opens it, with inputs and outputs beyond the usual ones.
func (p *preparer) try(plan graph.Plan, inputs, outputs []string) (*session, error) {
	if err := graph.Write(p.path(graphFile), p.weights, plan); err != nil {
		return nil, err
	}
	return p.target.openSession(p.path(graphFile), min(p.target.workers, mostThreads), append(inputs, graph.Words), append(outputs, graph.States))
}

// states runs each window through a session from try.
func (p *preparer) states(ctx context.Context, s *session, windows [][]int32, inputs, outputs []argument) ([][]float32, error) {
	states := make([][]float32, len(windows))
	for i, window := range windows {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		words, err := p.embed(window)
		if err != nil {
			return nil, err
		}
		states[i] = make([]float32, len(words))
		shape := []int{1, len(window), p.weights.Config.Hidden}
		if err := s.run(append(inputs, tensor(words, shape...)), append(outputs, tensor(states[i], shape...))); err != nil {
			return nil, err
		}
	}
	return states, nil
}
