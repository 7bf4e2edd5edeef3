//go:build all

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
)

const (
	gigabyte  = 1 << 30
	bulkBytes = 20 << 20
)

// The kernel caps the sidecar's writable memory. A container's cap also counts mapped files, so the test holds the
// peak of resident memory to the same figure.
func TestFloodUnderAMemoryCap(t *testing.T) {
	engine := testenv.StartEngine(t, "ENGINE_HEAP=2g")
	index := enabled(t, engine.Engine, "flood")
	sidecar := testenv.Serve(t, wrapped(t, engine.Env(t), []string{"prlimit", fmt.Sprint("--data=", gigabyte)}, "serve"))
	client := caller{url: sidecar.URL}

	abstracts := floodOfAbstracts(t)
	// Members of a gzip stream may simply follow one another.
	megabyte := strings.Repeat(" ", 1<<20)
	bomb := gzipped(`{"index":{}}`+"\n"+`{"text":"`) + strings.Repeat(gzipped(megabyte), gigabyte>>20) + gzipped("\"}\n")
	line := bulkOf(`{"index":{}}`, strings.Repeat("a line of a log ", 12))
	for _, flood := range []struct{ name, body, encoding string }{
		{"abstracts", abstracts, "identity"},
		{"compressed abstracts", gzipped(abstracts), "gzip"},
		{"log lines", strings.Repeat(line, bulkBytes/len(line)), "identity"},
	} {
		var requests sync.WaitGroup
		var counting sync.Mutex
		statuses := map[int]int{}
		send := func(body, encoding string, allowed ...int) {
			r, err := client.try("POST", "/"+index+"/_bulk?filter_path=errors,error,status", body, "Content-Encoding", encoding)
			if err != nil {
				t.Errorf("%s: no answer: %v", flood.name, err)
			} else if r.status != http.StatusOK || body == bomb {
				wantRefusal(t, flood.name, r, allowed...)
			}
			counting.Lock()
			defer counting.Unlock()
			statuses[r.status]++
		}
		requests.Go(func() { send(bomb, "gzip", 413, 429) })
		for range 50 {
			requests.Go(func() { send(flood.body, flood.encoding, 429) })
		}
		requests.Wait()
		peak := memory(sidecar.PID(), "VmHWM")
		t.Logf("%s: statuses %v, peak resident memory %d MB", flood.name, statuses, peak)
		if peak<<20 >= gigabyte {
			t.Errorf("%s: memory passed the cap", flood.name)
		}
		if !sidecar.Alive() || statuses[http.StatusOK] == 0 {
			t.Fatalf("%s: alive = %v, and %d bulks got through", flood.name, sidecar.Alive(), statuses[http.StatusOK])
		}
	}
	wantRefusal(t, "the bomb alone", client.send(t, "POST", "/"+index+"/_bulk", bomb, "Content-Encoding", "gzip"), 413)
	client.ok(t, "POST", "/"+index+"/_search", `{"query":{"match":{"splade":"heart attack"}}}`)
}

func floodOfAbstracts(t *testing.T) string {
	var body strings.Builder
	for round := 0; ; round++ {
		for record, err := range corpus.Records(collectionFile(t, "scifact", "corpus")) {
			check(t, err)
			text, err := record.Text()
			check(t, err)
			if body.WriteString(bulkOf(`{"index":{}}`, fmt.Sprint(round, " ", text))); body.Len() >= bulkBytes {
				return body.String()
			}
		}
	}
}
