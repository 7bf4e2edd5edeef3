package expand

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
)

// queryWindows bounds a query that goes through the model, since it goes ahead of every write.
const queryWindows = 8

// ErrLongQuery is returned for a query too long to go through the model.
var ErrLongQuery = errors.New("the query is too long")

// Query returns a query's unpruned weights: the model's, or the idf table's. For IndexQueries it returns
// Tokens(text), which the caller weighs by the index's idf.
func (e *Encoder) Query(ctx context.Context, text string) (Vector, error) {
	switch e.parts.Info.Queries {
	case IndexQueries:
		return e.Tokens(text), nil
	case TableQueries:
		return e.ownTokens(text, func(id int32) float32 { return e.parts.QueryWeights[id] }), nil
	}
	v, err := e.Expansion(ctx, text)
	if err != nil || !e.parts.Lexical {
		return v, err
	}
	weights := make(map[int32]float32, len(v))
	for _, t := range v {
		weights[t.ID] = t.Weight
	}
	return e.ownTokens(text, func(id int32) float32 { return weights[id] }), nil
}

// Expansion runs the model on a query, whatever the model's kind of query side, ahead of all documents.
// The weights are unpruned.
func (e *Encoder) Expansion(ctx context.Context, text string) (Vector, error) {
	key := newCacheKey(e.queryHash, text)
	if v, ok := e.cached(key); ok {
		return v, nil
	}
	windows, cut := e.split(e.queryRecipe, text)
	if cut {
		return nil, fmt.Errorf("%w: the limit is %d tokens", ErrLongQuery, e.queryRecipe.capacity())
	}
	if len(windows) == 0 {
		return Vector{}, nil
	}
	var all [][]Logit
	for _, window := range windows {
		logits, err := e.queue.runQuery(ctx, window, e.queryRecipe.LogitOffset)
		if err != nil {
			return nil, fmt.Errorf("run model %s: %w", e.parts.Info.Name, err)
		}
		all = append(all, logits)
	}
	v := e.vector(e.queryRecipe, all)
	e.inferred(key, v, len(windows))
	return v, nil
}

// Tokens returns the text's own distinct tokens, each of weight 1, without special tokens.
func (e *Encoder) Tokens(text string) Vector {
	return e.ownTokens(text, func(int32) float32 { return 1 })
}

func (e *Encoder) ownTokens(text string, weight func(id int32) float32) Vector {
	if strings.TrimSpace(text) == "" {
		return Vector{}
	}
	ids := e.parts.Tokenizer.Tokenize(text, math.MaxInt)
	slices.Sort(ids)
	ids = slices.Compact(ids)
	v := make(Vector, 0, len(ids))
	for _, id := range ids {
		if w := weight(id); w > 0 && !slices.Contains(e.parts.Special, id) {
			v = append(v, Term{ID: id, Token: e.parts.Tokens[id], Weight: w})
		}
	}
	v.sort()
	return v
}

// Word returns a token as plain text. Whole is false for a continuation piece, a special token or punctuation.
func (e *Encoder) Word(token string) (word string, whole bool) {
	word, begins := e.parts.Tokenizer.Word(token)
	return word, begins && word != "" && !strings.ContainsFunc(word, func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
	})
}

// Spans returns the text's tokens, in order, with their byte offsets.
func (e *Encoder) Spans(text string) []Span { return e.parts.Tokenizer.Spans(text) }
