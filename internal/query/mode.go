// Package query answers one question: which weighted terms does this text search for?
// The engine's DSL and the in-process index are both built from its answers, so they rank alike.
package query

import "fmt"

// A Mode is a way to score documents against a text.
type Mode string

const (
	// Sparse scores by the dot product of the query's and the document's weights.
	Sparse Mode = "sparse"
	// Hybrid adds Keyword and Sparse, each divided by its best score.
	Hybrid Mode = "hybrid"
	// Expand is Keyword plus the model's added words at a lower weight. It needs no encoded documents.
	Expand Mode = "expand"
	// Keyword scores by BM25.
	Keyword Mode = "keyword"
)

// ParseMode returns the mode with the given name.
func ParseMode(name string) (Mode, error) {
	switch mode := Mode(name); mode {
	case Sparse, Hybrid, Expand, Keyword:
		return mode, nil
	}
	return "", fmt.Errorf("unknown mode %q, want sparse, hybrid, expand or keyword", name)
}

// NeedsWeights reports whether the mode reads the weights stored with documents.
func (m Mode) NeedsWeights() bool { return m == Sparse || m == Hybrid }

// TieBreaker is what the other fields count, beside the best one, when keywords are searched for in several.
const TieBreaker = 0.5

// Balance returns the boost that makes one side of a hybrid search score weight for its best document.
// A side that found nothing keeps its plain weight.
func Balance(weight, best float32) float32 {
	if best <= 0 {
		return weight
	}
	return weight / best
}
