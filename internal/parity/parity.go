// Package parity answers one question: does this engine score as it should?
// It runs searches on a snapshot of an index, scores the same documents with package compare,
// and names the first factor of any difference.
package parity

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/compare"
	"spladecar/internal/cluster"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

type object = snapshot.Object

// Options shape a run. Start from Defaults.
type Options struct {
	// Fields limits the text and sparse fields that Texts and drawn queries search. Each may be a pattern.
	Fields []string
	// Texts are searched for in every field. Searches are queries in the engine's DSL.
	// With neither, Draw queries are drawn from the documents.
	Texts    []string
	Searches []Search
	Draw     int
	Seed     int
	// Top is the number of hits compared for each query.
	Top int
	// MaxDocs is the size above which an index is sampled.
	MaxDocs int

	// Encoder may be nil. Sparse queries are then drawn from stored keys, and nothing is encoded again.
	Encoder Encoder
	// Reencode is the number of documents that are encoded again.
	Reencode int
	// Tolerance is how far a stored vector may then be from the fresh one, as a share of its length.
	Tolerance float32
	// Grace is how long the follower is given to repair stale weights.
	Grace time.Duration

	// Baseline, if not nil, is what the run is held against. Record, if not nil, is filled to be the next one.
	Baseline, Record *Baseline
	Log              *slog.Logger
}

// A Search is a query in the engine's DSL, with a name for reports.
type Search struct {
	Name  string
	Query jsontext.Value
}

// Defaults returns the options of a run with no flags.
func Defaults() Options {
	return Options{Draw: 100, Seed: 1, Top: 20, MaxDocs: 200_000, Reencode: 100, Tolerance: 0.15, Grace: 5 * time.Second, Log: slog.New(slog.DiscardHandler)}
}

// Check compares the engine with the reference on every open index behind an expression. It writes nothing.
func Check(ctx context.Context, client *cluster.Client, expression string, options Options) (*report.Report, error) {
	indices, err := schema.Read(ctx, client, expression)
	if err != nil {
		return nil, err
	}
	for _, pattern := range options.Fields {
		if !slices.ContainsFunc(indices, func(index *schema.Index) bool { return len(searchable(index, []string{pattern})) > 0 }) {
			return nil, fmt.Errorf("%s has no text or sparse field %q", expression, pattern)
		}
	}
	all := &report.Report{Engine: client.Info().String()}
	for _, index := range indices {
		found, err := checkIndex(ctx, client, subject{Index: index, label: index.Name, alone: len(indices) == 1}, options)
		if err != nil {
			return nil, fmt.Errorf("index %q: %w", index.Name, err)
		}
		all.Merge(found)
	}
	all.Merge(options.Baseline.missing(indices))
	return all, nil
}

// A subject is an index to check.
type subject struct {
	*schema.Index
	label string // its name in reports
	alone bool   // no other is checked in this run
	// corpus is nil for a live index.
	corpus *loadedCorpus
}

// A run is one pass over one index.
type run struct {
	Options
	index  subject
	engine string
	snap   *snapshot.Snapshot
	report report.Report
	// engineTokens turns the native analysers off.
	engineTokens bool

	documents int
	sample    []sampled
	trials    []*trial
	docs      *collection
	stats     *statistics
}

func checkIndex(ctx context.Context, client *cluster.Client, index subject, options Options) (*report.Report, error) {
	snap, err := snapshot.Open(ctx, client, index.Index)
	if err != nil {
		return nil, err
	}
	defer snap.Close(ctx)
	fresh := run{Options: options, index: index, engine: client.Info().String(), snap: snap}
	r := fresh
	if err := r.compareScores(ctx); err != nil {
		return nil, err
	}
	if r.doubtsItsTokens() {
		// The reference must not blame the index for a character that its own analyser gets wrong.
		options.Log.Info("scores differ; checking again with the engine's own tokens", "index", index.label)
		r, r.engineTokens = fresh, true
		if err := r.compareScores(ctx); err != nil {
			return nil, err
		}
	}
	for _, step := range []func(context.Context) error{r.checkFreshness, r.checkEncoding, r.checkBaseline} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	r.record()
	return &r.report, nil
}

func (r *run) compareScores(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.drawSample, r.plan, r.search, r.readDocuments, r.readStatistics, r.judge} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) doubtsItsTokens() bool {
	fromTokens := []string{report.CauseTokens, compare.FactorFreq, compare.FactorDocFreq, compare.FactorDocs, compare.FactorLength, compare.FactorAvgLength}
	return slices.ContainsFunc(r.report.Differences, func(d report.Difference) bool { return slices.Contains(fromTokens, d.Cause) }) &&
		slices.ContainsFunc(r.report.Indices[0].Fields, func(f report.Field) bool { return f.Tokens == report.Native })
}

func (r *run) skip(check string, count int, format string, args ...any) {
	r.report.Skip(report.Gap{Index: r.index.label, Check: check, Count: count, Why: fmt.Sprintf(format, args...)})
}

func (r *run) differ(d report.Difference) {
	d.Index = r.index.label
	r.report.Add(d)
}
