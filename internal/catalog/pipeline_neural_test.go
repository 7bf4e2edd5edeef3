//go:build all

package catalog_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/catalog"
	"spladecar/internal/testenv"
)

// oddDocuments have the source texts that the engine's processor would refuse or mangle on its own.
var oddDocuments = []string{
	`{"title":"Cardiac arrest","body":{"text":"The pulse stops. Approx. 90% die."}}`,
	`{"title":["red","shoes"],"body":[{"text":"leather"},{"text":7}]}`,
	`{"title":"a \"quote\", a \\ and a\nbreak ${x} ${parameters.y} 🙂","body.text":"dotted"}`,
	`{"title":"{\"looks\":\"like JSON\"}"}`,
	`{"title":12.5}`,
	`{"title":"","body":{"text":" "}}`,
	`{"title":null}`,
}

type pipelineRun struct {
	*testenv.Engine
	t       *testing.T
	sidecar *testenv.Sidecar
}

func (r pipelineRun) newIndex(name string) string {
	index := r.Index(r.t, name)
	r.Do(r.t, http.MethodPut, "/"+index, `{"mappings":{"dynamic":"strict","properties":{"title":{"type":"text"},"seen":{"type":"boolean"},
		"body":{"properties":{"text":{"type":"text"}}}}}}`)
	r.MustRun(r.t, "enable", index, "--from", "title,body.text")
	return index
}

func (r pipelineRun) pipeline(index string, flags ...string) (report catalog.PipelineReport) {
	command := r.Command(r.t, append([]string{"pipeline", index, "--json", "--sidecar", r.sidecar.URL}, flags...)...)
	command.Env = append(command.Env, "SPLADECAR_TOKEN=hush")
	if err := json.Unmarshal([]byte(testenv.Output(r.t, command)), &report); err != nil {
		r.t.Fatal(err)
	}
	return report
}

// call returns the reply of the sidecar or the engine at base.
func (r pipelineRun) call(method, url, body string) string {
	request, _ := http.NewRequestWithContext(r.t.Context(), method, url, strings.NewReader(body))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Spladecar-Token": {"hush"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK || strings.Contains(string(reply), `"errors":true`) {
		r.t.Fatalf("%s: %s", url, reply)
	}
	return string(reply)
}

func (r pipelineRun) bulk(base, index string, documents ...string) {
	var lines string
	for id, document := range documents {
		lines += fmt.Sprintf(`{"index":{"_id":"%d"}}`+"\n%s\n", id, document)
	}
	r.call(http.MethodPost, base+"/"+index+"/_bulk?refresh=true", lines)
}

// stored returns a document's map, and whether the index's own pipeline has seen the document.
func (r pipelineRun) stored(index string, id int) (weights map[string]float32, seen bool) {
	var source struct {
		Map  jsontext.Value `json:"splade"`
		Seen bool           `json:"seen"`
	}
	r.JSON(r.t, http.MethodGet, fmt.Sprintf("/%s/_source/%d", index, id), nil, &source)
	if err := json.Unmarshal([]byte(cmp.Or(strings.Trim(string(source.Map), "[]"), "null")), &weights); err != nil {
		r.t.Fatal(err)
	}
	return weights, source.Seen
}

func (r pipelineRun) inferences() string {
	return regexp.MustCompile(`(?m)^spladecar_\w*texts\w*.*$`).FindString(r.call(http.MethodGet, r.sidecar.URL+"/_spladecar/metrics", ""))
}

