//go:build all

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"spladecar/internal/testenv"
)

// A tenant is a user with rights to one index, which holds a word that no other does.
type tenant struct {
	user
	index, word string
}

// dataRoutes returns a request, with its body, for each way to read, count or write an index.
// mine is an index that the caller may use.
func (s secured) dataRoutes(index, mine string) map[string]string {
	const match, document = `{"query":{"match":{"splade":"an automobile"}}}`, `{"text":"an uninvited automobile"}`
	fill := strings.NewReplacer("INDEX", index, "MINE", mine).Replace
	routes := ownRoutes(index)
	for route, body := range map[string]string{
		"POST /INDEX/_search":                      match,
		"POST /INDEX/_search?size=1":               `{"query":{"splade":{"query":"an automobile","mode":"hybrid"}}}`,
		"POST /INDEX/_search?size=2":               `{"query":{"splade":{"query":"an automobile","mode":"expand"}}}`,
		"POST /INDEX/_search?size=3":               `{"query":{"splade":{"query":"an automobile","field":"unknown"}}}`,
		"POST /INDEX/_search?size=4":               `{"query":{"bool":{"filter":{"match":{"splade":"an automobile"}}}}}`,
		"POST /INDEX/_search?scroll=1m":            match,
		"GET /INDEX/_search":                       "",
		"GET /INDEX/_search?q=splade:automobile":   "",
		"POST /MINE,INDEX/_search":                 match,
		"POST /_msearch":                           `{"index":"INDEX"}` + "\n" + match + "\n",
		"POST /MINE/_msearch":                      `{"index":"INDEX"}` + "\n" + match + "\n",
		"POST /INDEX/_count":                       match,
		"POST /INDEX/_explain/1":                   match,
		"POST /INDEX/_validate/query?rewrite=true": match,
		"GET /INDEX/_doc/1":                        "",
		"GET /INDEX/_source/1":                     "",
		"GET /INDEX/_mapping":                      "",
		"POST /MINE/_mget":                         `{"docs":[{"_index":"INDEX","_id":"1"}]}`,
		"PUT /INDEX/_doc/1":                        document,
		"POST /INDEX/_doc":                         document,
		"PUT /INDEX/_create/2":                     document,
		"POST /INDEX/_update/1":                    `{"doc":` + document + `,"_source":true}`,
		"DELETE /INDEX/_doc/1":                     "",
		"POST /INDEX/_bulk":                        `{"index":{}}` + "\n" + document + "\n",
		"POST /MINE/_bulk":                         `{"index":{"_index":"INDEX"}}` + "\n" + document + "\n",
		"POST /INDEX/_update_by_query":             `{}`,
		"POST /INDEX/_delete_by_query":             `{"query":{"match_all":{}}}`,
		"POST /_reindex":                           `{"source":{"index":"INDEX"},"dest":{"index":"MINE"}}`,
		"POST /_reindex?refresh=false":             `{"source":{"index":"MINE"},"dest":{"index":"INDEX"}}`,
	} {
		if s.Reindex || !regexp.MustCompile(`_reindex|_by_query`).MatchString(route) {
			routes[fill(route)] = fill(body)
		}
	}
	return routes
}

// The sidecar runs as the administrator, so anything it did for a caller with its own credentials would succeed.
func TestTenantsAreIsolated(t *testing.T) { onBothSecuredEngines(t, tenantsAreIsolated) }

func tenantsAreIsolated(t *testing.T, s secured) {
	sidecar := s.Serve(t, "SPLADECAR_ENCODE_BUDGET=2m", "SPLADECAR_CACHE_MB=0", "SPLADECAR_LOG_LEVEL=debug")
	tenants := []tenant{{index: enabled(t, s.Engine, "one"), word: "quince"}, {index: enabled(t, s.Engine, "two"), word: "medlar"}}
	for i := range tenants {
		own := &tenants[i]
		own.user = s.user(own.word, own.index, "application")
		own.at(sidecar.URL).ok(t, "PUT", "/"+own.index+"/_doc/1", encode(map[string]string{"text": samples[0] + " A " + own.word + "tree."}))
		awaitCurrent(t, s.Engine, own.index, 1)
		wantFound(t, own.at(sidecar.URL), own.index)
	}

	admin := user{s.Username, s.Password}.at(sidecar.URL)
	modelRuns := func() string {
		return regexp.MustCompile(`(?m)^spladecar_encoder_windows_total [1-9].*`).FindString(string(admin.ok(t, "GET", "/_spladecar/metrics", "").body))
	}
	before, plain := modelRuns(), s.Index(t, "plain")
	s.Do(t, "PUT", "/"+plain+"/_doc/1", `{"text":"not encoded"}`)
	for i, own := range tenants {
		other := tenants[1-i]
		wantAllDenied(t, own.at(sidecar.URL), s.dataRoutes(other.index, own.index), other)
		s.wantSameRefusals(t, own.at(sidecar.URL), other.index, plain, own.index)
	}
	routes := s.dataRoutes(tenants[0].index, tenants[1].index)
	routes["POST /_spladecar/embed"], routes["POST /_spladecar/page/indices"] = `{"inputs":["text"]}`, `{}`
	wantAllDenied(t, caller{url: sidecar.URL}, routes, tenants[0])
	wantAllDenied(t, user{tenants[0].name, "wrong"}.at(sidecar.URL), ownRoutes(tenants[0].index), tenants[0])
	if after := modelRuns(); before == "" || after != before {
		t.Errorf("refused callers spent model time: %q, then %q", before, after)
	}

	for i, own := range tenants {
		wantOnlyOwnListed(t, own.at(sidecar.URL), own, tenants[1-i])
		wantCurrent(t, s.Engine, own.index, 1)
		if stored := string(s.Do(t, "GET", "/"+own.index+"/_doc/1?_source=text", nil)); !strings.Contains(stored, own.word+"tree") {
			t.Errorf("%s was overwritten: %s", own.index, stored)
		}
		if log := sidecar.Log(); strings.Contains(log, own.word+"tree") || strings.Contains(log, own.password) || strings.Contains(log, s.Password) {
			t.Error("the log holds a password or a document")
		}
	}
}

