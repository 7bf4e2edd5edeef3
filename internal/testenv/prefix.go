package testenv

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"testing"

	"spladecar/internal/cluster"
)

var prefixes, cleanups sync.Map

// Prefix returns the start of every index name of this test. A subtest has its own.
func Prefix(t testing.TB) string {
	prefix, _ := prefixes.LoadOrStore(t, "t"+strings.ToLower(rand.Text()[:10])+"-")
	return prefix.(string)
}

// StateIndex returns the name of the test's own state index. It lies outside the prefix,
// so that a pattern over the test's indices does not cover it.
func StateIndex(t testing.TB) string { return "spladecar-state-" + strings.TrimSuffix(Prefix(t), "-") }

// Index returns a name that no other test uses. Every index, data stream, index template
// and ingest pipeline under the test's prefix is deleted when it ends.
func (e *Engine) Index(t testing.TB, suffix string) string {
	e.cleanUp(t)
	return Prefix(t) + suffix
}

func (e *Engine) cleanUp(t testing.TB) {
	if _, registered := cleanups.LoadOrStore(e.URL+Prefix(t), true); registered || e.private {
		return
	}
	t.Cleanup(func() {
		pattern := Prefix(t) + "*"
		if e.DataStreams {
			e.remove(t, "/_data_stream/"+pattern)
		}
		e.remove(t, "/_index_template/"+pattern)
		// Elasticsearch 8 refuses to delete by a pattern.
		var indices map[string]struct{}
		e.JSON(t, "GET", "/"+pattern+","+StateIndex(t)+"*/_alias?expand_wildcards=all", nil, &indices)
		for name := range indices {
			e.remove(t, cluster.Path(name))
		}
		if e.Pipelines {
			e.remove(t, "/_ingest/pipeline/*"+pattern)
		}
	})
}

func (e *Engine) remove(t testing.TB, path string) {
	_, err := e.Client.Do(context.Background(), "DELETE", path, nil)
	if err != nil && cluster.StatusOf(err) != http.StatusNotFound {
		t.Errorf("%s: clean up %s: %v", e.Name, path, err)
	}
}
