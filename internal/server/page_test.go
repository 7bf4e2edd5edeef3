package server_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/internal/testenv"
)

const pageMarkup = `<img src=x onerror="window.broken=1"><b>bold</b>`

// pageFile writes a file for the test.
func pageFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// pageCorpus has markup in an id, a title and a text.
func pageCorpus(t *testing.T) string {
	markup := strings.ReplaceAll(pageMarkup, `"`, `\"`)
	return pageFile(t, "corpus.jsonl", `{"_id":"<i>1</i>","title":"`+markup+` Cardiac arrest","text":"</p><script>window.broken=1</script> Myocardial infarction."}
{"_id":"2","title":"Sharks","text":"A shark attack is rare."}
{"_id":"3","title":"Shoes","text":"Red shoes with laces."}`)
}

func pageIndex(t *testing.T, engine *testenv.Engine, suffix string) string {
	t.Helper()
	index := engine.Index(t, suffix)
	engine.MustRun(t, "enable", index, "--from", "title,text")
	engine.MustRun(t, "load", index, pageCorpus(t))
	return index
}

// pageCall posts to one of the page's routes, or with no body gets a file. user is a name and a password, or nothing.
func pageCall(t *testing.T, sidecar *testenv.Sidecar, route string, body map[string]string, user ...string) (int, string) {
	t.Helper()
	method, data := "GET", []byte(nil)
	if body != nil {
		method = "POST"
		data, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(t.Context(), method, sidecar.URL+"/_spladecar/"+route, strings.NewReader(string(data)))
	if err != nil {
		t.Fatal(err)
	}
	if user != nil {
		request.SetBasicAuth(user[0], user[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(reply)
}

func TestPageRoutes(t *testing.T) {
	engine := testenv.OpenSearch(t)
	index := pageIndex(t, engine, "page")
	engine.Do(t, "PUT", "/"+index+"/_doc/direct?refresh=true", `{"text":"written past the proxy"}`)
	sidecar := engine.Serve(t, "SPLADECAR_FOLLOW=false")
	ask := func(mode, form string) map[string]string {
		return map[string]string{"index": index, "text": "heart attack", "mode": mode, "form": form}
	}
	for _, c := range []struct {
		route  string
		body   map[string]string
		status int
		want   string
	}{
		{"", nil, 200, "<title>spladecar</title>"},
		{"page/absent.js", nil, 404, "no such file"},
		{"page/indices", map[string]string{}, 200, `"name":"` + index + `"`},
		{"page/coverage", ask("", ""), 200, `"documents":4,"current":3,"missing":1,"stale":0`},
		{"page/coverage", map[string]string{"index": index + "*"}, 404, "no enabled index"},
		{"page/search", ask("keyword", ""), 200, `"title":"Sharks","snippet":["A shark ","attack"," is rare."]`},
		{"page/search", ask("sparse", ""), 200, `"added_to_document":true`},
		{"page/search", ask("dense", ""), 400, "unknown mode"},
	} {
		if status, reply := pageCall(t, sidecar, c.route, c.body); status != c.status || !strings.Contains(reply, c.want) {
			t.Errorf("%s %v: %d %s; want %d %s", c.route, c.body, status, reply, c.status, c.want)
		}
	}
	// What is copied runs on the engine itself.
	for _, mode := range []string{"keyword", "sparse", "hybrid"} {
		for _, form := range []string{"console", "filter"} {
			var copied map[string]string
			if _, reply := pageCall(t, sidecar, "page/dsl", ask(mode, form)); json.Unmarshal([]byte(reply), &copied) != nil {
				t.Fatal(reply)
			}
			found := string(engine.Do(t, "POST", "/"+index+"/_search", strings.TrimPrefix(copied["text"], "GET /"+index+"/_search\n")))
			if !strings.Contains(found, "Sharks") || form == "filter" && strings.Contains(found, "Shoes") {
				t.Errorf("%s as %s found %s", mode, form, found)
			}
		}
	}
}

func TestPageIsBehindTheToken(t *testing.T) {
	sidecar := testenv.OpenSearch(t).Serve(t, "SPLADECAR_FOLLOW=false", "SPLADECAR_TOKEN=page-token")
	for route, body := range map[string]map[string]string{"": nil, "page/indices": {}, "page/search": {}, "page/coverage": {}, "page/dsl": {}} {
		if status, reply := pageCall(t, sidecar, route, body); status != http.StatusUnauthorized {
			t.Errorf("%q: %d %s", route, status, reply)
		}
	}
}
