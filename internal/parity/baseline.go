package parity

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/compare"
	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

// baselineFormat is the version of the file. Later releases must go on reading it.
const baselineFormat = 1

// A Baseline records how indices scored, so that a later run can tell what has moved.
type Baseline struct {
	Format  int                      `json:"format"`
	Engine  string                   `json:"engine"`
	Indices map[string]indexBaseline `json:"indices"`
}

type indexBaseline struct {
	Shards   int                      `json:"shards"`
	Fields   map[string]fieldBaseline `json:"fields"`
	Searches []searchBaseline         `json:"searches"`
}

type fieldBaseline struct {
	// Settings holds what decides scores, each under the name of the cause that its change is reported as.
	Settings map[string]string `json:"settings"`
	// Contents is a digest of the field's values. It is empty where scores depend on more than those:
	// in a sample, and with deleted documents in the statistics.
	Contents  string  `json:"contents,omitempty"`
	AvgLength float32 `json:"average_length,omitzero"`
}

type searchBaseline struct {
	Name   string         `json:"name"`
	Query  jsontext.Value `json:"query"`
	Fields []string       `json:"fields"`
	DFS    bool           `json:"dfs,omitzero"`
	Loose  bool           `json:"loose,omitzero"`
	// IDs and Scores are the best hits.
	IDs    []string  `json:"ids"`
	Scores []float32 `json:"scores"`
}

const (
	// A baseline holds this many searches of each check, with this many hits, so that it stays fit for review.
	baselineSearches = 50
	baselineHits     = 10

	settingSearchAnalyzer = "search analyzer"
	settingOverlaps       = "discount overlaps"
)

// ReadBaseline opens a file that Write made.
func ReadBaseline(path string) (*Baseline, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("baseline %s does not exist: record it with --update", path)
	} else if err != nil {
		return nil, err
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var header struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &header); err == nil && header.Format > baselineFormat {
		return nil, fmt.Errorf("baseline %s has format %d and this release reads format %d: upgrade spladecar", path, header.Format, baselineFormat)
	}
	b := new(Baseline)
	if err := json.Unmarshal(data, b); err != nil {
		return nil, fmt.Errorf("%s is not a parity baseline: %w", path, err)
	}
	if !b.isWhole() {
		return nil, fmt.Errorf("%s is not a parity baseline: record one with --update", path)
	}
	return b, nil
}

func (b *Baseline) isWhole() bool {
	for _, index := range b.Indices {
		for _, search := range index.Searches {
			if len(search.IDs) != len(search.Scores) || search.Query == nil {
				return false
			}
		}
	}
	return b.Format == baselineFormat && len(b.Indices) > 0
}

// innerLines matches the line breaks inside a field or a search. One line for each keeps the file and its diffs short.
var innerLines = regexp.MustCompile(`\n {5,}|\n {4}(\})`)

// Write saves the baseline, leaving any old one whole if that fails.
func (b *Baseline) Write(path string) error {
	data, err := json.Marshal(b, json.Deterministic(true), jsontext.WithIndent(" "), jsonedit.Lenient)
	if err != nil {
		return fmt.Errorf("write the baseline: %w", err)
	}
	draft := path + ".tmp"
	if err := os.WriteFile(draft, append(innerLines.ReplaceAll(data, []byte("$1")), '\n'), 0o666); err != nil {
		return fmt.Errorf("write the baseline: %w", err)
	}
	return os.Rename(draft, path)
}

// of returns what the baseline holds for an index. A lone index matches a lone one of any name, since data moves.
func (b *Baseline) of(index subject) indexBaseline {
	if b == nil {
		return indexBaseline{}
	}
	for name, recorded := range b.Indices {
		if name == index.label || index.alone && len(b.Indices) == 1 {
			return recorded
		}
	}
	return indexBaseline{}
}

