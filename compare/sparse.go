package compare

import (
	"slices"
	"strings"

	"spladecar/mappings"
)

// A SparseIndex scores sparse vectors by their dot product, as linear rank_feature clauses do.
// It is safe for concurrent use once the adding is done.
type SparseIndex struct {
	features map[string]*impacts
	docs     int
}

// NewSparseIndex returns an empty index.
func NewSparseIndex() *SparseIndex { return &SparseIndex{features: map[string]*impacts{}} }

// StoredWeight returns w as Lucene's FeatureField keeps it: cut to 9 significant bits, so less than 2^-8 of it is lost.
func StoredWeight(w float32) float32 { return mappings.Stored(w) }

// Add indexes one vector, cutting its weights with StoredWeight, and returns its number.
// Weights that are not positive are left out, and so is any repeat of a term.
func (ix *SparseIndex) Add(vector []Term) int {
	doc := int32(ix.docs)
	for _, term := range vector {
		if !(term.Weight > 0) {
			continue
		}
		feature := ix.features[term.Text]
		if feature == nil {
			feature = &impacts{}
			ix.features[strings.Clone(term.Text)] = feature
		} else if feature.docs[len(feature.docs)-1] == doc {
			continue
		}
		feature.docs = append(feature.docs, doc)
		feature.append(StoredWeight(term.Weight))
	}
	ix.docs++
	return int(doc)
}

// Len returns the number of vectors added, empty ones included.
func (ix *SparseIndex) Len() int { return ix.docs }

// Postings returns the documents that hold a term, in rising order, and their stored weights. Callers must not change them.
func (ix *SparseIndex) Postings(term string) (docs []int32, weights []float32) {
	if feature := ix.features[term]; feature != nil {
		return feature.docs, feature.scores
	}
	return nil, nil
}

// DocFreq returns the number of documents that hold a term.
func (ix *SparseIndex) DocFreq(term string) int {
	docs, _ := ix.Postings(term)
	return len(docs)
}

// Weight returns a term's stored weight in a document, or 0.
func (ix *SparseIndex) Weight(term string, doc int) float32 {
	docs, weights := ix.Postings(term)
	if i, found := slices.BinarySearch(docs, int32(doc)); found {
		return weights[i]
	}
	return 0
}

// Top returns the k best documents that share a term with q, best first. Of equal scores the earlier document wins.
func (ix *SparseIndex) Top(q Query, k int) []Hit { return topOfSum(ix.clauses(q), ix.docs, k) }

// Scores returns every document's score, which is 0 where no term is shared.
func (ix *SparseIndex) Scores(q Query) []float32 { return sum(ix.clauses(q), ix.docs) }

// Explain returns a document's score with the two weights of each term that it shares with q.
func (ix *SparseIndex) Explain(q Query, doc int) Explanation {
	var terms []Explanation
	for _, term := range q {
		if weight := ix.Weight(term.Text, doc); weight > 0 {
			terms = append(terms, ExplainFeature(term, weight))
		}
	}
	return explainSum(terms)
}

func (ix *SparseIndex) clauses(q Query) []clause {
	clauses := make([]clause, 0, len(q))
	for _, term := range q {
		if feature := ix.features[term.Text]; feature != nil {
			clauses = append(clauses, clause{feature, term.Weight})
		}
	}
	return clauses
}
