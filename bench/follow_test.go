package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"spladecar/expand"
	"spladecar/expand/onnx"
	"spladecar/ingest/follow"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/internal/testenv"
)

// BenchmarkBackfillRate sets a backfill against the bare encoder, which runs half before it and half after.
func BenchmarkBackfillRate(b *testing.B) {
	e, texts := testenv.OpenSearch(b), sciFactTexts(b)[:1000]
	encoder, err := onnx.Open(b.Context(), expand.Options{Model: testenv.Model(b, "distil"), CacheBytes: -1})
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = encoder.Close() }()
	// A new engine's compiler would take a tenth of the cores, so a small model's backfill comes first.
	warm := plainIndex(b, e, "warm", sciFactTexts(b))
	e.MustRun(b, "enable", warm, "--from", "text")
	e.MustRun(b, "backfill", warm, "--rate", "100")
	index, indices := plainIndex(b, e, "rate", texts), e.Catalog(b)
	if _, err := indices.Enable(b.Context(), index, catalog.Plan{From: []string{"text"}, Recipe: encoder.Recipe()}); err != nil {
		b.Fatal(err)
	}
	timed := func(work func() error) float64 {
		start := time.Now()
		if err := work(); err != nil {
			b.Fatal(err)
		}
		return time.Since(start).Seconds()
	}
	encode := func(texts []string) float64 {
		return timed(func() error { _, err := encoder.Documents(b.Context(), encoder.Recipe(), texts); return err })
	}
	encode(texts[:20])
	bare := encode(texts[:len(texts)/2])
	backfill := timed(func() error {
		return follow.New(e.Client, indices, expand.Encoders{encoder}, follow.Options{}).Backfill(b.Context(), index)
	})
	bare += encode(texts[len(texts)/2:])
	e.MustRun(b, "status", index)
	b.ReportMetric(float64(len(texts))/bare, "bare-docs/s")
	b.ReportMetric(float64(len(texts))/backfill, "backfill-docs/s")
	b.ReportMetric(100*bare/backfill, "%-of-bare")
}

// BenchmarkBackfillShared has two processes follow one shard, and counts the texts that both encoded.
func BenchmarkBackfillShared(b *testing.B) {
	e, texts := testenv.OpenSearch(b), sciFactTexts(b)
	index := plainIndex(b, e, "shared", texts)
	sidecars := []*testenv.Sidecar{e.Serve(b, "SPLADECAR_WORKERS=1"), e.Serve(b, "SPLADECAR_WORKERS=1")}
	e.MustRun(b, "enable", index, "--from", "text")
	e.MustRun(b, "status", index, "--wait")
	first, second := followerCount(b, sidecars[0], "encoded"), followerCount(b, sidecars[1], "encoded")
	b.ReportMetric(100*(first+second-float64(len(texts)))/float64(len(texts)), "%-twice")
	b.ReportMetric(100*first/(first+second), "%-by-first")
}

// BenchmarkBackfillMemory also times status, with the checkpoint and without it.
func BenchmarkBackfillMemory(b *testing.B) {
	for _, documents := range []int{20_000, 200_000} {
		b.Run(strconv.Itoa(documents), func(b *testing.B) {
			e := testenv.OpenSearch(b)
			index := plainIndex(b, e, "memory", shortTexts(b, documents))
			e.MustRun(b, "enable", index, "--from", "text")
			start, process, peak := time.Now(), testenv.Start(b, e.Command(b, "backfill", index)), 0.0
			for ; process.Alive(); time.Sleep(100 * time.Millisecond) {
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID())) // it may just have ended
				peak = max(peak, numberAfter(status, "VmHWM:"))
			}
			b.ReportMetric(float64(documents)/time.Since(start).Seconds(), "docs/s")
			b.ReportMetric(peak/1024, "peak-MB")
			for _, unit := range []string{"status-ms", "status-without-checkpoint-ms"} {
				start := time.Now()
				e.MustRun(b, "status", index)
				b.ReportMetric(float64(time.Since(start).Milliseconds()), unit)
				e.Do(b, http.MethodDelete, "/"+testenv.StateIndex(b)+"?ignore_unavailable=true", nil)
			}
		})
	}
}

