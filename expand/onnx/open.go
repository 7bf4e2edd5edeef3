// Package onnx opens an [expand.Encoder] that runs a checkpoint on ONNX Runtime. All of the module's cgo is here.
//
// A program that imports it links libtokenizers.a, and at run time needs libonnxruntime.so: at
// $SPLADECAR_ONNXRUNTIME, or in ../lib/spladecar/ or lib/ beside the executable.
package onnx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
)

// The default recipe.
const (
	defaultPrune      = 0.1
	defaultMaxWindows = 256
	overlapShare      = 8 // windows overlap by one part in this many
)

// multilingualVocabulary lies between the largest English vocabulary (50,265) and the smallest multilingual one (105,879).
const multilingualVocabulary = 100_000

// Open loads a model. The first time, it downloads the model if need be and prepares it for this machine, which takes
// some seconds; the result is kept under the user's cache folder.
func Open(ctx context.Context, o expand.Options) (*expand.Encoder, error) {
	o.Model = cmp.Or(o.Model, expand.DefaultModel)
	target, err := newTarget(o)
	if err != nil {
		return nil, err
	}
	if err := target.start(); err != nil {
		return nil, err
	}
	e, err := open(ctx, o, target)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", o.Model, err)
	}
	return e, nil
}

func open(ctx context.Context, o expand.Options, t target) (*expand.Encoder, error) {
	c, err := checkpoint.Open(ctx, o.Model, o.Progress)
	if err != nil {
		return nil, err
	}
	if t, err = t.fit(c.Config); err != nil {
		return nil, err
	}
	tokenizer, err := newTokenizer(c.Tokenizer)
	if err != nil {
		return nil, err
	}
	log := o.Logger().With("model", o.Model)
	model, found, err := load(ctx, &preparer{checkpoint: c, tokenizer: tokenizer, target: t, log: log})
	if err != nil {
		return nil, err
	}
	parts := newParts(c, found)
	parts.Info.Name, parts.Info.Device = o.Model, t.device
	parts.Tokenizer, parts.Model, parts.BatchTokens = tokenizer, model, t.batchTokens(c.Config)
	o.Workers = t.workers
	e, err := expand.New(parts, o)
	if err != nil {
		return nil, errors.Join(err, model.Close())
	}
	report(log, c, found, e)
	return e, nil
}

func newParts(c *checkpoint.Checkpoint, found findings) expand.Parts {
	t := c.Tokenizer
	parts := expand.Parts{
		Info: expand.Info{Precision: found.Precision, Queries: expand.ModelQueries, Multilingual: len(t.Tokens) > multilingualVocabulary},
		Recipe: expand.Recipe{
			Model: c.Hash, Activation: c.Layout.Activation, Prune: defaultPrune,
			Window: c.Config.Window, Overlap: c.Config.Window / overlapShare, MaxWindows: defaultMaxWindows,
		},
		Tokens: t.Tokens, First: t.First, Last: t.Last, Special: t.Special,
		QueryWeights: c.Layout.QueryWeights, Lexical: c.Layout.Lexical,
	}
	switch {
	case c.Layout.QueryWeights != nil:
		parts.Info.Queries = expand.TableQueries
	case found.Offset > 0 && !c.Layout.Declared:
		parts.Info.Queries, parts.Info.Untrained, parts.Recipe.LogitOffset = expand.IndexQueries, true, found.Offset
	}
	return parts
}

func report(log *slog.Logger, c *checkpoint.Checkpoint, found findings, e *expand.Encoder) {
	info := e.Info()
	details := []any{"precision", info.Precision, "device", info.Device, "workers", info.Workers, "queries", info.Queries}
	if found.Cosine > 0 {
		details = append(details, "int8_cosine", fmt.Sprintf("%.4f", found.Cosine))
	}
	if len(found.Kept) > 0 {
		details = append(details, "kept_in_float32", strings.Join(found.Kept, ","))
	}
	log.Info("model loaded", details...)
	if info.Untrained {
		log.Warn("this is an untrained masked-language model: it expands documents only, and ranks worse than a sparse encoder",
			"logit_offset", found.Offset)
	} else if found.Offset > 0 {
		log.Warn("this model says that it is a sparse encoder, but gives a paragraph thousands of terms: it may be untrained")
	}
	if c.NonCommercial() {
		log.Warn("this model's licence forbids commercial use", "licence", c.Licence)
	}
}
