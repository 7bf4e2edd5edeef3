package onnx

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"spladecar/expand"
	"spladecar/internal/graph"
)

// allowedLoss is how far int8's mean cosine to float32 may fall below 1 on the sample.
const allowedLoss = 0.002

// A judge compares weights with float32's on the check texts.
type judge struct {
	*preparer
	inputs    map[string]graph.Channels
	reference [][]expand.Logit
	offset    float32
}

// chooseInt8 writes the 8-bit graph. For auto it puts the products that do the damage back in float32 until the
// loss is allowed, and gives up, leaving the precision as it was, if those would be most of the work.
func (p *preparer) chooseInt8(ctx context.Context, found *findings, inputs map[string]graph.Channels, reference [][]expand.Logit) error {
	j := judge{p, inputs, reference, found.Offset}
	var delicate, kept []string
	if p.target.precision == precisionAuto {
		delicate = graph.Delicate(p.weights.Config)
	}
	for _, name := range delicate {
		delete(inputs, name)
	}
	var harms []harm
	for {
		loss, err := j.measure(ctx, kept)
		if err != nil {
			return err
		}
		found.Cosine = 1 - loss
		p.log.Debug("int8 measured", "cosine", found.Cosine, "kept_in_float32", kept)
		if loss <= allowedLoss || p.target.precision == precisionInt8 {
			found.Precision, found.Kept = precisionInt8, append(delicate, kept...)
			return nil
		}
		if harms == nil {
			if harms, err = j.rank(ctx); err != nil {
				return err
			}
		}
		if kept = keepMore(harms, len(kept), loss); kept == nil {
			return nil
		}
	}
}

// A harm is the loss from one product in 8 bits when all others are in float32.
type harm struct {
	product string
	loss    float64
	work    int
}

// keepMore returns the leading products whose harm, taken as a share of the measured loss, is enough to get within
// the allowed one. It returns more than the n that are kept already, or nil if they would be most of the work.
func keepMore(harms []harm, n int, loss float64) []string {
	const margin = 0.9 // aims a little past the mark, since harms only roughly add up
	rest, budget := 0.0, 0
	for i, h := range harms {
		if budget += h.work; i >= n {
			rest += h.loss
		}
	}
	goal := rest * margin * allowedLoss / loss
	var kept []string
	for i, h := range harms {
		if budget -= 2 * h.work; budget < 0 {
			break
		}
		if kept = append(kept, h.product); i >= n {
			if rest -= h.loss; rest <= goal {
				return kept
			}
		}
	}
	return nil
}

// rank puts first the products that do the most harm for the time that 8 bits save on them.
func (j judge) rank(ctx context.Context) ([]harm, error) {
	const texts = 3 // enough to tell the few harmful products from the many others
	s, err := j.try(graph.Plan{Int8: j.inputs, PairLimit: j.target.pairLimit, Switched: true}, []string{graph.Switches}, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.close() }()
	products := graph.Products(j.weights.Config)
	harms := make([]harm, len(products))
	for i, name := range products {
		switches := make([]float32, len(products))
		switches[i] = 1
		harms[i] = harm{product: name, work: graph.Work(j.weights.Config, name)}
		if harms[i].loss, err = j.loss(ctx, s, texts, tensor(switches, len(switches))); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(harms, func(a, b harm) int { return cmp.Compare(b.loss/float64(b.work), a.loss/float64(a.work)) })
	return harms, nil
}

// measure writes the graph with the kept products in float32 and returns its loss.
func (j judge) measure(ctx context.Context, kept []string) (float64, error) {
	plan := graph.Plan{Int8: maps.Clone(j.inputs), PairLimit: j.target.pairLimit}
	for _, name := range kept {
		delete(plan.Int8, name)
	}
	s, err := j.try(plan, nil, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = s.close() }()
	return j.loss(ctx, s, len(checkTexts))
}

// loss returns 1 less the mean cosine to the reference, over the first n check texts.
func (j judge) loss(ctx context.Context, s *session, n int, inputs ...argument) (float64, error) {
	states, err := j.states(ctx, s, j.windows(checkTexts[:n]), inputs, nil)
	if err != nil {
		return 0, err
	}
	logits, err := j.tables.head.Pool(states, j.offset, j.target.workers)
	loss := 0.0
	for i := range logits {
		loss += 1 - j.vector(logits[i]).Cosine(j.vector(j.reference[i]))
	}
	return loss / float64(n), err
}

func (j judge) vector(logits []expand.Logit) (v expand.Vector) {
	for _, l := range logits {
		if l.Value > j.offset {
			v = append(v, expand.Term{ID: l.ID, Weight: expand.Recipe{}.Weight(l.Value - j.offset)})
		}
	}
	return v
}
