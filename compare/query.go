package compare

// A Term is a word or token with a weight: a boost in a text query, a model's weight in a sparse vector.
type Term struct {
	Text   string
	Weight float32
	// Synonyms are scored together with Text as one term, with their counts added and the largest
	// document frequency. A SparseIndex ignores them.
	Synonyms []string
}

// A Query matches the documents that hold any of its terms, and scores them by the sum over those terms.
type Query []Term

// A TermFreq is a term and the number of times that it occurs in a text.
type TermFreq struct {
	Text string
	Freq int32
}

// Count returns the distinct terms in order of first appearance, with their counts.
func Count(terms []string) []TermFreq {
	counts := make([]TermFreq, 0, len(terms))
	position := make(map[string]int, len(terms))
	for _, term := range terms {
		i, seen := position[term]
		if !seen {
			i = len(counts)
			position[term] = i
			counts = append(counts, TermFreq{Text: term})
		}
		counts[i].Freq++
	}
	return counts
}

// A Hit is a document, numbered from 0 in the order of adding, with its score.
type Hit struct {
	Doc   int
	Score float32
}
