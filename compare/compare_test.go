package compare_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"spladecar/compare"
	"spladecar/compare/analysis"
)

var (
	vocabulary = strings.Fields("a a a a a a b b b b c c c d d e f g h i j k l")
	word       = rapid.SampledFrom(vocabulary)
	weight     = rapid.OneOf(rapid.Just[float32](1), rapid.Float32Range(0.01, 4))
	term       = rapid.Custom(func(t *rapid.T) compare.Term {
		return compare.Term{Text: word.Draw(t, "text"), Weight: weight.Draw(t, "weight")}
	})
	similarity = rapid.SampledFrom([]compare.Similarity{
		compare.BM25{K1: 1.2, B: 0.75}, compare.BM25{K1: 0.9, B: 0.4, Legacy: true}, compare.BM25{},
		compare.TextbookBM25{K1: 1.2, B: 0.75}, compare.TFIDF{},
	})
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line overrides it
	m.Run()
}

type searcher interface {
	Top(compare.Query, int) []compare.Hit
	Scores(compare.Query) []float32
	Explain(compare.Query, int) compare.Explanation
}

// agree checks the pruned search and the full one against explanations, which score one document at a time.
func agree(t *rapid.T, s searcher) {
	q, k := compare.Query(rapid.SliceOfN(term, 0, 8).Draw(t, "query")), rapid.IntRange(0, 12).Draw(t, "k")
	var want []compare.Hit
	for doc, score := range s.Scores(q) {
		e := s.Explain(q, doc)
		if float32(e.Value) != score || math.IsNaN(e.Value) || math.IsInf(e.Value, 0) {
			t.Fatalf("document %d scores %v, explained as %v", doc, score, e)
		}
		if len(e.Details) > 0 {
			want = append(want, compare.Hit{Doc: doc, Score: score})
		}
	}
	slices.SortStableFunc(want, func(a, b compare.Hit) int { return cmp.Compare(b.Score, a.Score) })
	if got := s.Top(q, k); !slices.Equal(got, want[:min(k, len(want))]) {
		t.Fatalf("top %d = %v, want the first of %v", k, got, want)
	}
	want = slices.DeleteFunc(want, func(h compare.Hit) bool { return h.Score == 0 })
	if got := compare.Top(s.Scores(q), k); !slices.Equal(got, want[:min(k, len(want))]) {
		t.Fatalf("top %d of the scores = %v, want the first of %v", k, got, want)
	}
}

func TestTextSearchesAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		index := compare.NewIndex(analysis.Standard)
		for range rapid.IntRange(0, 150).Draw(t, "documents") {
			index.Add(rapid.SliceOfN(word, 0, 50).Draw(t, "words")...)
		}
		ranker := index.Ranker(similarity.Draw(t, "similarity"))
		for range 5 {
			agree(t, ranker)
		}
	})
}

func TestSparseSearchesAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		index := compare.NewSparseIndex()
		for range rapid.IntRange(0, 150).Draw(t, "documents") {
			index.Add(rapid.SliceOfN(term, 0, 10).Draw(t, "vector"))
		}
		for range 5 {
			agree(t, index)
		}
	})
}

func TestTopAcrossManyWindows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(words int) (text string) {
		for range 1 + random.IntN(words) {
			text += fmt.Sprint(" w", int(math.Pow(3000, random.Float64()))) // common and rare words, as in a language
		}
		return text
	}
	index := compare.NewIndex(analysis.Standard)
	for range 20_000 {
		index.Add(text(30))
	}
	ranker := index.Ranker(compare.BM25{K1: 1.2, B: 0.75})
	for range 300 {
		q, k := ranker.Parse(text(15)), 1+random.IntN(30)
		if got, want := ranker.Top(q, k), compare.Top(ranker.Scores(q), k); !slices.Equal(got, want) {
			t.Fatalf("top %d of %v = %v, want %v", k, q, got, want)
		}
	}
}

func TestBM25RisesWithFrequencyAndFallsWithLength(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		docs := rapid.Int64Range(1, 1e9).Draw(t, "N")
		stats := compare.Stats{Docs: docs, DocFreq: rapid.Int64Range(1, docs).Draw(t, "df"), AvgLength: rapid.Float32Range(1, 1e4).Draw(t, "average")}
		m := compare.BM25{K1: rapid.Float32Range(0, 5).Draw(t, "k1"), B: rapid.Float32Range(0, 1).Draw(t, "b"), Legacy: true}
		freq, length := rapid.Int32Range(1, 1e5).Draw(t, "tf"), rapid.Int32Range(1, 1e6).Draw(t, "length")
		score := m.Scorer(1, stats)
		s, ceiling := score(freq, length), (1+m.K1)*float32(m.IDF(stats))
		if !(s >= 0 && s <= ceiling && score(freq+1, length) >= s && score(freq, 2*length) <= s) {
			t.Fatalf("score %v, ceiling %v, with one more %v, twice as long %v", s, ceiling, score(freq+1, length), score(freq, 2*length))
		}
	})
}

func TestFormulas(t *testing.T) {
	stats := compare.Stats{Docs: 100, DocFreq: 9, AvgLength: 50}
	idf := math.Log(10)
	if got, want := (compare.TFIDF{}).Scorer(2, stats)(3, 7), float32(2*idf*idf*(1+math.Log(4))); got != want {
		t.Errorf("TF-IDF = %v, want %v", got, want)
	}
	if got, want := (compare.TextbookBM25{K1: 1, B: 0.5}).Scorer(1, stats)(3, 101), float32(idf*6/(3+0.5+1.01)); got != want {
		t.Errorf("textbook BM25 = %v, want %v", got, want)
	}
	for _, bad := range []compare.BM25{{K1: -1}, {B: 1.5}, {K1: float32(math.NaN())}} {
		if bad.Validate() == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestSynonymsScoreAsOneTerm(t *testing.T) {
	index := compare.NewIndex(analysis.Standard)
	for _, text := range []string{"car auto", "car", "auto auto", "car", ""} {
		index.Add(text)
	}
	ranker := index.Ranker(compare.BM25{K1: 1.2, B: 0.75})
	q := compare.Query{{Text: "auto", Weight: 1, Synonyms: []string{"car"}}}
	term := ranker.Explain(q, 0).Details[0]
	for name, want := range map[string]float64{compare.FactorFreq: 2, compare.FactorDocFreq: 3, compare.FactorDocs: 4} {
		if got, _ := term.Factor(name); got != want {
			t.Errorf("%s = %v, want %v", name, got, want)
		}
	}
	if hits := ranker.Top(q, 10); len(hits) != 4 || hits[0].Score != hits[1].Score {
		t.Errorf("hits = %v, want four, the first two equal", hits)
	}
}

func TestTermsOfADocument(t *testing.T) {
	index := compare.NewIndex(analysis.English)
	index.Add("The shoes", "a shoe lace")
	if got, want := index.Terms(0), []compare.TermFreq{{Text: "shoe", Freq: 2}, {Text: "lace", Freq: 1}}; !slices.Equal(got, want) {
		t.Errorf("terms = %v, want %v", got, want)
	}
	doc := index.AddTerms([]compare.TermFreq{{Text: "lace", Freq: 4}}, 2)
	if got := index.Terms(doc); len(got) != 1 || got[0].Freq != 4 || index.Length(doc) != 2 || index.Stats().AvgLength != 3.5 {
		t.Errorf("terms = %v, length %d, %+v", got, index.Length(doc), index.Stats())
	}
}
