package compare

import (
	"fmt"
	"strings"
)

// An Explanation is a value and the values that it was computed from.
type Explanation struct {
	Name    string
	Value   float64
	Details []Explanation
}

// The names of the factors under a term's Explanation.
const (
	FactorFreq      = "tf"
	FactorDocFreq   = "df"
	FactorDocs      = "N"
	FactorLength    = "length"
	FactorAvgLength = "average length"
	FactorIDF       = "idf"
	FactorBoost     = "boost"
	FactorK1        = "k1"
	FactorB         = "b"
	FactorLegacy    = "k1 + 1"
	FactorWeight    = "weight"
)

// ExplainTerm returns one term's score in one document. Each factor comes after those that it depends on.
func ExplainTerm(similarity Similarity, term Term, s Stats, freq, length int32) Explanation {
	e := Explanation{Name: term.Text, Value: float64(similarity.Scorer(term.Weight, s)(freq, length))}
	e.add(FactorFreq, float64(freq))
	e.add(FactorDocFreq, float64(s.DocFreq))
	e.add(FactorDocs, float64(s.Docs))
	e.add(FactorIDF, similarity.IDF(s))
	switch m := similarity.(type) {
	case BM25:
		e.addBM25(m, StoredLength(length), s)
	case TextbookBM25:
		e.addBM25(BM25{K1: m.K1, B: m.B, Legacy: true}, length, s)
	}
	e.add(FactorBoost, float64(term.Weight))
	return e
}

// ExplainFeature returns the score of one query term against a document's stored weight.
func ExplainFeature(term Term, stored float32) Explanation {
	e := Explanation{Name: term.Text, Value: float64(float32(term.Weight * stored))}
	e.add(FactorWeight, float64(stored))
	e.add(FactorBoost, float64(term.Weight))
	return e
}

func (e *Explanation) addBM25(m BM25, length int32, s Stats) {
	e.add(FactorLength, float64(length))
	e.add(FactorAvgLength, float64(s.AvgLength))
	e.add(FactorK1, float64(m.K1))
	e.add(FactorB, float64(m.B))
	if m.Legacy {
		e.add(FactorLegacy, float64(1+m.K1))
	}
}

func (e *Explanation) add(name string, value float64) {
	e.Details = append(e.Details, Explanation{Name: name, Value: value})
}

func explainSum(terms []Explanation) Explanation {
	var total float64
	for _, term := range terms {
		total += term.Value
	}
	return Explanation{Name: "sum", Value: float64(float32(total)), Details: terms}
}

// Factor returns the value of the detail with this name.
func (e Explanation) Factor(name string) (value float64, found bool) {
	for _, detail := range e.Details {
		if detail.Name == name {
			return detail.Value, true
		}
	}
	return 0, false
}

// String prints the tree, one value a line, to six digits.
func (e Explanation) String() string {
	text := fmt.Sprintf("%s = %.6g", e.Name, e.Value)
	for _, detail := range e.Details {
		text += "\n  " + strings.ReplaceAll(detail.String(), "\n", "\n  ")
	}
	return text
}
