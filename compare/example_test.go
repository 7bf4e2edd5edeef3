package compare_test

import (
	"fmt"

	"spladecar/compare"
	"spladecar/compare/analysis"
)

func Example() {
	index := compare.NewIndex(analysis.English)
	index.Add("A heart attack damages the heart muscle.")
	index.Add("Cardiac arrest stops the heart.")
	index.Add("Sharks rarely attack swimmers.")

	bm25 := index.Ranker(compare.BM25{K1: compare.DefaultK1, B: compare.DefaultB})
	for _, hit := range bm25.Top(bm25.Parse("heart attacks"), 2) {
		fmt.Printf("document %d scores %.4f\n", hit.Doc, hit.Score)
	}
	// Output:
	// document 0 scores 0.4826
	// document 1 scores 0.2206
}

func ExampleRanker_Explain() {
	index := compare.NewIndex(analysis.Standard)
	index.Add("red shoes, red laces")
	index.Add("blue shoes")

	// Legacy is the k1 + 1 factor of Elasticsearch and OpenSearch 2.
	bm25 := index.Ranker(compare.BM25{K1: 1.2, B: 0.75, Legacy: true})
	fmt.Println(bm25.Explain(bm25.Parse("red"), 0))
	// Output:
	// sum = 0.871385
	//   red = 0.871385
	//     tf = 2
	//     df = 1
	//     N = 2
	//     idf = 0.693147
	//     length = 4
	//     average length = 3
	//     k1 = 1.2
	//     b = 0.75
	//     k1 + 1 = 2.2
	//     boost = 1
}

func ExampleSparseIndex() {
	index := compare.NewSparseIndex()
	index.Add([]compare.Term{{Text: "cardiac", Weight: 2.25}, {Text: "heart", Weight: 1.5}})
	index.Add([]compare.Term{{Text: "shark", Weight: 2.5}, {Text: "attack", Weight: 1}})

	fmt.Println(index.Top(compare.Query{{Text: "heart", Weight: 2}, {Text: "attack", Weight: 1.5}}, 10))
	// Output: [{0 3} {1 1.5}]
}

func ExampleStoredLength() {
	fmt.Println(compare.StoredLength(40), compare.StoredLength(41), compare.StoredLength(100), compare.StoredLength(1000))
	// Output: 40 40 96 984
}
