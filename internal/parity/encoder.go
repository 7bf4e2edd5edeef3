package parity

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/parity/schema"
	"spladecar/internal/query"
)

// An Encoder gives a run the use of a model, in this process or in a sidecar.
type Encoder interface {
	// Documents encodes texts with the recipe of the index's active field, or with the default one if index is nil.
	// It also returns that recipe's hash.
	Documents(ctx context.Context, index *schema.Index, texts []string) (vectors []expand.Vector, recipe string, err error)
	// Queries encodes query texts with the default model.
	Queries(ctx context.Context, texts []string) ([]expand.Vector, error)
	// Search returns the query that spladecar sends to an enabled index for a text.
	Search(ctx context.Context, index, text string, mode query.Mode) (jsontext.Value, error)
}

const noEncoder = "there is no model to encode with: give --sidecar URL"
