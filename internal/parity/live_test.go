package parity_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spladecar/internal/parity"
	"spladecar/internal/parity/report"
	"spladecar/internal/testenv"
)

func TestEnabledIndexIsExact(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e *testenv.Engine) {
		found := run(t, e, enabledIndex(t, e), "--draw=10")
		wantExact(t, found, 30, report.BM25, report.Sparse, report.Hybrid, report.Compound, report.Ranking, report.Freshness, report.Encoding)
		if len(found.NotChecked) > 0 {
			t.Errorf("want all checked:\n%s", table(found))
		}
	})
}

func TestWeightsOfTheOtherPrecisionAreClose(t *testing.T) {
	e := testenv.OpenSearch(t)
	index := e.Index(t, "int8")
	e.MustRun(t, "enable", index, "--from", "text")
	e.MustRun(t, "load", index, smallCorpus(t), "--precision=int8")
	found := run(t, e, index, "--draw=3", "--precision=float32")
	if wantOK(t, found); found.Check(report.Encoding).Close == 0 {
		t.Errorf("want close weights:\n%s", table(found))
	}
}

func TestTheProgramWithoutAModel(t *testing.T) {
	e, folder := testenv.OpenSearch(t), filepath.Dir(testenv.Binary(t))
	alone := func(args ...string) *report.Report {
		cmd := exec.Command(filepath.Join(folder, "spladecar-parity"), append(args, "--json", "--draw=10")...)
		cmd.Env = e.Env(t, "SPLADECAR_TOKEN=secret")
		return reportOf(t, testenv.Finish(t, cmd))
	}
	index := enabledIndex(t, e)
	found := alone(index)
	wantExact(t, found, 60, report.BM25, report.Sparse, report.Freshness)
	wantGap(t, found, "--sidecar")
	found = alone("--corpus", smallCorpus(t))
	wantExact(t, found, 60, report.BM25, report.TFIDF, report.Sparse)
	wantGap(t, found, "word counts")

	// The sidecar is also the proxy here, and so hides the weights from all who do not ask.
	sidecar := e.Serve(t, "SPLADECAR_TOKEN=secret", "SPLADECAR_INDICES="+testenv.Prefix(t)+"*,"+parity.TemporaryPrefix+"*")
	wantExact(t, alone(index, "--sidecar", sidecar.URL, "--url", sidecar.URL), 60, report.Sparse, report.Hybrid, report.Freshness, report.Encoding)
	wantExact(t, alone("--corpus", smallCorpus(t), "--sidecar", sidecar.URL, "--url", sidecar.URL), 60, report.BM25, report.TFIDF, report.Sparse)
}

func TestStaleWeightsThatAreRepairedInTimePass(t *testing.T) {
	e := testenv.OpenSearch(t)
	index := enabledIndex(t, e)
	e.Do(t, "POST", "/"+index+"/_update/0?refresh=true", `{"doc":{"text":"new words"}}`)
	url := tampering(t, e, func(r *http.Request, reply []byte) []byte {
		if strings.HasSuffix(r.URL.Path, "_mget") { // the repair comes only after the first look
			_, _ = e.Client.Do(r.Context(), "PUT", "/"+index+"/_doc/0", `{"text":"new words"}`)
		}
		return reply
	})
	found := run(t, e, index, "--url", url, "--no-model", "--draw=3", "--grace", time.Minute.String())
	wantOK(t, found)
	wantGap(t, found, "being rewritten")
}

func TestReportSaysWhereStatisticsCameFrom(t *testing.T) {
	e, options := testenv.OpenSearch(t), quick()
	index := textIndex(t, e, "books", `"number_of_shards":2`, "")
	before := e.Do(t, "GET", "/"+index+"/_stats/indexing,refresh?filter_path=**.index_total,**.delete_total,**.external_total", nil)
	found := check(t, e, index, options)
	wantExact(t, found, 100, report.BM25, report.Compound)
	if ix := found.Indices[0]; ix.Read != 120 || ix.Fields[0].Statistics != report.Recomputed || ix.Fields[0].Tokens != report.Native || ix.Textbook.IDF.Median == 0 {
		t.Errorf("a whole, clean index:\n%s", table(found))
	}
	if after := e.Do(t, "GET", "/"+index+"/_stats/indexing,refresh?filter_path=**.index_total,**.delete_total,**.external_total", nil); string(after) != string(before) {
		t.Errorf("the check wrote to the index: %s, then %s", before, after)
	}

	e.Do(t, "DELETE", "/"+index+"/_doc/7?refresh=true", nil)
	found = check(t, e, index, options)
	if wantExact(t, found, 100, report.BM25); found.Indices[0].Fields[0].Drift == nil || found.Indices[0].Fields[0].Drift.Documents == 0 {
		t.Errorf("with a deletion:\n%s", table(found))
	}

	options.MaxDocs, options.Draw, options.Top = 20, 1, 5
	found = check(t, e, index, options)
	if wantExact(t, found, 1, report.BM25); found.Indices[0].Read > 80 || found.Indices[0].Fields[0].Statistics != report.FromEngine {
		t.Errorf("a sample:\n%s", table(found))
	}
}

