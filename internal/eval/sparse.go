package eval

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"spladecar/compare"
	"spladecar/expand"
	"spladecar/internal/corpus"
	"spladecar/internal/query"
)

// Sparse is a collection with a model. Its documents are encoded when a method first needs them.
type Sparse struct {
	Encodings
	// Recipe is the Unpruned one, but for its pruning and shifts.
	Recipe     expand.Recipe
	Collection *Collection

	unpruned    []expand.Vector
	index       *SparseIndex
	queryMillis float64
}

func (s *Sparse) describe() *Model {
	model := describeModel(s.Encoder, s.Recipe)
	model.QueryMillis = s.queryMillis
	return model
}

func describeModel(encoder *expand.Encoder, recipe expand.Recipe) *Model {
	info := encoder.Info()
	return &Model{Name: info.Name, Precision: info.Precision, Untrained: info.Untrained, Prune: recipe.Prune, Tuned: len(recipe.Shifts) > 0}
}

// side returns the sparse side. With documentsOnly, queries keep to their own tokens.
func (s *Sparse) side(ctx context.Context, documentsOnly bool) (side, error) {
	index, err := s.indexFor(ctx, s.Recipe)
	if err != nil {
		return side{}, err
	}
	return s.sideOn(ctx, index, documentsOnly)
}

// indexFor returns the documents' index under a recipe. It keeps the index of its own Recipe.
func (s *Sparse) indexFor(ctx context.Context, recipe expand.Recipe) (index *SparseIndex, err error) {
	own := recipe.Hash() == s.Recipe.Hash()
	if own && s.index != nil {
		return s.index, nil
	}
	if s.unpruned == nil {
		if s.unpruned, err = s.Vectors(ctx, s.Collection.Source, s.Collection.Texts); err != nil {
			return nil, err
		}
	}
	vectors := s.unpruned
	if len(recipe.Shifts) > 0 {
		if vectors, err = s.withShifts(ctx, recipe); err != nil {
			return nil, err
		}
	}
	if index = NewSparseIndex(vectors, recipe.Prune); own {
		s.index = index
	}
	return index, nil
}

// withShifts works out the shifted weights of short documents. Those of several windows go through the model again,
// because their weights are scaled and no longer tell their logits.
func (s *Sparse) withShifts(ctx context.Context, recipe expand.Recipe) ([]expand.Vector, error) {
	first, err := s.FirstWindows(ctx, s.Collection.Texts)
	if err != nil {
		return nil, err
	}
	var places []int
	var long []string
	for i, text := range s.Collection.Texts {
		if len(first[i]) < len(text) {
			places, long = append(places, i), append(long, text)
		}
	}
	recipe.Prune = 0
	encoded, err := s.vectors(ctx, recipe, s.Collection.Source, long)
	vectors := Shifted(s.unpruned, recipe)
	for i, vector := range encoded {
		vectors[places[i]] = vector
	}
	return vectors, err
}

func (s *Sparse) sideOn(ctx context.Context, index *SparseIndex, documentsOnly bool) (side, error) {
	var encoder query.Encoder = s.Encoder
	if documentsOnly && encoder.Info().Queries == expand.ModelQueries {
		encoder = ownTokens{s.Encoder}
	}
	queries, millis, err := index.Queries(ctx, encoder, s.Collection.Queries)
	if s.queryMillis == 0 && !documentsOnly { // later rounds come from the encoder's cache
		s.queryMillis = millis
	}
	return side{
		top:    func(i, k int) []compare.Hit { return index.Top(queries[i], k) },
		scores: func(i int) []float32 { return index.Scores(queries[i]) },
		cost:   index.Cost(queries),
	}, err
}

// ownTokens makes a model that encodes queries act as a document-only one.
type ownTokens struct{ *expand.Encoder }

func (e ownTokens) Info() expand.Info {
	info := e.Encoder.Info()
	info.Queries = expand.IndexQueries
	return info
}

func (e ownTokens) Query(_ context.Context, text string) (expand.Vector, error) {
	return e.Tokens(text), nil
}

// A SparseIndex holds documents' vectors as an engine would under some recipe.
type SparseIndex struct {
	*compare.SparseIndex
	postings int
}

// NewSparseIndex prunes vectors and indexes them.
func NewSparseIndex(vectors []expand.Vector, prune float32) *SparseIndex {
	index := &SparseIndex{SparseIndex: compare.NewSparseIndex()}
	for _, vector := range vectors {
		vector = vector.Prune(prune)
		index.Add(termsOf(vector))
		index.postings += len(vector)
	}
	return index
}

// Shifted returns the weights that texts of one window get under the recipe's shifts, from their unpruned ones.
func Shifted(unpruned []expand.Vector, recipe expand.Recipe) []expand.Vector {
	vectors := make([]expand.Vector, len(unpruned))
	for i, vector := range unpruned {
		vectors[i] = shifted(vector, recipe)
	}
	return vectors
}

func shifted(vector expand.Vector, recipe expand.Recipe) expand.Vector {
	if len(recipe.Shifts) == 0 {
		return vector
	}
	kept := make(expand.Vector, 0, len(vector))
	for _, term := range vector {
		if int(term.ID) < len(recipe.Shifts) && recipe.Shifts[term.ID] > 0 {
			term.Weight = recipe.Weight(recipe.Logit(term.Weight) - float32(recipe.Shifts[term.ID])*expand.ShiftStep)
		}
		if term.Weight > 0 {
			kept = append(kept, term)
		}
	}
	slices.SortFunc(kept, func(a, b expand.Term) int { return cmp.Compare(b.Weight, a.Weight) })
	return kept
}

func termsOf(vector expand.Vector) compare.Query {
	terms := make(compare.Query, len(vector))
	for i, term := range vector {
		terms[i] = compare.Term{Text: term.Token, Weight: term.Weight}
	}
	return terms
}

// Queries weighs the terms of queries as a search of this index would, and returns the median time for one.
func (ix *SparseIndex) Queries(ctx context.Context, encoder query.Encoder, queries []corpus.Query) ([]compare.Query, float64, error) {
	terms, millis := make([]compare.Query, len(queries)), make([]float64, len(queries))
	err := Each(ctx, len(queries), runtime.GOMAXPROCS(0), func(ctx context.Context, i int) error {
		start := time.Now()
		vector, err := query.SparseTerms(ctx, encoder, queries[i].Text, ix.frequencies)
		if err != nil {
			return fmt.Errorf("query %q: %w", queries[i].ID, err)
		}
		terms[i], millis[i] = termsOf(vector), millisSince(start)
		return nil
	})
	return terms, quantile(millis, 0.5), err
}

func (ix *SparseIndex) frequencies(_ context.Context, terms expand.Vector) (documents int64, holding []int64, err error) {
	holding = make([]int64, len(terms))
	for i, term := range terms {
		holding[i] = int64(ix.DocFreq(term.Token))
	}
	return int64(ix.Len()), holding, nil
}

// Cost returns the index's size and the work of running queries on it.
func (ix *SparseIndex) Cost(queries []compare.Query) Cost {
	return Cost{float64(ix.postings) / float64(max(ix.Len(), 1)), flops(queries, ix.DocFreq, ix.Len())}
}
