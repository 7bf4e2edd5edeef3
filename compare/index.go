package compare

import (
	"slices"
	"strings"
	"sync"

	"spladecar/compare/analysis"
)

// An Index is an inverted index of one text field. It is safe for concurrent use once the adding is done.
type Index struct {
	analyzer *analysis.Analyzer
	ids      map[string]int32 // term to its place in postings
	wordIDs  map[string]int32 // a word as written to its term's place, so that each is stemmed once
	postings []Postings
	lengths  []int32
	docs     int64 // documents with at least one term
	total    int64 // occurrences of all terms

	forwardMu sync.Mutex
	forward   [][]TermFreq // built when Terms is first called
}

// Postings lists the documents that hold a term, in rising order, and how often each does. Callers must not change it.
type Postings struct {
	Term        string
	Docs, Freqs []int32
}

// Freq returns how often doc holds the term.
func (p Postings) Freq(doc int) int32 {
	if i, found := slices.BinarySearch(p.Docs, int32(doc)); found {
		return p.Freqs[i]
	}
	return 0
}

const stopWord = -1

// NewIndex returns an empty index that analyses documents and queries with a.
func NewIndex(a *analysis.Analyzer) *Index {
	return &Index{analyzer: a, ids: map[string]int32{}, wordIDs: map[string]int32{}}
}

// Add indexes one document and returns its number. Several texts are the values of a multi-valued field.
func (ix *Index) Add(texts ...string) int {
	var length int32
	for _, text := range texts {
		for word := range ix.analyzer.Words(text) {
			if id := ix.wordID(word); id != stopWord {
				ix.post(id, 1)
				length++
			}
		}
	}
	return ix.finish(length, int64(length))
}

// AddTerms indexes a document that was analysed elsewhere, and returns its number.
// The length is usually the sum of the counts; the engines leave stacked synonyms out of it.
func (ix *Index) AddTerms(terms []TermFreq, length int32) int {
	var total int64
	for _, term := range terms {
		ix.post(ix.termID(term.Text), term.Freq)
		total += int64(term.Freq)
	}
	return ix.finish(length, total)
}

func (ix *Index) wordID(word string) int32 {
	id, known := ix.wordIDs[word]
	if !known {
		id = stopWord
		if term, kept := ix.analyzer.Term(word); kept {
			id = ix.termID(term)
		}
		ix.wordIDs[strings.Clone(word)] = id // a copy, or the key would keep the whole text alive
	}
	return id
}

// analyze is the analyser's Terms, without stemming again the words that a document has held.
func (ix *Index) analyze(text string) []string {
	terms := make([]string, 0, 16)
	for word := range ix.analyzer.Words(text) {
		if id, known := ix.wordIDs[word]; !known {
			if term, kept := ix.analyzer.Term(word); kept {
				terms = append(terms, term)
			}
		} else if id != stopWord {
			terms = append(terms, ix.postings[id].Term)
		}
	}
	return terms
}

func (ix *Index) termID(term string) int32 {
	id, known := ix.ids[term]
	if !known {
		term, id = strings.Clone(term), int32(len(ix.postings))
		ix.ids[term] = id
		ix.postings = append(ix.postings, Postings{Term: term})
	}
	return id
}

// post counts a term in the document that is being added.
func (ix *Index) post(id, freq int32) {
	p, doc := &ix.postings[id], int32(len(ix.lengths))
	if last := len(p.Docs) - 1; last >= 0 && p.Docs[last] == doc {
		p.Freqs[last] += freq
		return
	}
	p.Docs, p.Freqs = append(p.Docs, doc), append(p.Freqs, freq)
}

func (ix *Index) finish(length int32, total int64) int {
	if total > 0 {
		ix.docs++
		ix.total += total
	}
	ix.lengths = append(ix.lengths, length)
	return len(ix.lengths) - 1
}

// Len returns the number of documents added, empty ones included.
func (ix *Index) Len() int { return len(ix.lengths) }

// Length returns the exact length of a document, in terms.
func (ix *Index) Length(doc int) int32 { return ix.lengths[doc] }

// Stats returns the statistics of a term, or of a term and its synonyms. With no term, DocFreq is 0.
func (ix *Index) Stats(terms ...string) Stats { return JointStats([]*Index{ix}, terms...) }

// JointStats is Stats over the shards of one collection, as a dfs_query_then_fetch search gathers them.
func JointStats(shards []*Index, terms ...string) Stats {
	var s Stats
	var total int64
	for _, ix := range shards {
		s.Docs, total = s.Docs+ix.docs, total+ix.total
	}
	if s.Docs > 0 {
		s.AvgLength = float32(float64(total) / float64(s.Docs))
	}
	for _, term := range terms {
		var docFreq int64
		for _, ix := range shards {
			docFreq += int64(len(ix.Postings(term).Docs))
		}
		s.DocFreq = max(s.DocFreq, docFreq)
	}
	return s
}

// Postings returns the documents that hold a term or any of its synonyms, with the counts added up.
func (ix *Index) Postings(term string, synonyms ...string) Postings {
	p := Postings{Term: term}
	if id, known := ix.ids[term]; known {
		p = ix.postings[id]
	}
	for _, synonym := range synonyms {
		p = merge(p, ix.Postings(synonym))
	}
	return p
}

func merge(a, b Postings) Postings {
	sum := Postings{Term: a.Term}
	for i, j := 0, 0; i < len(a.Docs) || j < len(b.Docs); {
		fromA := j == len(b.Docs) || i < len(a.Docs) && a.Docs[i] <= b.Docs[j]
		fromB := i == len(a.Docs) || j < len(b.Docs) && b.Docs[j] <= a.Docs[i]
		var doc, freq int32
		if fromA {
			doc, freq = a.Docs[i], a.Freqs[i]
			i++
		}
		if fromB {
			doc, freq = b.Docs[j], freq+b.Freqs[j]
			j++
		}
		sum.Docs, sum.Freqs = append(sum.Docs, doc), append(sum.Freqs, freq)
	}
	return sum
}

// Terms returns a document's distinct terms with their counts, as relevance feedback needs them.
// The first call builds a second copy of the index, by document. Callers must not change the result.
func (ix *Index) Terms(doc int) []TermFreq {
	ix.forwardMu.Lock()
	defer ix.forwardMu.Unlock()
	if len(ix.forward) != ix.Len() {
		ix.forward = make([][]TermFreq, ix.Len())
		for _, p := range ix.postings {
			for i, d := range p.Docs {
				ix.forward[d] = append(ix.forward[d], TermFreq{p.Term, p.Freqs[i]})
			}
		}
	}
	return ix.forward[doc]
}
