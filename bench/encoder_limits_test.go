package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/internal/testenv"
)

// BenchmarkQueryUnderLoad times queries alone, and while documents keep every worker busy.
func BenchmarkQueryUnderLoad(b *testing.B) {
	folder := testenv.Model(b, "tiny")
	encoder, abstracts := uncachedEncoder(b, folder, "auto"), sciFactTexts(b)
	sidecar := testenv.OpenSearch(b).Serve(b, "SPLADECAR_CACHE_MB=0")
	queries := tenTokenQueries(b, encoder)[:300]
	compare := func(way string, ask func(string), load func(context.Context)) {
		idle := queryTimes(b, queries, 3*time.Millisecond, ask)
		ctx, stop := context.WithCancel(b.Context())
		var loaders sync.WaitGroup
		for range 2 {
			loaders.Go(func() {
				for ctx.Err() == nil {
					load(ctx)
				}
			})
		}
		busy := queryTimes(b, queries, 3*time.Millisecond, ask)
		stop()
		loaders.Wait()
		b.ReportMetric(busy.ms(0.95), way+"-p95-ms")
		b.Logf("%s: p50 and p95 are %.2f and %.2f ms idle, %.2f and %.2f ms under load", way, idle.ms(0.5), idle.ms(0.95), busy.ms(0.5), busy.ms(0.95))
	}
	compare("api", apiQuery(b, encoder), func(ctx context.Context) {
		_, _ = encoder.Documents(expand.Background(ctx), encoder.Recipe(), abstracts) // ends with ctx
	})
	compare("http", httpQuery(b, sidecar), func(context.Context) { postInputs(b, sidecar.URL+"/_spladecar/embed", abstracts[:100]) })
}

// BenchmarkTableQuery times a document-only model's query, on texts that it has not seen.
func BenchmarkTableQuery(b *testing.B) {
	folder := b.TempDir()
	if err := os.CopyFS(folder, os.DirFS(testenv.Model(b, "tiny"))); err != nil {
		b.Fatal(err)
	}
	plain, idf := uncachedEncoder(b, folder, "auto"), map[string]float32{}
	queries := tenTokenQueries(b, plain)
	for _, term := range plain.Tokens(strings.Join(queries, " ")) {
		idf[term.Token] = 1 + float32(term.ID%7)
	}
	if err := os.Rename(jsonFile(b, idf), filepath.Join(folder, "idf.json")); err != nil {
		b.Fatal(err)
	}
	encoder := uncachedEncoder(b, folder, "auto")
	times := queryTimes(b, queries, 0, apiQuery(b, encoder))
	b.ReportMetric(1000*times.ms(0.5), "p50-µs")
	b.ReportMetric(1000*times.ms(0.95), "p95-µs")
	b.ReportMetric(float64(encoder.Stats().Windows), "model-runs")
}

// BenchmarkLongText shows time in proportion to windows, up to the default limit and with that raised.
func BenchmarkLongText(b *testing.B) {
	encoder, text := uncachedEncoder(b, testenv.Model(b, "tiny"), "auto"), strings.Join(sciFactTexts(b), " ")
	for _, c := range [][2]int{{50e3, 256}, {500e3, 256}, {5e6, 256}, {5e6, 4096}} {
		recipe, before := encoder.Recipe(), encoder.Stats()
		recipe.MaxWindows = c[1]
		seconds := quickestOf(1, func() {
			if _, err := encoder.Documents(b.Context(), recipe, []string{text[:c[0]]}); err != nil {
				b.Fatal(err)
			}
		})
		after := encoder.Stats()
		windows := after.Windows - before.Windows
		b.Logf("%7d bytes, limit %4d: %4d windows in %.2f s, %.2f ms each, %d cut", c[0], c[1], windows, seconds, 1000*seconds/float64(windows), after.Cut-before.Cut)
	}
}

// BenchmarkEncoderMemory reports the command's start and peak memory with distil and two workers.
func BenchmarkEncoderMemory(b *testing.B) {
	// Ten thousand abstracts would take minutes. The same 100 come first each time, and set the longest window.
	texts := slices.Concat(sciFactTexts(b)[:100], passageTexts(b)[:9900])
	cache := b.TempDir()
	for i, n := range []int{1, 1, 100, 10_000} {
		cmd := expandCommand(b, testenv.Model(b, "distil"), texts[:n])
		cmd.Env = append(os.Environ(), "SPLADECAR_WORKERS=2", "XDG_CACHE_HOME="+cache)
		var peak int
		seconds := quickestOf(1, func() { peak = peakMegabytes(b, cmd) })
		b.Logf("%5d texts (first start: %v): %.2f s, peak %d MB", n, i == 0, seconds, peak)
	}
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMegabytes watches the process, because the figure that comes with its exit also covers the parent it forked from.
func peakMegabytes(b *testing.B, cmd *exec.Cmd) (peak int) {
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	for ; ; time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		match := highWaterMark.FindSubmatch(status)
		if match == nil {
			break
		}
		kilobytes, _ := strconv.Atoi(string(match[1]))
		peak = kilobytes * 1024 / 1e6
	}
	if err := cmd.Wait(); err != nil {
		b.Fatal(err)
	}
	return peak
}

// BenchmarkPrecisionRanking compares nDCG@10 at auto and at float32, on the collections that are at hand.
func BenchmarkPrecisionRanking(b *testing.B) {
	names := []string{"scifact"}
	if os.Getenv("SPLADECAR_DATA") != "" {
		names = append(names, "cranfield", "med")
	}
	for _, name := range names {
		for _, precision := range []string{"float32", "auto"} {
			cmd := exec.Command(testenv.Binary(b), "eval", testenv.Data(b, name), "--json", "--encodings=", "--methods", "splade",
				"--model", testenv.Model(b, "tiny"), "--precision", precision)
			var result struct {
				Methods []map[string]any `json:"methods"`
			}
			if err := json.Unmarshal([]byte(testenv.Output(b, cmd)), &result); err != nil {
				b.Fatal(err)
			}
			for _, method := range result.Methods {
				b.Logf("%s, %s, %s: nDCG@10 %.4f", name, method["name"], precision, method["ndcg@10"])
			}
		}
	}
}
