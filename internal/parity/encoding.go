package parity

import (
	"context"
	"fmt"
	"slices"

	"spladecar/expand"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/snapshot"
)

// checkEncoding encodes a sample of the current documents again and compares the weights with the stored ones.
func (r *run) checkEncoding(ctx context.Context) error {
	f := r.docs.freshness
	if f == nil || r.Reencode == 0 || f.current == 0 {
		return nil
	}
	if r.Encoder == nil {
		r.skip(report.Encoding, 0, "%s", noEncoder)
		return nil
	}
	leaders, err := r.sparseLeaders(ctx)
	if err != nil {
		return err
	}
	var ids, texts []string
	var stored []expand.Vector
	for _, doc := range append(leaders, r.sample...) {
		if text, stamp, m := f.read(doc); m.Has(stamp) && len(ids) < r.Reencode && !slices.Contains(ids, doc.ID) {
			ids, texts, stored = append(ids, doc.ID), append(texts, text), append(stored, m.Terms)
		}
	}
	r.Log.Info("encoding documents again", "index", r.index.label, "documents", len(texts))
	fresh, recipe, err := r.Encoder.Documents(ctx, r.index.Index, texts)
	if err != nil {
		return fmt.Errorf("encode documents again: %w", err)
	}
	if len(texts) > 0 && recipe != f.recipe {
		return fmt.Errorf("the encoder used recipe %s, want the index's %s", recipe, f.recipe)
	}
	for i, id := range ids {
		outcome, d := compareVectors(stored[i], fresh[i], f.field.Recipe.Prune, r.Tolerance)
		if r.report.Count(report.Encoding, outcome, 1); outcome == report.Differ {
			d.Check, d.Document = report.Encoding, id
			r.differ(d)
		}
	}
	return nil
}

// sparseLeaders returns documents that won a sparse search, for up to half the sample: an inflated weight is there.
func (r *run) sparseLeaders(ctx context.Context) ([]sampled, error) {
	var ids []string
	for _, t := range r.trials {
		if t.check == report.Sparse && len(t.hits) > 0 && len(ids) < r.Reencode/2 && !slices.Contains(ids, t.hits[0].ID) {
			ids = append(ids, t.hits[0].ID)
		}
	}
	return r.fetch(ctx, snapshot.IDs(ids...), len(ids))
}
