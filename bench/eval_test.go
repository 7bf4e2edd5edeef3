package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/internal/corpus"
	"spladecar/internal/eval"
	"spladecar/internal/testenv"
)

// BenchmarkReadCorpus streams 200,000 short documents from each kind of file.
func BenchmarkReadCorpus(b *testing.B) {
	const documents = 200_000
	texts := shortTexts(b, 1000)
	files := map[string][]byte{"jsonl": nil, "tsv": []byte("_id\ttext\n")}
	for i := range documents {
		files["jsonl"] = fmt.Appendf(files["jsonl"], `{"_id":"%d","text":%s}`+"\n", i, quoted(texts[i%len(texts)]))
		files["tsv"] = fmt.Appendf(files["tsv"], "%d\ton %s\n", i, texts[i%len(texts)])
	}
	for kind, content := range files {
		path := filepath.Join(b.TempDir(), "corpus."+kind)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			b.Fatal(err)
		}
		seconds := quickestOf(3, func() {
			for _, err := range corpus.Records(path) {
				if err != nil {
					b.Fatal(err)
				}
			}
		})
		b.ReportMetric(float64(len(content))/1e6/seconds, kind+"-MB/s")
		b.ReportMetric(documents/seconds, kind+"-docs/s")
	}
}

// BenchmarkEvalAndTune times both commands on SciFact, then measures what tuning buys on a real engine.
func BenchmarkEvalAndTune(b *testing.B) {
	e, collection, folder := testenv.OpenSearch(b), testenv.Data(b, "scifact"), b.TempDir()
	profile := filepath.Join(folder, "tuned.json")
	timed := func(unit string, args ...string) {
		start := time.Now()
		e.MustRun(b, append(args, collection, "--encodings", folder)...)
		b.ReportMetric(time.Since(start).Seconds(), unit)
	}
	timed("s/first-eval", "eval")
	timed("s/next-eval", "eval")
	timed("s/tune", "tune", "--output", profile)

	indices := []*thinnedIndex{{name: "unpruned", flag: "--prune=0"}, {name: "default", flag: "--prune=0.1"}, {name: "tuned", flag: "--tuned=" + profile}}
	for _, index := range indices {
		index.load(b, e, collection)
	}
	// The indices take turns, and each keeps its best median, so that neither warming up nor a slow moment decides.
	for range 5 {
		for _, index := range indices {
			index.search(b, e, collection)
		}
	}
	for _, i := range indices {
		b.Logf("%-8s  %3.0f terms  %5.2f FLOPS  nDCG@10 %.4f  %.1f MB  %.2f ms", i.name, i.splade.Terms, i.splade.FLOPS, i.splade.NDCG, i.megabytes, i.millis)
	}
}

type thinnedIndex struct {
	name, flag, index string
	megabytes, millis float64
	splade            eval.Method
}

func (i *thinnedIndex) load(b *testing.B, e *testenv.Engine, collection string) {
	i.index, i.millis = e.Index(b, i.name), math.Inf(1)
	e.MustRun(b, "enable", i.index, "--from", "title,text", i.flag)
	e.MustRun(b, "load", i.index, filepath.Join(collection, "corpus.jsonl.gz"))
	e.Do(b, "POST", "/"+i.index+"/_forcemerge?max_num_segments=1", nil)
	e.Do(b, "POST", "/"+i.index+"/_refresh", nil)
	segments := e.Do(b, "GET", "/_cat/segments/"+i.index+"?h=searchable,size&bytes=b", nil)
	i.megabytes = numberAfter(segments, "true") / 1e6
}

func (i *thinnedIndex) search(b *testing.B, e *testenv.Engine, collection string) {
	var result eval.Result
	out := e.MustRun(b, "eval", collection, "--index", i.index, "--methods", "splade", "--depth", "10", "--json")
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		b.Fatal(err)
	}
	i.splade = result.Methods[0]
	i.millis = min(i.millis, i.splade.MedianMillis)
}
