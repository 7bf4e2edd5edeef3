package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"spladecar/internal/testenv"
)

// A relay stands between the sidecar and the real engine, and lets a test spoil the bulk requests.
type relay struct {
	*httptest.Server
	engine http.Handler
	fault  atomic.Pointer[http.HandlerFunc]
	bulks  atomic.Int32
}

func newRelay(t *testing.T, engine *testenv.Engine) *relay {
	target, err := url.Parse(engine.URL)
	check(t, err)
	r := &relay{engine: httputil.NewSingleHostReverseProxy(target)}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if fault := r.fault.Load(); fault != nil && strings.HasSuffix(request.URL.Path, "/_bulk") {
			r.bulks.Add(1)
			(*fault)(w, request)
			return
		}
		r.engine.ServeHTTP(w, request)
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *relay) onBulk(fault http.HandlerFunc) {
	r.bulks.Store(0)
	r.fault.Store(&fault)
}

// wantRefusal fails the test unless r has one of the statuses, in the engine's error shape.
func wantRefusal(t testing.TB, what string, r reply, statuses ...int) {
	t.Helper()
	if !slices.Contains(statuses, r.status) {
		t.Errorf("%s: %s, want status %v", what, r, statuses)
		return
	}
	refusal := decode[struct {
		Status int
		Error  struct{ Type, Reason string }
	}](t, r.body)
	if refusal.Status != r.status || refusal.Error.Type == "" || refusal.Error.Reason == "" {
		t.Errorf("%s: %s is not in the engine's error shape", what, r)
	}
}

// faultyPath returns an enabled index and a sidecar that reaches it through a relay.
func faultyPath(t *testing.T) (*testenv.Engine, string, *relay, *testenv.Sidecar) {
	t.Parallel()
	engine := testenv.OpenSearch(t)
	relay := newRelay(t, engine)
	return engine, enabled(t, engine, "notes"), relay, proxyOnly(t, engine, "SPLADECAR_URL="+relay.URL)
}

var sampleBulk = bulkOf(`{"index":{}}`, samples...)

func TestBulkIsNeverRepeated(t *testing.T) {
	engine, index, relay, sidecar := faultyPath(t)
	client := caller{url: sidecar.URL}

	const busy = `{"error":{"type":"rejected_execution_exception","reason":"queue full"},"status":429}`
	relay.onBulk(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "3")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, busy)
	})
	r := client.send(t, "POST", "/"+index+"/_bulk", sampleBulk)
	if r.status != http.StatusTooManyRequests || string(r.body) != busy || r.header.Get("Retry-After") != "3" || relay.bulks.Load() != 1 {
		t.Errorf("the engine's 429 came back as %s, after %d tries", r, relay.bulks.Load())
	}

	// The engine takes the documents, and the connection drops before its answer.
	relay.onBulk(func(_ http.ResponseWriter, request *http.Request) {
		relay.engine.ServeHTTP(httptest.NewRecorder(), request)
		panic(http.ErrAbortHandler)
	})
	wantRefusal(t, "dropped connection", client.send(t, "POST", "/"+index+"/_bulk", sampleBulk), 502, 503)
	wantCurrent(t, engine, index, len(samples))
}

func TestBulkThatOutgrowsTheEnginesLimitIsStored(t *testing.T) {
	engine, index, relay, sidecar := faultyPath(t)
	relay.onBulk(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil || len(body) > len(sampleBulk) {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		request.Body = io.NopCloser(strings.NewReader(string(body)))
		relay.engine.ServeHTTP(w, request)
	})
	r := caller{url: sidecar.URL}.ok(t, "POST", "/"+index+"/_bulk", sampleBulk)
	if got := decode[bulkReply](t, r.body).statuses(); !slices.Equal(got, []int{201, 201, 201}) {
		t.Fatalf("bulk: %s", r)
	}
	engine.MustRun(t, "backfill", index)
	wantCurrent(t, engine, index, len(samples))
}

func TestSIGTERMDrains(t *testing.T) {
	engine, index, relay, sidecar := faultyPath(t)
	exit := make(chan int, 1)
	// The write is held on its way until the sidecar has stopped taking connections.
	relay.onBulk(func(w http.ResponseWriter, request *http.Request) {
		go func() { exit <- sidecar.Stop() }()
		for listening(sidecar.URL) {
			continue
		}
		relay.engine.ServeHTTP(w, request)
	})
	caller{url: sidecar.URL}.ok(t, "POST", "/"+index+"/_bulk", sampleBulk)
	if code := <-exit; code != 0 {
		t.Errorf("exit status %d, want 0", code)
	}
	wantCurrent(t, engine, index, len(samples))
}

func listening(address string) bool {
	_, err := caller{url: address}.try("GET", "/_spladecar/health", "")
	return err == nil
}

func TestFailover(t *testing.T) {
	t.Parallel()
	engine := testenv.OpenSearch(t)
	index, first := enabled(t, engine, "notes"), newRelay(t, engine)
	client := caller{url: proxyOnly(t, engine, "SPLADECAR_URL="+first.URL+","+engine.URL).URL}
	client.ok(t, "POST", "/"+index+"/_bulk", bulkOf(`{"index":{}}`, samples[0]))
	first.Close()
	client.ok(t, "GET", "/_cluster/health", "")
	client.ok(t, "POST", "/"+index+"/_bulk", bulkOf(`{"index":{}}`, samples[1:]...))
	wantCurrent(t, engine, index, len(samples))
	wantFound(t, client, index)
}

func TestSlowAndVanishingClientsHoldNobodyUp(t *testing.T) {
	engine, index, _, sidecar := faultyPath(t)
	// Each announces a large bulk, sends whole actions, and then nothing more.
	stall := func() net.Conn {
		connection, err := net.Dial("tcp", strings.TrimPrefix(sidecar.URL, "http://"))
		check(t, err)
		t.Cleanup(func() { _ = connection.Close() })
		fmt.Fprintf(connection, "POST /%s/_bulk HTTP/1.1\r\nHost: sidecar\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", index, 90<<20, sampleBulk)
		return connection
	}
	for range 20 {
		stall()
		check(t, stall().Close())
	}
	client := caller{url: sidecar.URL}
	client.ok(t, "POST", "/"+index+"/_bulk", sampleBulk)
	wantCurrent(t, engine, index, len(samples))
	wantFound(t, client, index)
}

func TestReadOnlyIndexCatchesUpWhenWritable(t *testing.T) {
	t.Parallel()
	engine := testenv.OpenSearch(t)
	index := enabled(t, engine, "notes")
	engine.Do(t, "POST", "/"+index+"/_bulk?refresh=true", sampleBulk)
	engine.Do(t, "PUT", "/"+index+"/_settings", `{"index.blocks.write":true}`)
	sidecar := engine.Serve(t)

	r := caller{url: sidecar.URL}.ok(t, "POST", "/"+index+"/_bulk", sampleBulk)
	if got := decode[bulkReply](t, r.body).statuses(); !slices.Equal(got, []int{403, 403, 403}) {
		t.Errorf("bulk to a read-only index: %s", r)
	}
	testenv.Eventually(t, "the log names the blocked index", func() bool { return strings.Contains(sidecar.Log(), "block") })
	engine.Do(t, "PUT", "/"+index+"/_settings", `{"index.blocks.write":null}`)
	awaitCurrent(t, engine, index, len(samples))
}
