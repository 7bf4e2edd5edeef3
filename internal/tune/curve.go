package tune

import (
	"context"
	"errors"
	"slices"

	"spladecar/compare"
	"spladecar/expand"
	"spladecar/internal/corpus"
	"spladecar/internal/eval"
)

// A Point is the cost and the agreement of one way to thin the vectors.
type Point struct {
	// Lambda is 0 for plain pruning.
	Lambda float64 `json:"lambda"`
	Prune  float32 `json:"prune"`
	eval.Cost
	// Agreement is the share of the unpruned top 10 that stays in the top 10.
	Agreement float64 `json:"agreement"`
}

// A meter measures recipes on the sample, against the unpruned ranking of queries that learning never saw.
type meter struct {
	encoder   *expand.Encoder
	documents []expand.Vector
	queries   []corpus.Query
	unpruned  [][]compare.Hit
}

// agreementDepth is how many leading hits are compared.
const agreementDepth = 10

// measure takes the first recipe that it is given as the reference.
func (m *meter) measure(ctx context.Context, recipe expand.Recipe) (Point, error) {
	index := eval.NewSparseIndex(eval.Shifted(m.documents, recipe), recipe.Prune)
	queries, _, err := index.Queries(ctx, m.encoder, m.queries)
	if err != nil {
		return Point{}, err
	}
	best := make([][]compare.Hit, len(queries))
	for i, q := range queries {
		best[i] = index.Top(q, agreementDepth)
	}
	if m.unpruned == nil {
		m.unpruned = best
	}
	kept, all := 0, 0
	for i, hits := range m.unpruned {
		for _, hit := range hits {
			if all++; slices.ContainsFunc(best[i], func(other compare.Hit) bool { return other.Doc == hit.Doc }) {
				kept++
			}
		}
	}
	if all == 0 {
		return Point{}, errors.New("no query matches any document, so there is nothing to tune")
	}
	return Point{Prune: recipe.Prune, Cost: index.Cost(queries), Agreement: float64(kept) / float64(all)}, nil
}
