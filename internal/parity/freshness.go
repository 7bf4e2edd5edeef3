package parity

import (
	"context"
	"slices"
	"strings"
	"time"

	"spladecar/internal/parity/report"
	"spladecar/internal/parity/snapshot"
	"spladecar/mappings"
)

const (
	// maxWatched is the most stale documents that are watched for the follower's repair.
	maxWatched    = 1000
	watchInterval = 250 * time.Millisecond
)

// freshness holds each document's stamp against its text and the index's recipe. A nil one does nothing.
type freshness struct {
	field                   mappings.Field
	recipe                  string
	current, missing, stale int
	watched                 []snapshot.Hit
	differences             map[snapshot.Key]report.Difference
}

func (r *run) newFreshness() *freshness {
	if r.activeField() == nil {
		return nil
	}
	field := r.index.Spec.ActiveField()
	return &freshness{field: field, recipe: field.Recipe.Hash(), differences: map[snapshot.Key]report.Difference{}}
}

// read returns a document's text, the stamp that it should have, and its stored map.
func (f *freshness) read(doc sampled) (text string, want mappings.Stamp, stored mappings.Map) {
	text = mappings.TextOf(doc.source, f.field.From)
	stored, _ = mappings.ReadMap(doc.source.Get(f.field.Field)) // what is not a map counts as none
	return text, mappings.NewStamp(f.recipe, text), stored
}

func (f *freshness) inspect(doc sampled) {
	if f == nil {
		return
	}
	_, want, stored := f.read(doc)
	switch {
	case stored.Empty():
		f.missing++
	case stored.Has(want):
		f.current++
	default:
		if f.stale++; f.stale <= maxWatched {
			f.watched = append(f.watched, snapshot.Hit{Key: doc.Key, SeqNo: doc.SeqNo})
			f.differences[doc.Key] = f.describe(doc.ID, want, stored)
		}
	}
}

func (f *freshness) describe(id string, want mappings.Stamp, stored mappings.Map) report.Difference {
	d := report.Difference{Check: report.Freshness, Document: id, Subject: f.field.Field}
	list := func(hashes []string) string {
		if len(hashes) == 0 {
			return "unknown"
		}
		return strings.Join(hashes, " and ")
	}
	if slices.Equal(stored.Recipes, []string{want.Recipe}) {
		d.Cause, d.Engine, d.Reference = report.CauseStale, "made from text "+list(stored.Texts), "text "+want.Text
	} else {
		d.Cause, d.Engine, d.Reference = report.CauseModel, "made by recipe "+list(stored.Recipes), "recipe "+want.Recipe
	}
	return d
}

// checkFreshness fails the stale documents that are not rewritten within the grace period.
// On a live index some always are stale for a moment, between a write and the follower's repair.
func (r *run) checkFreshness(ctx context.Context) error {
	f := r.docs.freshness
	if f == nil {
		return nil
	}
	left, err := r.outlast(ctx, f.watched)
	if err != nil {
		return err
	}
	failed := len(left)
	if failed > 0 {
		failed += f.stale - len(f.watched)
	}
	r.report.Count(report.Freshness, report.Exact, f.current)
	r.report.Count(report.Freshness, report.Differ, failed)
	for _, doc := range left {
		r.differ(f.differences[doc.Key])
	}
	if f.missing > 0 {
		r.skip(report.Freshness, f.missing, "documents that have no weights")
	}
	if f.stale > failed {
		r.skip(report.Freshness, f.stale-failed, "documents that were being rewritten")
	}
	return nil
}

// outlast returns the documents that are still as in the snapshot when the grace period ends.
func (r *run) outlast(ctx context.Context, docs []snapshot.Hit) ([]snapshot.Hit, error) {
	deadline := time.Now().Add(r.Grace)
	for len(docs) > 0 {
		last := !time.Now().Before(deadline)
		changed, err := r.snap.Changed(ctx, docs)
		if err != nil {
			return nil, err
		}
		docs = slices.DeleteFunc(slices.Clone(docs), func(doc snapshot.Hit) bool { return changed[doc.Key] })
		if last || len(docs) == 0 {
			break
		}
		time.Sleep(watchInterval)
	}
	return docs, nil
}
