package parity_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spladecar/internal/parity/report"
	"spladecar/internal/testenv"
)

const (
	tuned     = `"similarity":{"default":{"type":"BM25","k1":%g,"b":%g}}`
	withStops = `"analysis":{"analyzer":{"default":{"tokenizer":"standard","filter":["lowercase","stop"]}}}`
)

func reconfigure(t *testing.T, e *testenv.Engine, index, settings string) {
	e.Do(t, "POST", "/"+index+"/_close", nil)
	e.Do(t, "PUT", "/"+index+"/_settings", "{"+settings+"}")
	e.Do(t, "POST", "/"+index+"/_open?wait_for_active_shards=1", nil)
}

// Each of these indices is healthy in itself. Only the baseline shows that its scores have moved.
func TestBaselineNamesWhatChanged(t *testing.T) {
	e, baseline := testenv.OpenSearch(t), filepath.Join(t.TempDir(), "baseline.json")
	wantOK(t, run(t, e, textIndex(t, e, "first", "", ""), "--draw=10", "--baseline", baseline, "--update"))
	for i, fault := range []struct{ cause, settings, field string }{
		{"b", fmt.Sprintf(tuned, 1.2, 0.4), ""},
		{"k1", fmt.Sprintf(tuned, 0.9, 0.75), ""},
		{"analyzer", "", `,"analyzer":"english"`},
		{"search analyzer", "", `,"analyzer":"standard","search_analyzer":"whitespace"`},
		{"norms", "", `,"norms":false`},
		{"index options", "", `,"index_options":"docs"`},
		{"similarity", "", `,"similarity":"boolean"`},
		{"shards", `"number_of_shards":2`, ""},
	} {
		index := textIndex(t, e, fmt.Sprint(i), fault.settings, fault.field)
		found := run(t, e, index, "--draw=10", "--baseline", baseline)
		if wantCause(t, found, fault.cause); found.Differences[0].Scores == "" || found.Check(report.BM25).Differ > 0 {
			t.Errorf("want a moved score, and only in the baseline:\n%s", table(found))
		}
	}
	renamed := textIndex(t, e, "same", `"analysis":{"analyzer":{"mine":{"tokenizer":"standard","filter":["lowercase"]}}}`, `,"analyzer":"mine"`)
	wantExact(t, run(t, e, renamed, "--draw=10", "--baseline", baseline), 100, report.Baseline)
}

func TestBaselineOfAnIndexThatIsWrittenTo(t *testing.T) {
	e, baseline := testenv.OpenSearch(t), filepath.Join(t.TempDir(), "baseline.json")
	index := textIndex(t, e, "live", "", "")
	wantOK(t, run(t, e, index, "--draw=10", "--baseline", baseline, "--update"))
	e.Do(t, "PUT", "/"+index+"/_doc/0?refresh=true", object{"body": "other words"})
	found := run(t, e, index, "--draw=10", "--baseline", baseline)
	wantOK(t, found)
	wantGap(t, found, "documents have changed")

	reconfigure(t, e, index, fmt.Sprintf(tuned, 1.2, 0.3))
	wantCause(t, run(t, e, index, "--draw=10", "--baseline", baseline), "b")
}

// These faults are in the index itself: what was indexed no longer fits its settings.
func TestLiveFaults(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e *testenv.Engine) {
		index := textIndex(t, e, "analyser", withStops, "")
		reconfigure(t, e, index, `"analysis":{"analyzer":{"default":{"filter":["lowercase"]}}}`)
		wantCause(t, run(t, e, index, "--draw=10"), "tokens", "length")

		index = textIndex(t, e, "norms", "", "")
		e.Do(t, "PUT", "/"+index+"/_mapping", `{"properties":{"body":{"type":"text","norms":false}}}`)
		wantCause(t, run(t, e, index, "--draw=10"), "norms")
	})
}

