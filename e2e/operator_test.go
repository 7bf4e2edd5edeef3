package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"spladecar/internal/testenv"
)

func TestDashboardNamesOnlyExportedMetrics(t *testing.T) {
	t.Parallel()
	engine := testenv.OpenSearch(t)
	index := enabled(t, engine, "notes")
	client := caller{url: engine.Serve(t).URL}
	client.ok(t, "POST", "/"+index+"/_bulk?refresh=true", sampleBulk)
	exported := string(client.ok(t, "GET", "/_spladecar/metrics", "").body)

	file, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy", "grafana.json"))
	check(t, err)
	dashboard := decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, file)
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			name := regexp.MustCompile(`(\w+)\{`).FindStringSubmatch(target.Expr)[1]
			if !regexp.MustCompile(`(?m)^` + name + `[{ ]`).MatchString(exported) {
				t.Errorf("%s is not exported", name)
			}
		}
	}
}

func TestPastALimitTheRefusalHasTheEnginesShape(t *testing.T) {
	t.Parallel()
	engine := testenv.OpenSearch(t)
	index := enabled(t, engine, "notes")
	client := caller{url: proxyOnly(t, engine, "SPLADECAR_MAX_BODY_MB=1").URL}
	bulk, search := "/"+index+"/_bulk", "/"+index+"/_search"
	large := bulkOf(`{"index":{}}`, strings.Repeat("word ", 220_000))
	match := func(text string) string { return `{"match":{"splade":"` + text + `"}}` }
	nested := func(depth int, inner string) string {
		return strings.Repeat(`{"bool":{"must":`, depth) + inner + strings.Repeat(`}}`, depth)
	}

	wantRefusal(t, "large body", client.send(t, "POST", bulk, large), 413)
	wantRefusal(t, "large once decompressed", client.send(t, "POST", bulk, gzipped(large), "Content-Encoding", "gzip"), 413)
	wantRefusal(t, "long query", client.send(t, "POST", search, `{"query":`+match(strings.Repeat("word ", 4000))+`}`), 400)
	wantRefusal(t, "deep query", client.send(t, "POST", search, `{"query":`+nested(200, match("car"))+`}`), 400)
	wantRefusal(t, "many clauses", client.send(t, "POST", search, `{"query":{"bool":{"should":[`+strings.Repeat(match("car")+",", 100)+match("car")+`]}}}`), 400)
	wantRefusal(t, "many texts", client.send(t, "POST", "/_spladecar/embed", `{"inputs":[`+strings.Repeat(`"a",`, 2000)+`"a"]}`), 400)
	wantRefusal(t, "signed request", client.send(t, "POST", bulk, sampleBulk, "Authorization", "AWS4-HMAC-SHA256 Credential=example"), 403)

	client.ok(t, "POST", bulk, sampleBulk)
	wantCurrent(t, engine, index, len(samples))
	client.ok(t, "POST", search, `{"query":`+nested(10, match(strings.Repeat("word ", 400)))+`}`)
}

func TestTokenGuardsTheOwnRoutes(t *testing.T) {
	t.Parallel()
	const token = "a-token-for-this-test"
	engine := testenv.OpenSearch(t)
	index := enabled(t, engine, "notes")
	sidecar := proxyOnly(t, engine, "SPLADECAR_TOKEN="+token, "SPLADECAR_LOG_LEVEL=debug")
	client := caller{url: sidecar.URL}

	for route, body := range ownRoutes(index) {
		method, path, _ := strings.Cut(route, " ")
		wantRefusal(t, route, client.send(t, method, path, body), http.StatusUnauthorized)
		wantRefusal(t, route, client.send(t, method, path, body, "Authorization", "Bearer another"), http.StatusUnauthorized)
		client.ok(t, method, path, body, "Authorization", "Bearer "+token)
	}
	client.ok(t, "GET", "/_spladecar/health", "")
	client.ok(t, "POST", "/"+index+"/_bulk", sampleBulk)
	if log := sidecar.Log(); strings.Contains(log, token) || strings.Contains(log, "automobile") {
		t.Errorf("the log holds the token or a document:\n%s", log)
	}
}

// ownRoutes returns a good request body for each of the sidecar's guarded routes.
func ownRoutes(index string) map[string]string {
	const inputs = `{"inputs":["an automobile"]}`
	search := `{"index":"` + index + `","text":"an automobile"}`
	return map[string]string{
		"POST /_spladecar/page/coverage":               search,
		"POST /_spladecar/page/search":                 strings.Replace(search, "{", `{"mode":"hybrid",`, 1),
		"POST /_spladecar/page/dsl":                    strings.Replace(search, "{", `{"mode":"hybrid","form":"console",`, 1),
		"GET /_spladecar/metrics":                      "",
		"POST /_spladecar/query":                       search,
		"POST /_spladecar/embed?index=" + index:        inputs,
		"POST /_spladecar/embed_query?index=" + index:  inputs,
		"POST /_spladecar/embed_sparse?index=" + index: inputs,
	}
}
