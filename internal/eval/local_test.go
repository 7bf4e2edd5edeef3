package eval

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/corpus"
)

// folder writes files, given as name and content in turn.
func folder(t *testing.T, files ...string) string {
	t.Helper()
	root := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(root, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func keywordOptions() LocalOptions {
	return LocalOptions{BM25: compare.BM25{K1: compare.DefaultK1, B: compare.DefaultB}, Analyzer: analysis.Standard, Stemmer: analysis.English}
}

func mustRun(t *testing.T, c *Collection, backend Backend, methods ...string) *Result {
	t.Helper()
	r, err := Run(t.Context(), c, backend, Plan{Methods: methods, Depth: pageSize})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestEachClassicFixFindsWhatBM25Misses(t *testing.T) {
	c := &Collection{
		Texts:     []string{"running shoes", "myocardial infarction", "jaguar rainforest", "rainforest cats"},
		Queries:   []corpus.Query{{ID: "stem", Text: "run"}, {ID: "synonym", Text: "Heart Attack"}, {ID: "feedback", Text: "jaguar"}},
		Judgments: corpus.Judgments{"stem": {"0": 1}, "synonym": {"1": 1}, "feedback": {"3": 1}},
	}
	for i := range 40 {
		if c.IDs = append(c.IDs, fmt.Sprint(i)); i >= len(c.Texts) {
			c.Texts = append(c.Texts, "filler")
		}
	}
	o := keywordOptions()
	var err error
	if o.Synonyms, err = ReadSynonyms(filepath.Join(folder(t, "s", "# medicine\nheart attack, myocardial infarction\n"), "s")); err != nil {
		t.Fatal(err)
	}
	r := mustRun(t, c, NewLocal(c, o), BM25Stem, BM25Synonyms, BM25RM3)
	for i, m := range r.Methods {
		for q, answer := range m.Answers {
			if found := answer.Recall == 1; found != (q == i) {
				t.Errorf("%s on the %s query: found = %t", m.Name, c.Queries[q].ID, found)
			}
		}
	}
	want := []Unanswered{{"stem", "run", []string{BM25Stem}}, {"synonym", "Heart Attack", []string{BM25Synonyms}}}
	if diff := cmp.Diff(want, r.Unanswered); diff != "" {
		t.Error(diff)
	}
	if want := (Cost{Terms: 44.0 / 40, FLOPS: 1.0 / 40 / 3}); r.Baseline.Cost != want {
		t.Errorf("cost = %+v, want %+v", r.Baseline.Cost, want)
	}
}

func TestSynonymRules(t *testing.T) {
	s, err := ReadSynonyms(filepath.Join(folder(t, "s", "TV, telly\ntv, television\ni pod, i-pod => ipod\n1\\,000 => thousand"), "s"))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(s.analyze(analysis.Standard).expand([]string{"tv", "i", "pod", "i", "1,000"}))
	if want := "[{television 1 [telly tv]} {ipod 1 []} {i 1 []} {thousand 1 []}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, content := range []string{"", "tv; telly", "a => b => c", "a =>"} {
		if _, err := ReadSynonyms(filepath.Join(folder(t, "s", content), "s")); err == nil {
			t.Errorf("%q: no error", content)
		}
	}
}

func TestChunksCountAsTheirDocument(t *testing.T) {
	chunks := strings.Repeat(`{"page":{"of":"long"},"body":"réd réd"}`+"\n", 50) + `{"page":{"of":7},"body":"re\u0301d and more"}`
	c, err := Read(Files{IDField: "page.of", From: []string{"body"}, Folder: folder(t, "corpus.jsonl", chunks, "topics.txt", "re\u0301d", "qrels.txt", "1 0 7 1")})
	if err != nil {
		t.Fatal(err)
	}
	if got := mustRun(t, c, NewLocal(c, keywordOptions()), BM25).Methods[0]; got.MRR != 0.5 || len(got.Answers[0].Page) != 2 {
		t.Errorf("MRR = %g, hits = %v; want the short document second of two", got.MRR, got.Answers[0].Page)
	}
}

func TestCollectionsThatWouldMisleadAreRefused(t *testing.T) {
	const documents, queries = "_id,text\nd1,red\n", "_id,text\nq1,red\n"
	for cause, files := range map[string][]string{
		"no queries":           {"corpus.csv", documents},
		"no documents":         {"queries.csv", queries},
		"--from":               {"corpus.csv", "_id,abstract\nd1,red", "queries.csv", queries},
		"--id-field":           {"corpus.csv", documents + "d1,blue", "queries.csv", queries},
		"--split":              {"corpus.csv", documents, "queries.csv", queries, "qrels/dev.tsv", "q1 0 d1 1"},
		"no query is judged":   {"corpus.csv", documents, "queries.csv", queries, "qrels/test.tsv", "1.0 0 d1 1"},
		"no relevant document": {"corpus.csv", documents, "queries.csv", queries, "qrels/test.tsv", "q1 0 D1 1"},
	} {
		if _, err := Read(Files{Folder: folder(t, files...)}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	misspelt := Files{Folder: folder(t, "corpus.csv", documents, "queries.csv", queries), From: []string{"text", "titel"}}
	if _, err := Read(misspelt); err == nil || !strings.Contains(err.Error(), `"titel"`) {
		t.Errorf("a field that no document has: got %v", err)
	}
}

func TestTemplateKeepsTextInsideItsString(t *testing.T) {
	for _, content := range []string{`/* ours */ {"match":{"t":"{{ query }}"}}`, `{"query":{"match":{"t":"{{query}}"}},"from":10,"size":3}`} {
		template, err := ReadQueryTemplate(filepath.Join(folder(t, "t", content), "t"))
		if err != nil {
			t.Fatal(err)
		}
		got, err := template.body(`a"}},"$1\`, 20, []byte("false"))
		if want := `{"_source":false,"query":{"match":{"t":"a\"}},\"$1\\"}},"size":20}`; string(got) != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
	for _, content := range []string{`{"match_all":{}}`, `{"match":{"t":{{query}}}}`} {
		if _, err := ReadQueryTemplate(filepath.Join(folder(t, "t", content), "t")); err == nil {
			t.Errorf("%s: no error", content)
		}
	}
}

// The baseline is format 1 as it was first written. Later releases must keep reading it.
func TestGate(t *testing.T) {
	const saved = `{"format":1,"fingerprint":"4a0740840df1","methods":[{"name":"bm25","ndcg@10":0.64,"mrr":0.9,"recall@100":1,"map":0.5}]}`
	root := folder(t, "old", saved, "new", `{"format":2,"methods":"changed"}`)
	c := &Collection{
		IDs: []string{"a", "b"}, Texts: []string{"red", "red shoes"},
		Queries: []corpus.Query{{ID: "q", Text: "red"}}, Judgments: corpus.Judgments{"q": {"b": 1}},
	}
	r := mustRun(t, c, NewLocal(c, keywordOptions()), BM25) // nDCG@10 is 0.631
	for _, g := range []struct {
		metric    string
		floors    []string
		tolerance float64
		failures  int
	}{{"ndcg@10", []string{"0.6"}, 0.01, 0}, {"ndcg@10", []string{"0.6", "bm25=0.7"}, 0.005, 2}, {"mrr", nil, 0.01, 1}} {
		gate, err := NewGate(g.metric, g.floors, filepath.Join(root, "old"), g.tolerance)
		if err == nil {
			err = gate.Fits(c, []string{BM25})
		}
		if err != nil {
			t.Fatal(err)
		}
		if failures := gate.Failures(r); len(failures) != g.failures {
			t.Errorf("%+v: %q", g, failures)
		}
		if gate.Fits(c, []string{TFIDF}) == nil || gate.Fits(&Collection{Queries: c.Queries, Judgments: corpus.Judgments{}}, []string{BM25}) == nil {
			t.Errorf("%+v fits other methods or judgments", g)
		}
	}
	if _, err := NewGate("map", nil, filepath.Join(root, "new"), 0); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("a newer format: %v", err)
	}
}
