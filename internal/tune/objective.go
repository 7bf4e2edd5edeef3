package tune

import (
	"math"

	"spladecar/expand"
)

// An objective is the loss that shifts are learned under, over a sample of documents and queries:
//
//	mean over queries of KL(ranking without shifts || ranking with them) + lambda * sum over terms of (mean weight)^2
//
// The second part is the FLOPS loss (Paria et al., ICLR 2020). Terms are numbered from 0 in the order they are met.
type objective struct {
	doubleLog bool
	documents float64
	// A posting is one term in one document. Those of term j are logits[starts[j]:starts[j+1]].
	logits []float64
	starts []int
	// ids gives each term's id in the vocabulary.
	ids      []int32
	rankings []ranking
}

// A ranking is a query's best documents without shifts.
type ranking struct {
	// matches lists the terms that each document shares with the query.
	matches [][]match
	// target is the softmax of the documents' scores without shifts.
	target []float64
}

// A match adds weight times a posting's weight to a score. The weight is the query's, over the temperature.
type match struct {
	posting int32
	weight  float32
}

// A workspace holds what one evaluation of the loss writes, by posting.
type workspace struct{ weights, slopes, gradients, scores []float64 }

func (o *objective) newWorkspace() *workspace {
	n := len(o.logits)
	return &workspace{weights: make([]float64, n), slopes: make([]float64, n), gradients: make([]float64, n)}
}

// activate is expand.Recipe.Weight in float64, with its derivative.
func (o *objective) activate(logit float64) (weight, slope float64) {
	if logit <= 0 {
		return 0, 0
	}
	weight, slope = math.Log(1+logit), 1/(1+logit)
	if o.doubleLog {
		return math.Log(1 + weight), slope / (1 + weight)
	}
	return weight, slope
}

// loss returns the loss at shifts, over some of the rankings, and writes its gradient.
func (o *objective) loss(w *workspace, batch []ranking, lambda float64, shifts, gradient []float64) float64 {
	total := 0.0
	for j, shift := range shifts {
		mean := 0.0
		for p := o.starts[j]; p < o.starts[j+1]; p++ {
			w.weights[p], w.slopes[p] = o.activate(o.logits[p] - shift)
			mean += w.weights[p] / o.documents
		}
		total += lambda * mean * mean
		for p := o.starts[j]; p < o.starts[j+1]; p++ {
			w.gradients[p] = 2 * lambda * mean / o.documents
		}
	}
	share := 1 / float64(len(batch))
	for _, r := range batch {
		total += share * r.divergence(w, share)
	}
	for j := range shifts {
		gradient[j] = 0
		for p := o.starts[j]; p < o.starts[j+1]; p++ {
			gradient[j] -= w.gradients[p] * w.slopes[p]
		}
	}
	return total
}

// divergence returns the KL divergence from the target, and adds share times its gradient by each posting's weight.
func (r ranking) divergence(w *workspace, share float64) float64 {
	divergence := 0.0
	for i, logChance := range r.logChances(w) {
		if r.target[i] > 0 {
			divergence += r.target[i] * (math.Log(r.target[i]) - logChance)
		}
		byScore := share * (math.Exp(logChance) - r.target[i])
		for _, m := range r.matches[i] {
			w.gradients[m.posting] += byScore * float64(m.weight)
		}
	}
	return divergence
}

// logChances returns the log-softmax of the documents' scores. The next call overwrites it.
func (r ranking) logChances(w *workspace) []float64 {
	w.scores = w.scores[:0]
	best := 0.0
	for _, matches := range r.matches {
		score := 0.0
		for _, m := range matches {
			score += float64(m.weight) * w.weights[m.posting]
		}
		w.scores, best = append(w.scores, score), max(best, score)
	}
	sum := 0.0
	for _, score := range w.scores {
		sum += math.Exp(score - best)
	}
	normalizer := best + math.Log(sum)
	for i := range w.scores {
		w.scores[i] -= normalizer
	}
	return w.scores
}

// maxShift is the most that a recipe can store.
const maxShift = math.MaxUint8 * expand.ShiftStep

// stored rounds shifts to a recipe's form.
func (o *objective) stored(shifts []float64) []byte {
	var steps []byte
	for j, shift := range shifts {
		if step := byte(math.Round(shift / expand.ShiftStep)); step > 0 {
			id := int(o.ids[j])
			steps = append(steps, make([]byte, max(0, id+1-len(steps)))...)
			steps[id] = step
		}
	}
	return steps
}
