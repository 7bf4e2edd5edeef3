package follow

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/internal/testenv"
)

func TestRewriteChangesNothingButOurField(t *testing.T) {
	// Those marked exact hold something that no pipeline can keep.
	sources := map[string]struct {
		source string
		exact  bool
	}{
		"plain":           {`{"text":"heart attack","n":1,"rest":{"ok":true,"list":[1,2.5,null]}}`, false},
		"a/b +c?é":        {`{"text":"an odd id"}`, false},
		"empty":           {`{}`, false},
		"null":            {`{"text":null}`, false},
		"array":           {`{"text":["river",7,["bank"]]}`, false},
		"unicode":         {`{"text":"caf\u00e9 \u0000 😀 http://x/*y*/"}`, false},
		"long":            {`{"text":"big","rest":{"n":12345678901234567890123}}`, false},
		"pretty":          {"{\n  \"text\": \"whale song\"\r\n}", false},
		"nested":          {`{"text":"parent","kids":[{"name":"a"},{"name":"b"}]}`, false},
		"price":           {`{"price": 1.10, "text":"red shoes"}`, false},
		"exponent":        {`{"text":"tiny","rest":{"a":1e2,"b":0.00001,"c":-0}}`, true},
		"pretty price":    {"{\n  \"price\": 1.10,\n  \"text\": \"blue shoes\"\n}", false},
		"pretty exponent": {"{\n  \"rest\": 1e-05,\n  \"text\": \"green shoes\"\n}", true},
		"long and price":  {`{"text":"big","rest":{"n":12345678901234567890123,"p":[0.50]}}`, false},
		"comment":         {`{/* first */"text":"with a comment" /* last */}`, true},
		"line comments":   {"{\"text\":\"line\" // one\n} // two", true},
		"ingest name":     {`{"text":"clash","_ingest":{"a":1}}`, true},
		"our own name":    {`{"text":"clash","` + versionField + `":"mine"}`, true},
	}
	onEachEngine(t, func(x *fixture) {
		x.create(`,"number_of_shards":2`, `,"price":{"type":"keyword"},"rest":{"enabled":false},"kids":{"type":"nested"}`)
		for id, s := range sources {
			x.do(http.MethodPut, cluster.Path("_doc", id)+"?version=9000000000000000005&version_type=external&routing=r"+strconv.Itoa(len(id)), s.source)
		}
		x.enable(x.index, x.plan())
		x.backfill()
		x.wantStatus(int64(len(sources)), 0, 0)
		for id, s := range sources {
			routing := "r" + strconv.Itoa(len(id))
			d := x.get(id, routing)
			if !d.Found || d.Version != 9000000000000000005 || d.Routing != routing {
				x.Fatalf("%s: found %v, version %d, routing %q", id, d.Found, d.Version, d.Routing)
			}
			rest := x.wantFresh(d.Source, x.field())
			switch {
			case x.engine.Name == "es9": // it writes every source anew when it puts the vectors back
			case s.exact || !x.engine.Pipelines:
				if !bytes.Equal(rest, jsonedit.OneLine([]byte(s.source))) {
					x.Errorf("%s: got %q, want %q", id, rest, s.source)
				}
			case !sameJSON(rest, []byte(s.source)):
				x.Errorf("%s: got %s, want %s", id, rest, s.source)
			}
		}
		for query, want := range map[string]string{
			`{"term":{"price":"1.10"}}`:                                      `"count":2`,
			`{"nested":{"path":"kids","query":{"match":{"kids.name":"b"}}}}`: `"count":1`,
		} {
			if got := x.do(http.MethodPost, "/_count", `{"query":`+query+`}`); !bytes.Contains(got, []byte(want)) {
				x.Errorf("%s: %s", query, got)
			}
		}
	})
}

