//go:build all

package parity_test

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"spladecar/internal/corpus"
	"spladecar/internal/parity"
	"spladecar/internal/parity/report"
	"spladecar/internal/testenv"
)

func TestSciFactIsExact(t *testing.T) {
	for _, name := range []string{"os2", "os3"} {
		queries := filepath.Join(testenv.Data(t, "scifact"), "queries.jsonl.gz")
		found := run(t, testenv.Named(t, name), "--corpus", corpusFile(t, "scifact"), "--queries", queries)
		wantExact(t, found, 6000, report.BM25, report.TFIDF, report.Sparse)
		t.Logf("%s\n%s", name, table(found))
	}
}

// PARITY_COLLECTIONS names other collections, in $SPLADECAR_DATA. Run it also with GOAMD64=v3, where Go may fuse operations.
func TestCollectionsAreExact(t *testing.T) {
	names := strings.Fields(os.Getenv("PARITY_COLLECTIONS"))
	if len(names) == 0 {
		names = []string{"xquad-en", "xquad-es"}
	}
	onEachEngine(t, func(t *testing.T, e *testenv.Engine) {
		var total report.Report
		for _, name := range names {
			found := checkCollection(t, e, name)
			wantExact(t, found, 1000, report.BM25, report.Sparse)
			if e.Scripts {
				wantExact(t, found, 1000, report.TFIDF)
			}
			total.Merge(found)
		}
		t.Logf("%+v", total.Checks)
	})
}

