package search

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/mappings"
)

// A target is the indices of a search that one clause can treat alike.
type target struct {
	indices []*catalog.Index
	// field is nil for indices that are not encoded.
	field   *mappings.Field
	weights mappings.Search
	// foreign is true for indices that have a field of their own under the name that was asked for.
	foreign bool
	// only is a filter for the target's indices, or empty if the search has no others.
	only []dsl
}

// findIndices is the first step that tells of the cluster, so the caller's right to search is checked here.
func (j *job) findIndices(ctx context.Context) (err error) {
	if j.body.get("pit") != nil {
		j.indices, err = j.visibleIndices(ctx)
		return err
	}
	if j.Authorize != nil {
		if err := j.Authorize(ctx, j.Index); err != nil {
			return err
		}
	}
	if j.indices, err = j.catalog.Resolve(ctx, j.Index); err != nil {
		return err
	}
	// Indices that differ are named in the DSL, and so in the engine's errors, but a pattern may cover some for us
	// that the caller must not know of. Where we know of no index, or of only some, the engine has the last word too.
	differs := func(index *catalog.Index) bool { return !sameSpec(index, j.indices[0]) }
	if len(j.indices) == 0 || slices.ContainsFunc(j.indices[1:], differs) || strings.Contains(j.Index, ":") {
		j.indices, err = j.visibleIndices(ctx)
	}
	return err
}

func sameSpec(a, b *catalog.Index) bool {
	if a.Spec == nil || b.Spec == nil {
		return a.Spec == b.Spec && a.Problem == nil && b.Problem == nil
	}
	fieldOfA, fieldOfB := a.Spec.ActiveField(), b.Spec.ActiveField()
	return a.Spec.Name == b.Spec.Name && a.Spec.Search == b.Spec.Search && fieldOfA.Field == fieldOfB.Field && fieldOfA.SameWeights(fieldOfB)
}

// targets groups the search's indices by what a clause has to be for them.
func (j *job) targets(ctx context.Context, c *clause) ([]*target, error) {
	var targets []*target
	var foreign map[*catalog.Index]bool
	if c.sent != nil {
		var err error
		if foreign, err = j.withOwnField(ctx, j.indices, c.field); err != nil {
			return nil, err
		}
	}
	for _, index := range j.indices {
		if index.Problem != nil {
			j.warn(index.Problem.Error())
		}
		t := &target{field: sparseField(index.Spec, c.field), foreign: foreign[index]}
		if t.field != nil {
			t.weights = index.Spec.Search
		}
		if at := slices.IndexFunc(targets, t.isLike); at >= 0 {
			t = targets[at]
		} else {
			targets = append(targets, t)
		}
		t.indices = append(t.indices, index)
	}
	if len(targets) > 1 {
		for _, t := range targets {
			t.only = []dsl{inIndices(t.indices)}
		}
	}
	return targets, j.checkField(c, targets)
}

// withOwnField returns the indices that map a field of that name which was never ours.
func (s *Searcher) withOwnField(ctx context.Context, indices []*catalog.Index, name string) (map[*catalog.Index]bool, error) {
	indices = slices.DeleteFunc(slices.Clone(indices), func(index *catalog.Index) bool {
		return slices.Contains(index.Owned, name) || sparseField(index.Spec, name) != nil
	})
	all, err := s.mappingsOf(ctx, indices)
	if err != nil {
		return nil, err
	}
	owners := map[*catalog.Index]bool{}
	for i, mapping := range all {
		if _, mapped := mapping.Property(name); mapped {
			owners[indices[i]] = true
		}
	}
	return owners, nil
}

// mappingsOf asks for several at once, since a pattern may cover hundreds of indices.
func (s *Searcher) mappingsOf(ctx context.Context, indices []*catalog.Index) ([]*mappings.Mapping, error) {
	all := make([]*mappings.Mapping, len(indices))
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	for i, index := range indices {
		group.Go(func() (err error) {
			all[i], err = s.catalog.Mapping(ctx, index)
			return err
		})
	}
	return all, group.Wait()
}

// checkField catches a misspelt field in a splade clause, which would otherwise pass for an index that is not encoded.
func (j *job) checkField(c *clause, targets []*target) error {
	if c.sent != nil || slices.ContainsFunc(targets, func(t *target) bool { return t.field != nil }) {
		return nil
	}
	for _, index := range j.indices {
		if index.Spec != nil {
			return illegal("[splade] found no sparse field [%.100s], but there is [%s]", c.field, index.Spec.Name)
		}
	}
	return nil
}

// sparseField resolves the name that searches use to the active field. During a model change
// the other field answers to its own name.
func sparseField(spec *mappings.Spec, name string) *mappings.Field {
	if spec == nil {
		return nil
	}
	if name == "" || name == spec.Name {
		name = spec.Active
	}
	if at := slices.IndexFunc(spec.Fields, func(f mappings.Field) bool { return f.Field == name }); at >= 0 {
		return &spec.Fields[at]
	}
	return nil
}

func (t *target) isLike(other *target) bool {
	if t.field == nil || other.field == nil {
		return t.field == other.field && t.foreign == other.foreign
	}
	return t.field.Field == other.field.Field && t.weights == other.weights && t.field.SameWeights(*other.field)
}

// inIndices is resolved before a shard reads the clauses beside it, so those may name fields that only these indices have.
func inIndices(indices []*catalog.Index) dsl {
	names := make([]string, len(indices))
	for i, index := range indices {
		names[i] = index.Name
	}
	return typed("terms", pair{"_index", quoteAll(names)})
}

// sparseEncoder returns the model that made the target's weights.
func (j *job) sparseEncoder(t *target) (*expand.Encoder, error) {
	encoder, err := j.encoders.For(t.field.Recipe)
	if err != nil {
		return nil, illegal("the field [%s] was encoded with %s: %v", t.field.Field, t.field.Model, err)
	}
	return encoder, nil
}

// wordEncoder returns a model to add words to a keyword search: the target's own if that is loaded, else the first.
func (j *job) wordEncoder(t *target) (*expand.Encoder, error) {
	if t.field != nil {
		if encoder, err := j.encoders.For(t.field.Recipe); err == nil {
			return encoder, nil
		}
	}
	if len(j.encoders) == 0 {
		return nil, illegal("no model is loaded: set SPLADECAR_MODEL")
	}
	return j.encoders[0], nil
}
