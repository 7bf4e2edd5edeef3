package compare

import "sync/atomic"

// A Ranker scores queries against an Index with one Similarity. It is safe for concurrent use.
// It remembers the scores of the terms it has seen, so make a new one after adding to the index.
type Ranker struct {
	index      *Index
	similarity Similarity
	// cache holds each term's scores for a query that has it once, twice or three times.
	cache [][cachedCounts]atomic.Pointer[impacts]
}

const cachedCounts = 3

// Ranker returns a ranker for the documents added so far.
func (ix *Index) Ranker(s Similarity) *Ranker {
	return &Ranker{index: ix, similarity: s, cache: make([][cachedCounts]atomic.Pointer[impacts], len(ix.postings))}
}

// Parse analyses text into the query that the engines' match query would run.
func (r *Ranker) Parse(text string) Query {
	counts := Count(r.index.analyze(text))
	q := make(Query, len(counts))
	for i, term := range counts {
		q[i] = Term{Text: term.Text, Weight: r.similarity.QueryWeight(term.Freq)}
	}
	return q
}

// Top returns the k best documents that match q, best first. Of equal scores the earlier document wins.
func (r *Ranker) Top(q Query, k int) []Hit { return topOfSum(r.clauses(q), r.index.Len(), k) }

// Scores returns every document's score, which is 0 where nothing matches.
func (r *Ranker) Scores(q Query) []float32 { return sum(r.clauses(q), r.index.Len()) }

// Explain returns a document's score with the factors of each term that it holds.
func (r *Ranker) Explain(q Query, doc int) Explanation {
	var terms []Explanation
	for _, term := range q {
		if freq := r.index.Postings(term.Text, term.Synonyms...).Freq(doc); freq > 0 {
			terms = append(terms, ExplainTerm(r.similarity, term, r.stats(term), freq, r.index.Length(doc)))
		}
	}
	return explainSum(terms)
}

func (r *Ranker) stats(term Term) Stats {
	return r.index.Stats(append([]string{term.Text}, term.Synonyms...)...)
}

func (r *Ranker) clauses(q Query) []clause {
	clauses := make([]clause, len(q))
	for i, term := range q {
		clauses[i] = clause{r.impacts(term), 1}
	}
	return clauses
}

// impacts scores a term in every document that holds it. The boost enters before the rounding,
// so scores can be used again only for the same one.
func (r *Ranker) impacts(term Term) *impacts {
	id, known := r.index.ids[term.Text]
	for count := range int32(cachedCounts) {
		if known && len(term.Synonyms) == 0 && term.Weight == r.similarity.QueryWeight(count+1) {
			slot := &r.cache[id][count]
			if slot.Load() == nil {
				slot.Store(r.score(term))
			}
			return slot.Load()
		}
	}
	return r.score(term)
}

func (r *Ranker) score(term Term) *impacts {
	postings := r.index.Postings(term.Text, term.Synonyms...)
	scorer := r.similarity.Scorer(term.Weight, r.stats(term))
	scored := &impacts{docs: postings.Docs, scores: make([]float32, 0, len(postings.Docs))}
	for i, doc := range postings.Docs {
		scored.append(scorer(postings.Freqs[i], r.index.lengths[doc]))
	}
	return scored
}