// A proxy stands in for an engine that does not do as it says.
func TestFaultsOfTheEngine(t *testing.T) {
	e := testenv.OpenSearch(t)
	index := textIndex(t, e, "books", fmt.Sprintf(tuned, 1.1, 0.5), "")
	queries := writeFile(t, "queries.txt", "the Panthers\n")
	for _, fault := range []struct{ cause, path, pattern, replacement string }{
		{"b", "_settings", `"b":"0.5"`, `"b":"0.6"`},
		{"k1", "_settings", `"k1":"1.1"`, `"k1":"1.2"`},
		{"k1 + 1", "/", `"2\.19\.`, `"3.5.`},
		{"tf", "_search", `Panthers defense`, `Panthers Panthers`},
		{"df", "_search", `Warsaw's`, `Panthers`},
		{"average length", "_search", `Warsaw's`, `two words`},
		{"ranking", "_msearch", `"hits":\[\{[^{}]*\},`, `"hits":[`},
		{"score", "_msearch", `"_score":(\d)\.\d\d\d`, `"_score":$1.000`},
	} {
		url := replacing(t, e, fault.path, fault.pattern, fault.replacement)
		wantCause(t, run(t, e, index, "--url", url, "--queries", queries, "--top=2"), fault.cause)
	}
}

func TestFaultsInTheWeights(t *testing.T) {
	e := testenv.OpenSearch(t)
	index := enabledIndex(t, e)
	type document struct {
		Text    string             `json:"text"`
		Weights map[string]float32 `json:"splade"`
	}
	var healthy, other document
	e.JSON(t, "GET", "/"+index+"/_source/0", nil, &healthy)
	e.JSON(t, "GET", "/"+index+"/_source/59", nil, &other)
	isTerm := func(key string) bool { return strings.HasPrefix(key, "~") }
	withoutKeys := func(d *document, drop func(key string) bool) {
		maps.DeleteFunc(d.Weights, func(key string, _ float32) bool { return drop(key) })
	}
	for _, fault := range []struct {
		cause string
		plant func(*document)
	}{
		{"stale weights", func(d *document) { d.Text = other.Text }},
		{"weight", func(d *document) { d.Weights["~panthers"] += 0.1 }},
		{"truncated weights", func(d *document) { withoutKeys(d, func(key string) bool { return isTerm(key) && key > "~p" }) }},
		{"model", func(d *document) { // another model's stamp
			withoutKeys(d, func(key string) bool { return key[0] == '@' })
			d.Weights["@0123456789ab"] = 1
		}},
		{"model", func(d *document) { // other weights under our stamp
			withoutKeys(d, isTerm)
			for _, key := range slices.DeleteFunc(slices.Collect(maps.Keys(other.Weights)), func(key string) bool { return !isTerm(key) }) {
				d.Weights[key] = other.Weights[key]
			}
		}},
	} {
		faulty := document{healthy.Text, maps.Clone(healthy.Weights)}
		fault.plant(&faulty)
		e.Do(t, "PUT", "/"+index+"/_doc/0?refresh=true", faulty)
		found := run(t, e, index, "--draw=3", "--grace=0")
		if wantCause(t, found, fault.cause); len(found.Differences) != 1 || found.Differences[0].Document != "0" {
			t.Errorf("want one difference, in document 0:\n%s", table(found))
		}
	}
}

func TestWeightsThatAreStoredAndNotSearchable(t *testing.T) {
	e := testenv.OpenSearch(t)
	index := e.Index(t, "late")
	e.Do(t, "PUT", "/"+index, `{"mappings":{"dynamic":false}}`)
	e.Do(t, "PUT", "/"+index+"/_doc/early", `{"weights":{"heart":2.5}}`)
	e.Do(t, "PUT", "/"+index+"/_mapping", `{"properties":{"weights":{"type":"rank_features"}}}`)
	e.Do(t, "PUT", "/"+index+"/_doc/late?refresh=true", `{"weights":{"heart":1.5}}`)
	found := run(t, e, index, "--draw=1")
	if wantCause(t, found, "weight"); found.Differences[0].Check != report.Ranking || found.Differences[0].Document != "early" {
		t.Errorf("want document early missing from the ranking:\n%s", table(found))
	}
}
