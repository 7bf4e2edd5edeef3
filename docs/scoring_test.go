// Package docs_test holds the runnable examples of scoring.md.
package docs_test

import (
	"fmt"

	"spladecar/compare"
	"spladecar/compare/analysis"
)

// One term that is in 9 of 1,000 documents, which average 200 words.
var (
	stats    = compare.Stats{Docs: 1000, DocFreq: 9, AvgLength: 200}
	tfidf    = compare.TFIDF{}
	textbook = compare.TextbookBM25{K1: 1.2, B: 0.75}
)

func Example_tfidf() {
	fmt.Printf("IDF %.2f\n", tfidf.IDF(stats))
	for _, count := range []int32{1, 10, 100} {
		fmt.Printf("count %d: %.1f\n", count, tfidf.Scorer(tfidf.QueryWeight(1), stats)(count, 200))
	}
	// Output:
	// IDF 4.61
	// count 1: 60.8
	// count 10: 122.0
	// count 100: 201.6
}

func Example_saturation() {
	for _, count := range []int32{1, 2, 10, 100} {
		fmt.Printf("count %d: %.2f\n", count, textbook.Scorer(1, stats)(count, 200))
	}
	fmt.Printf("(k1 + 1) x IDF: %.2f\n", float64(textbook.K1+1)*textbook.IDF(stats))
	// Output:
	// count 1: 4.61
	// count 2: 6.33
	// count 10: 9.05
	// count 100: 10.01
	// (k1 + 1) x IDF: 10.13
}

func Example_length() {
	for _, length := range []int32{200, 10_000} {
		fmt.Printf("5 times in %d words: BM25 %.2f, TF-IDF %.1f\n", length,
			textbook.Scorer(1, stats)(5, length), tfidf.Scorer(tfidf.QueryWeight(1), stats)(5, length))
	}
	// Output:
	// 5 times in 200 words: BM25 8.17, TF-IDF 100.2
	// 5 times in 10000 words: BM25 1.01, TF-IDF 100.2
}

func Example_engines() {
	fmt.Printf("textbook: %.3f\n", textbook.Scorer(1, stats)(5, 1000))
	fmt.Printf("Elasticsearch, OpenSearch 2: %.3f\n", compare.BM25{K1: 1.2, B: 0.75, Legacy: true}.Scorer(1, stats)(5, 1000))
	fmt.Printf("OpenSearch 3: %.3f\n", compare.BM25{K1: 1.2, B: 0.75}.Scorer(1, stats)(5, 1000))
	fmt.Println("a length of 1000 is stored as", compare.StoredLength(1000))
	// Output:
	// textbook: 5.169
	// Elasticsearch, OpenSearch 2: 5.266
	// OpenSearch 3: 2.394
	// a length of 1000 is stored as 984
}

func Example_mismatch() {
	const document, query = "ataque al corazón", "paro cardíaco"
	index := compare.NewIndex(analysis.Spanish)
	index.Add(document)
	bm25 := index.Ranker(compare.BM25{K1: 1.2, B: 0.75})
	fmt.Println(analysis.Spanish.Terms(query), analysis.Spanish.Terms(document))
	fmt.Println("BM25:", bm25.Scores(bm25.Parse(query))[0])
	// Output:
	// [paro cardiac] [ataqu corazon]
	// BM25: 0
}

// The weights are made up, to show the arithmetic.
func Example_dotProduct() {
	index := compare.NewSparseIndex()
	index.Add([]compare.Term{{Text: "ataque", Weight: 2}, {Text: "corazón", Weight: 2.5}, {Text: "cardíaco", Weight: 1.5}})
	fmt.Println(index.Scores(compare.Query{{Text: "paro", Weight: 2}, {Text: "cardíaco", Weight: 2}, {Text: "corazón", Weight: 1}})[0])
	// Output: 5.5
}