// wantOnlyOwnListed makes the requests that span indices.
func wantOnlyOwnListed(t *testing.T, visitor caller, own, other tenant) {
	// A pattern is refused by one engine, and narrowed to what the caller may read by the other.
	for _, query := range []string{`{"match":{"splade":"` + sampleQuery + `"}}`, `{"splade":{"query":"` + sampleQuery + `"}}`} {
		r := visitor.send(t, "POST", "/"+testenv.Prefix(t)+"*/_search", `{"explain":true,"query":`+query+`}`)
		if seen := fmt.Sprint(string(r.body), r.header); strings.Contains(seen, other.index) || strings.Contains(seen, other.word+"tree") {
			t.Errorf("a search of every index: %s", r)
		}
	}
	if listed := string(visitor.ok(t, "POST", "/_spladecar/page/indices", `{}`).body); !strings.Contains(listed, own.index) || strings.Contains(listed, other.index) {
		t.Errorf("the page should list only %s: %s", own.index, listed)
	}
}

// wantSameRefusals checks that a refusal does not tell whether an index is enabled.
// Whether it exists, the engine itself gives away.
func (s secured) wantSameRefusals(t *testing.T, visitor caller, forbidden, plain, mine string) {
	answer := func(route, body, index string) string {
		method, path, _ := strings.Cut(strings.ReplaceAll(route, forbidden, index), " ")
		r := visitor.send(t, method, path, strings.ReplaceAll(body, forbidden, index))
		text := strings.ReplaceAll(fmt.Sprint(r.status, string(r.body), r.header["Warning"]), index, "INDEX")
		return regexp.MustCompile(`"took":\d+|"_id":"[^"]*"`).ReplaceAllString(text, "")
	}
	for route, body := range s.dataRoutes(forbidden, mine) {
		if got, want := answer(route, body, forbidden), answer(route, body, plain); got != want {
			t.Errorf("%s gives the index away:\n%s\n%s", route, got, want)
		}
	}
}

func wantAllDenied(t *testing.T, visitor caller, routes map[string]string, owner tenant) {
	t.Helper()
	for route, body := range routes {
		method, path, _ := strings.Cut(route, " ")
		wantDenied(t, fmt.Sprintf("%s as %q", route, visitor.user), visitor.send(t, method, path, body), owner)
	}
}

// wantDenied accepts a refusal of the request, or of its one item.
func wantDenied(t *testing.T, what string, r reply, owner tenant) {
	t.Helper()
	denied := r.status == http.StatusUnauthorized || r.status == http.StatusForbidden ||
		r.status == http.StatusOK && strings.Contains(string(r.body), "security_exception") ||
		r.status == http.StatusNotFound && strings.Contains(string(r.body), "you can read no")
	if !denied || strings.Contains(string(r.body), owner.word+"tree") {
		t.Errorf("%s: %s", what, r)
	}
}

// The sidecar's token opens its own routes. It is no credential for the cluster.
func TestTokenGivesNoRightToData(t *testing.T) {
	s := securedOpenSearch(t)
	index := enabled(t, s.Engine, "notes")
	client := caller{url: s.Serve(t, "SPLADECAR_TOKEN=for-this-test").URL}
	for _, route := range []string{"POST /_spladecar/query", "POST /" + index + "/_search"} {
		method, path, _ := strings.Cut(route, " ")
		body := s.dataRoutes(index, testenv.Prefix(t))[route]
		wantDenied(t, route, client.send(t, method, path, body, "X-Spladecar-Token", "for-this-test"), tenant{word: "none"})
	}
}
