package tune

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"spladecar/expand"
	"spladecar/internal/corpus"
	"spladecar/internal/eval"
)

const (
	// DefaultSample is how many documents are learned from.
	DefaultSample = 2000
	// MinSample and MaxSample bound it. The second is the most hits that the engines return at once.
	MinSample, MaxSample = 100, 10000
	// DefaultTarget is the share of the unpruned FLOPS to keep.
	DefaultTarget = 0.5

	trainingSpans = 2000
	testQueries   = 500
	// headroom keeps the whole collection under a target that was met on a sample.
	headroom     = 0.97
	lowAgreement = 0.8
)

// lambdas are the steps of the curve. It goes past the first row only as far as it must to reach the target.
var lambdas = [][]float64{{0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03}, {0.1, 0.3}, {1, 3}}

// Options steer tuning.
type Options struct {
	// Target is the most FLOPS that the recommended point may have, as a share of the unpruned vectors'.
	Target float64
	// Lambda, if not 0, is used in place of the recommended one.
	Lambda float64
	// Prune is applied after the shifts.
	Prune float32
	// Queries, if there are any, measure cost and agreement in place of spans of the documents. Nothing is learned from them.
	Queries []corpus.Query
}

// Check refuses options that make no sense.
func (o Options) Check() error {
	switch {
	case !(o.Target > 0 && o.Target < 1):
		return fmt.Errorf("the target is %g, want a share between 0 and 1", o.Target)
	case !(o.Lambda >= 0 && o.Lambda <= 1000):
		return fmt.Errorf("lambda is %g, want 0 to 1000", o.Lambda)
	case !(o.Prune >= 0 && o.Prune <= 1):
		return fmt.Errorf("prune is %g, want 0 to 1", o.Prune)
	}
	return nil
}

// A Result is a profile with the curves that it was chosen from.
type Result struct {
	Documents int `json:"documents"`
	// Pruning starts with the unpruned vectors. Tuned is in order of lambda.
	Pruning []Point `json:"pruning"`
	Tuned   []Point `json:"tuned"`
	Chosen  Point   `json:"recommended"`
	// Advice warns of a chosen point that misses the target or changes rankings much.
	Advice  string   `json:"advice,omitempty"`
	Profile *Profile `json:"-"`
}

// A tuner holds one run's sample and what has been learned from it.
type tuner struct {
	meter
	objective *objective
	recipe    expand.Recipe
	trials    []trial
}

type trial struct {
	Point
	recipe expand.Recipe
}

// Run learns shifts from a Sample of the texts in the file or index named source.
func Run(ctx context.Context, encodings eval.Encodings, source string, sample []string, o Options) (*Result, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	if len(sample) < MinSample {
		return nil, fmt.Errorf("tuning needs at least %d documents with text, and %s has %d", MinSample, source, len(sample))
	}
	t, err := newTuner(ctx, encodings, source, sample, o)
	if err != nil {
		return nil, err
	}
	r := &Result{Documents: len(sample)}
	for _, ratio := range eval.PruneRatios {
		pruned := t.recipe
		pruned.Prune = ratio
		point, err := t.measure(ctx, pruned)
		if err != nil {
			return nil, err
		}
		r.Pruning = append(r.Pruning, point)
	}
	limit := o.Target * r.Pruning[0].FLOPS
	chosen, err := t.choose(ctx, o.Lambda, headroom*limit)
	if err != nil {
		return nil, err
	}
	for _, trial := range t.trials {
		r.Tuned = append(r.Tuned, trial.Point)
	}
	switch r.Chosen = chosen.Point; {
	case o.Lambda == 0 && chosen.FLOPS > limit:
		r.Advice = "No lambda reaches the target, so the cheapest was chosen. A higher --prune cuts more."
	case chosen.Agreement < lowAgreement:
		r.Advice = "The chosen point changes rankings much. Check it with eval --tuned, or keep more with a higher --target."
	}
	r.Profile = &Profile{Format: profileFormat, Model: t.encoder.Info().Name, Lambda: chosen.Lambda, Recipe: chosen.recipe}
	return r, nil
}