func TestWhatIsNotModelledIsNotChecked(t *testing.T) {
	e, options := testenv.OpenSearch(t), quick()
	index := textIndex(t, e, "books", `"analysis":{"filter":{"s":{"type":"synonym_graph","synonyms":["nfl, national football league"]}},
		"analyzer":{"graph":{"tokenizer":"standard","filter":["lowercase","s"]}}}`, "")
	unmodelled := map[string]string{
		"match_phrase queries":      `{"match_phrase":{"body":"the team"}}`,
		"fuzziness in a match":      `{"match":{"body":{"query":"teem","fuzziness":1}}}`,
		"type cross_fields":         `{"multi_match":{"query":"team","type":"cross_fields","fields":["body"]}}`,
		"synonyms of several words": `{"match":{"body":{"query":"nfl","analyzer":"graph"}}}`,
		"not among the mapping":     `{"term":{"_id":"1"}}`,
	}
	for _, query := range unmodelled {
		options.Searches = append(options.Searches, parity.Search{Query: []byte(query)})
	}
	found := check(t, e, index, options)
	for why := range unmodelled {
		wantGap(t, found, why)
	}
	if found.OK || !strings.Contains(found.Verdict(), "no score was compared") {
		t.Errorf("a run that compared nothing must fail:\n%s", table(found))
	}
}

func TestIndicesThatCannotBeChecked(t *testing.T) {
	e := testenv.OpenSearch(t)
	empty, blind := e.Index(t, "empty"), e.Index(t, "blind")
	e.Do(t, "PUT", "/"+empty, nil)
	e.Do(t, "PUT", "/"+blind, `{"mappings":{"_source":{"enabled":false}}}`)
	e.Do(t, "PUT", "/"+blind+"/_doc/1?refresh=true", `{"body":"words"}`)
	if found := check(t, e, empty, quick()); found.OK {
		t.Errorf("an empty index passed:\n%s", table(found))
	}
	wantOK(t, check(t, e, empty+","+textIndex(t, e, "books", "", ""), quick()))
	found := check(t, e, testenv.Prefix(t)+"*", quick())
	if wantGap(t, found, "keeps no _source"); found.OK {
		t.Errorf("an index on which nothing was compared passed:\n%s", table(found))
	}
}

func TestSourcesAsUsersWriteThem(t *testing.T) {
	e := testenv.OpenSearch(t)
	stream := e.Index(t, "logs")
	e.Do(t, "PUT", "/_index_template/"+stream, fmt.Sprintf(`{"index_patterns":[%q],"data_stream":{},
		"template":{"mappings":{"properties":{"body":{"type":"text"},"note":{"type":"text","analyzer":"french"}}}}}`, stream))
	for _, value := range []string{`1.10 /* a comment */`, `[["nested", "arrays"], true, 1e2]`, `"a\u0000b\ud83d\ude00"`, `"` + strings.Repeat("long ", 9000) + `"`} {
		e.Do(t, "POST", "/"+stream+"/_doc?refresh=true", fmt.Sprintf("{\"@timestamp\":1,\n\"body\":%s,\"note\":%[1]s}", value))
	}
	wantExact(t, check(t, e, stream, quick()), 10, report.BM25)
}

func TestBadInputGetsOneLine(t *testing.T) {
	e := testenv.OpenSearch(t)
	index := textIndex(t, e, "books", "", "")
	for want, args := range map[string][]string{
		"name an index":           {},
		"no such index":           {e.Index(t, "absent")},
		"no open index":           {e.Index(t, "absent*")},
		`field "titel"`:           {index, "--fields=titel"},
		"--top from 1":            {index, "--top=0"},
		"needs --baseline":        {index, "--update"},
		"record it with --update": {index, "--baseline", filepath.Join(t.TempDir(), "none.json")},
		"has format 2":            {index, "--baseline", writeFile(t, "new.json", `{"format":2,"indices":[]}`)},
		"not a parity baseline":   {index, "--baseline", writeFile(t, "other.json", `{"name":"x"}`)},
		"line 1: want a search":   {index, "--searches", writeFile(t, "s.jsonl", `{"text":"shoes"}`)},
		"refused search 2":        {index, "--searches", writeFile(t, "s.jsonl", `{"query":{"match":{"body":"a"}}}`+"\n"+`{"query":{"mach":{}}}`)},
		"--sidecar wants a URL":   {index, "--sidecar=localhost:9280"},
		"klingon":                 {"--corpus", smallCorpus(t), "--analyzer=klingon"},
	} {
		result := e.Run(t, append([]string{"parity", "--log-level=warn"}, args...)...)
		if result.Code != 2 || result.Stdout != "" || !strings.Contains(result.Stderr, want) || strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%q: exit status %d, want 2 and one line with %q:\n%s", args, result.Code, want, result.Stderr)
		}
	}
}