// Each race happens after the follower's last read of a document and before its write.
func TestRewriteGivesWayToTheApplication(t *testing.T) {
	const theirs = `{"text":"their text","price":2.50}`
	type race struct {
		method, query string
		version       int64 // 0: the document is gone
	}
	races := map[string][]race{
		"index":              {{http.MethodPut, "", 6}},
		"higher":             {{http.MethodPut, "?version=9&version_type=external", 9}},
		"same":               {{http.MethodPut, "?version=5&version_type=external_gte", 5}},
		"delete":             {{http.MethodDelete, "", 0}},
		"delete-same":        {{http.MethodDelete, "?version=5&version_type=external_gte", 0}},
		"delete-create":      {{http.MethodDelete, "", 0}, {http.MethodPut, "", 7}},
		"delete-create-same": {{http.MethodDelete, "?version=5&version_type=external_gte", 0}, {http.MethodPut, "?version=5&version_type=external_gte", 5}},
		"nothing":            nil,
	}
	forms := map[string]string{"piped": `{"text":"our text"}`, "repaired": `{"text":"our text","price":1.10}`, "versioned": `{"text":"our text","price":1e2}`,
		"lines": "{\"text\":\"our text\",\n\"price\":1e2}"}
	onEachEngine(t, func(x *fixture) {
		x.create("", "")
		each := func(visit func(id, source string, steps []race)) {
			for form, source := range forms {
				for name, steps := range races {
					visit(form+"-"+name, source, steps)
				}
			}
		}
		each(func(id, source string, _ []race) {
			x.do(http.MethodPut, "/_doc/"+id+"?version=5&version_type=external", source)
		})
		x.enable(x.index, x.plan())
		var raced sync.Map
		x.setTap(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
			each(func(id, _ string, steps []race) {
				if x.isRewrite(r, body) && bytes.Contains(body, []byte(`"`+id+`"`)) {
					if _, again := raced.LoadOrStore(id, true); !again {
						for _, step := range steps {
							x.do(step.method, "/_doc/"+id+step.query, map[string]any{http.MethodPut: theirs}[step.method])
						}
					}
				}
			})
			return false
		})
		x.backfill()
		each(func(id, source string, steps []race) {
			version := int64(5)
			if len(steps) > 0 {
				source, version = theirs, steps[len(steps)-1].version
			}
			_, ran := raced.Load(id)
			if d := x.get(id, ""); !ran || d.Version != version {
				x.Errorf("%s: raced %v, version %d, want %d", id, ran, d.Version, version)
			} else if d.Found && !x.sameAsRead(x.wantFresh(d.Source, x.field()), source) {
				x.Errorf("%s: got %s, want %s", id, d.Source, source)
			}
			// The application's next version must still be free.
			x.do(http.MethodPut, fmt.Sprintf("/_doc/%s?version=%d&version_type=external", id, max(version, 6)+1), theirs)
		})
	})
}

// sameAsRead is sameJSON that allows for Elasticsearch 9, whose reads print numbers anew.
func (x *fixture) sameAsRead(got []byte, sent string) bool {
	anew := strings.NewReplacer("1.10", "1.1", "2.50", "2.5", "1e2", "100.0")
	return sameJSON(got, []byte(sent)) || x.engine.Name == "es9" && sameJSON(got, []byte(anew.Replace(sent)))
}

func TestPipelineIsUsedWhereTheEngineHasIt(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.must(x.catalog.EnsureState(x.Context()))
		if usable, err := x.follower(Options{}).prober.usable(x.Context()); err != nil || usable[piped] != x.engine.Pipelines || usable[repaired] != x.engine.Pipelines {
			x.Fatalf("usable = %v, %v", usable, err)
		}
	})
}

func TestDeleteThatTheIndexForgetsIsNotRevived(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare(`,"gc_deletes":"0s"`, 0)
	x.do(http.MethodPut, "/_doc/1?version=5&version_type=external", `{"text":"old","price":1e2}`)
	ran := x.beforeFirstRewrite(func() {
		x.do(http.MethodDelete, "/_doc/1?refresh=true", nil)
		x.do(http.MethodPut, "/_doc/1", `{"text":"new"}`)
	})
	x.backfill()
	if d := x.get("1", ""); !ran.Load() || string(x.wantFresh(d.Source, x.field())) != `{"text":"new"}` {
		t.Fatalf("raced %v: %s", ran.Load(), d.Source)
	}
}

