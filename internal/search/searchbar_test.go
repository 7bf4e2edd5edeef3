package search_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/internal/cluster"
	"spladecar/internal/testenv"
)

// Neither Kibana nor Dashboards runs in tests. These are the requests that their Discover pages build, as read from
// their source: search_source.ts, build_es_query.ts, build_opensearch_query.ts and kuery/functions/is.ts.
const (
	discoverHighlight = `"highlight":{"pre_tags":["@highlighted@"],"post_tags":["@/highlighted@"],"fields":{"*":{}},"fragment_size":2147483647}`
	kibanaDiscover    = `{"sort":[%s],"fields":[{"field":"*","include_unmapped":true}],"size":500,"version":true,"script_fields":{},
		"stored_fields":["*"],"_source":false,"track_total_hits":false,
		"query":{"bool":{"must":[%s],"filter":[%s],"should":[],"must_not":[]}},` + discoverHighlight + `}`
	dashboardsDiscover = `{"sort":[%s],"size":500,"version":true,"aggs":{"2":{"histogram":{"field":"year","interval":1,"min_doc_count":1}}},
		"stored_fields":["*"],"script_fields":{},"docvalue_fields":[],"_source":{"excludes":[]},
		"query":{"bool":{"must":[%s],"filter":[%s],"should":[],"must_not":[]}},` + discoverHighlight + `}`

	timeRange = `{"range":{"year":{"gte":2000,"lte":2003}}}`
	byTime    = `{"year":{"order":"desc","unmapped_type":"boolean"}}`
	byScore   = `{"_score":{"order":"desc"}}`
)

// What the search bar makes of `splade: cancer cells`, of the same in quotes, and of the same in Lucene's syntax.
const (
	kqlWords    = `{"bool":{"should":[{"match":{"splade":"cancer cells"}}],"minimum_should_match":1}}`
	kqlQuoted   = `{"bool":{"should":[{"match_phrase":{"splade":"cancer cells"}}],"minimum_should_match":1}}`
	luceneWords = `{"query_string":{"query":"splade: cancer cells","analyze_wildcard":true,"time_zone":"Europe/Madrid"}}`
)

// discover fills in a request. OpenSearch lacks one option of Kibana's.
func (s *site) discover(request, sort, must, filter string) string {
	if s.Client.Info().Distribution == cluster.OpenSearch {
		request = strings.Replace(request, `,"include_unmapped":true`, "", 1)
	}
	return fmt.Sprintf(request, sort, must, filter)
}

func (s *site) searchBars(t *testing.T) {
	scores := s.dotProducts(t, "cancer cells")
	for name, c := range map[string]struct{ discover, sort, must, filter string }{
		"KQL by time":          {kibanaDiscover, byTime, "", kqlWords + "," + timeRange},
		"quoted KQL by time":   {kibanaDiscover, byTime, "", kqlQuoted + "," + timeRange},
		"KQL by score":         {kibanaDiscover, byScore, kqlWords, timeRange},
		"KQL by time, score":   {kibanaDiscover, byTime + "," + byScore, kqlQuoted, timeRange},
		"Lucene by time":       {kibanaDiscover, byTime, luceneWords, timeRange},
		"Lucene by score":      {kibanaDiscover, byScore, luceneWords, timeRange},
		"DQL by time":          {dashboardsDiscover, byTime, "", kqlWords + "," + timeRange},
		"quoted DQL by score":  {dashboardsDiscover, byScore, "", kqlQuoted + "," + timeRange},
		"Dashboards in Lucene": {dashboardsDiscover, byScore, luceneWords, `{"match_all":{}},` + timeRange},
	} {
		t.Run(name, func(t *testing.T) {
			r := s.post(t, "/"+s.index+"/_search?ignore_unavailable=true&preference=1700000000000", s.discover(c.discover, c.sort, c.must, c.filter))
			wantIDs(t, r, relevant(scores))
			for _, h := range r.Hits.Hits {
				if c.sort == byScore && !near(h.Score, scores[h.ID]) {
					t.Fatalf("document %s scores %v, want %v", h.ID, h.Score, scores[h.ID])
				}
			}
			if !strings.Contains(r.raw, "@highlighted@cancer") || strings.Contains(r.raw, "~cancer") {
				t.Errorf("want highlights and no weights in %.600s", r.raw)
			}
		})
	}
}

// asyncStandIn gives an engine that lacks _async_search one whose searches finish at once.
func asyncStandIn(t *testing.T, e *testenv.Engine) *httptest.Server {
	address, err := url.Parse(e.URL)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(address))
	mux.HandleFunc("POST /{index}/_async_search", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		response, err := e.Client.Do(r.Context(), http.MethodPost, "/"+r.PathValue("index")+"/_search", body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"is_partial":false,"is_running":false,"response":%s}`, response)
	})
	standIn := httptest.NewServer(mux)
	t.Cleanup(standIn.Close)
	return standIn
}

func TestAsyncSearch(t *testing.T) {
	e := testenv.OpenSearch(t)
	s := newSite(t, e, "SPLADECAR_URL="+asyncStandIn(t, e).URL)
	path := "/" + s.index + "/_async_search?batched_reduce_size=64&wait_for_completion_timeout=200ms&keep_on_completion=false&keep_alive=60000ms&ignore_unavailable=true"
	var async struct {
		Response reply `json:"response"`
	}
	r := s.post(t, path, s.discover(kibanaDiscover, byScore, kqlWords, timeRange))
	if err := json.Unmarshal([]byte(r.raw), &async); err != nil {
		t.Fatal(err)
	}
	want := s.find(t, `{"match":{"splade":"cancer cells"}}`).ids()[:len(relevant(s.dotProducts(t, "cancer cells")))]
	if !slices.Equal(async.Response.ids(), want) || strings.Contains(r.raw, "~cancer") {
		t.Errorf("found %v, want %v and no weights", async.Response.ids(), want)
	}
}
