package server

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/jsonedit"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
	"spladecar/mappings"
)

// A rig is a proxy, with no follower, in front of a real engine that has one enabled index.
type rig struct {
	*testing.T
	engine  *testenv.Engine
	server  *Server
	url     string
	index   string
	encoder *expand.Encoder
	plan    catalog.Plan
}

func newRig(t *testing.T, e *testenv.Engine, options Options) *rig {
	r := &rig{T: t, engine: e, index: e.Index(t, "docs"), encoder: testmodel.Tiny(t)}
	r.plan = catalog.Plan{From: []string{"title", "a.b"}, Model: "tiny", Recipe: r.encoder.Recipe()}
	if !e.RankFeatures {
		r.plan.Type = mappings.SparseVector
	}
	if options.EncodeBudget == 0 {
		options.EncodeBudget = stallTime // a busy machine must not change what the tests see
	}
	r.server = New(e.Catalog(t), expand.Encoders{r.encoder}, options)
	front := httptest.NewServer(r.server)
	t.Cleanup(front.Close)
	r.url = front.URL
	r.enable(r.index, "")
	return r
}

func onEachEngine(t *testing.T, test func(*rig)) {
	for _, e := range testenv.Engines(t) {
		t.Run(e.Name, func(t *testing.T) { test(newRig(t, e, Options{})) })
	}
}

// create makes an index with the rig's mapping. More settings start with a comma.
func (r *rig) create(index, settings string) {
	if strings.HasPrefix(r.engine.Name, "es9") {
		settings += `,"mapping.exclude_source_vectors":false`
	}
	r.engine.Do(r, "PUT", "/"+index, `{"settings":{"number_of_replicas":0`+settings+`},"mappings":{"properties":{
		"title":{"type":"text"},"a":{"properties":{"b":{"type":"text"}}},"big":{"type":"keyword"},"n":{"type":"long"}}}}`)
}

func (r *rig) enable(index, settings string) {
	r.create(index, settings)
	if _, err := r.server.catalog.Enable(r.Context(), index, r.plan); err != nil {
		r.Fatal(err)
	}
}

// call sends a request to base, with pairs of header names and values, and INDEX standing for the rig's index.
func (r *rig) call(base, method, path, body string, header ...string) (int, string) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), method, base+strings.ReplaceAll(path, "INDEX", r.index), strings.NewReader(strings.ReplaceAll(body, "INDEX", r.index)))
	if err != nil {
		r.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		r.Fatal(err)
	}
	return response.StatusCode, string(reply)
}

// proxy makes a request through the proxy that must succeed.
func (r *rig) proxy(method, path, body string, header ...string) string {
	r.Helper()
	status, reply := r.call(r.url, method, path, body, header...)
	if status/100 != 2 || strings.Contains(reply, `"errors":true`) {
		r.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return reply
}

// stored returns a document's bytes without our field, and that field's value.
func (r *rig) stored(index, id string) (string, jsontext.Value) {
	r.Helper()
	object, err := jsonedit.Parse(r.engine.Do(r, "GET", "/"+index+"/_source/"+id, nil))
	if err != nil {
		r.Fatal(err)
	}
	return strings.TrimSpace(string(object.With([]string{"splade"}))), object.Get("splade")
}

// wantWeights checks that a document holds exactly the map of text.
func (r *rig) wantWeights(id, text string) {
	r.Helper()
	vectors, err := r.encoder.Documents(r.Context(), r.plan.Recipe, []string{text})
	if err != nil {
		r.Fatal(err)
	}
	want := jsontext.Value(mappings.AppendMap(nil, vectors[0], mappings.NewStamp(r.plan.Recipe.Hash(), text)))
	_, value := r.stored(r.index, id)
	got := jsontext.Value(bytes.Clone(bytes.Trim(value, "[]")))
	if got.Canonicalize() != nil || want.Canonicalize() != nil || !bytes.Equal(got, want) {
		r.Errorf("document %s has %s, want the weights of %q: %s", id, value, text, want)
	}
}

func (r *rig) wantNoWeights(index, id string) {
	r.Helper()
	if _, value := r.stored(index, id); value != nil {
		r.Errorf("document %s has weights: %s", id, value)
	}
}

// lines makes a bulk body. An "op id" stands for its action line.
func lines(parts ...string) string {
	for i, part := range parts {
		if op, id, ok := strings.Cut(part, " "); ok && !strings.ContainsAny(op, `{["`) {
			parts[i] = fmt.Sprintf(`{%q:{"_id":%q}}`, op, id)
		}
	}
	return strings.Join(parts, "\n") + "\n"
}
