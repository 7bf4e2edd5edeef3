package parity

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"spladecar/compare"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

// A movement is what became of the baseline's searches on one field.
type movement struct {
	compared bool
	// example is the first score that moved, or nil.
	example *report.Difference
}

// checkBaseline runs the baseline's searches again, where the documents are the same, and compares the settings.
// A changed setting fails unless the searches show that it moved no score.
func (r *run) checkBaseline(ctx context.Context) error {
	if r.Baseline == nil {
		return nil
	}
	then := r.Baseline.of(r.index)
	if then.Shards == 0 {
		r.skip(report.Baseline, 0, "the baseline does not hold this index")
		return nil
	}
	now := map[string]fieldBaseline{}
	for _, field := range r.docs.fields {
		now[field.Path] = r.describeField(field)
	}
	movements, err := r.searchAgain(ctx, then, now)
	if err != nil {
		return err
	}
	var unexplained []report.Difference
	for _, path := range slices.Sorted(maps.Keys(then.Fields)) {
		changes, m := r.changedSettings(path, then, now), movements[path]
		if len(changes) == 0 && m.example != nil {
			unexplained = append(unexplained, explainMove(path, then.Fields[path], now[path], *m.example))
		}
		if len(changes) == 0 || m.compared && m.example == nil {
			r.report.Count(report.Baseline, report.Exact, 1)
			continue
		}
		r.report.Count(report.Baseline, report.Differ, 1)
		for _, d := range changes {
			if m.example != nil {
				d.Query, d.Document, d.Scores = m.example.Query, m.example.Document, m.example.Scores
			}
			r.differ(d)
		}
	}
	// A search over two fields moves with either, so the other is blamed only if no setting can be.
	if !slices.ContainsFunc(r.report.Differences, func(d report.Difference) bool { return d.Check == report.Baseline }) {
		for _, d := range unexplained {
			r.differ(d)
		}
	}
	return nil
}

func (r *run) searchAgain(ctx context.Context, then indexBaseline, now map[string]fieldBaseline) (map[string]movement, error) {
	var recorded []searchBaseline
	var searches []snapshot.Search
	for _, search := range then.Searches {
		changed := func(path string) bool {
			return now[path].Contents == "" || now[path].Contents != then.Fields[path].Contents
		}
		if slices.ContainsFunc(search.Fields, changed) {
			r.skip(report.Baseline, 1, "recorded searches whose documents have changed, were sampled or share statistics with deleted ones")
			continue
		}
		recorded, searches = append(recorded, search), append(searches, snapshot.Search{Query: search.Query, Size: len(search.IDs), DFS: search.DFS})
	}
	movements := map[string]movement{}
	return movements, r.snap.Search(ctx, searches, func(i int, answer snapshot.Answer) {
		example := r.compareHits(recorded[i], answer.Hits)
		for _, path := range recorded[i].Fields {
			m := movements[path]
			if m.compared = true; m.example == nil {
				m.example = example
			}
			movements[path] = m
		}
	})
}

// compareHits counts a recorded search's scores and returns the first that moved. Documents that tie may swap.
func (r *run) compareHits(then searchBaseline, hits []snapshot.Hit) (moved *report.Difference) {
	for rank, id := range then.IDs {
		at := slices.IndexFunc(hits, func(hit snapshot.Hit) bool { return hit.ID == id && hit.Score == then.Scores[rank] })
		if at < 0 {
			at = slices.IndexFunc(hits, func(hit snapshot.Hit) bool { return hit.ID == id })
		}
		outcome, score := report.Differ, fmt.Sprintf("not in the top %d", len(then.IDs))
		if at >= 0 {
			outcome, score = outcomeOf(hits[at].Score, then.Scores[rank], then.Loose), fmt.Sprint(hits[at].Score)
		} else if len(hits) == len(then.IDs) { // it may have lost a tie for the last place
			outcome = outcomeOf(hits[len(hits)-1].Score, then.Scores[rank], then.Loose)
		}
		if r.report.Count(report.Baseline, outcome, 1); outcome == report.Differ && moved == nil {
			moved = &report.Difference{
				Check: report.Baseline, Query: then.Name, Document: id, Cause: report.CauseScore, Engine: score, Reference: fmt.Sprint(then.Scores[rank]),
				Scores: fmt.Sprintf("score: engine %s, baseline %v", score, then.Scores[rank]),
			}
		}
	}
	return moved
}

func (r *run) changedSettings(path string, then indexBaseline, now map[string]fieldBaseline) []report.Difference {
	var changes []report.Difference
	note := func(cause, is, was string) {
		if is != was {
			changes = append(changes, report.Difference{Check: report.Baseline, Subject: path, Cause: cause, Engine: is, Reference: was})
		}
	}
	was, is := then.Fields[path].Settings, now[path].Settings
	switch {
	case r.index.Fields[path] == nil:
		note(report.CauseField, "not mapped", "mapped")
		return changes
	case is == nil:
		note(report.CauseField, r.index.Fields[path].Unmodelled, was[report.CauseSimilarity])
		return changes
	}
	for _, name := range slices.Sorted(maps.Keys(was)) {
		followsAnalyzer := name == settingSearchAnalyzer && is[name] == is[report.CauseAnalyzer] && was[name] == was[report.CauseAnalyzer]
		if is[name] != "" && !followsAnalyzer {
			note(name, is[name], was[name])
		}
	}
	if r.index.Fields[path].Similarity != nil {
		note(report.CauseShards, fmt.Sprint(r.index.Shards), fmt.Sprint(then.Shards))
	}
	return changes
}

// explainMove names the cause where no setting has changed: an upgrade or an edited file can still change tokens.
func explainMove(path string, then, now fieldBaseline, d report.Difference) report.Difference {
	if d.Subject = path; then.AvgLength == now.AvgLength {
		d.Scores = ""
		return d
	}
	d.Cause = report.CauseTokens
	d.Engine, d.Reference = fmt.Sprint(compare.FactorAvgLength, " ", now.AvgLength), fmt.Sprint(compare.FactorAvgLength, " ", then.AvgLength)
	return d
}

// missing reports the baseline's indices that the run did not meet. That is a failure only if it met none,
// since indices behind an alias or a data stream come and go.
func (b *Baseline) missing(indices []*schema.Index) *report.Report {
	r := new(report.Report)
	if b == nil || len(indices) == 1 && len(b.Indices) == 1 {
		return r
	}
	for _, name := range slices.Sorted(maps.Keys(b.Indices)) {
		if !slices.ContainsFunc(indices, func(index *schema.Index) bool { return index.Name == name }) {
			r.Skip(report.Gap{Index: name, Check: report.Baseline, Why: "the index is in the baseline and not in this run"})
		}
	}
	if len(r.NotChecked) == len(b.Indices) {
		r.Count(report.Baseline, report.Differ, 1)
		r.Add(report.Difference{Check: report.Baseline, Index: indices[0].Name, Cause: report.CauseIndex, Engine: indices[0].Name, Reference: r.NotChecked[0].Index})
	}
	return r
}
