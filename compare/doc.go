// Package compare answers one question: what score should the engine give this document?
//
// It holds an inverted index with TF-IDF and BM25, and a sparse index scored by dot product. All three keep
// Lucene's float32 operations in Lucene's order, so their scores equal those of Elasticsearch and OpenSearch
// bit for bit. The package does no I/O.
//
// Every product is wrapped in an explicit conversion, because Go may otherwise fuse it with an addition
// (on arm64, and with GOAMD64=v3) and Java does not.
package compare
