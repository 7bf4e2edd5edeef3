package bench

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/expand/onnx"
	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
)

// An encoderWorkload is distinct texts that the encoder was not calibrated on.
type encoderWorkload struct {
	Documents map[string][]string `json:"documents"`
	Queries   []string            `json:"queries"`
}

// newEncoderWorkload holds n abstracts, 3n passages and 100 queries of ten tokens.
func newEncoderWorkload(b *testing.B, encoder *expand.Encoder, n int) encoderWorkload {
	abstracts, passages := sciFactTexts(b), passageTexts(b)
	return encoderWorkload{
		Documents: map[string][]string{"abstracts": abstracts[len(abstracts)-n:], "passages": passages[len(passages)-3*n:]},
		Queries:   tenTokenQueries(b, encoder)[:100],
	}
}

func tenTokenQueries(b *testing.B, encoder *expand.Encoder) (texts []string) {
	queries, err := corpus.Queries(filepath.Join(testenv.Data(b, "xquad-en"), "queries.jsonl.gz"))
	if err != nil {
		b.Fatal(err)
	}
	for _, q := range queries {
		if spans := encoder.Spans(q.Text); len(spans) >= 10 && !slices.Contains(texts, q.Text[:spans[9].End]) {
			texts = append(texts, q.Text[:spans[9].End])
		}
	}
	return texts
}

// uncachedEncoder has the default settings but for the cache of vectors.
func uncachedEncoder(b *testing.B, folder, precision string) *expand.Encoder {
	encoder, err := onnx.Open(b.Context(), expand.Options{Model: folder, Precision: precision, CacheBytes: -1})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = encoder.Close() })
	return encoder
}

func encodeUnpruned(b *testing.B, encoder *expand.Encoder, texts []string) []expand.Vector {
	recipe := encoder.Recipe()
	recipe.Prune = 0
	vectors, err := encoder.Documents(b.Context(), recipe, texts)
	if err != nil {
		b.Fatal(err)
	}
	return vectors
}

// BenchmarkEncoder times the Go API, the command and HTTP against each back end of sentence-transformers.
// The peer cuts a text at 512 tokens, while spladecar reads all of it.
func BenchmarkEncoder(b *testing.B) {
	for _, m := range []struct {
		name       string
		peer, ours int // abstracts for each; the peer is slow, and the command must outlast its start
	}{{"tiny", 96, 1500}, {"distil", 48, 300}, {"trained", 48, 300}} {
		b.Run(m.name, func(b *testing.B) {
			folder := testenv.Model(b, m.name)
			encoder := uncachedEncoder(b, folder, "auto")
			work, shared := newEncoderWorkload(b, encoder, m.ours), newEncoderWorkload(b, encoder, m.peer)
			peer := timeEncoderPeers(b, m.name, shared)
			sidecar := testenv.OpenSearch(b).Serve(b, "SPLADECAR_MODEL="+folder, "SPLADECAR_CACHE_MB=0")
			exact := uncachedEncoder(b, folder, "float32")
			for _, kind := range []string{"abstracts", "passages"} {
				same, texts := shared.Documents[kind], work.Documents[kind]
				api := float64(len(same)) / quickestOf(1, func() { encodeUnpruned(b, encoder, same) })
				b.ReportMetric(api/peer.Rates[kind], kind+"-x-peer")
				b.Logf("%s a second: best peer %.1f, Go API %.1f on the same %d (cosine to float32 %.4f); on %d: command %.1f, HTTP %.1f",
					kind, peer.Rates[kind], api, len(same), meanEncodedCosine(b, encoder, exact, same),
					len(texts), commandRate(b, folder, texts), embedRate(b, sidecar, texts[:len(texts)/2]))
			}
			query := queryTimes(b, work.Queries, 0, apiQuery(b, encoder))
			overHTTP := queryTimes(b, work.Queries, 0, httpQuery(b, sidecar))
			b.ReportMetric(peer.QueryMS/query.ms(0.5), "query-x-peer")
			b.Logf("query p50: best peer %.2f ms, Go API %.2f ms, HTTP %.2f ms", peer.QueryMS, query.ms(0.5), overHTTP.ms(0.5))
		})
	}
}

