package query

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"spladecar/expand"
)

// An Encoder is the query side of *expand.Encoder.
type Encoder interface {
	Info() expand.Info
	Query(ctx context.Context, text string) (expand.Vector, error)
	Expansion(ctx context.Context, text string) (expand.Vector, error)
	Tokens(text string) expand.Vector
	Word(token string) (word string, whole bool)
}

// Frequencies counts the encoded documents and, for each of the terms in order, those that hold it.
type Frequencies func(ctx context.Context, terms expand.Vector) (documents int64, holding []int64, err error)

// SparseTerms returns the query side of the dot product, heaviest first.
// It calls frequencies only for a model that has no query weights of its own.
func SparseTerms(ctx context.Context, encoder Encoder, text string, frequencies Frequencies) (expand.Vector, error) {
	terms, err := encoder.Query(ctx, text)
	if err != nil {
		return nil, fmt.Errorf("encode query: %w", err)
	}
	if len(terms) == 0 || encoder.Info().Queries != expand.IndexQueries {
		return terms, nil
	}
	documents, holding, err := frequencies(ctx, terms)
	if err != nil {
		return nil, fmt.Errorf("count document frequencies: %w", err)
	}
	return weighByIDF(terms, documents, holding), nil
}

// weighByIDF leaves out the terms that no document holds: they would be the heaviest, and match nothing.
func weighByIDF(terms expand.Vector, documents int64, holding []int64) expand.Vector {
	weighed := make(expand.Vector, 0, len(terms))
	for i, term := range terms {
		if holding[i] > 0 {
			term.Weight = idf(documents, holding[i])
			weighed = append(weighed, term)
		}
	}
	slices.SortStableFunc(weighed, func(a, b expand.Term) int { return cmp.Compare(b.Weight, a.Weight) })
	return weighed
}

// idf is BM25's, which stays positive for a term found in every document.
func idf(documents, holding int64) float32 {
	return float32(math.Log1p((float64(documents-holding) + 0.5) / (float64(holding) + 0.5)))
}

// A Word is a plain word that the model adds to a keyword search, in which the typed words weigh 1.
type Word struct {
	Text   string
	Weight float32
}

const (
	// AddedWeight is what an added word weighs if it is the expansion's heaviest term.
	AddedWeight = 0.3
	// MaxAddedWords bounds the cost of a search in mode Expand.
	MaxAddedWords = 32
)

// AddedWords returns the whole words that the model relates to text and that text lacks, heaviest first.
func AddedWords(ctx context.Context, encoder Encoder, text string) ([]Word, error) {
	expansion, err := encoder.Expansion(ctx, text)
	if err != nil {
		return nil, fmt.Errorf("expand query: %w", err)
	}
	typed := TokenSet(encoder, text)
	var words []Word
	for _, term := range expansion {
		word, whole := encoder.Word(term.Token)
		if !whole || typed[term.Token] {
			continue
		}
		words = append(words, Word{word, AddedWeight * term.Weight / expansion[0].Weight})
		if len(words) == MaxAddedWords {
			break
		}
	}
	return words, nil
}

// TokenSet returns the tokens that text itself holds. Any other term of its vector was added by the model.
func TokenSet(encoder Encoder, text string) map[string]bool {
	tokens := encoder.Tokens(text)
	set := make(map[string]bool, len(tokens))
	for _, term := range tokens {
		set[term.Token] = true
	}
	return set
}
