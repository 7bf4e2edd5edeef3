package ingest_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"spladecar/expand"
	"spladecar/ingest"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
)

func TestLoadOutlastsOverloadAndNamesWhatWasRefused(t *testing.T) {
	e, encoder := testenv.OpenSearch(t), testmodel.Tiny(t)
	index, indices := e.Index(t, "docs"), e.Catalog(t)
	if _, err := indices.Enable(t.Context(), index, catalog.Plan{From: []string{"text"}, Recipe: encoder.Recipe()}); err != nil {
		t.Fatal(err)
	}
	target, _ := url.Parse(e.URL)
	var bulks atomic.Int64
	overloaded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "_bulk") && bulks.Add(1) == 2 {
			http.Error(w, "busy", http.StatusTooManyRequests)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer overloaded.Close()
	client, err := cluster.Connect(t.Context(), cluster.Config{URL: overloaded.URL})
	if err != nil {
		t.Fatal(err)
	}

	broken := errors.New("line 604: broken")
	loaded, err := ingest.New(indices, expand.Encoders{encoder}, ingest.Options{}).Load(t.Context(), client, index, func(yield func(ingest.Document, error) bool) {
		for i := range 600 {
			yield(ingest.Document{ID: strconv.Itoa(i), Source: fmt.Appendf(nil, "{\"text\":\n\"word\",\"n\":%d}", i)}, nil)
		}
		yield(ingest.Document{ID: "599", Source: []byte(`{"text":"last"}`)}, nil)
		yield(ingest.Document{Source: []byte(`{"n":"one"}`), Line: 602}, nil)
		yield(ingest.Document{Source: []byte(`{"text":"no id"}`)}, nil)
		yield(ingest.Document{}, broken)
	})
	if loaded != 602 || !errors.Is(err, broken) || !strings.Contains(err.Error(), "line 602: failed to parse field [n]") {
		t.Errorf("loaded %d: %v", loaded, err)
	}
	if count := string(e.Do(t, "POST", "/"+index+"/_count", `{"query":{"rank_feature":{"field":"splade.\f"}}}`)); !strings.Contains(count, `"count":601`) {
		t.Errorf("documents with weights: %s", count)
	}
	if source := string(e.Do(t, "GET", "/"+index+"/_source/599", nil)); !strings.Contains(source, `"~last"`) {
		t.Errorf("the later of two records with one id lost: %s", source)
	}
}
