package search

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/cluster"
	"spladecar/internal/query"
)

// A Request is one call that may hold a query by meaning.
type Request struct {
	// Endpoint is "_search", "_msearch", "_count", "_async_search", "_explain", "_validate/query",
	// "_delete_by_query", "_update_by_query" or "_reindex".
	Endpoint string
	// Index is the path's decoded index expression, or "".
	Index    string
	RawQuery string
	// Body is decompressed.
	Body []byte
	// Caller carries the caller's credentials. Every probe goes through it.
	Caller *cluster.Client
	// Authorize is called before any model time is spent and before any error that tells of an index. It may be nil.
	Authorize func(ctx context.Context, index string) error
}

// Rewritten is what to send in place of a Request. Its Body is JSON, also where the request had none.
type Rewritten struct {
	RawQuery string
	Body     []byte
	Warnings []string
}

// Options shape the search that Run and DSL make from a text. The zero value is a hybrid search for ten hits.
type Options struct {
	Mode query.Mode `json:"mode,omitzero"`
	// Field names the sparse field. Empty means the one that each index was enabled with.
	Field string `json:"field,omitzero"`
	// Fields replaces the source fields on the keyword side. Each may carry a boost, as in "title^2".
	Fields []string `json:"fields,omitzero"`
	// KeywordWeight and SparseWeight replace the index's weights for the two sides of a hybrid search.
	KeywordWeight *float32 `json:"keyword_weight,omitzero"`
	SparseWeight  *float32 `json:"sparse_weight,omitzero"`
	// MinRatio drops the documents that score below this share of the best score.
	MinRatio float32 `json:"min_ratio,omitzero"`
	// Filter is a query that every hit must match.
	Filter jsontext.Value `json:"filter,omitzero"`
	Size   int            `json:"size,omitzero"`
	// Exact scores every document on every term, where the search could run in two phases.
	Exact bool `json:"exact,omitzero"`
	// Explain fills each hit's Shares.
	Explain bool `json:"explain,omitzero"`
	// Highlight fills each hit's Highlights.
	Highlight bool `json:"highlight,omitzero"`
	// NoSource leaves each hit's Source and Text empty.
	NoSource bool `json:"no_source,omitzero"`
}

// A Plan is a search in the engine's own DSL, which needs no sidecar to run.
type Plan struct {
	// Body is the whole body of a _search.
	Body jsontext.Value `json:"body"`
	// Query is the query alone, with every term in it.
	Query    jsontext.Value `json:"query"`
	Terms    []Term         `json:"terms"`
	Warnings []string       `json:"warnings,omitempty"`
}

// A Term is a weighted term of the expanded query.
type Term struct {
	Token  string  `json:"term"`
	Weight float32 `json:"weight"`
	// Added is true if the model added the term, false if the text holds it.
	Added bool `json:"added"`
}

// Results are the hits of a search, best first, with the terms that were searched for.
type Results struct {
	Mode query.Mode `json:"mode"`
	// TookMillis is the engine's own time.
	TookMillis int      `json:"took_ms"`
	Hits       []Hit    `json:"hits"`
	Terms      []Term   `json:"terms"`
	Warnings   []string `json:"warnings,omitempty"`
}

// A Hit is one document found.
type Hit struct {
	Index string  `json:"index"`
	ID    string  `json:"id"`
	Score float32 `json:"score"`
	// Source is the document without its weights.
	Source jsontext.Value `json:"source,omitzero"`
	// Text is the text of the document's source fields.
	Text string `json:"-"`
	// Highlights holds fragments by field, with HighlightStart and HighlightEnd around each matched word.
	Highlights map[string][]string `json:"highlights,omitempty"`
	// Shares add up to Score, largest first.
	Shares []Share `json:"shares,omitempty"`
}

// HighlightStart and HighlightEnd are private-use characters, so that a fragment stays plain text.
const (
	HighlightStart = "\uE000"
	HighlightEnd   = "\uE001"
)

// A Share is what one term gave to a hit's score.
type Share struct {
	Term string `json:"term"`
	// Side is query.Sparse or query.Keyword.
	Side  query.Mode `json:"side"`
	Field string     `json:"field"`
	Score float32    `json:"score"`
	// AddedToQuery and AddedToDocument say where the model added a term that the text itself lacks.
	AddedToQuery    bool `json:"added_to_query"`
	AddedToDocument bool `json:"added_to_document"`
}