func TestExternalWritersLoseNothingDuringBackfill(t *testing.T) {
	const documents, writers = 600, 3
	onEachEngine(t, func(x *fixture) {
		x.create("", "")
		var bulk []byte
		versions, sources := make([]int64, documents), make([]string, documents)
		for i := range documents {
			versions[i], sources[i] = 5, fmt.Sprintf(`{"text":%q}`, sentence(i))
			bulk = fmt.Appendf(bulk, `{"index":{"_id":"%d","version":5,"version_type":"external"}}`+"\n%s\n", i, sources[i])
		}
		x.do(http.MethodPost, "/_bulk", bulk)
		x.enable(x.index, x.plan())

		if x.engine.Pipelines {
			x.forbidVersionedForm()
		}
		var stop atomic.Bool
		var writing sync.WaitGroup
		for writer := range writers {
			writing.Go(func() {
				random := rand.New(rand.NewPCG(2, uint64(writer)))
				for n := 0; n < 60 || !stop.Load(); n++ {
					i := random.IntN(documents/writers)*writers + writer
					kind, step, price := "external", int64(1), ""
					if random.IntN(2) == 0 {
						kind, step = "external_gte", random.Int64N(2)
					}
					if i%2 == 0 && x.engine.Name != "es9" {
						price = `,"price":1.10`
					}
					versions[i], sources[i] = versions[i]+step, fmt.Sprintf(`{"text":%q%s}`, sentence(random.IntN(1e6)), price)
					path := fmt.Sprintf("/%s/_doc/%d?version=%d&version_type=%s", x.index, i, versions[i], kind)
					if _, err := x.engine.Client.Do(x.Context(), http.MethodPut, path, sources[i]); err != nil {
						x.Errorf("a write was refused: %v", err)
					}
				}
			})
		}
		// Without pipelines, the follower waits for such writers to end once it has seen them.
		registry := prometheus.NewRegistry()
		stopFollower := x.run(x.follower(Options{Registerer: registry}))
		testenv.Eventually(x.T, "the follower has been through the index", func() bool {
			time.Sleep(200 * time.Millisecond)
			return metric(x.T, registry, "spladecar_follower_rewritten_total")+metric(x.T, registry, "spladecar_follower_rejected_total") >= documents
		})
		stop.Store(true)
		writing.Wait()
		stopFollower()
		x.backfill()
		for _, d := range x.all(x.index) {
			i, _ := strconv.Atoi(d.ID)
			if rest := x.wantFresh(d.Source, x.field()); !sameJSON(rest, []byte(sources[i])) || d.Version != versions[i] {
				x.Errorf("document %d: version %d, %s; want version %d, %s", i, d.Version, rest, versions[i], sources[i])
			}
		}
		x.wantStatus(documents, 0, 0)
	})
}

// all returns every document behind a name.
func (x *fixture) all(name string) []*document {
	x.Helper()
	body := object{"size": 10000, "version": true}
	if x.engine.Name == "es9" {
		body["_source"] = object{"exclude_vectors": false}
	}
	var reply searchReply
	x.engine.Do(x.T, http.MethodPost, "/"+name+"/_refresh", nil)
	x.engine.JSON(x.T, http.MethodPost, "/"+name+"/_search", body, &reply)
	return reply.Hits.Hits
}

func TestRejectedDocumentBlocksNothing(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.create("", `,"size":{"type":"long","ignore_malformed":true}`)
		x.load(0, 30, sentence)
		x.do(http.MethodPut, "/_doc/bad", `{"text":"once accepted","size":"a secret"}`)
		x.load(30, 60, sentence)
		x.do(http.MethodPut, "/_mapping", `{"properties":{"size":{"type":"long","ignore_malformed":false}}}`)
		x.enable(x.index, x.plan())
		x.backfill()
		x.wantStatus(60, 1, 0)
		rejected := x.status().Indices[0].Rejected
		if len(rejected) != 1 || rejected[0].ID != "bad" || !strings.Contains(rejected[0].Reason, "field [size]") || strings.Contains(rejected[0].Reason, "secret") {
			x.Fatalf("rejected = %+v", rejected)
		}
		x.do(http.MethodPut, "/_doc/bad", `{"text":"mended","size":1}`)
		x.backfill()
		if report := x.status(); !report.Complete() || len(report.Indices[0].Rejected) > 0 {
			x.Fatalf("after mending: %+v", report)
		}
	})
}

func TestOwnDataUnderOurNameIsNeverReplaced(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.do(http.MethodPut, "", `{"mappings":{"dynamic":false,"properties":{"text":{"type":"text"}}}}`)
		own := []string{`{"text":"a","splade":"my notes"}`, `{"text":"b","splade":{"note":{"x":[1]}}}`, `{"text":"c","splade":[{"mine":2}]}`}
		for i, source := range own {
			x.do(http.MethodPut, fmt.Sprint("/_doc/own", i), source)
		}
		x.load(0, 5, sentence)
		x.enable(x.index, x.plan())
		x.backfill()
		if report := x.status(); report.Current != 5 || len(report.Indices[0].Rejected) != len(own) {
			x.Errorf("got %+v", report)
		}
		_, err := x.catalog.Disable(x.Context(), x.index)
		x.must(err)
		x.must(Remove(x.Context(), x.client, x.catalog, x.index))
		for i, source := range own {
			if got := x.get(fmt.Sprint("own", i), "").Source; string(got) != source {
				x.Errorf("%s became %s", source, got)
			}
		}
	})
}

