package eval

import (
	"cmp"
	"slices"
	"strings"

	"spladecar/compare"
)

// RM3's customary settings (Abdul-Jaleel et al., TREC 2004).
const (
	feedbackDocuments = 10
	feedbackTerms     = 10
	typedShare        = 0.5
	// A term in more than this share of the documents is treated as a stop word.
	commonShare = 0.1
)

// withFeedback mixes a query with the terms that are most likely in its best hits, each hit weighed by its score.
func withFeedback(index *compare.Index, typed compare.Query, best []compare.Hit) compare.Query {
	likelihoods := map[string]float32{}
	for _, hit := range best {
		for _, term := range index.Terms(hit.Doc) {
			if len(term.Text) > 1 && float64(len(index.Postings(term.Text).Docs)) <= commonShare*float64(index.Len()) {
				likelihoods[term.Text] += hit.Score * float32(term.Freq) / float32(index.Length(hit.Doc))
			}
		}
	}
	weights := map[string]float32{}
	mix(weights, typed, typedShare)
	mix(weights, heaviest(likelihoods, feedbackTerms), 1-typedShare)
	return heaviest(weights, len(weights))
}

// mix adds terms to weights, scaled to add up to share.
func mix(weights map[string]float32, terms compare.Query, share float32) {
	var total float32
	for _, term := range terms {
		total += term.Weight
	}
	for _, term := range terms {
		weights[term.Text] += share * term.Weight / total
	}
}

func heaviest(weights map[string]float32, n int) compare.Query {
	terms := make(compare.Query, 0, len(weights))
	for text, weight := range weights {
		terms = append(terms, compare.Term{Text: text, Weight: weight})
	}
	slices.SortFunc(terms, func(a, b compare.Term) int {
		if a.Weight != b.Weight {
			return cmp.Compare(b.Weight, a.Weight)
		}
		return strings.Compare(a.Text, b.Text)
	})
	return terms[:min(len(terms), n)]
}
