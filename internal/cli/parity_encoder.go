package cli

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/parity/schema"
	"spladecar/internal/query"
	"spladecar/internal/search"
)

// localEncoder is the parity.Encoder of this process's own models. An index without weights never loads them.
type localEncoder struct {
	app      *App
	searcher *search.Searcher
}

func (l *localEncoder) Documents(ctx context.Context, index *schema.Index, texts []string) ([]expand.Vector, string, error) {
	encoders, err := l.app.Encoders(ctx)
	if err != nil {
		return nil, "", err
	}
	encoder, recipe := encoders[0], encoders[0].Recipe()
	if index != nil {
		recipe = index.Spec.ActiveField().Recipe
		if encoder, err = encoders.For(recipe); err != nil {
			return nil, "", err
		}
	}
	vectors, err := encoder.Documents(ctx, recipe, texts)
	return vectors, recipe.Hash(), err
}

func (l *localEncoder) Queries(ctx context.Context, texts []string) ([]expand.Vector, error) {
	encoders, err := l.app.Encoders(ctx)
	vectors := make([]expand.Vector, len(texts))
	for i := 0; err == nil && i < len(texts); i++ {
		vectors[i], err = encoders[0].Query(ctx, texts[i])
	}
	return vectors, err
}

func (l *localEncoder) Search(ctx context.Context, index, text string, mode query.Mode) (jsontext.Value, error) {
	indices, err := l.app.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	if l.searcher == nil {
		encoders, err := l.app.Encoders(ctx)
		if err != nil {
			return nil, err
		}
		l.searcher = search.New(indices, encoders)
	}
	plan, err := l.searcher.DSL(ctx, indices.Client(), index, text, search.Options{Mode: mode, Exact: true})
	if err != nil {
		return nil, err
	}
	return plan.Query, nil
}
