package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"spladecar/internal/testenv"
)

// A caller is an application that talks plain HTTP to a sidecar or an engine.
type caller struct {
	url            string
	user, password string
	transport      http.RoundTripper
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

func (r reply) String() string { return fmt.Sprintf("HTTP %d %.600s", r.status, r.body) }

// try sends one request. headers are names and values in turn.
func (c caller) try(method, path, body string, headers ...string) (reply, error) {
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	if c.user != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := (&http.Client{Transport: c.transport, Timeout: 3 * time.Minute}).Do(request)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, data}, err
}

// send is try for a request that must get an answer.
func (c caller) send(t testing.TB, method, path, body string, headers ...string) reply {
	t.Helper()
	r, err := c.try(method, path, body, headers...)
	if err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
	return r
}

// ok is send for a request that must succeed.
func (c caller) ok(t testing.TB, method, path, body string, headers ...string) reply {
	t.Helper()
	r := c.send(t, method, path, body, headers...)
	if r.status/100 != 2 {
		t.Fatalf("%s %s: %s", method, path, r)
	}
	return r
}

func decode[T any](t testing.TB, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v in %.600s", err, data)
	}
	return value
}

func encode(value any) string {
	data, _ := json.Marshal(value) // Tests pass only plain maps and structs.
	return string(data)
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.String()
}

type bulkReply struct {
	Errors bool
	Items  []map[string]struct{ Status int }
}

// statuses returns the status of each action, in order.
func (b bulkReply) statuses() (statuses []int) {
	for _, item := range b.Items {
		for _, result := range item {
			statuses = append(statuses, result.Status)
		}
	}
	return statuses
}

type searchReply[Source any] struct {
	Hits struct {
		Hits []struct {
			ID     string `json:"_id"`
			Source Source `json:"_source"`
		}
	}
}

// enabled returns a new index whose field "text" is encoded.
func enabled(t testing.TB, engine *testenv.Engine, suffix string) string {
	t.Helper()
	index := engine.Index(t, suffix)
	engine.MustRun(t, "enable", index, "--from", "text", "--type", fieldType(engine))
	return index
}

func fieldType(engine *testenv.Engine) string {
	if engine.RankFeatures {
		return "rank_features"
	}
	return "sparse_vector"
}

// proxyOnly starts a sidecar with no follower and no hurry, so that any weights are the proxy's and none is missing.
func proxyOnly(t testing.TB, engine *testenv.Engine, env ...string) *testenv.Sidecar {
	t.Helper()
	return engine.Serve(t, append([]string{"SPLADECAR_FOLLOW=false", "SPLADECAR_ENCODE_BUDGET=2m"}, env...)...)
}

type status struct{ Documents, Current, Missing, Stale int }

func statusOf(t testing.TB, engine *testenv.Engine, index string) status {
	t.Helper()
	engine.Do(t, "POST", "/"+index+"/_refresh", nil)
	result := engine.Run(t, "status", index, "--json")
	if result.Code > 1 {
		t.Fatalf("status: %s", result.Stderr)
	}
	return decode[status](t, []byte(result.Stdout))
}

// wantCurrent fails the test unless the index holds n documents, all with the weights of their text.
func wantCurrent(t testing.TB, engine *testenv.Engine, index string, n int) {
	t.Helper()
	if got, want := statusOf(t, engine, index), (status{Documents: n, Current: n}); got != want {
		t.Fatalf("status of %s = %+v, want %+v", index, got, want)
	}
}

// awaitCurrent is wantCurrent once a follower has had its time.
func awaitCurrent(t testing.TB, engine *testenv.Engine, index string, n int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%d documents of %s are current", n, index), func() bool {
		time.Sleep(400 * time.Millisecond) // Each look starts a process.
		return statusOf(t, engine, index) == status{Documents: n, Current: n}
	})
}

// Only the first of these is about what the query asks, and it has none of its words.
var (
	samples = []string{
		"The automobile stalled on the highway.",
		"Bake the bread for forty minutes.",
		"The senate passed the budget on Monday.",
	}
	sampleQuery = "car"
)

// wantFound fails the test unless the sample query finds the first sample, by meaning, through the sidecar.
func wantFound(t testing.TB, sidecar caller, index string) {
	t.Helper()
	r := sidecar.ok(t, "POST", "/"+index+"/_search", `{"query":{"match":{"splade":"`+sampleQuery+`"}}}`)
	hits := decode[searchReply[struct{ Text string }]](t, r.body).Hits.Hits
	if len(hits) == 0 || !strings.Contains(hits[0].Source.Text, samples[0]) {
		t.Fatalf("search for %q: %s, want %q first", sampleQuery, r, samples[0])
	}
}

// bulkOf returns a bulk body that sends each text under the same action line.
func bulkOf(action string, texts ...string) string {
	var body strings.Builder
	for _, text := range texts {
		fmt.Fprintf(&body, "%s\n%s\n", action, encode(map[string]string{"@timestamp": "2026-01-02T03:04:05Z", "text": text}))
	}
	return body.String()
}

func collectionFile(t testing.TB, collection, name string) string {
	return filepath.Join(testenv.Data(t, collection), name+".jsonl.gz")
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
