package report_test

import (
	"encoding/xml"
	"strings"
	"testing"

	"spladecar/internal/parity/report"
)

// markup is indexed text that would start a line, a tag, a link or a terminal escape if it were let through.
const markup = "a`b\n::error::<img src=x>]]>\x1b[31m"

func failing() *report.Report {
	one := &report.Report{Indices: []report.Index{{Name: "books", Shards: 1, Documents: 3, Read: 3, Scores: 3}}}
	one.Count(report.Sparse, report.Exact, 1)
	one.Count(report.BM25, report.Exact, 1)
	one.Count(report.BM25, report.Differ, 1)
	one.Add(report.Difference{Check: report.BM25, Index: "books", Cause: "length", Subject: "title:" + markup, Engine: "40", Reference: "41", Query: markup})
	one.Skip(report.Gap{Index: "books", Check: report.Searches, Why: "phrases", Count: 1})
	one.Skip(report.Gap{Index: "books", Check: report.Searches, Why: "phrases", Count: 2})
	all := &report.Report{Engine: "OpenSearch 3.5.0"}
	all.Merge(one)
	return all
}

func TestTableAndMarkdownKeepTextAsText(t *testing.T) {
	var table, markdown strings.Builder
	if r := failing(); r.OK || r.WriteTable(&table) != nil || r.WriteMarkdown(&markdown) != nil {
		t.Fatal("want a failing report that prints")
	}
	for _, text := range []string{table.String(), markdown.String()} {
		if strings.Contains(text, "\n::") || strings.Contains(text, "\x1b") || strings.Index(text, "bm25") > strings.Index(text, "sparse") {
			t.Errorf("markup got through, or the checks are out of order:\n%s", text)
		}
		for _, want := range []string{"engine 40, reference 41", "phrases (3)", "Cause: length"} {
			if !strings.Contains(text, want) {
				t.Errorf("want %q in:\n%s", want, text)
			}
		}
	}
	if !strings.Contains(markdown.String(), "\n- `` bm25: length of title:a`b") {
		t.Errorf("want a longer fence around a backquote:\n%s", &markdown)
	}
}

func TestJUnit(t *testing.T) {
	var out strings.Builder
	if err := failing().WriteJUnit(&out); err != nil {
		t.Fatal(err)
	}
	var parsed struct {
		Suite struct {
			Tests    int    `xml:"tests,attr"`
			Failures int    `xml:"failures,attr"`
			Skipped  int    `xml:"skipped,attr"`
			Failure  string `xml:"testcase>failure"`
		} `xml:"testsuite"`
	}
	err := xml.Unmarshal([]byte(out.String()), &parsed)
	if s := parsed.Suite; err != nil || s.Tests != 3 || s.Failures != 1 || s.Skipped != 1 || !strings.Contains(s.Failure, "<img src=x>]]>") {
		t.Errorf("%v, %+v in:\n%s", err, s, &out)
	}
}
