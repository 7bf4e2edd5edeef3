package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
)

// BenchmarkTenfold times the commands and routes on n short documents and on ten times as many.
// A ratio much above ten shows work that grows faster than its input.
func BenchmarkTenfold(b *testing.B) {
	engine := testenv.OpenSearch(b)
	sidecar := &route{name: "spladecar", url: engine.Serve(b, "SPLADECAR_FOLLOW=false", "SPLADECAR_ENCODE_BUDGET=1m", "SPLADECAR_CACHE_MB=0").URL}
	timeEverything(b, engine, sidecar, 999) // warms the engine up
	small, large := timeEverything(b, engine, sidecar, 1000), timeEverything(b, engine, sidecar, 10_000)
	for i, step := range small {
		fmt.Printf("%-30s %7.3f s %7.3f s  x%.1f\n", step.name, step.seconds, large[i].seconds, large[i].seconds/step.seconds)
	}
}

type timedStep struct {
	name    string
	seconds float64
}

func timeEverything(b *testing.B, engine *testenv.Engine, sidecar *route, n int) (steps []timedStep) {
	questions, err := corpus.Queries(filepath.Join(testenv.Data(b, "xquad-en"), "queries.jsonl.gz"))
	if err != nil {
		b.Fatal(err)
	}
	// each joins count copies of a format, whose arguments are a serial number and a text that no other copy has.
	each := func(count int, format, separator string) string {
		parts := make([]string, count)
		for i := range parts {
			parts[i] = fmt.Sprintf(format, i, fmt.Sprint(questions[i%len(questions)].Text, " ", i))
		}
		return strings.Join(parts, separator)
	}
	timed := func(name string, work func()) {
		start := time.Now()
		work()
		steps = append(steps, timedStep{name, time.Since(start).Seconds()})
	}
	run := func(name string, args ...string) { timed(name, func() { engine.MustRun(b, args...) }) }
	post := func(name, path, body string) { timed(name, func() { sidecar.post(b, path, []byte(body)) }) }

	loaded, filled := engine.Index(b, fmt.Sprint("loaded-", n)), engine.Index(b, fmt.Sprint("filled-", n))
	file := filepath.Join(b.TempDir(), "documents.jsonl")
	if err := os.WriteFile(file, []byte(each(n, `{"_id":"%d","text":%q}`, "\n")), 0o644); err != nil {
		b.Fatal(err)
	}
	bulk := each(n, "{\"index\":{\"_id\":\"%d\"}}\n{\"text\":%q}\n", "")
	engine.Do(b, "POST", "/"+filled+"/_bulk?refresh=true", bulk)
	engine.MustRun(b, "enable", loaded, "--from", "text")

	run("expand --input", "expand", "--input", file)
	run("load", "load", loaded, file)
	run("enable", "enable", filled, "--from", "text")
	run("backfill", "backfill", filled)
	run("status", "status", filled)
	run("search", "search", loaded, "who won the game")
	run("parity", "parity", loaded)
	run("disable --remove", "disable", filled, "--remove")
	post("_bulk, n documents", "/"+loaded+"/_bulk?refresh=true", bulk)
	post("_bulk, n updates", "/"+loaded+"/_bulk?refresh=true", each(n, "{\"update\":{\"_id\":\"%d\"}}\n{\"doc\":{\"text\":%q}}\n", ""))
	post("_update, n/2 sentences", "/"+loaded+"/_update/0", `{"doc":{"text":[`+each(n/2, `%[2]q`, ",")+`]}}`)
	post("_search, n hits", "/"+loaded+"/_search", fmt.Sprintf(`{"size":%d,"query":{"match":{"splade":"what is the name"}}}`, n))
	post("_mget, n documents", "/"+loaded+"/_mget", `{"ids":[`+each(n, `"%[1]d"`, ",")+`]}`)
	post("_msearch, n/50 hybrid", "/"+loaded+"/_msearch", each(n/50, "{}\n{\"query\":{\"splade\":{\"query\":%[2]q}}}\n", ""))
	post("embed, n/10 texts", "/_spladecar/embed", `{"inputs":[`+each(n/10, `%[2]q`, ",")+`]}`)
	return steps
}
