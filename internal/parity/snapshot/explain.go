package snapshot

import (
	"regexp"
	"strings"

	"spladecar/compare"
)

// An Explanation is the engine's account of a score.
type Explanation struct {
	Value       float64       `json:"value"`
	Description string        `json:"description"`
	Details     []Explanation `json:"details"`
}

var (
	termLeaf    = regexp.MustCompile(`(?s)^weight\((.*) in \d+\)`)
	featureLeaf = regexp.MustCompile(`(?s)^Linear function on the (.*?) field for the (.*) feature, computed as`)
)

// factors maps the first word of the engine's descriptions to the reference's names.
var factors = map[string]string{
	"freq": compare.FactorFreq, "termFreq": compare.FactorFreq, "n": compare.FactorDocFreq, "N": compare.FactorDocs,
	"dl": compare.FactorLength, "avgdl": compare.FactorAvgLength, "idf": compare.FactorIDF,
	"k1": compare.FactorK1, "b": compare.FactorB, "boost": compare.FactorBoost,
	"doc.freq": compare.FactorFreq, "term.docFreq": compare.FactorDocFreq, "field.docCount": compare.FactorDocs,
	"query.boost": compare.FactorBoost, "w": compare.FactorBoost, "S": compare.FactorWeight,
}

// Leaves returns the terms and features under e in the reference's form. Each is named as Lucene prints its query:
// "title:shoe" or "Synonym(title:boot title:shoe)". A nil Explanation has none.
func (e *Explanation) Leaves() []compare.Explanation {
	if e == nil {
		return nil
	}
	if m := termLeaf.FindStringSubmatch(e.Description); m != nil {
		return []compare.Explanation{{Name: m[1], Value: e.Value, Details: e.factors()}}
	}
	if m := featureLeaf.FindStringSubmatch(e.Description); m != nil {
		return []compare.Explanation{{Name: m[1] + ":" + m[2], Value: e.Value, Details: e.factors()}}
	}
	var leaves []compare.Explanation
	for _, detail := range e.Details {
		leaves = append(leaves, detail.Leaves()...)
	}
	return leaves
}

func (e *Explanation) factors() []compare.Explanation {
	var found []compare.Explanation
	for _, detail := range e.Details {
		word := detail.Description
		if end := strings.IndexAny(word, ",="); end >= 0 {
			word = word[:end]
		}
		if name, known := factors[word]; known {
			found = append(found, compare.Explanation{Name: name, Value: detail.Value})
		}
		found = append(found, detail.factors()...)
	}
	return found
}

// StatsOf returns the statistics that the engine used for one of Leaves.
func StatsOf(leaf compare.Explanation) compare.Stats {
	docs, _ := leaf.Factor(compare.FactorDocs)
	docFreq, _ := leaf.Factor(compare.FactorDocFreq)
	average, _ := leaf.Factor(compare.FactorAvgLength)
	return compare.Stats{Docs: int64(docs), DocFreq: int64(docFreq), AvgLength: float32(average)}
}
