package parity

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"spladecar/compare"
	"spladecar/expand"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/snapshot"
	"spladecar/mappings"
)

// sameModelCosine parts an altered vector from that of another model. Precision alone stays above 0.99.
const sameModelCosine = 0.9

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
		outcome, d := compareVectors(storedWeights(stored[i]), storedWeights(fresh[i]), f.field.Recipe.Prune, r.Tolerance)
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

func storedWeights(vector expand.Vector) map[string]float32 {
	weights := make(map[string]float32, len(vector))
	for _, term := range vector {
		weights[term.Token] = mappings.Stored(term.Weight)
	}
	return weights
}

// compareVectors holds stored weights against fresh ones. A term that one side lacks may have had any weight
// up to the pruning threshold there, so it is measured from that.
func compareVectors(stored, fresh map[string]float32, prune, tolerance float32) (report.Outcome, report.Difference) {
	if maps.Equal(stored, fresh) {
		return report.Exact, report.Difference{}
	}
	var largest float32
	for _, weight := range fresh {
		largest = max(largest, weight)
	}
	gap := func(token string) float32 {
		a, b := stored[token], fresh[token]
		if a == 0 || b == 0 {
			return a + b - prune*largest
		}
		return max(a-b, b-a)
	}
	tokens := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(stored)), maps.Keys(fresh)))))
	wrong := slices.DeleteFunc(tokens, func(token string) bool { return gap(token) <= tolerance*largest })
	if len(wrong) == 0 {
		return report.Close, report.Difference{}
	}
	worst := slices.MaxFunc(wrong, func(a, b string) int { return cmp.Compare(gap(a), gap(b)) })
	d := report.Difference{Subject: mappings.Key(worst), Cause: compare.FactorWeight, Engine: fmt.Sprint(stored[worst]), Reference: fmt.Sprint(fresh[worst])}
	switch {
	case len(wrong) > 1 && !slices.ContainsFunc(wrong, func(token string) bool { return stored[token] > 0 }):
		d.Cause, d.Scores = report.CauseTruncated, fmt.Sprintf("%d of %d terms are stored", len(stored), len(fresh))
	case len(wrong) > len(fresh)/4+1 && cosine(stored, fresh) < sameModelCosine:
		d.Cause, d.Scores = report.CauseModel, fmt.Sprintf("cosine %.3f", cosine(stored, fresh))
	}
	return report.Differ, d
}

func cosine(a, b map[string]float32) float64 {
	dot := func(a, b map[string]float32) (sum float64) {
		for token, weight := range a {
			sum += float64(weight) * float64(b[token])
		}
		return sum
	}
	return dot(a, b) / max(math.Sqrt(dot(a, a)*dot(b, b)), math.SmallestNonzeroFloat64)
}