func newTuner(ctx context.Context, encodings eval.Encodings, source string, sample []string, o Options) (*tuner, error) {
	// Only the weights of a single window tell their logits.
	sample, err := encodings.FirstWindows(ctx, sample)
	if err != nil {
		return nil, err
	}
	documents, err := encodings.Vectors(ctx, source, sample)
	if err != nil {
		return nil, err
	}
	queries := spans(sample, trainingSpans+testQueries)
	t := &tuner{meter: meter{encoder: encodings.Encoder, documents: documents, queries: queries[trainingSpans:]}}
	if len(o.Queries) > 0 {
		t.queries = run(seeded(), o.Queries, testQueries)
	}
	t.recipe = encodings.Unpruned()
	index := eval.NewSparseIndex(documents, 0)
	training, _, err := index.Queries(ctx, t.encoder, queries[:trainingSpans])
	if err != nil {
		return nil, err
	}
	t.objective, t.recipe.Prune = newObjective(t.recipe, documents, index, training), o.Prune
	return t, nil
}

// try learns and measures each lambda that has not been tried.
func (t *tuner) try(ctx context.Context, lambdas ...float64) error {
	lambdas = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(lambdas))), func(lambda float64) bool { return t.place(lambda) >= 0 })
	trials := make([]trial, len(lambdas))
	err := eval.Each(ctx, len(lambdas), runtime.GOMAXPROCS(0), func(ctx context.Context, i int) (err error) {
		recipe := t.recipe
		if recipe.Shifts, err = t.objective.learn(ctx, lambdas[i]); err != nil {
			return err
		}
		point, err := t.measure(ctx, recipe)
		point.Lambda = lambdas[i]
		trials[i] = trial{point, recipe}
		return err
	})
	t.trials = append(t.trials, trials...)
	slices.SortFunc(t.trials, func(a, b trial) int { return cmp.Compare(a.Lambda, b.Lambda) })
	return err
}

func (t *tuner) place(lambda float64) int {
	return slices.IndexFunc(t.trials, func(t trial) bool { return t.Lambda == lambda })
}

// choose draws the curve. It returns the trial of lambda or, for 0, the gentlest one within the limit on FLOPS,
// or else the cheapest.
func (t *tuner) choose(ctx context.Context, lambda, limit float64) (trial, error) {
	if lambda > 0 {
		if err := t.try(ctx, append([]float64{lambda}, lambdas[0]...)...); err != nil {
			return trial{}, err
		}
		return t.trials[t.place(lambda)], nil
	}
	within := func(t trial) bool { return t.FLOPS <= limit }
	for row := 0; row < len(lambdas) && !slices.ContainsFunc(t.trials, within); row++ {
		if err := t.try(ctx, lambdas[row]...); err != nil {
			return trial{}, err
		}
	}
	if i := slices.IndexFunc(t.trials, within); i > 0 {
		above, below := t.trials[i-1].Point, t.trials[i].Point
		if err := t.try(ctx, between(above, below, limit), between(above, below, headroom*limit)); err != nil {
			return trial{}, err
		}
	}
	if i := slices.IndexFunc(t.trials, within); i >= 0 {
		return t.trials[i], nil
	}
	return t.trials[len(t.trials)-1], nil
}

// between estimates, to two digits, the lambda that costs flops. Cost is close to linear in the logarithm of lambda.
func between(above, below Point, flops float64) float64 {
	lambda := above.Lambda * math.Pow(below.Lambda/above.Lambda, min(1, (above.FLOPS-flops)/(above.FLOPS-below.FLOPS)))
	scale := math.Pow(10, 1-math.Floor(math.Log10(lambda)))
	return math.Round(lambda*scale) / scale
}
