package tune

import (
	"context"
	"math"
	"slices"

	"spladecar/compare"
	"spladecar/expand"
	"spladecar/internal/eval"
)

const (
	// candidates is how many of a query's best documents its ranking holds.
	candidates = 64
	// sharpness is how many units of the softmax lie between the first and the last of them, on average. It makes
	// the loss the same for models whose scores differ only in scale.
	sharpness = 4.0

	steps        = 60
	batchSize    = 500
	learningRate = 0.15
	// Adam gives every term the same pace however small its gradient. A large epsilon leaves alone the rare terms,
	// which cost little, mean much, and are in too few training queries to defend themselves.
	epsilon = 1e-4
)

// newObjective takes unpruned documents, the same in an index, and queries.
func newObjective(recipe expand.Recipe, documents []expand.Vector, index *eval.SparseIndex, queries []compare.Query) *objective {
	o := &objective{doubleLog: recipe.Activation == expand.DoubleLog, documents: float64(len(documents)), starts: []int{0}}
	terms := map[string]int{}
	for _, vector := range documents {
		for _, term := range vector {
			if _, seen := terms[term.Token]; seen {
				continue
			}
			terms[term.Token] = len(o.ids)
			_, weights := index.Postings(term.Token)
			for _, weight := range weights {
				o.logits = append(o.logits, float64(recipe.Logit(weight)))
			}
			o.ids, o.starts = append(o.ids, term.ID), append(o.starts, len(o.logits))
		}
	}
	best, spread := make([][]compare.Hit, len(queries)), 0.0
	for i, q := range queries {
		if best[i] = index.Top(q, candidates); len(best[i]) > 0 {
			spread += float64(best[i][0].Score-best[i][len(best[i])-1].Score) / float64(len(queries))
		}
	}
	unshifted := o.newWorkspace()
	for p, logit := range o.logits {
		unshifted.weights[p], _ = o.activate(logit)
	}
	for i, q := range queries {
		r := ranking{matches: make([][]match, len(best[i]))}
		for _, term := range q {
			docs, _ := index.Postings(term.Text)
			for n, hit := range best[i] {
				if at, shared := slices.BinarySearch(docs, int32(hit.Doc)); shared {
					r.matches[n] = append(r.matches[n], match{int32(o.starts[terms[term.Text]] + at), term.Weight * float32(sharpness/spread)})
				}
			}
		}
		for _, logChance := range r.logChances(unshifted) {
			r.target = append(r.target, math.Exp(logChance))
		}
		o.rankings = append(o.rankings, r)
	}
	return o
}

// learn minimises the loss with Adam (Kingma and Ba, ICLR 2015), keeping each shift from 0 to maxShift.
func (o *objective) learn(ctx context.Context, lambda float64) ([]byte, error) {
	const beta1, beta2 = 0.9, 0.99
	n, w := len(o.ids), o.newWorkspace()
	shifts, gradient, mean, square := make([]float64, n), make([]float64, n), make([]float64, n), make([]float64, n)
	batches := slices.Collect(slices.Chunk(o.rankings, batchSize))
	for step := 1.0; step <= steps; step++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		o.loss(w, batches[int(step)%len(batches)], lambda, shifts, gradient)
		rate := learningRate * (1 - (step-1)/steps) / (1 - math.Pow(beta1, step))
		correction := 1 - math.Pow(beta2, step)
		for j, g := range gradient {
			mean[j] += (1 - beta1) * (g - mean[j])
			square[j] += (1 - beta2) * (g*g - square[j])
			shifts[j] = min(max(shifts[j]-rate*mean[j]/(math.Sqrt(square[j]/correction)+epsilon), 0), maxShift)
		}
	}
	return o.stored(shifts), nil
}
