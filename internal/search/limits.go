package search

import (
	"net/http"

	"spladecar/internal/cluster"
)

// The limits hold only for requests that name a sparse field. All others pass whatever their size.
const (
	// MaxTextBytes is the longest text that a query by meaning may hold.
	MaxTextBytes = 16 << 10
	// MaxBodyBytes is the largest search, or line of an _msearch.
	MaxBodyBytes = 16 << 20
	// MaxDepth is how deep queries, aggregations and query-string groups may nest. The engines stop at 20 or 30.
	MaxDepth = 50
	// MaxClauses is the most queries by meaning in one search.
	MaxClauses = 64
	// MaxTexts is the most texts in one request: the queries by meaning of an _msearch, or the inputs of a model route.
	MaxTexts = 1024
	// maxParts bounds the memory of the tree. It counts only the members of values that we had to open.
	maxParts = 100_000
	// parallelCalls is how many searches of an _msearch are built, or mappings fetched, at once.
	parallelCalls = 8
)

// malformed refuses a request in the words that the engine uses for a query it cannot read.
func malformed(format string, args ...any) error {
	return cluster.Refuse(http.StatusBadRequest, "parsing_exception", format, args...)
}

// illegal refuses a request that is well formed but cannot be served.
func illegal(format string, args ...any) error {
	return cluster.Refuse(http.StatusBadRequest, "illegal_argument_exception", format, args...)
}

// CheckText refuses a query's text if it is over the limit.
func CheckText(text string) error {
	if len(text) > MaxTextBytes {
		return illegal("the text of a query by meaning is %d bytes long, the limit is %d", len(text), MaxTextBytes)
	}
	return nil
}
