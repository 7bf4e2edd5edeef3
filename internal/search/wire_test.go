package search_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/search"
	"spladecar/internal/server"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
)

// A tap stands between the sidecar and a real engine, and keeps the searches that pass.
type tap struct {
	*site
	catalog *catalog.Catalog
	mu      sync.Mutex
	seen    []tapped
}

type tapped struct{ uri, body, authorization string }

func newTap(t *testing.T) *tap {
	e := testenv.OpenSearch(t)
	p := &tap{site: &site{Engine: e, owner: t, papers: papers(t)[:20], encoder: testmodel.Tiny(t)}}
	p.index = p.newIndex(t, "papers", p.papers, p.plan())
	address, _ := url.Parse(e.URL)
	engine := httputil.NewSingleHostReverseProxy(address)
	between := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); r.Method == http.MethodPost {
			p.mu.Lock()
			p.seen = append(p.seen, tapped{r.RequestURI, string(body), r.Header.Get("Authorization")})
			p.mu.Unlock()
		}
		engine.ServeHTTP(w, r)
	}))
	t.Cleanup(between.Close)
	client, err := cluster.Connect(t.Context(), cluster.Config{URL: between.URL, Username: "sidecar", Password: "secret"})
	if err != nil {
		t.Fatal(err)
	}
	p.catalog = catalog.New(client, catalog.Options{})
	return p
}

// take returns the searches since the last call.
func (p *tap) take() []tapped {
	p.mu.Lock()
	defer p.mu.Unlock()
	seen := p.seen
	p.seen = nil
	return seen
}

// lookalikes hold our names, but never as a query on the sparse field.
var lookalikes = []string{
	`{"match":{"text":"splade"}}`,
	`{"match":{"text":` + strconv.Quote(heartAttack) + `}}`,
	`{"match":{"match.splade":"heart"}}`,
	`{"match":{"spladecar":"caf\u00e9"}}`,
	`{"term":{"match":{"value":"splade"}}}`,
	`{"terms":{"n":[1.10, 12345678901234567890]}}`,
	`{"multi_match":{"query":"splade","fields":["title^2","text"]}}`,
	`{"query_string":{"query":"splade AND title:\"splade: x\" OR (text:splade.)"}}`,
	`{"script":{"script":{"source":"true","params":{"query":` + heartAttack + `,"splade":{"query":"x"}}}}}`,
	`{"percolate":{"field":"q","document":{"query":{"splade":"x"},"match":{"splade":"x"}}}}`,
	`{"more_like_this":{"like":[{"doc":` + heartAttack + `}]}}`,
	`{"rank_feature":{"field":"splade.~heart"}}`,
	`{"wrapper":{"query":"eyJtYXRjaF9hbGwiOnt9fQ=="}}`,
	`{"match":{"splade":`, // the engine's to refuse
}

// otherQuery draws a query that does not name the sparse field, with odd spacing.
func otherQuery(t *rapid.T, depth int) string {
	space := rapid.SampledFrom([]string{"", " ", "\t", " /* splade */ "}).Draw(t, "space")
	if depth == 0 || rapid.Bool().Draw(t, "leaf") {
		return space + rapid.SampledFrom(lookalikes).Draw(t, "query")
	}
	shape := rapid.SampledFrom([]string{
		`{"bool":{"must":%s,"filter":[%s]}}`, `{"dis_max":{"queries":[%s,%s]}}`, `{"boosting":{"positive":%s,"negative":%s,"negative_boost":0.10}}`,
		`{"function_score":{"query":%s,"functions":[{"filter":%s,"weight":1e0}]}}`,
	}).Draw(t, "shape")
	return fmt.Sprintf(shape, otherQuery(t, depth-1), otherQuery(t, depth-1)) + space
}