// BenchmarkFollowLatency times a direct write until a search by meaning finds it. An index that nobody has searched
// for a while stops refreshing, which is the slow case.
func BenchmarkFollowLatency(b *testing.B) {
	for name, idleAfter := range map[string]time.Duration{"searched": time.Hour, "search-idle": 1500 * time.Millisecond} {
		b.Run(name, func(b *testing.B) {
			e := testenv.OpenSearch(b)
			index := plainIndex(b, e, "latency", shortTexts(b, 500))
			e.Do(b, http.MethodPut, "/"+index+"/_settings", fmt.Sprintf(`{"search.idle.after":"%dms"}`, idleAfter.Milliseconds()))
			e.MustRun(b, "enable", index, "--from", "text")
			proxy := sidecarClient(b, e.Serve(b))
			e.MustRun(b, "status", index, "--wait")
			var seconds []float64
			for i := range 8 {
				// The pauses differ, so that the writes fall on all parts of a refresh interval.
				time.Sleep(idleAfter%time.Hour*2 + time.Duration(i)*125*time.Millisecond)
				id, start := fmt.Sprint("new", i), time.Now()
				e.Do(b, http.MethodPut, "/"+index+"/_doc/"+id, `{"text":"cardiac arrest in young athletes"}`)
				testenv.Eventually(b, "the write has weights", func() bool {
					return bytes.Contains(e.Do(b, http.MethodGet, "/"+index+"/_source/"+id, nil), []byte("splade"))
				})
				testenv.Eventually(b, "the write is found", func() bool {
					reply, _ := proxy.Do(b.Context(), http.MethodPost, "/"+index+"/_search", `{"query":{"match":{"splade":"cardiac arrest in athletes"}}}`)
					return bytes.Contains(reply, []byte(`"`+id+`"`))
				})
				seconds = append(seconds, time.Since(start).Seconds())
			}
			b.ReportMetric(slices.Min(seconds), "least-s")
			b.ReportMetric(slices.Max(seconds), "most-s")
		})
	}
}

// BenchmarkBulkOverBudget sends far more than the model can encode within the budget of 2 s.
func BenchmarkBulkOverBudget(b *testing.B) {
	e, bulk := testenv.OpenSearch(b), textBulk(shortTexts(b, 5000), 0)
	index, plain := plainIndex(b, e, "budget", nil), plainIndex(b, e, "plain", nil)
	model := testenv.Model(b, "distil")
	e.MustRun(b, "enable", index, "--from", "text", "--model", model)
	sidecar := e.Serve(b, "SPLADECAR_MODEL="+model)
	send := func(client *cluster.Client, index, unit string) (start time.Time) {
		start = time.Now()
		if reply, err := client.Do(b.Context(), http.MethodPost, "/"+index+"/_bulk", bulk); err != nil || !bytes.Contains(reply, []byte(`"errors":false`)) {
			b.Fatalf("the bulk failed: %v", err)
		}
		b.ReportMetric(time.Since(start).Seconds(), unit)
		return start
	}
	send(e.Client, plain, "engine-s")
	start := send(sidecarClient(b, sidecar), index, "answered-s")
	if status := e.MustRun(b, "status", index, "--wait", "--json"); !strings.Contains(status, `"current":5000,`) {
		b.Fatal(status)
	}
	b.ReportMetric(time.Since(start).Seconds(), "all-current-s")
	b.ReportMetric(followerCount(b, sidecar, "rewritten"), "left-to-follower")
}

// plainIndex returns a one-shard index that holds the texts and is not enabled.
func plainIndex(b *testing.B, e *testenv.Engine, name string, texts []string) string {
	b.Helper()
	index := e.Index(b, name)
	e.Do(b, http.MethodPut, "/"+index, `{"settings":{"number_of_replicas":0},"mappings":{"properties":{"text":{"type":"text"}}}}`)
	for first := 0; first < len(texts); first += 5000 {
		e.Do(b, http.MethodPost, "/"+index+"/_bulk?filter_path=errors", textBulk(texts[first:min(len(texts), first+5000)], first))
	}
	e.Do(b, http.MethodPost, "/"+index+"/_refresh", nil)
	return index
}

func textBulk(texts []string, firstID int) (bulk []byte) {
	for i, text := range texts {
		bulk = fmt.Appendf(bulk, `{"index":{"_id":"%d"}}`+"\n"+`{"text":%s}`+"\n", firstID+i, jsonedit.AppendString(nil, text))
	}
	return bulk
}

// shortTexts returns runs of eight words from SciFact, each with a number so that no two are alike.
func shortTexts(b *testing.B, n int) []string {
	b.Helper()
	words, texts := strings.Fields(strings.Join(sciFactTexts(b), " ")), make([]string, n)
	for i := range texts {
		first := i * 5 % (len(words) - 8)
		texts[i] = fmt.Sprint(strings.Join(words[first:first+8], " "), " ", i)
	}
	return texts
}

func sidecarClient(b *testing.B, sidecar *testenv.Sidecar) *cluster.Client {
	b.Helper()
	client, err := cluster.Connect(b.Context(), cluster.Config{URL: sidecar.URL})
	if err != nil {
		b.Fatal(err)
	}
	return client
}

func followerCount(b *testing.B, sidecar *testenv.Sidecar, counter string) float64 {
	b.Helper()
	reply, err := http.Get(sidecar.URL + "/_spladecar/metrics")
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	metrics, err := io.ReadAll(reply.Body)
	if err != nil {
		b.Fatal(err)
	}
	return numberAfter(metrics, "spladecar_follower_"+counter+"_total")
}

// numberAfter returns the number on the line that starts with label, or 0.
func numberAfter(text []byte, label string) (number float64) {
	if match := regexp.MustCompile(`(?m)^` + label + `\s+(\S+)`).FindSubmatch(text); match != nil {
		number, _ = strconv.ParseFloat(string(match[1]), 64)
	}
	return number
}
