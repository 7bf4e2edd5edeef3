package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// rulesID is the one document in the state index that holds all standing rules. Reading it by id needs no refresh.
const rulesID = "rules"

type rulesDocument struct {
	SeqNo       int64 `json:"_seq_no"`
	PrimaryTerm int64 `json:"_primary_term"`
	Source      struct {
		Format int             `json:"format"`
		Kind   string          `json:"kind"`
		Rules  map[string]Plan `json:"rules"`
	} `json:"_source"`
}

// StateIndex returns the name of the index that holds rules, checkpoints and leases.
func (c *Catalog) StateIndex() string { return c.options.StateIndex }

// EnsureState creates the state index if it is missing. Of its documents only "kind" and "index" are searchable.
func (c *Catalog) EnsureState(ctx context.Context) error {
	const body = `{"settings":{"number_of_shards":1,"auto_expand_replicas":"0-1","default_pipeline":"_none","final_pipeline":"_none"},
		"mappings":{"dynamic":false,"properties":{"kind":{"type":"keyword"},"index":{"type":"keyword"}}}}`
	if found, err := c.Resolve(ctx, c.StateIndex()); err == nil && len(found) > 0 {
		return nil
	}
	if _, err := c.client.Do(ctx, http.MethodPut, cluster.Path(c.StateIndex()), body); err != nil && !alreadyExists(err) {
		return fmt.Errorf("create the state index %q: %w", c.StateIndex(), err)
	}
	return nil
}

// Rules returns the standing rules by the alias, pattern or data stream that each was made for.
func (c *Catalog) Rules(ctx context.Context) (map[string]Plan, error) {
	document, err := c.readRules(ctx)
	return document.Source.Rules, err
}

func (c *Catalog) readRules(ctx context.Context) (rulesDocument, error) {
	var document rulesDocument
	err := c.client.JSON(ctx, http.MethodGet, cluster.Path(c.StateIndex(), "_doc", rulesID), nil, &document)
	switch {
	case cluster.StatusOf(err) == http.StatusNotFound:
	case err != nil:
		return document, fmt.Errorf("read the standing rules: %w", err)
	case document.Source.Format > mappings.Format:
		return rulesDocument{}, fmt.Errorf("the standing rules have format %d and this release reads format %d: upgrade spladecar", document.Source.Format, mappings.Format)
	}
	return document, nil
}

// setRule stores a rule, or removes it if plan is nil, without losing one that another process writes meanwhile.
func (c *Catalog) setRule(ctx context.Context, name string, plan *Plan) error {
	if err := c.EnsureState(ctx); err != nil {
		return err
	}
	for {
		document, err := c.readRules(ctx)
		if err != nil {
			return err
		}
		condition := fmt.Sprintf("?if_seq_no=%d&if_primary_term=%d", document.SeqNo, document.PrimaryTerm)
		if document.PrimaryTerm == 0 {
			condition = "?op_type=create"
		}
		rules := map[string]Plan{}
		maps.Copy(rules, document.Source.Rules)
		if delete(rules, name); plan != nil {
			rules[name] = *plan
		}
		document.Source.Format, document.Source.Kind, document.Source.Rules = mappings.Format, rulesID, rules
		_, err = c.client.Do(ctx, http.MethodPut, cluster.Path(c.StateIndex(), "_doc", rulesID)+condition, document.Source)
		if err == nil {
			return nil
		}
		if cluster.StatusOf(err) != http.StatusConflict {
			return fmt.Errorf("store the standing rule for %q: %w", name, err)
		}
	}
}

// ApplyRules enables the indices that the standing rules have gained, and returns their names. One that cannot be
// enabled is named in the error and holds up no other. Where rules overlap, the longest name wins.
func (c *Catalog) ApplyRules(ctx context.Context) (enabled []string, err error) {
	rules, err := c.Rules(ctx)
	if err != nil {
		return nil, err
	}
	var problems []error
	for _, name := range slices.SortedFunc(maps.Keys(rules), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		indices, err := c.userIndices(ctx, name)
		problems = append(problems, err)
		for _, index := range indices {
			if !index.Undecided() || !c.covers(index) {
				continue
			}
			change, err := c.PrepareIndex(ctx, index, rules[name])
			if err == nil {
				err = c.store(ctx, change)
			}
			if err != nil {
				problems = append(problems, fmt.Errorf("standing rule %q: %w", name, err))
				continue
			}
			enabled = append(enabled, index.Name)
		}
	}
	return enabled, errors.Join(problems...)
}
