package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
)

// nginx at its best for this job: kept-alive upstream connections, no logs, nothing spooled to disk.
const nginxConfig = `
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  client_max_body_size 100m; keepalive_requests 1000000;
  upstream engine { server %s; keepalive 16; keepalive_requests 1000000; }
  server {
    listen %s;
    location / {
      proxy_pass http://engine; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_request_buffering off; proxy_buffers 64 16k;
    }
  }
}`

// A route is one way to the engine, with the time that each request along it took.
type route struct {
	name, url string
	took      []time.Duration
}

// BenchmarkPassThrough times traffic that the sidecar does not rewrite: direct, through nginx and through the sidecar.
func BenchmarkPassThrough(b *testing.B) {
	engine := testenv.OpenSearch(b)
	// The sidecar has an index to watch over, as in use, but the traffic is for others.
	engine.MustRun(b, "enable", engine.Index(b, "enabled"), "--from", "text")
	searched, written := engine.Index(b, "searched"), engine.Index(b, "written")
	routes := []*route{{name: "direct", url: engine.URL}, {name: "nginx", url: startNginx(b, engine)}, {name: "spladecar", url: engine.Serve(b).URL}}
	bulks, searches := passThroughTraffic(b)
	for _, bulk := range bulks {
		engine.Do(b, "POST", "/"+searched+"/_bulk?refresh=true", bulk)
	}

	takeTurns(b, routes, "/"+searched+"/_search", searches, 3000)
	direct := routes[0].median()
	b.ReportMetric(float64(direct.Microseconds()), "direct-p50-µs")
	for _, r := range routes[1:] {
		b.ReportMetric(float64((r.median() - direct).Microseconds()), r.name+"-adds-µs")
	}

	takeTurns(b, routes, "/"+written+"/_bulk", bulks, 75)
	direct = routes[0].median()
	b.ReportMetric(passThroughBatch/direct.Seconds(), "direct-docs/s")
	for _, r := range routes[1:] {
		b.ReportMetric(100*direct.Seconds()/r.median().Seconds(), r.name+"-bulk-%")
	}
}

// takeTurns sends each body along every route, in rotating order, so that merges and
// compilation in the engine fall on all alike. A fifth more turns come first, untimed.
func takeTurns(b *testing.B, routes []*route, path string, bodies [][]byte, turns int) {
	for turn := -turns / 5; turn < turns; turn++ {
		for i := range routes {
			r := routes[(turn+turns+i)%len(routes)]
			if turn == 0 {
				r.took = nil
			}
			r.post(b, path, bodies[(turn+turns)/len(routes)%len(bodies)])
		}
	}
}

func (r *route) post(b *testing.B, path string, body []byte) {
	request, err := http.NewRequest("POST", r.url+path, bytes.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	// Compressing the reply would add to every route's time and hide what a proxy adds.
	request.Header.Set("Accept-Encoding", "identity")
	start := time.Now()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		b.Fatal(err)
	}
	_, err = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
	r.took = append(r.took, time.Since(start))
	if err != nil || response.StatusCode != http.StatusOK {
		b.Fatalf("%s %s: %s, %v", r.name, path, response.Status, err)
	}
}

func (r *route) median() time.Duration { return slices.Sorted(slices.Values(r.took))[len(r.took)/2] }

const passThroughBatch = 500

// passThroughTraffic returns SciFact as bulks and its claims as keyword searches.
func passThroughTraffic(b *testing.B) (bulks, searches [][]byte) {
	var bulk []byte
	count := 0
	for record, err := range corpus.Records(filepath.Join(testenv.Data(b, "scifact"), "corpus.jsonl.gz")) {
		if err != nil {
			b.Fatal(err)
		}
		bulk = fmt.Appendf(bulk, "{\"index\":{}}\n%s\n", record.Source)
		if count++; count%passThroughBatch == 0 {
			bulks, bulk = append(bulks, bulk), nil
		}
	}
	queries, err := corpus.Queries(filepath.Join(testenv.Data(b, "scifact"), "queries.jsonl.gz"))
	if err != nil {
		b.Fatal(err)
	}
	for _, query := range queries {
		searches = append(searches, fmt.Appendf(nil, `{"query":{"match":{"text":%q}}}`, query.Text))
	}
	return bulks, searches
}

func startNginx(b *testing.B, engine *testenv.Engine) (url string) {
	folder, address := b.TempDir(), testenv.FreeAddress(b)
	config := fmt.Appendf(nil, nginxConfig, strings.TrimPrefix(engine.URL, "http://"), address)
	if err := os.WriteFile(filepath.Join(folder, "nginx.conf"), config, 0o644); err != nil {
		b.Fatal(err)
	}
	nginx := testenv.Start(b, exec.Command(testenv.Program(b, "nginx", "nginx-light"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"))
	nginx.Await(b, "http://"+address)
	return "http://" + address
}
