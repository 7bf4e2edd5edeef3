package bench

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/corpus"
	"spladecar/internal/parity/report"
	"spladecar/internal/testenv"
)

// referenceRates are documents indexed and top-10 queries answered, a second.
type referenceRates struct {
	Documents float64 `json:"documents"`
	Queries   float64 `json:"queries"`
}

// BenchmarkReference times the reference and bm25s on the same texts, both with English stop words and Porter's stemmer.
func BenchmarkReference(b *testing.B) {
	read, err := corpus.Queries(filepath.Join(testenv.Data(b, "scifact"), "queries.jsonl.gz"))
	if err != nil {
		b.Fatal(err)
	}
	var queries []string
	for _, query := range slices.Repeat(read, 3) {
		queries = append(queries, query.Text)
	}
	for name, texts := range map[string]func(*testing.B) []string{"scifact": sciFactTexts, "passages": passageTexts} {
		b.Run(name, func(b *testing.B) {
			documents := texts(b)
			ours := timeReference(documents, queries)
			b.Logf("reference: %.0f documents/s, %.0f queries/s", ours.Documents, ours.Queries)
			var peer referenceRates
			for backend, rates := range timeBM25S(b, documents, queries) {
				b.Logf("bm25s, %s: %.0f documents/s, %.0f queries/s", backend, rates.Documents, rates.Queries)
				peer = referenceRates{max(peer.Documents, rates.Documents), max(peer.Queries, rates.Queries)}
			}
			b.ReportMetric(ours.Documents/peer.Documents, "x-indexing")
			b.ReportMetric(ours.Queries/peer.Queries, "x-queries")
		})
	}
}

// timeReference counts a first pass over the queries as indexing, since that is when a ranker works out
// the term scores that bm25s works out beforehand.
func timeReference(documents, queries []string) referenceRates {
	var ranker *compare.Ranker
	search := func() {
		var workers sync.WaitGroup
		for share := range slices.Chunk(queries, len(queries)/runtime.GOMAXPROCS(0)+1) {
			workers.Go(func() {
				for _, query := range share {
					ranker.Top(ranker.Parse(query), 10)
				}
			})
		}
		workers.Wait()
	}
	indexing := quickestOf(2, func() {
		index := compare.NewIndex(analysis.English)
		for _, text := range documents {
			index.Add(text)
		}
		ranker = index.Ranker(compare.BM25{K1: compare.DefaultK1, B: compare.DefaultB})
		search()
	})
	runtime.GC() // or the garbage of indexing is collected during the searches
	return referenceRates{float64(len(documents)) / indexing, float64(len(queries)) / quickestOf(5, search)}
}

// quickestOf returns the seconds that the quickest of some runs takes.
func quickestOf(runs int, work func()) float64 {
	best := math.Inf(1)
	for range runs {
		start := time.Now()
		work()
		best = min(best, time.Since(start).Seconds())
	}
	return best
}

func timeBM25S(b *testing.B, documents, queries []string) (rates map[string]referenceRates) {
	task, err := json.Marshal(map[string][]string{"documents": documents, "queries": queries})
	path := filepath.Join(b.TempDir(), "task.json")
	if err != nil || os.WriteFile(path, task, 0o600) != nil {
		b.Fatal("cannot write the peer's input: ", err)
	}
	output := testenv.Output(b, exec.Command(testenv.Python(b, "bm25s"), filepath.Join(testenv.Root(), "bench", "peers", "bm25s_speed.py"), path))
	if err := json.Unmarshal([]byte(output), &rates); err != nil {
		b.Fatal(err)
	}
	return rates
}

// BenchmarkParity times the command, with no flags, on 100,000 encoded passages: as loaded, and with deletions.
func BenchmarkParity(b *testing.B) {
	e := testenv.OpenSearch(b)
	index := passageIndex(b, e)
	for _, state := range []string{"clean", "with-deletions"} {
		var found report.Report
		cmd := e.Command(b, "parity", index, "--json")
		seconds := quickestOf(1, func() {
			if err := json.Unmarshal([]byte(testenv.Output(b, cmd)), &found); err != nil {
				b.Fatal(err)
			}
		})
		b.ReportMetric(seconds, "s-"+state)
		b.Logf("%s: %d documents read, %d scores compared, %.1f s of CPU", state, found.Indices[0].Read, found.Indices[0].Scores,
			(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds())
		e.Do(b, "POST", "/"+index+"/_delete_by_query?refresh=true", `{"query":{"match":{"text":"mice"}}}`)
	}
}