// record adds the run's index to the baseline that is being made.
func (r *run) record() {
	if r.Record == nil {
		return
	}
	index := indexBaseline{Shards: r.index.Shards, Fields: map[string]fieldBaseline{}}
	for _, field := range r.docs.fields {
		index.Fields[field.Path] = r.describeField(field)
	}
	taken := map[[2]string]int{}
	for _, t := range r.trials {
		fields := t.fields()
		if len(fields) == 0 || len(t.filters()) > 0 || len(t.hits) == 0 {
			continue
		}
		group := [2]string{t.check}
		if t.check == report.BM25 {
			group[1] = fields[0]
		}
		if taken[group]++; taken[group] > baselineSearches && t.check != report.Searches {
			continue
		}
		search := searchBaseline{Name: t.label, Query: t.dsl, Fields: fields, DFS: t.dfs, Loose: t.query.Loose}
		for _, hit := range t.hits[:min(len(t.hits), baselineHits)] {
			search.IDs, search.Scores = append(search.IDs, hit.ID), append(search.Scores, hit.Score)
		}
		index.Searches = append(index.Searches, search)
	}
	if r.Record.Indices == nil {
		*r.Record = Baseline{Format: baselineFormat, Engine: r.engine, Indices: map[string]indexBaseline{}}
	}
	r.Record.Indices[r.index.label] = index
}

func (r *run) describeField(field *schema.Field) fieldBaseline {
	f := fieldBaseline{Settings: r.scoringSettings(field)}
	if field.Kind != schema.Features {
		f.AvgLength = compare.JointStats(r.docs.texts(field.Path)).AvgLength
	}
	if r.stats.matchesDocuments(field) {
		f.Contents = fmt.Sprintf("%016x", *r.docs.digests[field.Path])
	}
	return f
}

func (r *run) scoringSettings(field *schema.Field) map[string]string {
	if field.Kind == schema.Features {
		settings := map[string]string{report.CauseSimilarity: "dot product"}
		if field == r.activeField() {
			settings[report.CauseModel] = "recipe " + r.docs.freshness.recipe
		} else if r.index.corpus != nil && r.index.corpus.recipe != "" {
			settings[report.CauseModel] = "recipe " + r.index.corpus.recipe
		}
		return settings
	}
	onOff := map[bool]string{true: "on", false: "off"}
	settings := map[string]string{
		report.CauseAnalyzer: field.Analyzer.Definition, settingSearchAnalyzer: field.SearchAnalyzer.Definition,
		report.CauseNorms: onOff[field.Norms], settingOverlaps: onOff[field.DiscountOverlaps],
		report.CauseIndexOptions: map[bool]string{true: "freqs", false: "docs"}[field.Freqs], report.CauseSimilarity: "constant",
	}
	switch s := field.Similarity.(type) {
	case compare.BM25:
		settings[report.CauseSimilarity], settings[compare.FactorLegacy] = "BM25", onOff[s.Legacy]
		settings[compare.FactorK1], settings[compare.FactorB] = fmt.Sprint(s.K1), fmt.Sprint(s.B)
	case compare.TFIDF:
		settings[report.CauseSimilarity] = "TF-IDF"
	}
	return settings
}

// A digest is a sum of hashes, so that the order of documents and features does not matter. A nil one does nothing.
type digest uint64

func (d *digest) add(key snapshot.Key, value string) {
	hash := sha256.Sum256([]byte(key.ID + "\x00" + key.Routing + "\x00" + value))
	*d += digest(binary.BigEndian.Uint64(hash[:]))
}

func (d *digest) addTexts(key snapshot.Key, texts []string) {
	if d != nil && len(texts) > 0 {
		d.add(key, fmt.Sprintf("%d\x00", len(texts))+strings.Join(texts, "\x00"))
	}
}

func (d *digest) addWeights(key snapshot.Key, weights []compare.Term) {
	if d != nil {
		for _, term := range weights {
			d.add(key, string(binary.BigEndian.AppendUint32([]byte(term.Text), math.Float32bits(compare.StoredWeight(term.Weight)))))
		}
	}
}
