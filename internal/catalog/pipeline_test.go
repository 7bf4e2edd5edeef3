package catalog_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/testenv"
	"spladecar/mappings"
)

var pipelinePlan = catalog.Plan{Name: "splade", From: []string{"text"}, Model: "any", Recipe: expand.Recipe{Model: "0123", Activation: "relu", Window: 512, MaxWindows: 1}}

func TestPipelineNamesMissingPluginsAndStillListsItsCalls(t *testing.T) {
	e := testenv.OpenSearch(t)
	indices, index := e.Catalog(t), e.Index(t, "a")
	options := catalog.PipelineOptions{Sidecar: "http://spladecar:9280/", Token: "hush"}
	if _, err := indices.SetUpPipeline(t.Context(), index, options); err == nil || !strings.Contains(err.Error(), "run spladecar enable first") {
		t.Errorf("on an index that is not enabled: %v", err)
	}
	if _, err := indices.Enable(t.Context(), index, pipelinePlan); err != nil {
		t.Fatal(err)
	}
	if _, err := indices.SetUpPipeline(t.Context(), index, options); err == nil || !strings.Contains(err.Error(), "ml-commons") {
		t.Errorf("without the plugins: %v", err)
	}
	options.DryRun = true
	report, err := indices.SetUpPipeline(t.Context(), index, options)
	if err != nil {
		t.Fatal(err)
	}
	calls := fmt.Sprint(report.Calls)
	if len(report.Calls) != 7 || strings.Contains(calls, "hush") || !strings.Contains(calls, "http://spladecar:9280/_spladecar/embed?index="+index) {
		t.Errorf("the calls are %s", calls)
	}
	if settings := e.Do(t, http.MethodGet, "/"+index+"/_settings", nil); strings.Contains(string(settings), "pipeline") {
		t.Errorf("a dry run changed the settings: %s", settings)
	}
}

// licensedStandIn answers as an Elasticsearch 8 with that licence would. No build that tests can get has the inference API.
func licensedStandIn(t *testing.T, licence string, changes *[]string) *catalog.Catalog {
	spec, err := json.Marshal(mappings.Spec{Format: 1, Name: "splade", Active: "splade", Fields: []mappings.Field{
		{Field: "splade", Type: mappings.SparseVector, From: pipelinePlan.From, Recipe: pipelinePlan.Recipe},
	}})
	if err != nil {
		t.Fatal(err)
	}
	replies := map[string]string{
		"/":         `{"version":{"number":"8.19.6"}}`,
		"/_license": `{"license":{"type":"` + licence + `"}}`,
		"/a": `{"a":{"settings":{"index.default_pipeline":"own"},
			"mappings":{"_meta":{"spladecar":` + string(spec) + `},"properties":{"splade":{"meta":{"spladecar":"live"}}}}}}`,
	}
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(cluster.ProductHeader, "Elasticsearch")
		reply, known := replies[r.URL.Path]
		if r.Method == http.MethodPut {
			body, _ := io.ReadAll(r.Body)
			*changes = append(*changes, r.URL.Path+" "+string(body))
		} else if !known {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(standIn.Close)
	client, err := cluster.Connect(t.Context(), cluster.Config{URL: standIn.URL})
	if err != nil {
		t.Fatal(err)
	}
	return catalog.New(client, catalog.Options{})
}

func TestPipelineOnElasticsearchNeedsALicence(t *testing.T) {
	var changes []string
	options := catalog.PipelineOptions{Sidecar: "http://spladecar:9280", Token: "hush"}
	_, err := licensedStandIn(t, "basic", &changes).SetUpPipeline(t.Context(), "a", options)
	if err == nil || !strings.Contains(err.Error(), "Enterprise or trial licence") || len(changes) > 0 {
		t.Fatalf("with a basic licence: %v, after %v", err, changes)
	}
	report, err := licensedStandIn(t, "trial", &changes).SetUpPipeline(t.Context(), "a", options)
	if err != nil || len(changes) != 3 {
		t.Fatalf("with a trial licence: %v, after %v", err, changes)
	}
	for i, parts := range [][]string{
		{"/_inference/sparse_embedding/" + report.DocumentModel, `"api_key":"hush"`, "/_spladecar/embed?index=a"},
		{"/_ingest/pipeline/a-spladecar", `{"pipeline":{"name":"own"}}`, `"model_id":"` + report.DocumentModel},
		{"/a/_settings", `"index.default_pipeline":"a-spladecar"`},
	} {
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(changes[i], part) }) {
			t.Errorf("call %d is %s, want %q in it", i, changes[i], parts)
		}
	}
}
