package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// PrepareIndex works out the spec that gives an index the plan's weights, or why none can.
// A source field may be unmapped so far.
func (c *Catalog) PrepareIndex(ctx context.Context, index *Index, plan Plan) (IndexChange, error) {
	if index.Problem != nil && !index.repairable() {
		return IndexChange{}, index.Problem
	}
	mapping, err := c.Mapping(ctx, index)
	if err != nil {
		return IndexChange{}, err
	}
	spec := &mappings.Spec{Format: mappings.Format, Name: plan.Name, Search: plan.Search, Where: plan.Where}
	wanted := mappings.Field{Type: plan.Type, From: plan.From, Model: plan.Model, Recipe: plan.Recipe}
	old := index.Spec
	switch {
	case old == nil:
		if existing, clash := mapping.Properties[plan.Name]; clash && !slices.Contains(index.Owned, plan.Name) {
			return IndexChange{}, fmt.Errorf("index %q already has a field %q (%s) that is not ours: pick another name with --field",
				index.Name, plan.Name, typeName(existing))
		}
		wanted.Field = freeField(index, mapping, plan, "")
		spec.Active, spec.Fields = wanted.Field, []mappings.Field{wanted}
	case old.Name != plan.Name:
		return IndexChange{}, fmt.Errorf("index %q is already enabled with the field %q: give --field %[2]s, or run `spladecar disable` first", index.Name, old.Name)
	default:
		spec.Active, spec.Fields = old.Active, []mappings.Field{old.ActiveField()}
		if next, ok := old.NextField(); ok && next.SameWeights(wanted) {
			spec.Fields = append(spec.Fields, next)
		} else if !old.ActiveField().SameWeights(wanted) {
			wanted.Field = freeField(index, mapping, plan, old.Active)
			spec.Fields = append(spec.Fields, wanted)
		}
	}
	for _, path := range plan.From {
		if err := mapping.CheckSource(path); err != nil && !errors.Is(err, mappings.ErrUnknownField) {
			return IndexChange{}, fmt.Errorf("index %q: %w", index.Name, err)
		}
	}
	return IndexChange{Index: index, Spec: spec, mapping: mapping}, nil
}

func typeName(property mappings.Property) string {
	if property.Type == "" {
		return "object"
	}
	return property.Type
}

// freeField picks the field to hold a plan's weights: NAME, NAME_2, NAME_3 and so on. A field cannot leave a
// mapping, so one of ours is used again where its type allows.
func freeField(index *Index, mapping *mappings.Mapping, plan Plan, taken string) string {
	usable := func(name string) bool {
		existing, mapped := mapping.Properties[name]
		return name != taken && (!mapped || slices.Contains(index.Owned, name) && existing.Type == plan.Type)
	}
	// After a lost spec, the live field still holds good weights.
	for _, name := range index.Owned {
		if (name == plan.Name || strings.HasPrefix(name, plan.Name+"_")) && !slices.Contains(index.Retired, name) && usable(name) {
			return name
		}
	}
	name := plan.Name
	for n := 2; !usable(name); n++ {
		name = plan.Name + "_" + strconv.Itoa(n)
	}
	return name
}

// Changed reports whether the index's spec is not yet the wanted one.
func (c IndexChange) Changed() bool { return !reflect.DeepEqual(c.Index.Spec, c.Spec) }

// store writes a spec, or takes it away if it is nil, and marks each field of ours as live or retired.
func (c *Catalog) store(ctx context.Context, change IndexChange) error {
	if !change.Changed() && change.Index.Problem == nil && !change.Index.inherited {
		return nil
	}
	defer c.Forget()
	// A put-mapping replaces all of _meta, so the other owners' keys are read last thing and sent back.
	c.Forget()
	mapping, err := c.Mapping(ctx, change.Index)
	if err != nil {
		return err
	}
	meta, properties := map[string]any{}, map[string]any{}
	for key, value := range mapping.Meta {
		meta[key] = value
	}
	delete(meta, mappings.MetaKey)
	mark := func(field, fieldType, mark string) {
		properties[field] = map[string]any{"type": fieldType, "meta": map[string]string{mappings.MetaKey: mark, mappings.OriginKey: change.Index.UUID}}
	}
	for _, field := range change.Index.Owned {
		mark(field, mapping.Properties[field].Type, mappings.MarkRetired)
	}
	if change.Spec != nil {
		meta[mappings.MetaKey] = change.Spec
		for _, field := range change.Spec.Fields {
			mark(field.Field, field.Type, mappings.MarkLive)
		}
	}
	body := map[string]any{"_meta": meta, "properties": properties}
	if _, err := c.client.Do(ctx, http.MethodPut, cluster.Path(change.Index.Name, "_mapping"), body); err != nil {
		return fmt.Errorf("change the mapping of %q: %w", change.Index.Name, err)
	}
	return nil
}

// Activate ends a model change: searches move to field, which must be complete, and the old field is retired.
// It does nothing if the index is no longer building that field with that recipe.
func (c *Catalog) Activate(ctx context.Context, name string, field mappings.Field) error {
	c.Forget()
	index, err := c.WriteIndex(ctx, name)
	if index == nil || index.Spec == nil {
		return err
	}
	next, ok := index.Spec.NextField()
	if !ok || next.Field != field.Field || !next.SameWeights(field) {
		return nil
	}
	spec := *index.Spec
	spec.Active, spec.Fields = next.Field, []mappings.Field{next}
	return c.store(ctx, IndexChange{Index: index, Spec: &spec})
}

// Disable ends the standing rule of that name and takes the spec and our pipeline from each index behind it.
// Their fields are retired, which also keeps other rules from enabling them again.
// It returns the indices that have a field of ours.
func (c *Catalog) Disable(ctx context.Context, name string) ([]*Index, error) {
	c.Forget()
	rules, err := c.Rules(ctx)
	if err != nil {
		return nil, err
	}
	_, standing := rules[name]
	if standing {
		if err := c.setRule(ctx, name, nil); err != nil {
			return nil, err
		}
	}
	indices, err := c.userIndices(ctx, name)
	if err != nil {
		return nil, err
	}
	indices = slices.DeleteFunc(indices, func(i *Index) bool { return len(i.Owned) == 0 && i.Problem == nil })
	if len(indices) == 0 && !standing {
		return nil, fmt.Errorf("%q names no enabled index and no standing rule", name)
	}
	if slices.ContainsFunc(indices, func(i *Index) bool { return i.Pipeline("default_pipeline") == pipelineID(i) }) {
		if _, err := c.RemovePipeline(ctx, name, false); err != nil {
			return nil, err
		}
	}
	for _, index := range indices {
		if err := c.store(ctx, IndexChange{Index: index}); err != nil {
			return nil, err
		}
	}
	return indices, nil
}

// Closed names the closed indices with a field of ours that a pattern matches, and that everything else passes over.
func (c *Catalog) Closed(ctx context.Context, expression string) (names []string, err error) {
	if !strings.Contains(expression, "*") {
		return nil, nil
	}
	indices, err := c.resolve(ctx, expression, "closed")
	for _, index := range indices {
		if len(index.Owned) > 0 && index.Settings["index.verified_before_close"] == "true" {
			names = append(names, index.Name)
		}
	}
	return names, err
}