// checkCollection compares the top 200 of a collection's first 100 queries, with its language's analyser where the
// engine has that. Word counts stand in for a model's weights.
func checkCollection(t *testing.T, e *testenv.Engine, name string) *report.Report {
	queries, err := corpus.Queries(filepath.Join(testenv.Data(t, name), "queries.jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	options := parity.Defaults()
	options.Top = 200
	for _, query := range queries[:min(len(queries), 100)] {
		options.Texts = append(options.Texts, query.Text)
	}
	documents := parity.Corpus{Name: name, Records: corpus.Records(corpusFile(t, name))}
	if e.Analyzers {
		documents.Analyzer = map[bool]string{true: "spanish", false: "english"}[strings.Contains(name, "-es")]
	}
	found, err := parity.CheckCorpus(context.Background(), e.Client, documents, options)
	if err != nil {
		t.Fatal(err)
	}
	if field := found.Indices[0].Fields[0]; field.Tokens != report.Native || field.Replaced > 0 || field.Statistics != report.Recomputed {
		t.Errorf("want a reference that owes nothing to the engine:\n%s", table(found))
	}
	return found
}

func TestMovingFromOpenSearch2To3(t *testing.T) {
	two, three, baseline := testenv.Named(t, "os2"), testenv.Named(t, "os3"), filepath.Join(t.TempDir(), "baseline.json")
	wantOK(t, run(t, two, textIndex(t, two, "books", "", ""), "--baseline", baseline, "--update"))
	wantCause(t, run(t, three, textIndex(t, three, "books", "", ""), "--baseline", baseline), "k1 + 1")

	restored := textIndex(t, three, "legacy", `"similarity":{"default":{"type":"LegacyBM25"}}`, "")
	wantExact(t, run(t, three, restored, "--baseline", baseline), 500, report.Baseline)
}

// A DistilBERT, the size of the default model, has more int8 error than the small test model.
func TestInt8OfALargerModelIsClose(t *testing.T) {
	e, model := testenv.OpenSearch(t), "--model="+testenv.Model(t, "distil")
	index := e.Index(t, "int8")
	e.MustRun(t, "enable", index, "--from", "text", model)
	e.MustRun(t, "load", index, smallCorpus(t), "--precision=int8", model)
	found := run(t, e, index, "--draw=3", "--precision=float32", model)
	if wantOK(t, found); found.Check(report.Encoding).Close != 60 {
		t.Errorf("want close weights:\n%s", table(found))
	}
}

// The user has the rights that the manual lists, and none to write.
func TestSecuredCluster(t *testing.T) {
	e := testenv.Named(t, "os2-secure")
	index, sidecar := enabledIndex(t, e), e.Serve(t, "SPLADECAR_TOKEN=secret")
	user, password := testenv.Prefix(t)+"reader", "Aa1!"+rand.Text()
	e.Do(t, "PUT", "/_plugins/_security/api/roles/"+user, object{
		"cluster_permissions": []string{"cluster:monitor/main", "cluster_composite_ops_ro"},
		"index_permissions": []object{{"index_patterns": []string{index}, "allowed_actions": []string{
			"read", "indices:admin/mappings/get", "indices:admin/analyze*", "indices:monitor/settings/get", "indices:monitor/stats",
		}}},
	})
	defer e.Do(t, "DELETE", "/_plugins/_security/api/roles/"+user, nil)
	e.Do(t, "PUT", "/_plugins/_security/api/internalusers/"+user, object{"password": password, "opendistro_security_roles": []string{user}})
	defer e.Do(t, "DELETE", "/_plugins/_security/api/internalusers/"+user, nil)

	cmd := e.Command(t, "parity", index, "--json", "--draw=10", "--sidecar", sidecar.URL)
	cmd.Env = append(cmd.Env, "SPLADECAR_TOKEN=secret", "SPLADECAR_USERNAME="+user, "SPLADECAR_PASSWORD="+password)
	wantExact(t, reportOf(t, testenv.Finish(t, cmd)), 60, report.BM25, report.Sparse, report.Hybrid, report.Encoding)
}

func TestInstallNeedsOnlyGo(t *testing.T) {
	folder := t.TempDir()
	install := exec.Command("go", "install", "./cmd/spladecar-parity")
	install.Dir, install.Env = testenv.Root(), append(os.Environ(), "CGO_ENABLED=0", "CGO_LDFLAGS=", "GOBIN="+folder)
	testenv.Output(t, install)
	e := testenv.OpenSearch(t)
	cmd := exec.Command(filepath.Join(folder, "spladecar-parity"), "--json", "--url", e.URL, textIndex(t, e, "books", "", ""))
	cmd.Env = []string{}
	wantExact(t, reportOf(t, testenv.Finish(t, cmd)), 1000, report.BM25)
}

// The manual's workflow is linted together with the action that it uses.
func TestActionPassesActionlint(t *testing.T) {
	manual, _ := os.ReadFile(filepath.Join(testenv.Root(), "docs", "parity.md"))
	workflow := regexp.MustCompile("(?s)```yaml\n(on:.*?)```").FindSubmatch(manual)
	folder := t.TempDir()
	for _, err := range []error{
		os.Mkdir(filepath.Join(folder, ".git"), 0o700),
		os.MkdirAll(filepath.Join(folder, ".github", "workflows"), 0o700),
		os.WriteFile(filepath.Join(folder, ".github", "workflows", "parity.yml"), workflow[1], 0o600),
		os.Symlink(testenv.Root(), filepath.Join(folder, "spladecar")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	lint := exec.Command(filepath.Join(testenv.Fetch(t, "linters"), "bin", "actionlint"))
	lint.Dir = folder
	testenv.Output(t, lint)
}

func TestActionStep(t *testing.T) {
	e, folder := testenv.OpenSearch(t), t.TempDir()
	step := exec.Command(filepath.Join(testenv.Root(), "scripts", "parity-action.sh"))
	step.Dir, step.Env = folder, e.Env(t, "RUNNER_TEMP="+folder, "GITHUB_STEP_SUMMARY=summary.md",
		"INPUT_INDEX="+textIndex(t, e, "books", "", ""), "INPUT_JUNIT=a $(report).xml", "INPUT_ARGUMENTS=--draw=3\n --top=1\n")
	testenv.Output(t, step)
	for name, want := range map[string]string{"summary.md": "| bm25 | 3 | 3 | 0 | 0 |", "a $(report).xml": `failures="0"`} {
		if written, _ := os.ReadFile(filepath.Join(folder, name)); !strings.Contains(string(written), want) {
			t.Errorf("want %q in %s:\n%s", want, name, written)
		}
	}
}
