package parity_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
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

// run runs the real command and returns its report. The exit status must agree with it.
func run(t testing.TB, e *testenv.Engine, args ...string) *report.Report {
	t.Helper()
	return reportOf(t, e.Run(t, append([]string{"parity", "--json"}, args...)...))
}

func reportOf(t testing.TB, result testenv.Result) *report.Report {
	t.Helper()
	found := new(report.Report)
	if err := json.Unmarshal([]byte(result.Stdout), found); err != nil || result.Code != map[bool]int{true: 0, false: 1}[found.OK] {
		t.Fatalf("exit status %d, %v:\n%s%s", result.Code, err, result.Stdout, result.Stderr)
	}
	return found
}

// tampering returns the URL of a proxy to the engine that passes each reply through change.
func tampering(t testing.TB, e *testenv.Engine, change func(r *http.Request, reply []byte) []byte) string {
	target, _ := url.Parse(e.URL)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(r *http.Response) error {
			reply, err := io.ReadAll(r.Body)
			reply = change(r.Request, reply)
			r.Header.Set("Content-Length", fmt.Sprint(len(reply)))
			r.Body = io.NopCloser(bytes.NewReader(reply))
			return err
		},
	})
	t.Cleanup(server.Close)
	return server.URL
}

// replacing is tampering with a regular expression, on the replies to paths that end in suffix.
func replacing(t testing.TB, e *testenv.Engine, suffix, pattern, replacement string) string {
	return tampering(t, e, func(r *http.Request, reply []byte) []byte {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			return reply
		}
		return regexp.MustCompile(pattern).ReplaceAll(reply, []byte(replacement))
	})
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// smallCorpus writes 60 paragraphs as JSON lines, and returns the file's path.
func smallCorpus(t testing.TB) string {
	var lines strings.Builder
	for i, text := range paragraphs(t, "xquad-en", 60) {
		fmt.Fprintln(&lines, marshal(object{"_id": fmt.Sprint(i), "text": text}))
	}
	return writeFile(t, "small.jsonl", lines.String())
}

// enabledIndex makes an index of smallCorpus with the test model's weights.
func enabledIndex(t testing.TB, e *testenv.Engine) string {
	t.Helper()
	index, kind := e.Index(t, "enabled"), "rank_features"
	if !e.RankFeatures {
		kind = "sparse_vector"
	}
	e.Do(t, "PUT", "/"+index, `{"settings":{"number_of_shards":2},"mappings":{"properties":{"text":{"type":"text"}}}}`)
	e.MustRun(t, "enable", index, "--from", "text", "--type", kind)
	e.MustRun(t, "load", index, smallCorpus(t))
	return index
}