func TestHarmfulIndicesAreRefused(t *testing.T) {
	x := onOpenSearch(t)
	changing := x.engine.Index(t, "changing")
	x.engine.Do(t, http.MethodPut, "/_ingest/pipeline/"+changing, `{"processors":[{"set":{"field":"text","value":"{{text}}!"}}]}`)
	for cause, definition := range map[string]string{
		"off":      `{"mappings":{"_source":{"enabled":false}}}`,
		"filtered": `{"mappings":{"_source":{"excludes":["secret"]}}}`,
		"final":    `{"settings":{"final_pipeline":"` + changing + `"}}`,
	} {
		x.index = x.engine.Index(t, "i"+strconv.Itoa(len(cause)))
		x.do(http.MethodPut, "", definition)
		x.do(http.MethodPut, "/_doc/1?refresh=true", `{"text":"heart","secret":"kept"}`)
		x.enable(x.index, x.plan())
		index, err := x.catalog.WriteIndex(t.Context(), x.index)
		x.must(err)
		for _, err := range []error{Check(t.Context(), x.client, x.catalog, index), x.follower(Options{}).Backfill(t.Context(), x.index)} {
			if !IsBlocked(err) || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), x.index) {
				t.Errorf("%s: err = %v", cause, err)
			}
		}
		if report := x.status(); report.Missing != 1 || len(report.Blocked) != 1 || !strings.Contains(report.Indices[0].Blocked, cause) {
			t.Errorf("%s: status = %+v", cause, report)
		}
		if got := x.do(http.MethodGet, "/_doc/1", nil); !bytes.Contains(got, []byte(`"_seq_no":0`)) {
			t.Errorf("%s: the document was rewritten: %s", cause, got)
		}
	}
}

func TestDefaultPipelineDoesNotRunAgain(t *testing.T) {
	x := onOpenSearch(t)
	x.engine.Do(t, http.MethodPut, "/_ingest/pipeline/"+x.index, `{"processors":[{"set":{"field":"text","value":"{{text}} again"}}]}`)
	x.prepare(`,"default_pipeline":"`+x.index+`"`, 0)
	x.do(http.MethodPut, "/_doc/piped", `{"text":"heart"}`)
	x.do(http.MethodPut, "/_doc/repaired?pipeline=_none", `{"text":"heart again","p":1.10}`)
	x.do(http.MethodPut, "/_doc/versioned?pipeline=_none", `{"text":"heart again","p":1e2}`)
	x.backfill()
	const lines = "{\"text\":\"heart again\",\n\"p\":1e2}"
	x.do(http.MethodPut, "/_settings", `{"gc_deletes":"0s"}`)
	x.do(http.MethodPut, "/_doc/alone?pipeline=_none", lines)
	x.backfill()
	if rest := x.wantFresh(x.get("alone", "").Source, x.field()); string(rest) != lines {
		t.Errorf("the conditional form made %q of %q", rest, lines)
	}
	for _, d := range x.all(x.index) {
		if !bytes.Contains(x.wantFresh(d.Source, x.field()), []byte(`"heart again"`)) {
			t.Errorf("%s: %s", d.ID, d.Source)
		}
	}
}

func TestWriteBlockIsReportedAndOutlasted(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 5)
	x.do(http.MethodPut, "/_settings", `{"blocks.write":true}`)
	if err := x.follower(Options{}).Backfill(t.Context(), x.index); !IsBlocked(err) {
		t.Fatalf("err = %v", err)
	}
	if report := x.status(); report.Missing != 5 || !strings.Contains(report.Indices[0].Blocked, "index.blocks.write") {
		t.Fatalf("status = %+v", report)
	}
	x.run(x.follower(Options{}))
	x.do(http.MethodPut, "/_settings", `{"blocks.write":null}`)
	x.awaitCurrent(5)
	if blocked := x.status().Blocked; len(blocked) > 0 {
		t.Fatalf("still blocked: %v", blocked)
	}
}
