package search_test

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
	"spladecar/mappings"
)

const (
	paperCount   = 200
	paperMapping = `{"properties":{"title":{"type":"text"},"text":{"type":"text"},"n":{"type":"integer"},"year":{"type":"integer"},
		"match":{"properties":{"splade":{"type":"keyword"}}}}}`
	heartAttack = `{"match":{"splade":"heart attack"}}`
)

type paper struct {
	Title string `json:"title"`
	Text  string `json:"text"`
	N     int    `json:"n"`
	Year  int    `json:"year"`
}

// papers returns the start of SciFact, after one paper that is about heart attacks and does not say so.
func papers(t *testing.T) []paper {
	t.Helper()
	all := []paper{{Title: "Cardiac arrest", Text: "Myocardial infarction and cardiac arrest.", Year: 2000}}
	for record, err := range corpus.Records(filepath.Join(testenv.Data(t, "scifact"), "corpus.jsonl.gz")) {
		p := paper{N: len(all), Year: 2000 + len(all)%4}
		if err := cmp.Or(err, json.Unmarshal(record.Source, &p)); err != nil {
			t.Fatal(err)
		}
		if all = append(all, p); len(all) == paperCount {
			break
		}
	}
	return all
}

// A site is one engine with a sidecar in front of it and an encoded index of papers.
type site struct {
	*testenv.Engine
	// owner is the test whose prefix the sidecar is confined to.
	owner   *testing.T
	sidecar *testenv.Sidecar
	index   string
	papers  []paper
	encoder *expand.Encoder
}

func newSite(t *testing.T, e *testenv.Engine, env ...string) *site {
	s := &site{Engine: e, owner: t, papers: papers(t), encoder: testmodel.Tiny(t)}
	s.index = s.newIndex(t, "papers", s.papers, s.plan())
	s.sidecar = e.Serve(t, append([]string{"SPLADECAR_PRECISION=float32", "SPLADECAR_FOLLOW=false"}, env...)...)
	return s
}

func (s *site) plan() *catalog.Plan {
	plan := &catalog.Plan{Name: "splade", Type: mappings.RankFeatures, From: []string{"title", "text"}, Model: "tiny", Recipe: s.encoder.Recipe()}
	if !s.RankFeatures {
		plan.Type = mappings.SparseVector
	}
	return plan
}

// newIndex writes papers straight to the engine, with the plan's weights unless it is nil.
func (s *site) newIndex(t *testing.T, suffix string, papers []paper, plan *catalog.Plan) string {
	t.Helper()
	index := s.Index(s.owner, suffix)
	s.Do(t, http.MethodPut, "/"+index, `{"settings":{"number_of_replicas":0},"mappings":`+paperMapping+`}`)
	if plan != nil {
		if _, err := s.Catalog(s.owner).Enable(t.Context(), index, *plan); err != nil {
			t.Fatal(err)
		}
	}
	s.write(t, index, papers, plan)
	return index
}

func (s *site) write(t *testing.T, index string, papers []paper, plan *catalog.Plan) {
	t.Helper()
	var bulk []byte
	for _, p := range papers {
		source, _ := json.Marshal(p)
		if plan != nil {
			stamp := mappings.NewStamp(plan.Recipe.Hash(), p.Title+" "+p.Text)
			source = fmt.Appendf(source[:len(source)-1], `,%q:%s}`, plan.Name, mappings.AppendMap(nil, s.vector(t, p, plan.Recipe), stamp))
		}
		bulk = fmt.Appendf(bulk, `{"index":{"_id":"%d"}}`+"\n%s\n", p.N, source)
	}
	if reply := s.Do(t, http.MethodPost, "/"+index+"/_bulk?refresh=true", bulk); !strings.Contains(string(reply), `"errors":false`) {
		t.Fatalf("bulk: %.500s", reply)
	}
}

func (s *site) vector(t *testing.T, p paper, recipe expand.Recipe) expand.Vector {
	t.Helper()
	vectors, err := s.encoder.Documents(t.Context(), recipe, []string{p.Title + " " + p.Text})
	if err != nil {
		t.Fatal(err)
	}
	return vectors[0]
}

// dotProducts scores every paper without the engine, in its arithmetic. Papers that share no term are left out.
func (s *site) dotProducts(t *testing.T, text string) map[string]float32 {
	t.Helper()
	terms, err := s.encoder.Query(t.Context(), text)
	if err != nil {
		t.Fatal(err)
	}
	weights := map[string]float32{}
	for _, term := range terms {
		weights[term.Token] = term.Weight
	}
	scores := map[string]float32{}
	for _, p := range s.papers {
		var sum float64
		for _, term := range s.vector(t, p, s.encoder.Recipe()) {
			sum += float64(float32(weights[term.Token] * mappings.Stored(term.Weight)))
		}
		if sum > 0 {
			scores[fmt.Sprint(p.N)] = float32(sum)
		}
	}
	return scores
}