func TestOtherQueriesAreForwardedByteForByte(t *testing.T) {
	if err := flag.Set("rapid.seed", "6"); err != nil {
		t.Fatal(err)
	}
	p := newTap(t)
	sidecar := server.New(p.catalog, expand.Encoders{p.encoder}, server.Options{})
	rapid.Check(t, func(t *rapid.T) {
		body := fmt.Sprintf(rapid.SampledFrom([]string{
			`{"query":%s}`, `{ "post_filter":%s, "stats":["splade"] }`, `{"aggs":{"splade":{"filter":%s,"meta":` + heartAttack + `}}}`,
			`{"aggs":{"match":{"filters":{"filters":{"splade":%s}}}}}`,
		}).Draw(t, "place"), otherQuery(t, 3))
		uri := "/" + p.index + rapid.SampledFrom([]string{"/_search", "/_count", "/_msearch", "/_explain/1", "/_search?size=1&q=text%3asplade+x"}).Draw(t, "endpoint")
		if strings.HasSuffix(uri, "_msearch") {
			body = "{}\n" + body + "\r\n"
		}
		request := httptest.NewRequest(http.MethodPost, uri, strings.NewReader(body))
		request.Header.Set("Content-Type", "application/json")
		sidecar.ServeHTTP(httptest.NewRecorder(), request)
		if seen := p.take(); len(seen) != 1 || seen[0] != (tapped{uri, body, ""}) {
			t.Fatalf("sent %s %s\nthe engine got %q", uri, body, seen)
		}
	})
}

func TestEveryProbeGoesWithItsCallersCredentials(t *testing.T) {
	p := newTap(t)
	p.newIndex(t, "papers-plain", p.papers, nil)
	searcher := search.New(p.catalog, expand.Encoders{p.encoder})
	for _, c := range []struct{ index, body string }{
		{p.index, `{"query":{"splade":"heart attack"}}`},
		{p.index, `{"query":{"bool":{"filter":` + heartAttack + `}}}`},
		{p.index, `{"track_total_hits":false,"query":` + heartAttack + `}`},
		{p.index + "*", `{"query":` + heartAttack + `}`},
	} {
		var probes []int
		for _, user := range []string{"Bearer one", "Bearer other"} {
			caller := p.catalog.Client().As(http.Header{"Authorization": {user}})
			if _, err := searcher.Rewrite(t.Context(), search.Request{Endpoint: "_search", Index: c.index, RawQuery: "preference=mine", Body: []byte(c.body), Caller: caller}); err != nil {
				t.Fatal(err)
			}
			seen := p.take()
			for _, probe := range seen {
				if probe.authorization != user || !strings.Contains(probe.uri, "preference=mine") {
					t.Errorf("%s: a probe for %q went as %+v", c.body, user, probe)
				}
			}
			probes = append(probes, len(seen))
		}
		if probes[0] == 0 || probes[1] != probes[0] {
			t.Errorf("%s: the two callers made %v probes", c.body, probes)
		}
	}
}

func TestARefusedCallerSpendsNoModelTime(t *testing.T) {
	p := newTap(t)
	searcher, before := search.New(p.catalog, expand.Encoders{p.encoder}), p.encoder.Stats()
	request := search.Request{
		Endpoint: "_search", Index: p.index, Body: []byte(`{"query":{"splade":{"query":"a new text","field":"misspelt"}}}`), Caller: p.catalog.Client(),
		Authorize: func(context.Context, string) error {
			return cluster.Refuse(http.StatusForbidden, "security_exception", "no")
		},
	}
	if _, err := searcher.Rewrite(t.Context(), request); cluster.StatusOf(err) != http.StatusForbidden {
		t.Errorf("got %v, want the refusal", err)
	}
	request.Endpoint, request.Body = "_msearch", []byte("{}\n"+`{"query":{"splade":"a new text"}}`+"\n")
	if rewritten, err := searcher.Rewrite(t.Context(), request); err != nil || !bytes.Contains(rewritten.Body, []byte("match_none")) {
		t.Errorf("got %+v, %v, want a search that the engine will refuse in its place", rewritten, err)
	}
	if after, seen := p.encoder.Stats(), p.take(); after != before || len(seen) > 0 {
		t.Errorf("the model went from %+v to %+v, and the engine got %v", before, after, seen)
	}
}
