package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"spladecar/internal/testenv"
)

// A shipper is what one sends, taken from its source. The programs themselves are not run.
type shipper struct {
	name string
	// probes are the calls it makes before it ships.
	probes []string
	// path and action have %s where the index goes.
	path, action string
	contentType  string
	gzip         bool
	// reads are bytes that it looks for in the reply to a good bulk, without parsing it.
	reads string
}

const itemsOnly = "filter_path=errors,items.*.error,items.*.status"

var shippers = []shipper{
	{
		name: "logstash", probes: []string{"HEAD /", "GET /", "GET /_license"},
		path: "/_bulk?" + itemsOnly, action: `{"index":{"_id":null,"_index":"%s","routing":null}}`,
		contentType: "application/json", gzip: true,
	},
	{
		name: "filebeat", probes: []string{"GET /", "GET /_license?human=false", "HEAD /_index_template/filebeat"},
		path: "/_bulk?" + strings.NewReplacer(",", "%2C", "*", "%2A").Replace(itemsOnly), action: `{"create":{"_index":"%s"}}`,
		contentType: "application/json; charset=UTF-8", gzip: true,
	},
	{
		name: "fluent-bit", path: "/_bulk/?pipeline=_none", action: `{"create":{"_index":"%s"}}`,
		contentType: "application/x-ndjson", reads: `"errors":false,"items":[`,
	},
	{
		name: "vector", probes: []string{"GET /", "GET /_cluster/health"},
		path: "/_bulk?timeout=60s", action: `{"index":{"_index":"%s"}}`,
		contentType: "application/x-ndjson", gzip: true, reads: `"errors":false`,
	},
}

func (s shipper) ship(t *testing.T, to caller, body string) reply {
	t.Helper()
	headers := []string{"Content-Type", s.contentType}
	if s.gzip {
		body, headers = gzipped(body), append(headers, "Content-Encoding", "gzip")
	}
	return to.ok(t, "POST", s.path, body, headers...)
}

func TestShippersReplayed(t *testing.T) {
	engine := testenv.OpenSearch(t)
	direct, sidecar := caller{url: engine.URL}, caller{url: proxyOnly(t, engine).URL}
	for _, s := range shippers {
		for _, probe := range s.probes {
			method, path, _ := strings.Cut(probe, " ")
			if got, want := sidecar.send(t, method, path, ""), direct.send(t, method, path, ""); got.status != want.status {
				t.Errorf("%s: %s: %s, but the engine answers %s", s.name, probe, got, want)
			}
		}

		index := enabled(t, engine, s.name)
		action := fmt.Sprintf(s.action, index)
		if r := s.ship(t, sidecar, bulkOf(action, samples[0])); !strings.Contains(string(r.body), s.reads) || decode[bulkReply](t, r.body).Errors {
			t.Errorf("%s: a good bulk got %s, want %s", s.name, r, s.reads)
		}

		// Shippers match results to events by position, and Vector sees failures only by these bytes.
		refused := action + "\n" + `{"@timestamp":"not a date","text":"refused"}` + "\n"
		r := s.ship(t, sidecar, bulkOf(action, samples[1])+refused+bulkOf(action, samples[2]))
		if got := decode[bulkReply](t, r.body).statuses(); !slices.Equal(got, []int{201, 400, 201}) || !strings.Contains(string(r.body), `"errors":true`) {
			t.Errorf("%s: a bulk with one bad event got %s", s.name, r)
		}
		wantCurrent(t, engine, index, len(samples))
		wantFound(t, sidecar, index)
	}
}

// Filebeat and Logstash write to data streams, whose backing indices come and go.
func TestShipperWritesToADataStreamAcrossRollover(t *testing.T) {
	engine := testenv.OpenSearch(t)
	stream := engine.Index(t, "logs")
	engine.Do(t, "PUT", "/_index_template/"+stream,
		`{"index_patterns":["`+stream+`"],"data_stream":{},"template":{"mappings":{"properties":{"text":{"type":"text"}}}}}`)
	engine.Do(t, "PUT", "/_data_stream/"+stream, nil)
	engine.MustRun(t, "enable", stream, "--from", "text")
	sidecar := caller{url: engine.Serve(t).URL}

	filebeat := shippers[1]
	for _, text := range samples {
		if r := filebeat.ship(t, sidecar, bulkOf(fmt.Sprintf(filebeat.action, stream), text)); decode[bulkReply](t, r.body).Errors {
			t.Fatalf("bulk: %s", r)
		}
		sidecar.ok(t, "POST", "/"+stream+"/_rollover", "")
	}
	awaitCurrent(t, engine, stream, len(samples))
	wantFound(t, sidecar, stream)
}
