//go:build all

package search_test

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spladecar/internal/corpus"
	"spladecar/internal/jsonedit"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
)

// A collection is a judged set of documents, loaded into an index.
type collection struct {
	*site
	folder string
}

func loadCollection(t *testing.T, name, mapping string) collection {
	e := testenv.OpenSearch(t)
	c := collection{&site{Engine: e, owner: t, index: e.Index(t, name)}, testenv.Data(t, name)}
	e.Do(t, http.MethodPut, "/"+c.index, fmt.Sprintf(`{"mappings":{"properties":{"title":%s,"text":%[1]s}}}`, mapping))
	e.MustRun(t, "enable", c.index, "--from", "title,text")
	e.MustRun(t, "load", c.index, filepath.Join(c.folder, "corpus.jsonl.gz"))
	c.sidecar = e.Serve(t, "SPLADECAR_FOLLOW=false")
	return c
}

// ndcg returns the mean nDCG@10 of a splade clause with the given options, sent through the proxy.
func (c collection) ndcg(t *testing.T, options string) float64 {
	queries, err := corpus.Queries(filepath.Join(c.folder, "queries.jsonl.gz"))
	if err != nil {
		t.Fatal(err)
	}
	judgments, err := corpus.ReadJudgments(filepath.Join(c.folder, "qrels", "test.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	var sum float64
	for _, q := range queries {
		body := fmt.Sprintf(`{"_source":false,"query":{"splade":{"query":%s,%s}}}`, jsonedit.AppendString(nil, q.Text), options)
		var grades []int
		for _, id := range c.post(t, "/"+c.index+"/_search", body).ids() {
			grades = append(grades, judgments[q.ID][id])
		}
		ideal := slices.SortedFunc(maps.Values(judgments[q.ID]), func(a, b int) int { return b - a })
		sum += gain(grades) / gain(ideal)
	}
	mean := sum / float64(len(queries))
	t.Logf("nDCG@10 %.4f with %s", mean, options)
	return mean
}

func gain(grades []int) (sum float64) {
	for place, grade := range grades[:min(len(grades), 10)] {
		sum += float64(grade) / math.Log2(float64(place+2))
	}
	return sum
}

func TestRankingQuality(t *testing.T) {
	t.Run("scifact", func(t *testing.T) {
		c := loadCollection(t, "scifact", `{"type":"text","analyzer":"english","fields":{"standard":{"type":"text"}}}`)
		const standard = `,"fields":["title.standard","text.standard"]`
		sparse, keyword, hybrid := c.ndcg(t, `"mode":"sparse"`), c.ndcg(t, `"mode":"keyword"`), c.ndcg(t, `"mode":"hybrid"`)
		if sparse < 0.64 || hybrid < 0.70 || hybrid <= max(sparse, keyword) {
			t.Error("want sparse at 0.64 or more, and hybrid at 0.70 or more and above both of its sides")
		}
		keyword = c.ndcg(t, `"mode":"keyword"`+standard)
		if c.ndcg(t, `"mode":"expand"`+standard) <= keyword || c.ndcg(t, `"mode":"hybrid"`+standard) <= max(sparse, keyword) {
			t.Error("with the standard analyser, want expand above keyword, and hybrid above both of its sides")
		}
	})
	// QMSum's licence keeps it out of data/.
	if os.Getenv("SPLADECAR_DATA") != "" {
		t.Run("qmsum", func(t *testing.T) {
			if loadCollection(t, "qmsum", `{"type":"text"}`).ndcg(t, `"mode":"sparse"`) < 0.30 {
				t.Error("want sparse at 0.30 or more on long documents")
			}
		})
	}
}

func TestExamples(t *testing.T) {
	e := testenv.Named(t, "es8")
	sidecar := e.Serve(t)
	run := func(script, index, from string) string {
		index = e.Index(t, index)
		e.MustRun(t, "enable", index, "--from", from, "--type", "sparse_vector")
		return testenv.Output(t, exec.Command(testenv.Python(t, "examples"), filepath.Join(testenv.Root(), "examples", script), sidecar.URL, index))
	}
	want := "keywords: []\nmeaning: ['Cardiac arrest']\nhybrid, filtered: ['Automobile care']\n"
	if got := run("python_client.py", "articles", "title,body"); got != want {
		t.Errorf("python_client.py printed\n%swant\n%s", got, want)
	}
	// The dense side alone scores at most 1.
	if got := run("langchain_knn.py", "notes", "text"); !strings.HasPrefix(got, "1.") || !strings.HasPrefix(got[5:], "Cardiac arrest") {
		t.Errorf("langchain_knn.py printed\n%s", got)
	}
}

// TestInsidePluginsAndScripts runs the places for a query that need more than the plain engine of the other tests.
func TestInsidePluginsAndScripts(t *testing.T) {
	s := newSite(t, testenv.Named(t, "os2-neural"))
	want := s.dotProducts(t, "heart attack")
	wantScores(t, s.find(t, `{"script_score":{"query":`+heartAttack+`,"script":{"source":"2 * _score"}}}`), want, 2)
	normalised := s.find(t, `{"hybrid":{"queries":[`+heartAttack+`,{"match_none":{}}]}}`,
		`"search_pipeline":{"phase_results_processors":[{"normalization-processor":{}}]}`)
	wantIDs(t, normalised, slices.Collect(maps.Keys(want)))
}

// TestIndexWeighsQueriesOfAnUntrainedModel raises tiny's logits until it passes for a plain masked-language model.
func TestIndexWeighsQueriesOfAnUntrainedModel(t *testing.T) {
	model := t.TempDir()
	if err := os.CopyFS(model, os.DirFS(testenv.Model(t, "tiny"))); err != nil {
		t.Fatal(err)
	}
	testenv.Output(t, exec.Command("python3", filepath.Join(testenv.Root(), "scripts", "lower_logits.py"),
		filepath.Join(model, "model.safetensors"), "cls.predictions.bias", "-12"))
	for _, e := range testenv.Engines(t) {
		s := &site{Engine: e, owner: t, index: e.Index(t, "untrained"), encoder: testmodel.Tiny(t)}
		e.MustRun(t, "enable", s.index, "--from", "text", "--model", model, "--type", s.plan().Type)
		s.sidecar = e.Serve(t, "SPLADECAR_MODEL="+model, "SPLADECAR_ENCODE_BUDGET=1m")
		for id, text := range []string{"red shoes", "red hat", "red car"} {
			s.send(t, http.MethodPut, fmt.Sprintf("/%s/_doc/%d?refresh=true", s.index, id), `{"text":"`+text+`"}`)
		}
		holding := func(token string) float64 {
			return float64(s.find(t, `{"match":{"splade":"`+token+`"}}`).Hits.Total.Value)
		}
		results := s.run(t, "red shoes", "--mode", "sparse", "--model", model)
		for _, term := range results.Terms {
			if n := holding(term.Token); !near(term.Weight, float32(math.Log(1+(3-n+0.5)/(n+0.5)))) {
				t.Errorf("%s: %q is in %v of 3 documents and weighs %v", e.Name, term.Token, n, term.Weight)
			}
		}
		if len(results.Terms) != 2 || results.Hits[0].ID != "0" {
			t.Errorf("%s: got %+v", e.Name, results)
		}
	}
}
