package testenv

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
)

// An Engine is a running Elasticsearch or OpenSearch, shared with other tests.
type Engine struct {
	Name, URL string
	// Username, Password and CACert, a file, are set on a secured engine.
	Username, Password, CACert string
	Features
}

// Features say what an engine's build can do. The Elasticsearch builds that tests use are reduced ones.
type Features struct {
	RankFeatures, SparseVector, Scripts, Analyzers, Pipelines, Reindex, DataStreams bool
}

var openSearch = Features{RankFeatures: true, Scripts: true, Analyzers: true, Pipelines: true, Reindex: true, DataStreams: true}

var features = map[string]Features{
	"os2": openSearch, "os3": openSearch, "os2-neural": openSearch, "os2-secure": openSearch,
	"es7": {RankFeatures: true, Reindex: true},
	"es8": {SparseVector: true},
	"es9": {SparseVector: true},
}

// OpenSearch returns OpenSearch 2.19, which every run has.
func OpenSearch(t testing.TB) *Engine {
	t.Helper()
	return Named(t, "os2")
}

// Engines returns the engines without plugins that this run was given: OpenSearch 2.19 alone under make test.
func Engines(t testing.TB) []*Engine {
	t.Helper()
	engines := []*Engine{OpenSearch(t)}
	for _, name := range []string{"os3", "es7", "es8", "es9"} {
		if everyEngine {
			engines = append(engines, Named(t, name))
		}
	}
	return engines
}

// Named returns the engine os2, os3, es7, es8, es9, os2-neural or os2-secure.
func Named(t testing.TB, name string) *Engine {
	t.Helper()
	url := os.Getenv(variable(name))
	if url == "" {
		t.Fatalf("%s is not set: run the tests with make, or under scripts/with-engines.sh %s --", variable(name), name)
	}
	return &Engine{Name: name, URL: url, Features: features[name]}
}

func variable(name string) string {
	return "SPLADECAR_TEST_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Do sends one request and returns the reply; any error fails the test.
// A body of []byte or string goes as it is, and any other as JSON.
func (e *Engine) Do(t testing.TB, method, path string, body any) []byte {
	t.Helper()
	var data []byte
	switch b := body.(type) {
	case nil:
	case []byte:
		data = b
	case string:
		data = []byte(b)
	default:
		data, _ = json.Marshal(b)
	}
	req, _ := http.NewRequestWithContext(context.Background(), method, e.URL+path, bytes.NewReader(data))
	req.Header.Set("Content-Type", "application/json")
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = res.Body.Close() }()
	reply, _ := io.ReadAll(res.Body)
	if res.StatusCode > 299 {
		t.Fatalf("%s: %s %s: %s", e.Name, method, path, reply)
	}
	return reply
}

var prefixes sync.Map

// Prefix returns the start of every index name of this test. A subtest has its own.
func Prefix(t testing.TB) string {
	prefix, _ := prefixes.LoadOrStore(t, fmt.Sprintf("t%s-", strings.ToLower(rand.Text()[:10])))
	return prefix.(string)
}

// StateIndex returns the name of the test's own state index.
func StateIndex(t testing.TB) string { return Prefix(t) + "state" }

// Index returns a name that no other test uses. Every index, data stream, template
// and pipeline under the test's prefix is deleted when it ends.
func (e *Engine) Index(t testing.TB, suffix string) string {
	e.cleanUp(t)
	return Prefix(t) + suffix
}

func (e *Engine) cleanUp(t testing.TB) {
	t.Cleanup(func() {
		for _, name := range strings.Fields(string(e.Do(t, "GET", "/_cat/indices/"+Prefix(t)+"*?h=index&format=txt", nil))) {
			e.Do(t, "DELETE", "/"+name, nil)
		}
	})
}
