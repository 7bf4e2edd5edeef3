package parity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/parity/model"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

// looseUlps is how many steps of a float32 a score may be off where Lucene's order of operations is not fixed.
// It is four parts in a million at most. BM25's subtraction can turn one step in a boost into several.
const looseUlps = 32

// search runs the trials on the engine and models each.
func (r *run) search(ctx context.Context) error {
	r.Log.Info("searching", "index", r.index.label, "queries", len(r.trials))
	searches := make([]snapshot.Search, len(r.trials))
	for i, t := range r.trials {
		searches[i] = snapshot.Search{Query: t.dsl, Size: r.size(), DFS: t.dfs}
	}
	var accepted []*trial
	var refused error
	err := r.snap.Search(ctx, searches, func(i int, answer snapshot.Answer) {
		switch t := r.trials[i]; {
		case answer.Refusal == "":
			t.hits, accepted = answer.Hits, append(accepted, t)
		case t.check == report.Searches: // the user's own, which a build must not pass without
			refused = cmp.Or(refused, fmt.Errorf("the engine refused %s: %.200s (for a search by meaning, give what spladecar search --dsl prints)", t.label, answer.Refusal))
		default:
			r.skip(t.check, 1, "the engine refused the query: %.200s", answer.Refusal)
		}
	})
	if err = cmp.Or(err, refused); err != nil {
		return err
	}
	r.trials = accepted
	analyze := r.cachedAnalysis(ctx)
	for _, t := range r.trials {
		if t.query, err = model.Parse(t.dsl, r.index.Index, analyze); errors.As(err, new(model.Unmodelled)) {
			r.skip(t.check, 1, "%v", err)
			r.report.Check(t.check).Skipped += len(t.hits)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) size() int { return min(r.Top, r.index.Window) }

func (r *run) cachedAnalysis(ctx context.Context) model.Analyze {
	cache := map[[2]string][]snapshot.Token{}
	return func(a schema.Analyzer, text string) (tokens []snapshot.Token, err error) {
		tokens, known := cache[[2]string{a.Name, text}]
		if !known {
			tokens, err = r.analyzeQuery(ctx, a, text)
			cache[[2]string{a.Name, text}] = tokens
		}
		return tokens, err
	}
}

// fields returns the paths that the trial searches, as far as it is modelled.
func (t *trial) fields() []string {
	var paths []string
	if t.query != nil {
		for leaf := range t.query.Leaves() {
			if !slices.Contains(paths, leaf.Field.Path) {
				paths = append(paths, leaf.Field.Path)
			}
		}
	}
	return paths
}

func (t *trial) filters() []jsontext.Value {
	if t.query == nil {
		return nil
	}
	return t.query.Filters()
}

// A scored document is one with the reference's score. It does not match if the score is NaN.
type scored struct {
	place
	score float32
}

func (s scored) String() string {
	if math.IsNaN(float64(s.score)) {
		return "no match"
	}
	return fmt.Sprint(s.score)
}

// judge compares every trial's scores and ranking.
func (r *run) judge(ctx context.Context) error {
	index := report.Index{Name: r.index.label, Shards: r.index.Shards, Documents: r.documents, Read: len(r.docs.places)}
	var textbook textbook
	for _, t := range r.trials {
		if t.query == nil {
			continue
		}
		if err := errors.Join(ctx.Err(), r.judgeTrial(ctx, t)); err != nil {
			return err
		}
		index.Scores += len(t.hits)
		if t.check == report.BM25 {
			textbook.add(r, t)
		}
	}
	index.Fields, index.Textbook = r.stats.summary(), textbook.summary()
	r.report.Indices = []report.Index{index}
	return nil
}

func (r *run) judgeTrial(ctx context.Context, t *trial) error {
	ofHits, bestOther, err := r.score(t)
	if err != nil {
		return err
	}
	wrong := -1
	for i, hit := range t.hits {
		outcome := outcomeOf(hit.Score, ofHits[i].score, t.query.Loose)
		r.report.Count(t.check, outcome, 1)
		if outcome == report.Differ && wrong < 0 {
			wrong = i
		}
	}
	if wrong >= 0 {
		// The ranking is not judged by scores that are known to differ.
		return r.diagnose(ctx, t, t.check, ofHits[wrong], fmt.Sprint(t.hits[wrong].Score))
	}
	if !r.belongsInTop(t, bestOther.score) {
		r.report.Count(report.Ranking, report.Exact, 1)
		return nil
	}
	r.report.Count(report.Ranking, report.Differ, 1)
	return r.diagnose(ctx, t, report.Ranking, bestOther, fmt.Sprintf("not in the top %d", r.size()))
}

// score returns the reference's score for each of the engine's hits, and the best of all other documents.
func (r *run) score(t *trial) (ofHits []scored, bestOther scored, err error) {
	noMatch := float32(math.NaN())
	ofHits, bestOther = make([]scored, len(t.hits)), scored{score: noMatch}
	inShard := make([][]*scored, r.index.Shards)
	for i, hit := range t.hits {
		at, held := r.docs.places[hit.Key]
		if !held {
			return nil, scored{}, fmt.Errorf("the engine returned document %q for a search but not when asked for all", hit.ID)
		}
		ofHits[i] = scored{at, noMatch}
		inShard[at.shard] = append(inShard[at.shard], &ofHits[i])
	}
	for number, shard := range r.docs.shards {
		hits := inShard[number]
		slices.SortFunc(hits, func(a, b *scored) int { return int(a.doc - b.doc) })
		t.query.Score(shard, r.stats.on(number, t.dfs), func(doc int32, score float32) {
			for len(hits) > 0 && hits[0].doc < doc {
				hits = hits[1:]
			}
			if len(hits) > 0 && hits[0].doc == doc {
				hits[0].score = score
			} else if !(score <= bestOther.score) {
				bestOther = scored{place{int32(number), doc}, score}
			}
		})
	}
	return ofHits, bestOther, nil
}

// belongsInTop reports whether a document with this score should have been among the hits. One that ties need not be.
func (r *run) belongsInTop(t *trial, score float32) bool {
	if len(t.hits) < r.size() {
		return !math.IsNaN(float64(score))
	}
	last := t.hits[len(t.hits)-1].Score
	return score > last && outcomeOf(last, score, t.query.Loose) == report.Differ
}

func outcomeOf(engine, reference float32, loose bool) report.Outcome {
	ulps := int64(math.Float32bits(engine)) - int64(math.Float32bits(reference))
	switch {
	case engine == reference:
		return report.Exact
	case loose && max(ulps, -ulps) <= looseUlps:
		return report.Close
	}
	return report.Differ
}
