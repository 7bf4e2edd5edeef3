package catalog_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/testenv"
	"spladecar/mappings"
)

func planFor(e *testenv.Engine, model string, from ...string) catalog.Plan {
	plan := catalog.Plan{From: from, Model: model, Recipe: expand.Recipe{Model: model, Prune: 0.1, Shifts: []byte{1, 2}}}
	if !e.RankFeatures {
		plan.Type = mappings.SparseVector
	}
	return plan
}

func mustEnable(t *testing.T, c *catalog.Catalog, name string, plan catalog.Plan) *catalog.Change {
	t.Helper()
	change, err := c.Enable(t.Context(), name, plan)
	if err != nil {
		t.Fatal(err)
	}
	return change
}

func describe(t *testing.T, c *catalog.Catalog, name string) *catalog.Index {
	t.Helper()
	c.Forget()
	index, err := c.WriteIndex(t.Context(), name)
	if index == nil {
		t.Fatalf("no write index for %s: %v", name, err)
	}
	return index
}

func TestLifeOfASpec(t *testing.T) {
	for _, e := range testenv.Engines(t) {
		t.Run(e.Name, func(t *testing.T) {
			c, name := e.Catalog(t), e.Index(t, "a.b")
			e.Do(t, "PUT", "/"+name, `{"mappings":{"dynamic":"strict","_meta":{"owner":{"n":12345678901234567890}},"properties":{"title":{"type":"text"}}}}`)
			othersKept := func() {
				t.Helper()
				if mapping := string(e.Do(t, "GET", "/"+name+"/_mapping", nil)); !strings.Contains(mapping, `"owner":{"n":12345678901234567890}`) {
					t.Errorf("another owner's _meta is gone: %s", mapping)
				}
			}
			old := planFor(e, "old", "title")
			if change := mustEnable(t, c, name, old); change.Standing {
				t.Error("one index made a standing rule")
			}
			if mustEnable(t, c, name, old).Indices[0].Changed() {
				t.Error("enabling twice changed the spec")
			}
			othersKept()

			mustEnable(t, c, name, planFor(e, "new", "title"))
			spec := describe(t, c, name).Spec
			next, ok := spec.NextField()
			if !ok || next.Field != "splade_2" || spec.ActiveField().Model != "old" {
				t.Fatalf("during a model change: %+v", spec)
			}
			if err := c.Activate(t.Context(), name, next); err != nil {
				t.Fatal(err)
			}
			if index := describe(t, c, name); index.Spec.Active != "splade_2" || len(index.Spec.Fields) != 1 || !slices.Equal(index.Retired, []string{"splade"}) {
				t.Fatalf("after it: %+v", index)
			}

			e.Do(t, "PUT", "/"+name+"/_mapping", `{"_meta":{"owner":{"n":12345678901234567890}}}`)
			if problem := describe(t, c, name).Problem; !errors.Is(problem, catalog.ErrSpecLost) {
				t.Errorf("a wiped _meta gave %v", problem)
			}
			mustEnable(t, c, name, planFor(e, "new", "title"))
			if active := describe(t, c, name).Spec.Active; active != "splade_2" {
				t.Errorf("enabling again took %s, not the field that has the weights", active)
			}

			if _, err := c.Disable(t.Context(), name); err != nil {
				t.Fatal(err)
			}
			if index := describe(t, c, name); index.Spec != nil || index.Problem != nil || len(index.Retired) != 2 {
				t.Errorf("disabled: %+v", index)
			}
			othersKept()
		})
	}
}