func TestPipelineOnOpenSearch(t *testing.T) {
	e := testenv.Named(t, "os2-neural")
	r := pipelineRun{Engine: e, t: t}
	direct, proxied, elsewhere, own := r.newIndex("direct"), r.newIndex("proxied"), e.Index(t, "elsewhere"), e.Index(t, "own")
	e.Do(t, http.MethodPut, "/_ingest/pipeline/"+own, `{"processors":[{"set":{"field":"seen","value":true}},
		{"set":{"if":"ctx.title == 'moved'","field":"_index","value":"`+elsewhere+`"}}]}`)
	e.Do(t, http.MethodPut, "/"+direct+"/_settings", `{"index.default_pipeline":"`+own+`"}`)
	r.sidecar = e.Serve(t, "SPLADECAR_PRECISION=float32", "SPLADECAR_TOKEN=hush", "SPLADECAR_CACHE_MB=0", "SPLADECAR_ENCODE_BUDGET=1m")

	first := r.pipeline(direct)
	t.Cleanup(func() { e.Run(t, "pipeline", direct, "--remove") })
	report := r.pipeline(direct)
	if report.QueryModel != first.QueryModel || len(report.Notes) > 0 {
		t.Errorf("the first run gave %+v, and the second %+v", first, report)
	}
	if settings := r.call(http.MethodGet, e.URL+"/_cluster/settings", ""); !strings.Contains(settings, "sagemaker") {
		t.Errorf("the endpoints that were trusted before are gone: %s", settings)
	}

	r.bulk(e.URL, direct, oddDocuments...)
	inferred := r.inferences()
	e.MustRun(t, "status", direct, "--wait")
	if now := r.inferences(); now != inferred || !strings.HasSuffix(now, " 7") {
		t.Errorf("want two test texts and five documents encoded once each: %q, then %q", inferred, now)
	}
	r.bulk(r.sidecar.URL, proxied, oddDocuments...)
	for id, document := range oddDocuments {
		got, seen := r.stored(direct, id)
		if want, _ := r.stored(proxied, id); !maps.Equal(got, want) || !seen {
			t.Errorf("%s: seen by the index's own pipeline: %v\n got %v\nwant %v", document, seen, got, want)
		}
	}

	neural := `{"query":{"neural_sparse":{"splade":{"query_text":"heart attack","model_id":"` + report.QueryModel + `"}}}}`
	const best = "/_search?size=1&filter_path=hits.hits._id,hits.hits._score"
	got, want := r.call(http.MethodPost, e.URL+"/"+direct+best, neural), r.call(http.MethodPost, r.sidecar.URL+"/"+direct+best, `{"query":{"match":{"splade":"heart attack"}}}`)
	if got != want || !strings.Contains(got, `"_id":"0"`) {
		t.Errorf("neural_sparse finds %s, and the proxy %s", got, want)
	}

	// A bulk update runs no pipeline, and ml-commons cannot send this second text.
	r.call(http.MethodPost, e.URL+"/"+direct+"/_bulk?refresh=true", `{"update":{"_id":"0"}}`+"\n"+`{"doc":{"title":"Sourdough","body":{"text":"bread"}}}`+"\n"+
		`{"index":{"_id":"9"}}`+"\n"+`{"title":"${parameters.input}"}`+"\n"+`{"index":{"_id":"10"}}`+"\n"+`{"title":"moved"}`+"\n")
	e.MustRun(t, "status", direct, "--wait")
	if updated, _ := r.stored(direct, 0); updated["~bread"] == 0 || updated["~cardiac"] != 0 {
		t.Errorf("after the update the map is %v", updated)
	}
	if moved, seen := r.stored(elsewhere, 10); moved != nil || !seen {
		t.Errorf("a document that was sent to another index has the map %v", moved)
	}

	r.sidecar.Kill()
	r.bulk(e.URL, direct, `{"title":"written while the sidecar is down"}`)
	if weights, _ := r.stored(direct, 0); weights != nil {
		t.Errorf("with no sidecar the map is %v", weights)
	}

	r.pipeline(direct, "--remove")
	left := r.call(http.MethodGet, e.URL+"/"+direct+"/_settings", "") + r.call(http.MethodGet, e.URL+"/_ingest/pipeline", "") +
		r.call(http.MethodPost, e.URL+"/_plugins/_ml/connectors/_search", `{"size":1000}`)
	if !strings.Contains(left, `"default_pipeline":"`+own+`"`) || strings.Contains(left, direct+"-spladecar") || strings.Contains(left, "embed "+direct) {
		t.Errorf("after --remove: %s", left)
	}
}
