package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/corpus"
	"spladecar/internal/jsonedit"
	"spladecar/internal/search"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
	"spladecar/mappings"
)

const (
	// warmUpSearches lets the engine compile its hot code, on other texts than those measured.
	warmUpSearches = 300
	tenHits        = `"size":10,"track_total_hits":false,"_source":false`
)

// A searchWay is one way to search for a text. Making the body is not timed.
type searchWay struct {
	name, url string
	body      func(text string) string
	// exact is the place in the list of the way whose hits this one should have.
	exact int
	took  []time.Duration
	hits  [][]string
}

// BenchmarkSparseSearch times the top ten of 100,000 passages for SciFact's 300 queries, each asked once of each side.
func BenchmarkSparseSearch(b *testing.B) {
	e := testenv.Named(b, "os2-neural")
	ways := searchWays(b, e, passageIndex(b, e))
	for _, text := range sciFactTexts(b)[:warmUpSearches] {
		for _, way := range ways {
			way.search(b, strings.Join(strings.Fields(text)[:12], " "))
		}
	}
	queries, err := corpus.Queries(filepath.Join(testenv.Data(b, "scifact"), "queries.jsonl.gz"))
	if err != nil {
		b.Fatal(err)
	}
	// The sides take turns, so that a slow moment of the machine falls on all alike.
	for turn := range slices.Chunk(queries, 10) {
		for _, way := range ways {
			for _, q := range turn {
				took, hits := way.search(b, q.Text)
				way.took, way.hits = append(way.took, took), append(way.hits, hits)
			}
		}
	}
	for _, way := range ways {
		slices.Sort(way.took)
		p50, p95 := way.took[len(way.took)/2], way.took[len(way.took)*95/100]
		b.Logf("%-42s p50 %5.2f ms  p95 %5.2f ms  top-10 agreement %.4f", way.name, 1000*p50.Seconds(), 1000*p95.Seconds(), way.agreement(ways[way.exact]))
	}
}

func searchWays(b *testing.B, e *testenv.Engine, index string) []*searchWay {
	encoder := testmodel.Tiny(b)
	// Without a cache every side that is given a text pays for the model.
	sidecar := e.Serve(b, "SPLADECAR_PRECISION=float32", "SPLADECAR_FOLLOW=false", "SPLADECAR_CACHE_MB=0")
	report, err := e.Catalog(b).SetUpPipeline(b.Context(), index, catalog.PipelineOptions{Sidecar: sidecar.URL})
	if err != nil {
		b.Fatal(err)
	}
	e.Do(b, http.MethodPut, "/_search/pipeline/"+index, `{"request_processors":[{"neural_sparse_two_phase_processor":{"enabled":true}}]}`)
	b.Cleanup(func() {
		e.Run(b, "pipeline", index, "--remove")
		e.Do(b, http.MethodDelete, "/_search/pipeline/"+index, nil)
	})

	// weights writes the query's terms with format, which takes a quoted key and a weight.
	weights := func(text, prefix, format string) string {
		terms, err := encoder.Query(b.Context(), text)
		if err != nil {
			b.Fatal(err)
		}
		var written []string
		for _, term := range terms {
			written = append(written, fmt.Sprintf(format, quoted(prefix+mappings.Key(term.Token)), term.Weight))
		}
		return strings.Join(written, ",")
	}
	body := func(format string, args ...any) string {
		return "{" + tenHits + `,"query":` + fmt.Sprintf(format, args...) + "}"
	}
	searcher := search.New(e.Catalog(b), expand.Encoders{encoder})
	direct, proxied := e.URL+"/"+index+"/_search", sidecar.URL+"/"+index+"/_search"
	neural := direct + "?search_pipeline=" + index
	return []*searchWay{
		{name: "weights in: full bool.should", url: direct, body: func(text string) string {
			return body(`{"bool":{"should":[%s]}}`, weights(text, "splade.", `{"rank_feature":{"field":%s,"linear":{},"boost":%g}}`))
		}},
		{name: "weights in: neural_sparse, two phases", url: neural, body: func(text string) string {
			return body(`{"neural_sparse":{"splade":{"query_tokens":{%s}}}}`, weights(text, "", "%s:%g"))
		}},
		{name: "weights in: spladecar's DSL", url: direct, body: func(text string) string {
			plan, err := searcher.DSL(b.Context(), e.Client, index, text, search.Options{Mode: "sparse", NoSource: true})
			if err != nil {
				b.Fatal(err)
			}
			return string(plan.Body)
		}},
		{name: "text in: neural_sparse, two phases", url: neural, body: func(text string) string {
			return body(`{"neural_sparse":{"splade":{"query_text":%s,"model_id":%q}}}`, quoted(text), report.QueryModel)
		}},
		{name: "text in: match through the proxy", url: proxied, body: func(text string) string {
			return body(`{"match":{"splade":%s}}`, quoted(text))
		}},
		{name: "text in: the same, counting hits", url: proxied, body: func(text string) string {
			return fmt.Sprintf(`{"_source":false,"query":{"match":{"splade":%s}}}`, quoted(text))
		}},
		{name: "text in: hybrid, exact", url: proxied, exact: 6, body: func(text string) string {
			return body(`{"splade":{"query":%s,"exact":true}}`, quoted(text))
		}},
		{name: "text in: hybrid in two phases", url: proxied, exact: 6, body: func(text string) string {
			return body(`{"splade":%s}`, quoted(text))
		}},
	}
}

func quoted(text string) []byte { return jsonedit.AppendString(nil, text) }

func (w *searchWay) search(b *testing.B, text string) (took time.Duration, ids []string) {
	body := []byte(w.body(text))
	start := time.Now()
	response, err := http.Post(w.url, "application/json", bytes.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	raw, err := io.ReadAll(response.Body)
	took = time.Since(start)
	var reply struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			} `json:"hits"`
		} `json:"hits"`
	}
	if err != nil || json.Unmarshal(raw, &reply) != nil || len(reply.Hits.Hits) != 10 {
		b.Fatalf("%s: %v: %.500s", w.name, err, raw)
	}
	for _, hit := range reply.Hits.Hits {
		ids = append(ids, hit.ID)
	}
	return took, ids
}

// agreement is the share of the exact top tens that this way finds too.
func (w *searchWay) agreement(exact *searchWay) float64 {
	found := 0
	for i, ids := range exact.hits {
		for _, id := range ids {
			if slices.Contains(w.hits[i], id) {
				found++
			}
		}
	}
	return float64(found) / float64(10*len(exact.hits))
}