func TestEnableRefusesByName(t *testing.T) {
	e := testenv.OpenSearch(t)
	c, name := e.Catalog(t), e.Index(t, "a")
	e.Do(t, "PUT", "/"+name, `{"mappings":{"properties":{"title":{"type":"text"},"splade":{"type":"rank_features"}}}}`)
	for want, plan := range map[string]catalog.Plan{
		`already has a field "splade"`:  {From: []string{"title"}},
		`"titel" is not in the mapping`: {Name: "s", From: []string{"title", "titel"}},
		`field name "a.b"`:              {Name: "a.b", From: []string{"title"}},
		"Elasticsearch 8.11":            {Name: "s", Type: mappings.SparseVector, From: []string{"title"}},
	} {
		if _, err := c.Enable(t.Context(), name, plan); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if index := describe(t, c, name); len(index.Owned) > 0 {
		t.Errorf("a refused enable left %v", index.Owned)
	}
}

func TestEnableChecksTheSourcesOfAnIndexThatItCreates(t *testing.T) {
	e := testenv.OpenSearch(t)
	name := e.Index(t, "new")
	e.Do(t, "PUT", "/_index_template/"+name, `{"index_patterns":["`+name+`"],
		"template":{"mappings":{"properties":{"body":{"type":"text"},"text":{"type":"alias","path":"body"}}}}}`)
	if _, err := e.Catalog(t).Enable(t.Context(), name, planFor(e, "m", "text")); err == nil || !strings.Contains(err.Error(), `"text" is an alias`) {
		t.Errorf("got %v", err)
	}
}

func TestStandingRules(t *testing.T) {
	e := testenv.OpenSearch(t)
	c, alias, stream, daily := e.Catalog(t), e.Index(t, "alias"), e.Index(t, "stream"), e.Index(t, "day-")
	e.Do(t, "PUT", "/_index_template/"+stream, `{"index_patterns":["`+stream+`"],"data_stream":{}}`)
	e.Do(t, "PUT", "/"+alias+"-1", `{"aliases":{"`+alias+`":{}}}`)
	for _, name := range []string{alias, stream, daily + "*"} {
		if !mustEnable(t, c, name, planFor(e, "m", "text")).Standing {
			t.Errorf("%s made no standing rule", name)
		}
	}
	e.Do(t, "PUT", "/"+alias+"-2", `{"aliases":{"`+alias+`":{"is_write_index":true}}}`)
	e.Do(t, "POST", "/"+stream+"/_rollover", nil)
	e.Do(t, "PUT", "/"+daily+"1", nil)
	e.Do(t, "PUT", "/"+daily+"clash", `{"mappings":{"properties":{"splade":{"type":"long"}}}}`)
	c.Forget()
	enabled, err := c.ApplyRules(t.Context())
	if len(enabled) != 3 || err == nil || !strings.Contains(err.Error(), daily+"clash") {
		t.Fatalf("enabled %v, error %v", enabled, err)
	}
	for _, name := range []string{alias, stream, daily + "1"} {
		if index := describe(t, c, name); index.Spec == nil || !slices.Contains(enabled, index.Name) {
			t.Errorf("writes to %s go to %+v", name, index)
		}
	}

	for _, name := range []string{alias + "-2", daily + "*"} {
		if _, err := c.Disable(t.Context(), name); err != nil {
			t.Fatal(err)
		}
	}
	e.Do(t, "PUT", "/"+daily+"2", nil)
	c.Forget()
	if enabled, err := c.ApplyRules(t.Context()); len(enabled) > 0 || err != nil {
		t.Errorf("after disabling, the rules enabled %v (%v)", enabled, err)
	}
}

func TestARuleOverridesWhatACopiedMappingSays(t *testing.T) {
	e := testenv.OpenSearch(t)
	c, first, alias := e.Catalog(t), e.Index(t, "first"), e.Index(t, "alias")
	saved := func() string {
		var described map[string]struct {
			Mappings jsontext.Value `json:"mappings"`
		}
		e.JSON(t, "GET", "/"+first+"/_mapping", nil, &described)
		return `{"aliases":{"` + alias + `":{}},"mappings":` + string(described[first].Mappings) + `}`
	}
	mustEnable(t, c, first, planFor(e, "old", "text"))
	ofOldModel := saved()
	if _, err := c.Disable(t.Context(), first); err != nil {
		t.Fatal(err)
	}
	disabled := saved()
	e.Do(t, "PUT", "/"+first+"/_alias/"+alias, nil)
	mustEnable(t, c, alias, planFor(e, "new", "text"))
	for name, body := range map[string]string{first + "-a": ofOldModel, first + "-b": disabled, first + "-c": saved()} {
		e.Do(t, "PUT", "/"+name, body)
		c.Forget()
		if enabled, err := c.ApplyRules(t.Context()); err != nil || !slices.Equal(enabled, []string{name}) {
			t.Fatalf("the rule enabled %v (%v), want %s", enabled, err, name)
		}
		if fields := describe(t, c, name).Spec.Fields; fields[len(fields)-1].Model != "new" {
			t.Errorf("%s has %+v", name, fields)
		}
	}
}

func TestRulesOfFormat1KeepOpening(t *testing.T) {
	e := testenv.OpenSearch(t)
	c := e.Catalog(t)
	e.Do(t, "PUT", "/"+c.StateIndex()+"/_doc/rules", `{"format":1,"kind":"rules","rules":{"logs":{"name":"s","type":"rank_features","from":["message"],"model":"a/b",
		"recipe":{"model":"01","activation":"relu","logit_offset":0,"window":512,"overlap":64,"max_windows":9,"prune":0.1},"search":{},"where":{"match_all":{}}}}}`)
	rules, err := c.Rules(t.Context())
	if plan := rules["logs"]; err != nil || plan.Name != "s" || plan.From[0] != "message" || plan.Recipe.MaxWindows != 9 || string(plan.Where) != `{"match_all":{}}` {
		t.Errorf("got %+v, %v", rules, err)
	}
}

func TestACallersNameNeverReachesAnotherAPI(t *testing.T) {
	c := testenv.OpenSearch(t).Catalog(t)
	for _, name := range []string{"_nodes", "..", "remote:logs", "a/../_cluster/settings", "x?y"} {
		if indices, _ := c.Resolve(t.Context(), name); len(indices) > 0 {
			t.Errorf("%s resolved to %s", name, indices[0].Name)
		}
	}
}
