package parity_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/internal/corpus"
	"spladecar/internal/parity"
	"spladecar/internal/parity/report"
	"spladecar/internal/testenv"
)

type object = map[string]any

func corpusFile(t testing.TB, collection string) string {
	return filepath.Join(testenv.Data(t, collection), "corpus.jsonl.gz")
}

// paragraphs returns the first texts of a shipped collection.
func paragraphs(t testing.TB, collection string, count int) []string {
	t.Helper()
	var texts []string
	for record, err := range corpus.Records(corpusFile(t, collection)) {
		if err != nil {
			t.Fatal(err)
		}
		text, _ := record.Text()
		if texts = append(texts, text); len(texts) == count {
			break
		}
	}
	return texts
}

func marshal(value any) string {
	text, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return string(text)
}

func bulk(t testing.TB, e *testenv.Engine, index, lines string) {
	t.Helper()
	if reply := string(e.Do(t, "POST", "/"+index+"/_bulk?refresh=true", lines)); strings.Contains(reply, `"errors":true`) {
		t.Fatalf("bulk: %.600s", reply[max(0, strings.Index(reply, `"error":`)):])
	}
}

// textIndex makes an index of 120 paragraphs in the field body, numbered from 0.
func textIndex(t testing.TB, e *testenv.Engine, suffix, settings, body string) string {
	t.Helper()
	index := e.Index(t, suffix)
	e.Do(t, "PUT", "/"+index, fmt.Sprintf(`{"settings":{%s},"mappings":{"properties":{"body":{"type":"text"%s}}}}`, settings, body))
	var lines strings.Builder
	for i, text := range paragraphs(t, "xquad-en", 120) {
		fmt.Fprintf(&lines, "{\"index\":{\"_id\":\"%d\"}}\n%s\n", i, marshal(object{"body": text}))
	}
	bulk(t, e, index, lines.String())
	return index
}

// quick returns the default options with fewer queries.
func quick() parity.Options {
	options := parity.Defaults()
	options.Draw, options.Grace = 10, 0
	return options
}

func check(t testing.TB, e *testenv.Engine, index string, options parity.Options) *report.Report {
	t.Helper()
	found, err := parity.Check(context.Background(), e.Client, index, options)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func table(r *report.Report) string {
	var out strings.Builder
	_ = r.WriteTable(&out)
	return out.String()
}

func wantOK(t testing.TB, r *report.Report) {
	t.Helper()
	if !r.OK {
		t.Fatalf("false alarm:\n%s", table(r))
	}
}

// wantExact fails unless each named check compared at least so many, all of them exact.
func wantExact(t testing.TB, r *report.Report, least int, checks ...string) {
	t.Helper()
	wantOK(t, r)
	for _, name := range checks {
		if c := r.Check(name); c.Compared < least || c.Exact != c.Compared {
			t.Errorf("want at least %d exact in %s:\n%s", least, name, table(r))
		}
	}
}

// wantCause fails unless the run failed, and every difference has one of the causes.
func wantCause(t testing.TB, r *report.Report, causes ...string) {
	t.Helper()
	other := func(d report.Difference) bool { return !slices.Contains(causes, d.Cause) }
	if r.OK || len(r.Differences) == 0 || slices.ContainsFunc(r.Differences, other) {
		t.Fatalf("want a failure caused by %q:\n%s", causes, table(r))
	}
	t.Log(r.Differences[0])
}

func wantGap(t testing.TB, r *report.Report, words string) {
	t.Helper()
	if !slices.ContainsFunc(r.NotChecked, func(gap report.Gap) bool { return strings.Contains(gap.Why, words) }) {
		t.Errorf("want %q among what was not checked:\n%s", words, table(r))
	}
}

func onEachEngine(t *testing.T, test func(*testing.T, *testenv.Engine)) {
	for _, e := range testenv.Engines(t) {
		t.Run(e.Name, func(t *testing.T) { test(t, e) })
	}
}
