// Package expand answers one question: what weights does this text get?
//
// An [Encoder] cuts a text into overlapping windows, has a [Model] find each term's largest logit, and turns the
// logits into a pruned [Vector]. It caches results and shares the processor between queries, live writes and
// background work, in that order. Package spladecar/expand/onnx opens one from a checkpoint.
package expand

import (
	"io"
	"log/slog"
)

// Options choose a model and how it runs.
type Options struct {
	// Model is a hub name or a folder. Empty means DefaultModel.
	Model string
	// Precision is "auto" (or empty), "float32" or "int8".
	Precision string
	// Device is "cpu" (or empty), "cuda" or "cuda:N".
	Device string
	// Workers is how many windows run at once. Zero follows the process's CPU limit.
	Workers int
	// CacheBytes bounds the cache of vectors. Zero means 64 MiB, and a negative value turns the cache off.
	CacheBytes int64
	// Log takes notes on the model. Nil discards them.
	Log *slog.Logger
	// Progress takes download progress. Nil discards it.
	Progress io.Writer
}

// DefaultModel is used when no model is named.
const DefaultModel = "opensearch-project/opensearch-neural-sparse-encoding-doc-v3-distill"

// A QueryKind says where a model's query weights come from.
type QueryKind string

// The kinds of query side.
const (
	ModelQueries QueryKind = "model" // the model runs on the query
	TableQueries QueryKind = "table" // the query's own tokens, weighed by the model's idf table
	IndexQueries QueryKind = "index" // the query's own tokens, which the caller weighs by the index's idf
)

// Info describes a loaded model.
type Info struct {
	Name      string    `json:"name"`
	Precision string    `json:"precision"`
	Device    string    `json:"device"`
	Queries   QueryKind `json:"queries"`
	// Untrained marks a plain masked-language model, made sparse by a logit offset.
	Untrained    bool `json:"untrained"`
	Multilingual bool `json:"multilingual"`
	Vocabulary   int  `json:"vocabulary"`
	Workers      int  `json:"workers"`
}

// A Span is a token and the bytes of the text that it came from.
type Span struct {
	ID         int32
	Start, End int
}

// A Tokenizer turns any string into token ids. It is safe for concurrent use.
type Tokenizer interface {
	// Tokenize returns the text's ids, with no special tokens added. It may stop once it has more than limit.
	Tokenize(text string, limit int) []int32
	// Spans returns the same tokens with their places.
	Spans(text string) []Span
	// Word returns a token as plain text, and whether it begins a word.
	Word(token string) (word string, begins bool)
}

// A Logit is a term's largest logit over the positions of a window.
type Logit struct {
	ID    int32
	Value float32
}

// A Batch is one run of a model.
type Batch struct {
	// Windows hold token ids, special tokens included.
	Windows [][]int32
	// Floor is the value that a logit must exceed to be returned.
	Floor float32
	// Alone says that nothing else is running, so the run may use every core.
	Alone bool
}

// A Model is a masked-language model pooled by maximum. It is safe for concurrent use.
type Model interface {
	// Run returns each window's logits above the floor, in order of id.
	Run(Batch) ([][]Logit, error)
	// Close frees the model. No run is in progress or follows.
	Close() error
}

// Parts are what an Encoder is made of.
type Parts struct {
	Info      Info
	Recipe    Recipe
	Tokenizer Tokenizer
	Model     Model
	// BatchTokens is the most tokens, padding included, in a run that windows share. Zero runs each alone.
	BatchTokens int
	// Tokens lists the vocabulary by id. An empty string marks an id that is never a term.
	Tokens []string
	// First and Last are the special tokens around each window.
	First, Last int32
	// Special lists the ids that are not among a text's own tokens.
	Special []int32
	// QueryWeights is the idf table, by id, for TableQueries.
	QueryWeights []float32
	// Lexical keeps a query's model weights on its own tokens only.
	Lexical bool
}
