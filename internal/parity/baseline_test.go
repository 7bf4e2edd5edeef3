package parity_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"spladecar/internal/parity"
	"spladecar/internal/parity/report"
	"spladecar/internal/testenv"
)

// goldenBaseline was recorded on OpenSearch 2.19 by the first release. It must never be recorded again.
const goldenBaseline = "testdata/baseline-format-1.json"

func goldenIndex(t *testing.T, e *testenv.Engine) string {
	index := e.Index(t, "golden")
	e.Do(t, "PUT", "/"+index, `{"mappings":{"properties":{"title":{"type":"text","analyzer":"english"},"weights":{"type":"rank_features"}}}}`)
	bulk(t, e, index, `{"index":{"_id":"a"}}
{"title":["Red shoes","red laces"],"weights":{"shoe":2.1,"boot":0.7}}
{"index":{"_id":"b"}}
{"title":"A blue shoe","weights":{"shoe":1.3}}
`)
	return index
}

func TestFormat1BaselineStillHolds(t *testing.T) {
	e := testenv.OpenSearch(t)
	options := quick()
	var err error
	if options.Baseline, err = parity.ReadBaseline(goldenBaseline); err != nil {
		t.Fatal(err)
	}
	found := check(t, e, goldenIndex(t, e), options)
	if wantExact(t, found, 10, report.Baseline); len(found.NotChecked) > 0 {
		t.Errorf("want every recorded search compared:\n%s", table(found))
	}

	path := filepath.Join(t.TempDir(), "again.json")
	if err := options.Baseline.Write(path); err != nil {
		t.Fatal(err)
	}
	want, _ := os.ReadFile(goldenBaseline)
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want) {
		t.Errorf("written again:\n%s", got)
	}
}
