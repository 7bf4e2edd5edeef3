// Package report holds what a parity run found, and prints it as a table, Markdown or JUnit XML.
package report

import (
	"fmt"
	"slices"
	"strings"

	"spladecar/compare"
)

// The names of the checks, in the order in which they are shown.
const (
	BM25      = "bm25"
	TFIDF     = "tfidf"
	Sparse    = "sparse"
	Compound  = "compound"
	Hybrid    = "hybrid"
	Searches  = "searches"
	Ranking   = "ranking"
	Freshness = "freshness"
	Encoding  = "encoding"
	Baseline  = "baseline"
)

var checkOrder = []string{BM25, TFIDF, Sparse, Compound, Hybrid, Searches, Ranking, Freshness, Encoding, Baseline}

// A Report is the outcome of one run.
type Report struct {
	// OK is true if scores were compared on every index that holds documents, and nothing differs.
	OK      bool    `json:"ok"`
	Engine  string  `json:"engine"`
	Checks  []Check `json:"checks"`
	Indices []Index `json:"indices"`
	// Differences holds examples. Checks count them all.
	Differences []Difference `json:"differences"`
	NotChecked  []Gap        `json:"not_checked"`
}

// A Check counts comparisons of one kind. Each is exact, close or different.
type Check struct {
	Name     string `json:"name"`
	Compared int    `json:"compared"`
	Exact    int    `json:"exact"`
	// Close counts those within a stated tolerance, where bit-exactness is not to be had.
	Close  int `json:"close"`
	Differ int `json:"differ"`
	// Skipped counts the scores that the engine gave for queries that are not modelled.
	Skipped int `json:"skipped"`
}

// An Outcome is the result of one comparison.
type Outcome int

// The outcomes, from best to worst.
const (
	Exact Outcome = iota
	Close
	Differ
)

// An Index says how one index was checked.
type Index struct {
	Name      string `json:"name"`
	Shards    int    `json:"shards"`
	Documents int    `json:"documents"`
	// Read is below Documents if the index was sampled.
	Read int `json:"read"`
	// Scores is the number of scores compared.
	Scores int     `json:"scores"`
	Fields []Field `json:"fields"`
	// Textbook is nil if no BM25 score was compared.
	Textbook *Textbook `json:"textbook,omitzero"`
}

// Where a Field's tokens and statistics came from.
const (
	Native     = "native"
	Recomputed = "recomputed"
	FromEngine = "engine"
)

// A Field says how far the reference for one text field is independent of the engine.
type Field struct {
	Name     string `json:"name"`
	Analyzer string `json:"analyzer"`
	Tokens   string `json:"tokens"`
	// Verified counts the texts whose native tokens were held against the engine's,
	// and Replaced those among them where the engine's had to be used.
	Verified   int    `json:"tokens_verified"`
	Replaced   int    `json:"tokens_replaced"`
	Statistics string `json:"statistics"`
	Drift      *Drift `json:"drift,omitzero"`
}

// Drift is how far deleted documents have moved the engine's statistics from those of the live ones:
// the largest relative difference on any shard, among the terms searched for.
type Drift struct {
	Documents float64 `json:"documents"`
	AvgLength float64 `json:"average_length"`
	IDF       float64 `json:"idf"`
}

// Textbook says how far textbook BM25 is from the engine's scores, in all and for each reason alone.
type Textbook struct {
	Scores  int      `json:"scores"`
	Total   Distance `json:"total"`
	Factor  Distance `json:"k1_plus_1"`
	IDF     Distance `json:"idf"`
	Lengths Distance `json:"lengths"`
}

// A Distance sums up differences as shares of the engine's score.
type Distance struct {
	Median float64 `json:"median"`
	Max    float64 `json:"max"`
}

// A Gap is something that was not checked.
type Gap struct {
	Index string `json:"index"`
	Check string `json:"check"`
	Why   string `json:"why"`
	// Count is the number of queries or documents left out, where that is known.
	Count int `json:"count,omitzero"`
}

// A Difference names the first factor in which the engine and the reference part.
// In the baseline check, the baseline is the reference.
type Difference struct {
	Check    string `json:"check"`
	Index    string `json:"index"`
	Query    string `json:"query,omitempty"`
	Document string `json:"document,omitempty"`
	// Subject is the term or the field that differs.
	Subject   string `json:"subject,omitempty"`
	Cause     string `json:"cause"`
	Engine    string `json:"engine"`
	Reference string `json:"reference"`
	// Scores says what became of the document's score.
	Scores string `json:"scores,omitempty"`
	Advice string `json:"advice,omitempty"`
}

// The causes, beside the factors that package compare names.
const (
	CauseTokens       = "tokens"
	CauseAnalyzer     = "analyzer"
	CauseNorms        = "norms"
	CauseIndexOptions = "index options"
	CauseSimilarity   = "similarity"
	CauseShards       = "shards"
	CauseIndex        = "index"
	CauseField        = "field"
	CauseScore        = "score"
	CauseRanking      = "ranking"
	CauseStale        = "stale weights"
	CauseTruncated    = "truncated weights"
	CauseModel        = "model"
)

