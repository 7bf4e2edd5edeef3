package eval

import (
	"slices"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/query"
)

// A side is one index, ready for each of the collection's queries by its number.
type side struct {
	top    func(i, k int) []compare.Hit
	scores func(i int) []float32
	cost   Cost
}

// An indexKey names an index of one field of the collection, or of the whole text.
type indexKey struct {
	analyzer *analysis.Analyzer
	field    int
}

const wholeText = -1

func (l *Local) text(analyzer *analysis.Analyzer, field int) *compare.Index {
	index := l.texts[indexKey{analyzer, field}]
	if index == nil {
		texts := l.collection.Texts
		if field != wholeText {
			texts = l.collection.Fields[field]
		}
		index = compare.NewIndex(analyzer)
		for _, text := range texts {
			index.Add(text)
		}
		l.texts[indexKey{analyzer, field}] = index
	}
	return index
}

// A keywordRanker scores clauses as the sidecar's keyword search does. Over several fields each clause is a
// multi_match: its best field counts in full, and the others by the tie breaker.
type keywordRanker struct {
	indexes []*compare.Index
	rankers []*compare.Ranker
}

func (l *Local) keywordRanker(analyzer *analysis.Analyzer, similarity compare.Similarity) keywordRanker {
	var r keywordRanker
	for field := range l.collection.Fields {
		r.indexes = append(r.indexes, l.text(analyzer, field))
	}
	if r.indexes == nil {
		r.indexes = []*compare.Index{l.text(analyzer, wholeText)}
	}
	for _, index := range r.indexes {
		r.rankers = append(r.rankers, index.Ranker(similarity))
	}
	return r
}

func (r keywordRanker) top(k int, clauses ...compare.Query) []compare.Hit {
	if len(r.rankers) == 1 {
		return r.rankers[0].Top(slices.Concat(clauses...), k)
	}
	return compare.Top(r.scores(clauses...), k)
}

func (r keywordRanker) scores(clauses ...compare.Query) []float32 {
	if len(r.rankers) == 1 {
		return r.rankers[0].Scores(slices.Concat(clauses...))
	}
	totals := make([]float32, r.indexes[0].Len())
	for _, clause := range clauses {
		best := make([]float32, len(totals))
		for _, ranker := range r.rankers {
			for doc, score := range ranker.Scores(clause) {
				totals[doc], best[doc] = totals[doc]+query.TieBreaker*score, max(best[doc], score)
			}
		}
		for doc, score := range best {
			totals[doc] += (1 - query.TieBreaker) * score
		}
	}
	return totals
}

// side prepares the collection's queries. rewrite, unless nil, gives the clauses to run for the i-th query.
func (r keywordRanker) side(c *Collection, rewrite func(i int, typed compare.Query) []compare.Query) side {
	clauses, terms := make([][]compare.Query, len(c.Queries)), make([]compare.Query, len(c.Queries))
	for i, q := range c.Queries {
		if clauses[i] = []compare.Query{r.rankers[0].Parse(q.Text)}; rewrite != nil {
			clauses[i] = rewrite(i, clauses[i][0])
		}
		terms[i] = slices.Concat(clauses[i]...)
	}
	s := side{
		top:    func(i, k int) []compare.Hit { return r.top(k, clauses[i]...) },
		scores: func(i int) []float32 { return r.scores(clauses[i]...) },
	}
	for _, index := range r.indexes {
		postings := 0
		for doc := range index.Len() {
			postings += len(index.Terms(doc))
		}
		docFreq := func(term string) int { return len(index.Postings(term).Docs) }
		s.cost = s.cost.plus(Cost{float64(postings) / float64(index.Len()), flops(terms, docFreq, index.Len())})
	}
	return s
}

// flops returns the mean count of terms that one of queries and one of an index's documents share.
func flops(queries []compare.Query, docFreq func(term string) int, documents int) float64 {
	return meanOf(queries, func(q compare.Query) float64 {
		postings := 0
		for _, term := range q {
			postings += docFreq(term.Text)
			for _, synonym := range term.Synonyms {
				postings += docFreq(synonym)
			}
		}
		return float64(postings) / float64(max(documents, 1))
	})
}
