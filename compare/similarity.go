package compare

import (
	"fmt"
	"math"
	"math/bits"
)

// Stats is what a similarity knows about a term and its field.
type Stats struct {
	// Docs is N, the number of documents with at least one term in the field.
	Docs int64
	// DocFreq is df, the number of documents with this term.
	DocFreq int64
	// AvgLength is the field's count of terms divided by Docs.
	AvgLength float32
}

// A Scorer gives one term's score in a document of the given length that holds it freq times.
type Scorer func(freq, length int32) float32

// A Similarity is a formula for scoring terms in text.
type Similarity interface {
	// IDF returns the weight that the term earns by being rare.
	IDF(Stats) float64
	// QueryWeight returns the boost of a term that occurs count times in a query.
	QueryWeight(count int32) float32
	// Scorer prepares the scoring of one term.
	Scorer(boost float32, s Stats) Scorer
}

// The engines' default BM25 parameters.
const (
	DefaultK1 = 1.2
	DefaultB  = 0.75
)

// BM25 is Okapi BM25 (Robertson et al., TREC-3) as Lucene's BM25Similarity computes it.
type BM25 struct {
	// K1 sets how soon repeats of a term stop counting; B, how much a long document is penalised.
	K1, B float32
	// Legacy multiplies every score by K1 + 1. Elasticsearch and OpenSearch 2 do; OpenSearch 3 does not.
	Legacy bool
}

// Validate refuses the parameters that the engines refuse.
func (m BM25) Validate() error {
	if !(m.K1 >= 0 && m.K1 <= math.MaxFloat32) {
		return fmt.Errorf("k1 is %g, want a finite number of at least 0", m.K1)
	}
	if !(m.B >= 0 && m.B <= 1) {
		return fmt.Errorf("b is %g, want a number from 0 to 1", m.B)
	}
	return nil
}

// IDF is ln(1 + (N - df + 0.5) / (df + 0.5)), which is never negative.
func (BM25) IDF(s Stats) float64 {
	return float64(float32(math.Log(1 + (float64(s.Docs-s.DocFreq)+0.5)/(float64(s.DocFreq)+0.5))))
}

// QueryWeight is the count: the engines merge a repeated term into one boosted clause.
func (BM25) QueryWeight(count int32) float32 { return float32(count) }

// Scorer computes w * tf / (tf + K) in Lucene's rearranged form, w - w / (1 + tf / K), which rounds differently.
func (m BM25) Scorer(boost float32, s Stats) Scorer {
	if m.Legacy {
		boost *= 1 + m.K1
	}
	weight := float32(boost * float32(m.IDF(s)))
	return func(freq, length int32) float32 {
		inverse := 1 / float32(m.K1*(1-m.B+float32(m.B*float32(StoredLength(length)))/s.AvgLength))
		return weight - weight/(1+float32(float32(freq)*inverse))
	}
}

// StoredLength returns a field's length as Lucene keeps it in one byte: exact up to 40, then rounded down.
func StoredLength(length int32) int32 {
	const exact, keptBits = 24, 4
	if length < exact {
		return length
	}
	dropped := max(0, bits.Len32(uint32(length-exact))-keptBits)
	return exact + (length-exact)>>dropped<<dropped
}

// TextbookBM25 is BM25 as it is usually taught: IDF = ln(N / (1 + df)), the k1 + 1 factor and exact lengths.
// A term that is in every document scores below zero. No engine computes this.
type TextbookBM25 struct{ K1, B float32 }

// IDF is ln(N / (1 + df)).
func (TextbookBM25) IDF(s Stats) float64 { return TFIDF{}.IDF(s) }

// QueryWeight is the count.
func (TextbookBM25) QueryWeight(count int32) float32 { return float32(count) }

// Scorer computes IDF * tf * (k1 + 1) / (tf + k1 * (1 - b + b * length / average length)).
func (m TextbookBM25) Scorer(boost float32, s Stats) Scorer {
	k1, b := float64(m.K1), float64(m.B)
	weight := float64(boost) * m.IDF(s) * (k1 + 1)
	return func(freq, length int32) float32 {
		saturation := float64(k1 * (1 - b + b*float64(length)/float64(s.AvgLength)))
		return float32(weight * float64(freq) / (float64(freq) + saturation))
	}
}

// TFIDF is the dot product of the query's and the document's vectors of TF * IDF,
// with TF = 1 + ln(1 + count) and IDF = ln(N / (1 + df)). It ignores length.
type TFIDF struct{}

// TFIDFScript is TFIDF as the source of a scripted similarity. A query must send each distinct term
// as its own clause, with QueryWeight as its boost.
const TFIDFScript = "double idf = Math.log((double) field.docCount / (1.0 + term.docFreq)); " +
	"return query.boost * idf * (1.0 + Math.log(1.0 + doc.freq)) * idf;"

// IDF is ln(N / (1 + df)).
func (TFIDF) IDF(s Stats) float64 { return math.Log(float64(s.Docs) / float64(1+s.DocFreq)) }

// QueryWeight is the TF of the count.
func (TFIDF) QueryWeight(count int32) float32 { return float32(dampened(count)) }

// Scorer works in float64 and rounds once, as a script does.
func (m TFIDF) Scorer(boost float32, s Stats) Scorer {
	idf := m.IDF(s)
	return func(freq, _ int32) float32 { return float32(float64(boost) * idf * dampened(freq) * idf) }
}

func dampened(count int32) float64 { return 1 + math.Log(1+float64(count)) }
