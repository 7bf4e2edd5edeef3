package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/query"
	"spladecar/mappings"
)

// LocalOptions shape the methods that run in process.
type LocalOptions struct {
	BM25 compare.BM25
	// Analyzer serves every keyword method but those that stem, which use Stemmer.
	Analyzer, Stemmer *analysis.Analyzer
	// Synonyms may be nil.
	Synonyms *Synonyms
	// Search holds the hybrid weights.
	Search mappings.Search
	// Sparse is called once, by the first method that needs a model.
	Sparse func(context.Context) (*Sparse, error)
}

// Stemmer returns the engines' analyser for a language.
func Stemmer(language string) (*analysis.Analyzer, error) {
	switch strings.ToLower(language) {
	case "english", "en":
		return analysis.English, nil
	case "spanish", "es":
		return analysis.Spanish, nil
	}
	return nil, fmt.Errorf("unknown language %q, want english or spanish", language)
}

// Local searches a collection in memory, in the engines' arithmetic. It builds each index when it is first needed.
type Local struct {
	LocalOptions
	collection *Collection
	texts      map[indexKey]*compare.Index
	sparse     *Sparse
}

// NewLocal returns a backend that needs no cluster.
func NewLocal(c *Collection, o LocalOptions) *Local {
	return &Local{LocalOptions: o, collection: c, texts: map[indexKey]*compare.Index{}}
}

var localMethods = []string{TFIDF, BM25, BM25Textbook, BM25Stem, BM25Synonyms, BM25RM3, Splade, SpladeDoc, SpladeQuery, Hybrid, HybridStem}

// Methods lists the methods that can run in process.
func (l *Local) Methods() []string {
	return slices.DeleteFunc(slices.Clone(localMethods), func(name string) bool { return name == BM25Synonyms && l.Synonyms == nil })
}

func (*Local) unavailable(name string) error {
	switch name {
	case BM25Synonyms:
		return errors.New("the method bm25-synonyms needs --synonyms FILE")
	case Template:
		return errors.New("the method template needs --index and --query-template")
	}
	return unknownMethod(name, localMethods)
}

func (l *Local) describe(r *Result) {
	r.Documents = len(l.collection.IDs)
	if l.sparse != nil {
		r.Model = l.sparse.describe()
		if l.Stemmer == analysis.Spanish && !l.sparse.Encoder.Info().Multilingual {
			r.Notes = append(r.Notes, "the model is an English one, and Spanish needs a multilingual model")
		}
	}
}

func (l *Local) prepare(ctx context.Context, name string) (*searcher, error) {
	switch name {
	case TFIDF:
		return l.searcher(l.keyword(l.Analyzer, compare.TFIDF{})), nil
	case BM25:
		return l.searcher(l.keyword(l.Analyzer, l.BM25)), nil
	case BM25Textbook:
		return l.searcher(l.keyword(l.Analyzer, compare.TextbookBM25{K1: l.BM25.K1, B: l.BM25.B})), nil
	case BM25Stem:
		return l.searcher(l.keyword(l.Stemmer, l.BM25)), nil
	case BM25Synonyms:
		rules := l.Synonyms.analyze(l.Analyzer)
		return l.searcher(l.keywordRanker(l.Analyzer, l.BM25).side(l.collection, func(i int, _ compare.Query) []compare.Query {
			return []compare.Query{rules.expand(l.Analyzer.Terms(l.collection.Queries[i].Text))}
		})), nil
	case BM25RM3:
		return l.feedbackSearcher(), nil
	}
	sparse, err := l.model(ctx)
	if err != nil {
		return nil, err
	}
	if name == SpladeQuery {
		return l.expandingSearcher(ctx, sparse)
	}
	meaning, err := sparse.side(ctx, name == SpladeDoc)
	switch {
	case err != nil:
		return nil, err
	case name == Hybrid:
		return l.hybridSearcher(l.keyword(l.Analyzer, l.BM25), meaning, l.Search), nil
	case name == HybridStem:
		return l.hybridSearcher(l.keyword(l.Stemmer, l.BM25), meaning, l.Search), nil
	}
	return l.searcher(meaning), nil
}

func (l *Local) model(ctx context.Context) (sparse *Sparse, err error) {
	if l.sparse == nil {
		l.sparse, err = l.Sparse(ctx)
	}
	return l.sparse, err
}

func (l *Local) keyword(analyzer *analysis.Analyzer, similarity compare.Similarity) side {
	return l.keywordRanker(analyzer, similarity).side(l.collection, nil)
}

func (l *Local) searcher(s side) *searcher {
	return &searcher{cost: s.cost, workers: runtime.GOMAXPROCS(0), search: func(_ context.Context, i, k int) ([]Hit, error) {
		found := s.top(i, k)
		hits := make([]Hit, len(found))
		for n, hit := range found {
			hits[n] = Hit{l.collection.IDs[hit.Doc], hit.Score}
		}
		return hits, nil
	}}
}

// feedbackSearcher runs both of RM3's passes in each search, and counts the work of both.
func (l *Local) feedbackSearcher() *searcher {
	ranker, index := l.keywordRanker(l.Analyzer, l.BM25), l.text(l.Analyzer, wholeText)
	expanded := func(i int, _ compare.Query) []compare.Query {
		typed := ranker.rankers[0].Parse(l.collection.Queries[i].Text)
		return []compare.Query{withFeedback(index, typed, ranker.top(feedbackDocuments, typed))}
	}
	cost := ranker.side(l.collection, expanded).cost
	cost.FLOPS += ranker.side(l.collection, nil).cost.FLOPS
	return l.searcher(side{cost: cost, top: func(i, k int) []compare.Hit { return ranker.top(k, expanded(i, nil)...) }})
}

func (l *Local) expandingSearcher(ctx context.Context, sparse *Sparse) (*searcher, error) {
	added := make([][]query.Word, len(l.collection.Queries))
	err := Each(ctx, len(added), runtime.GOMAXPROCS(0), func(ctx context.Context, i int) (err error) {
		if added[i], err = query.AddedWords(ctx, sparse.Encoder, l.collection.Queries[i].Text); err != nil {
			return fmt.Errorf("query %q: %w", l.collection.Queries[i].ID, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l.searcher(l.keywordRanker(l.Analyzer, l.BM25).side(l.collection, func(i int, typed compare.Query) []compare.Query {
		clauses := []compare.Query{typed}
		for _, word := range added[i] {
			for _, term := range l.Analyzer.Terms(word.Text) {
				clauses = append(clauses, compare.Query{{Text: term, Weight: word.Weight}})
			}
		}
		return clauses
	})), nil
}

// hybridSearcher adds the two sides, each divided by its best score.
func (l *Local) hybridSearcher(keyword, sparse side, weights mappings.Search) *searcher {
	return l.searcher(side{cost: keyword.cost.plus(sparse.cost), top: func(i, k int) []compare.Hit {
		scores, others := keyword.scores(i), sparse.scores(i)
		keywordBoost := query.Balance(cmp.Or(weights.KeywordWeight, 1), slices.Max(scores))
		sparseBoost := query.Balance(cmp.Or(weights.SparseWeight, 1), slices.Max(others))
		for doc, other := range others {
			scores[doc] = keywordBoost*scores[doc] + sparseBoost*other
		}
		return compare.Top(scores, k)
	}})
}