type encoderPeer struct {
	Backend string             `json:"backend"`
	Rates   map[string]float64 `json:"texts_per_second"`
	QueryMS float64            `json:"query_ms"`
}

// timeEncoderPeers logs every back end, and returns the best figure of each kind.
func timeEncoderPeers(b *testing.B, model string, work encoderWorkload) encoderPeer {
	folder := testenv.Model(b, model)
	cmd := exec.Command(testenv.Python(b, "peers"), "peers/encoder_speed.py", folder, jsonFile(b, work), folder+"-exports")
	best := encoderPeer{Rates: map[string]float64{}, QueryMS: 1e9}
	for line := range strings.Lines(testenv.Output(b, cmd)) {
		var p encoderPeer
		if err := json.Unmarshal([]byte(line), &p); err != nil {
			b.Fatalf("%v in %q", err, line)
		}
		b.Logf("%-13s %6.1f abstracts/s %6.1f passages/s, query %.2f ms", p.Backend, p.Rates["abstracts"], p.Rates["passages"], p.QueryMS)
		for kind, rate := range p.Rates {
			best.Rates[kind] = max(best.Rates[kind], rate)
		}
		best.QueryMS = min(best.QueryMS, p.QueryMS)
	}
	return best
}

func jsonFile(b *testing.B, value any) string {
	data, err := json.Marshal(value)
	path := filepath.Join(b.TempDir(), "input.json")
	if err == nil {
		err = os.WriteFile(path, data, 0o644)
	}
	if err != nil {
		b.Fatal(err)
	}
	return path
}

func meanEncodedCosine(b *testing.B, encoder, exact *expand.Encoder, texts []string) (mean float64) {
	want := encodeUnpruned(b, exact, texts)
	for i, got := range encodeUnpruned(b, encoder, texts) {
		mean += got.Cosine(want[i]) / float64(len(texts))
	}
	return mean
}

func expandCommand(b *testing.B, folder string, texts []string) *exec.Cmd {
	records := make([]map[string]string, len(texts))
	for i, text := range texts {
		records[i] = map[string]string{"text": text}
	}
	return exec.Command(testenv.Binary(b), "expand", "--model", folder, "--input", jsonFile(b, records))
}

// commandRate counts the whole process, its start included.
func commandRate(b *testing.B, folder string, texts []string) float64 {
	cmd := expandCommand(b, folder, texts)
	return float64(len(texts)) / quickestOf(1, func() {
		if lines := strings.Count(testenv.Output(b, cmd), "\n"); lines != len(texts) {
			b.Fatalf("%d lines for %d texts", lines, len(texts))
		}
	})
}

func postInputs(b *testing.B, url string, texts []string) {
	body, _ := json.Marshal(map[string][]string{"inputs": texts})
	resp, err := http.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		b.Error(err)
		return
	}
	defer func() { _ = resp.Body.Close() }()
	if reply, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		b.Errorf("%s: %.200s (%v)", resp.Status, reply, err)
	}
}

// embedRate has one client send 50 texts at a time.
func embedRate(b *testing.B, sidecar *testenv.Sidecar, texts []string) float64 {
	return float64(len(texts)) / quickestOf(1, func() {
		for batch := range slices.Chunk(texts, 50) {
			postInputs(b, sidecar.URL+"/_spladecar/embed", batch)
		}
	})
}

func apiQuery(b *testing.B, encoder *expand.Encoder) func(string) {
	return func(text string) {
		if v, err := encoder.Query(b.Context(), text); err != nil || len(v) == 0 {
			b.Fatalf("%q: %v, %v", text, v, err)
		}
	}
}

func httpQuery(b *testing.B, sidecar *testenv.Sidecar) func(string) {
	return func(text string) { postInputs(b, sidecar.URL+"/_spladecar/embed_query", []string{text}) }
}

type sortedTimes []time.Duration

func (t sortedTimes) ms(quantile float64) float64 {
	return t[int(quantile*float64(len(t)-1))].Seconds() * 1000
}

func queryTimes(b *testing.B, queries []string, gap time.Duration, ask func(string)) (times sortedTimes) {
	b.Helper()
	for _, text := range queries {
		time.Sleep(gap)
		began := time.Now()
		ask(text)
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times
}
