package snapshot

import (
	"context"
	"fmt"
	"slices"

	"spladecar/internal/cluster"
	"spladecar/internal/parity/schema"
)

// A Token is one term of an analysed text. Offsets count UTF-16 code units.
type Token struct {
	Term     string `json:"token"`
	Position int    `json:"position"`
	// Spans is above 1 for a token that stands for several words.
	Spans int `json:"positionLength"`
	Start int `json:"start_offset"`
	End   int `json:"end_offset"`
}

// Analyze returns the tokens that one of the index's analysers makes of a text.
func (s *Snapshot) Analyze(ctx context.Context, analyzer, text string) ([]Token, error) {
	return s.analyze(ctx, Object{"analyzer": analyzer, "text": text})
}

func (s *Snapshot) analyze(ctx context.Context, body Object) ([]Token, error) {
	var reply struct {
		Tokens []Token `json:"tokens"`
	}
	if err := s.client.JSON(ctx, "POST", cluster.Path(s.index.Name, "_analyze"), body, &reply); err != nil {
		return nil, fmt.Errorf("ask the engine for tokens: %w", err)
	}
	return reply.Tokens, nil
}

// Tokens returns, in no set order, the terms and positions that a field indexes for each list of values.
// It uses term vectors of made-up documents, which come in batches and have no limit on length.
// Where the engine makes none (nested fields, data streams), it analyses one list at a time.
func (s *Snapshot) Tokens(ctx context.Context, field *schema.Field, values [][]string) ([][]Token, error) {
	const batchSize = 200
	all := make([][]Token, 0, len(values))
	for batch := range slices.Chunk(values, batchSize) {
		vectors := s.termVectors(ctx, field, batch)
		for i, texts := range batch {
			tokens, answered := vectors[i]
			if !answered {
				var err error
				if tokens, err = s.analyze(ctx, Object{"field": field.Path, "text": texts}); err != nil {
					return nil, err
				}
			}
			all = append(all, tokens)
		}
	}
	return all, nil
}

// termVectors returns the tokens of those lists, by number, that the engine gave a term vector for.
func (s *Snapshot) termVectors(ctx context.Context, field *schema.Field, values [][]string) map[int][]Token {
	if field.Nested != "" {
		return nil
	}
	docs := make([]Object, len(values))
	for i, texts := range values {
		docs[i] = Object{"doc": Object{field.Sources[0]: texts}, "fields": []string{field.Path}, "routing": "any"}
	}
	var reply struct {
		Docs []struct {
			Fields map[string]struct {
				Terms map[string]struct {
					Tokens []Token `json:"tokens"`
				} `json:"terms"`
			} `json:"term_vectors"`
		} `json:"docs"`
	}
	path := cluster.Path(s.index.Name, "_mtermvectors") + "?offsets=false&payloads=false&field_statistics=false"
	if s.client.JSON(ctx, "POST", path, Object{"docs": docs}, &reply) != nil {
		return nil
	}
	vectors := map[int][]Token{}
	for i, doc := range reply.Docs {
		// An empty vector may mean no tokens, or that the engine left the field out.
		for term, occurrences := range doc.Fields[field.Path].Terms {
			for _, token := range occurrences.Tokens {
				vectors[i] = append(vectors[i], Token{Term: term, Position: token.Position})
			}
		}
	}
	return vectors
}
