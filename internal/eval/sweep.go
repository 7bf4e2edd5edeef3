package eval

import (
	"context"
	"fmt"
	"math"

	"spladecar/expand"
	"spladecar/mappings"
)

// PruneRatios are the steps of every curve of plain pruning. The first leaves the vectors whole.
var PruneRatios = []float32{0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6}

// Curve returns splade's cost and quality at each of PruneRatios, and then with the tuned shifts if there are any.
// It returns nil if no method has encoded the documents.
func (l *Local) Curve(ctx context.Context) ([]CurvePoint, error) {
	if l.sparse == nil || l.sparse.index == nil {
		return nil, nil
	}
	var recipes []expand.Recipe
	for _, ratio := range PruneRatios {
		recipe := l.sparse.Recipe
		recipe.Shifts, recipe.Prune = nil, ratio
		recipes = append(recipes, recipe)
	}
	if len(l.sparse.Recipe.Shifts) > 0 {
		recipes = append(recipes, l.sparse.Recipe)
	}
	return l.Compare(ctx, recipes...)
}

// Compare returns splade's cost and quality under each recipe. Without judgments, quality is agreement with the first.
func (l *Local) Compare(ctx context.Context, recipes ...expand.Recipe) ([]CurvePoint, error) {
	sparse, err := l.model(ctx)
	if err != nil {
		return nil, err
	}
	var points []CurvePoint
	var first []Answer
	for _, recipe := range recipes {
		index, err := sparse.indexFor(ctx, recipe)
		if err != nil {
			return nil, err
		}
		s, err := sparse.sideOn(ctx, index, false)
		if err != nil {
			return nil, err
		}
		answers, err := l.searcher(s).answerAll(ctx, l.collection, pageSize, nil)
		if err != nil {
			return nil, err
		}
		if first == nil {
			first = answers
		}
		point := CurvePoint{Prune: recipe.Prune, Tuned: len(recipe.Shifts) > 0, Cost: s.cost, Quality: meanNDCG(answers)}
		if l.collection.Judgments == nil {
			point.Quality = meanOverlap(answers, first)
		}
		points = append(points, point)
	}
	return points, nil
}

func (l *Local) sparseSide(ctx context.Context) (side, error) {
	sparse, err := l.model(ctx)
	if err != nil {
		return side{}, err
	}
	return sparse.side(ctx, false)
}

// A HybridFit is the best mix of the two sides for a judged collection.
type HybridFit struct {
	// Search is the zero value, which means equal weights, unless the best mix beats those significantly.
	Search mappings.Search `json:"weights"`
	// Best is the best mix tried, and Gain compares it with equal weights.
	Best      mappings.Search `json:"best"`
	EqualNDCG float64         `json:"equal_ndcg@10"`
	Gain      Difference      `json:"gain"`
}

// Verdict says in a sentence which weights to use.
func (f *HybridFit) Verdict() string {
	if f.Gain.Significant() {
		return fmt.Sprintf("Hybrid weights of %g for keywords and %g for SPLADE raise its nDCG@10 from %.4f to %.4f (p %s).",
			f.Best.KeywordWeight, f.Best.SparseWeight, f.EqualNDCG, f.EqualNDCG+f.Gain.Mean, f.Gain.Chance())
	}
	return fmt.Sprintf("The hybrid weights stay equal, with nDCG@10 %.4f: no other mix is significantly better.", f.EqualNDCG)
}

// FitHybrid tries weights that add up to 2, in steps of 0.2.
func (l *Local) FitHybrid(ctx context.Context) (*HybridFit, error) {
	sparse, err := l.sparseSide(ctx)
	if err != nil {
		return nil, err
	}
	keyword := l.keyword(l.Analyzer, l.BM25)
	fit := &HybridFit{Gain: Difference{Mean: math.Inf(-1)}}
	var equal []Answer
	for _, fifths := range []float32{5, 4, 6, 3, 7, 2, 8, 1, 9} { // of two as good, the one nearer to equal wins
		weights := mappings.Search{KeywordWeight: fifths / 5, SparseWeight: (10 - fifths) / 5}
		answers, err := l.hybridSearcher(keyword, sparse, weights).answerAll(ctx, l.collection, pageSize, nil)
		if err != nil {
			return nil, err
		}
		if equal == nil {
			equal, fit.EqualNDCG = answers, meanNDCG(answers)
		}
		if gain := difference(answers, equal); gain.Mean > fit.Gain.Mean {
			fit.Best, fit.Gain = weights, gain
		}
	}
	if fit.Gain.Significant() {
		fit.Search = fit.Best
	}
	return fit, nil
}