// relevant returns the ids that reach half the best score, sorted.
func relevant(scores map[string]float32) []string {
	var best float32
	for _, score := range scores {
		best = max(best, score)
	}
	var ids []string
	for id, score := range scores {
		if score >= best/2 {
			ids = append(ids, id)
		}
	}
	return sorted(ids)
}

func sorted(ids []string) []string { return slices.Sorted(slices.Values(ids)) }

type reply struct {
	status  int
	warning string
	raw     string

	Hits struct {
		Total struct {
			Value int `json:"value"`
		} `json:"total"`
		Hits []hit `json:"hits"`
	} `json:"hits"`
	Aggregations jsontext.Value `json:"aggregations"`
	Responses    []reply        `json:"responses"`
	Count        int            `json:"count"`
	ScrollID     string         `json:"_scroll_id"`
	Error        struct {
		Type   string `json:"type"`
		Reason string `json:"reason"`
	} `json:"error"`
}

type hit struct {
	Index     string              `json:"_index"`
	ID        string              `json:"_id"`
	Score     float32             `json:"_score"`
	Sort      jsontext.Value      `json:"sort"`
	Highlight map[string][]string `json:"highlight"`
	Matched   []string            `json:"matched_queries"`
}

func (r reply) ids() []string {
	ids := make([]string, len(r.Hits.Hits))
	for i, h := range r.Hits.Hits {
		ids[i] = h.ID
	}
	return ids
}

// send makes a request through the sidecar, whatever comes of it.
func (s *site) send(t *testing.T, method, path, body string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.sidecar.URL+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	raw, err := io.ReadAll(response.Body)
	r := reply{status: response.StatusCode, warning: strings.Join(response.Header.Values("Warning"), "\n"), raw: string(raw)}
	if err == nil && !strings.HasPrefix(r.raw, "[") {
		err = json.Unmarshal(raw, &r)
	}
	if err != nil {
		t.Fatalf("%s %s: %v in %.500s", method, path, err, raw)
	}
	return r
}

// post is send for a request that must succeed on every shard.
func (s *site) post(t *testing.T, path, body string) reply {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r := s.send(t, method, path, body)
	if r.status != http.StatusOK || strings.Contains(r.raw, `"failures":[{`) {
		t.Fatalf("%s %.300s: HTTP %d: %.700s", path, body, r.status, r.raw)
	}
	return r
}

// find returns every paper that matches a query. more holds further members of the body.
func (s *site) find(t *testing.T, query string, more ...string) reply {
	t.Helper()
	members := append([]string{`"size":1000`, `"_source":false`, `"query":` + query}, more...)
	return s.post(t, "/"+s.index+"/_search", "{"+strings.Join(members, ",")+"}")
}

func wantIDs(t *testing.T, got reply, want []string) {
	t.Helper()
	if ids := sorted(got.ids()); !slices.Equal(ids, sorted(want)) {
		t.Errorf("found %d: %v\nwant %d: %v", len(ids), ids, len(want), want)
	}
}

// wantScores checks that a reply holds just the wanted documents, each with factor times its score.
func wantScores(t *testing.T, got reply, want map[string]float32, factor float32) {
	t.Helper()
	if len(got.Hits.Hits) != len(want) {
		t.Errorf("%d hits, want %d", len(got.Hits.Hits), len(want))
	}
	for _, h := range got.Hits.Hits {
		if score := factor * want[h.ID]; h.Score != score && (factor == 1 || !near(h.Score, score)) {
			t.Fatalf("document %s scores %v, want %v", h.ID, h.Score, score)
		}
	}
}

func near(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-5*math.Abs(float64(b)) }

func scoresOf(r reply) map[string]float32 {
	scores := map[string]float32{}
	for _, h := range r.Hits.Hits {
		scores[h.ID] = h.Score
	}
	return scores
}

// TestThroughTheProxy shares one sidecar and one index among all the checks of an engine.
func TestThroughTheProxy(t *testing.T) {
	for _, e := range testenv.Engines(t) {
		t.Run(e.Name, func(t *testing.T) {
			s := newSite(t, e)
			for name, check := range map[string]func(*testing.T){
				"spellings": s.spellings, "compounds": s.compounds, "filters": s.filters, "aggregations": s.aggregations,
				"query strings": s.queryStrings, "endpoints": s.endpoints, "msearch": s.msearch, "paging": s.paging,
				"refusals": s.refusals, "hybrid": s.hybrid, "expand": s.expand, "highlighting": s.highlighting,
				"two phases": s.twoPhases, "long texts": s.longTexts, "several indices": s.severalIndices,
				"foreign stamps": s.foreignStamps, "search bars": s.searchBars, "command": s.command,
				"mappings": s.otherMappings, "model routes": s.modelRoutes, "query route": s.queryRoute,
			} {
				t.Run(name, check)
			}
		})
	}
}
