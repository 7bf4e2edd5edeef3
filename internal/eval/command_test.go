package eval_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/internal/eval"
	"spladecar/internal/testenv"
)

// A desk runs the real program, with a folder for its files.
type desk struct {
	*testenv.Engine
	t      *testing.T
	folder string
}

func newDesk(t *testing.T) desk { return desk{testenv.OpenSearch(t), t, t.TempDir()} }

func (d desk) path(name string) string { return filepath.Join(d.folder, name) }

func (d desk) write(name, content string) string {
	d.t.Helper()
	if err := os.WriteFile(d.path(name), []byte(content), 0o600); err != nil {
		d.t.Fatal(err)
	}
	return d.path(name)
}

func (d desk) read(name string) string {
	d.t.Helper()
	data, err := os.ReadFile(d.path(name))
	if err != nil {
		d.t.Fatal(err)
	}
	return string(data)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// eval returns the command's methods by name.
func (d desk) eval(args ...string) map[string]eval.Method {
	d.t.Helper()
	methods := map[string]eval.Method{}
	out := d.MustRun(d.t, append([]string{"eval", "--json", "--encodings", d.path("encodings")}, args...)...)
	for _, m := range decode[eval.Result](d.t, out).Methods {
		methods[m.Name] = m
	}
	return methods
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	t.Logf("%s: %.4f against %.4f", what, got, want)
	if math.Abs(got-want) > tolerance {
		t.Errorf("%s: %.5f is not within %g of %.5f", what, got, tolerance, want)
	}
}

// sameOnEngine loads a collection and compares each method there with the same in process.
func (d desk) sameOnEngine(collection, from string, args ...string) (index string, live map[string]eval.Method) {
	d.t.Helper()
	index = d.Index(d.t, "docs")
	d.MustRun(d.t, "enable", index, "--from", from)
	d.MustRun(d.t, "load", index, filepath.Join(collection, "corpus.jsonl.gz"))
	args = append([]string{collection, "--depth", "25"}, args...)
	local, live := d.eval(append(args, "--from", from)...), d.eval(append(args, "--index", index)...)
	for _, name := range []string{eval.BM25, eval.Splade, eval.SpladeQuery, eval.Hybrid} {
		near(d.t, name+" on the engine", live[name].NDCG, local[name].NDCG, 0.002)
	}
	near(d.t, "FLOPS on the engine", live[eval.Splade].FLOPS, local[eval.Splade].FLOPS, 0.5)
	return index, live
}

func TestStemmedBM25MatchesAnserini(t *testing.T) {
	got := newDesk(t).eval(testenv.Data(t, "scifact"), "--methods", "bm25-stem", "--k1", "0.9", "--b", "0.4")
	near(t, "nDCG@10", got[eval.BM25Stem].NDCG, 0.6789, 0.0005)
}

func TestLiveIndexAndTemplate(t *testing.T) {
	d, collection := newDesk(t), testenv.Data(t, "xquad-en")
	all, err := os.ReadFile(filepath.Join(collection, "qrels", "test.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	var some strings.Builder
	for i, line := range strings.SplitAfter(string(all), "\n") {
		if i%20 == 0 {
			some.WriteString(line)
		}
	}
	qrels := d.write("qrels.tsv", some.String())
	index, live := d.sameOnEngine(collection, "text", "--qrels", qrels)
	template := d.write("search.json", `{"query":{"splade":{"query":"{{query}}"}},"size":1}`)
	own := d.eval(collection, "--qrels", qrels, "--index", index, "--query-template", template, "--methods", "template", "--depth", "25")
	near(t, "a template that asks for hybrid", own[eval.Template].MAP, live[eval.Hybrid].MAP, 1e-9)
}

func TestChunksOfAnIndexThatIsNotEnabled(t *testing.T) {
	d := newDesk(t)
	index := d.Index(t, "chunks")
	d.Do(t, "POST", "/"+index+"/_bulk?refresh=true", strings.Repeat("{\"index\":{}}\n{\"of\":\"long\",\"body\":\"red red\"}\n", 30)+
		"{\"index\":{}}\n{\"of\":\"short\",\"body\":\"red and more\"}\n")
	got := d.eval("--index", index, "--id-field", "of", "--depth", "10", "--queries", d.write("q.txt", "red"), "--qrels", d.write("qrels", "1 0 short 1"),
		"--query-template", d.write("t.json", `{"match":{"body":"{{query}}"}}`))
	if len(got) != 3 || got[eval.BM25].MRR != 0.5 || got[eval.Template].MRR != 0.5 {
		t.Errorf("got %+v; want bm25, splade-query and template, with the short document second", got)
	}
}

func TestWithoutJudgments(t *testing.T) {
	d := newDesk(t)
	d.write("corpus.csv", "title,text\nCardiac arrest,The heart stops.\nShoes,Red ones.\n")
	d.write("queries.txt", "<u>hearts</u>\nshoes\n")
	out := d.MustRun(t, "eval", d.folder, "--encodings=", "--methods", "bm25,splade", "--html", d.path("report.html"), "--runs", d.path("runs"))
	for _, want := range []string{"leaves 1 of 2 queries empty", `"<u>hearts</u>": hits with splade`} {
		if !strings.Contains(out, want) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
	if report := d.read("report.html"); !strings.Contains(report, "&lt;u&gt;hearts") || strings.Contains(report, "NaN") {
		t.Errorf("the report lacks the query as text, or holds a NaN:\n%s", report)
	}
	if run := d.read("runs/bm25.run"); !strings.HasPrefix(run, "2 Q0 2 1 0.") || !strings.HasSuffix(run, " bm25\n") {
		t.Errorf("run file: %q", run)
	}
}

func TestExitStatus(t *testing.T) {
	d := newDesk(t)
	base := []string{"eval", testenv.Data(t, "xquad-es"), "--methods", "bm25"}
	baseline := d.write("baseline.json", d.MustRun(t, append(base, "--json", "--analyzer", "spanish")...))
	for _, c := range []struct {
		args  []string
		code  int
		cause string
	}{
		{[]string{"--fail-under", "0.9", "--baseline", baseline, "--analyzer", "spanish"}, 0, ""},
		{[]string{"--fail-under", "bm25=0.99"}, 1, "under 0.99"},
		{[]string{"--baseline", baseline}, 1, "fell from"},
		{[]string{"--fail-under", "hybrid=0.5"}, 2, "not among the methods"},
		{[]string{"--methods", "bm25-synonyms"}, 2, "--synonyms"},
		{[]string{"--methods", "bm26"}, 2, "unknown method"},
		{[]string{"--b", "2"}, 2, "from 0 to 1"},
		{[]string{"--index", d.Index(t, "absent")}, 2, "no such index"},
	} {
		if got := d.Run(t, append(base, c.args...)...); got.Code != c.code || !strings.Contains(got.Stderr, c.cause) {
			t.Errorf("%v: exit %d, %q; want %d, %q", c.args, got.Code, got.Stderr, c.code, c.cause)
		}
	}
}

// tune returns the judged cost and quality before and after.
func (d desk) tune(args ...string) (unpruned, tuned eval.CurvePoint) {
	d.t.Helper()
	out := decode[struct {
		Judged map[string]eval.CurvePoint `json:"judged"`
	}](d.t, d.MustRun(d.t, append([]string{"tune", "--json", "--encodings", d.path("encodings"), "-o", d.path("tuned.json")}, args...)...))
	return out.Judged["unpruned"], out.Judged["tuned"]
}

func TestTunedProfileReachesEvalAndTheEngine(t *testing.T) {
	d, collection := newDesk(t), testenv.Data(t, "xquad-en")
	unpruned, tuned := d.tune(collection)
	if tuned.FLOPS > 0.52*unpruned.FLOPS || tuned.Quality < unpruned.Quality-0.01 {
		t.Errorf("tuning took %+v to %+v", unpruned, tuned)
	}
	local := d.eval(collection, "--tuned", d.path("tuned.json"), "--methods", "splade")[eval.Splade]
	near(t, "eval --tuned", local.NDCG, tuned.Quality, 1e-4)

	index := d.Index(t, "tuned")
	d.MustRun(t, "enable", index, "--from", "text", "--tuned", d.path("tuned.json"))
	d.MustRun(t, "load", index, filepath.Join(collection, "corpus.jsonl.gz"))
	live := d.eval("--index", index, "--queries", d.write("q.txt", "who won?"), "--methods", "splade")[eval.Splade]
	near(t, "terms a document on the engine", live.Terms, local.Terms, 0.5)
}