const (
	reindex  = "Documents were indexed with other tokens than their analyser gives now. Reindex, or undo the change to the analyser."
	reencode = "Remove the weights from the document, and the follower encodes it again."
	accept   = "If the change is meant, record it with --update."
)

var advice = map[string]string{
	CauseTokens: reindex, compare.FactorFreq: reindex, compare.FactorDocFreq: reindex, compare.FactorDocs: reindex,
	compare.FactorLength: reindex, compare.FactorAvgLength: reindex,
	compare.FactorLegacy: "Elasticsearch and OpenSearch 2 multiply BM25 by k1 + 1. OpenSearch 3 does so only with the similarity LegacyBM25.",
	compare.FactorWeight: "The weight that is searched is not the one that it should be. " + reencode,
	CauseTruncated:       "Terms are missing from the stored weights. " + reencode,
	CauseNorms:           "Norms change scores one segment at a time once they are turned off. Reindex.",
	CauseStale:           "The text changed and its weights did not. Run spladecar backfill.",
	CauseModel:           "The weights are not from the model and recipe that the index names. " + reencode,
}

// maxExamples is the most differences that are kept for one check on one index.
const maxExamples = 10

// Check returns the named check, adding it if it is new. The pointer holds until the next is added.
func (r *Report) Check(name string) *Check {
	i, found := slices.BinarySearchFunc(r.Checks, name, func(c Check, name string) int {
		return slices.Index(checkOrder, c.Name) - slices.Index(checkOrder, name)
	})
	if !found {
		r.Checks = slices.Insert(r.Checks, i, Check{Name: name})
	}
	return &r.Checks[i]
}

// Count records n comparisons with one outcome.
func (r *Report) Count(check string, outcome Outcome, n int) {
	if n > 0 {
		c := r.Check(check)
		c.Compared += n
		*[...]*int{Exact: &c.Exact, Close: &c.Close, Differ: &c.Differ}[outcome] += n
	}
}

// WantsExample reports whether Add would keep another difference of this check.
func (r *Report) WantsExample(index, check string) bool {
	kept := 0
	for _, d := range r.Differences {
		if d.Index == index && d.Check == check {
			kept++
		}
	}
	return kept < maxExamples
}

// Add keeps a difference as an example, with advice, unless there are enough. It does not count it.
func (r *Report) Add(d Difference) {
	if d.Advice = advice[d.Cause]; d.Check == Baseline && d.Cause != compare.FactorLegacy {
		d.Advice = accept
	}
	if r.WantsExample(d.Index, d.Check) {
		r.Differences = append(r.Differences, d)
	}
}

// Skip records what was not checked. Gaps with the same reason are added up.
func (r *Report) Skip(gap Gap) {
	for i, known := range r.NotChecked {
		if known.Index == gap.Index && known.Check == gap.Check && known.Why == gap.Why {
			r.NotChecked[i].Count += gap.Count
			return
		}
	}
	r.NotChecked = append(r.NotChecked, gap)
}

// Merge adds the findings of another index, and settles OK.
func (r *Report) Merge(other *Report) {
	for _, c := range other.Checks {
		r.Check(c.Name).Skipped += c.Skipped
		r.Count(c.Name, Exact, c.Exact)
		r.Count(c.Name, Close, c.Close)
		r.Count(c.Name, Differ, c.Differ)
	}
	r.Indices = append(r.Indices, other.Indices...)
	r.Differences = append(r.Differences, other.Differences...)
	r.NotChecked = append(r.NotChecked, other.NotChecked...)
	r.OK = r.differing() == 0 && r.nothingCompared() == ""
}

func (r *Report) differing() (n int) {
	for _, c := range r.Checks {
		n += c.Differ
	}
	return n
}

// nothingCompared says why the run proves nothing, or returns "". An empty index among others is no fault.
func (r *Report) nothingCompared() string {
	documents := 0
	for _, index := range r.Indices {
		if documents += index.Documents; index.Documents > 0 && index.Scores == 0 {
			return fmt.Sprintf("no score was compared on %s", index.Name)
		}
	}
	if documents == 0 {
		return "no score was compared: there are no searchable documents"
	}
	return ""
}

// Verdict sums the run up in one line.
func (r *Report) Verdict() string {
	var causes []string
	for _, d := range r.Differences {
		if !slices.Contains(causes, d.Cause) {
			causes = append(causes, d.Cause)
		}
	}
	switch {
	case r.differing() > 0:
		return fmt.Sprintf("FAIL: %d of the comparisons differ on %s. Cause: %s", r.differing(), r.Engine, strings.Join(causes, ", "))
	case !r.OK:
		return "FAIL: " + r.nothingCompared()
	}
	return fmt.Sprintf("OK: %s agrees with the reference", r.Engine)
}
