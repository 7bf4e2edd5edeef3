package follow

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/testenv"
	"spladecar/mappings"
)

// awaitPolls returns once followers have polled n more times.
func (x *fixture) awaitPolls(n int64, watch func(r *http.Request, body []byte)) {
	x.Helper()
	var polls atomic.Int64
	x.setTap(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if strings.Contains(r.URL.Path, "/_stats") {
			polls.Add(1)
		} else if watch != nil {
			watch(r, body)
		}
		return false
	})
	testenv.Eventually(x.T, "the follower has polled", func() bool { return polls.Load() >= n })
	x.tap.Store(nil)
}

// awaitStamped waits without Status, which might refresh.
func (x *fixture) awaitStamped(documents int) {
	x.Helper()
	f := newField(mappings.Field{Field: mappings.DefaultName, Type: x.plan().Type, Recipe: x.encoder.Recipe()})
	testenv.Eventually(x.T, "the weights are searchable", func() bool {
		return bytes.Contains(x.do(http.MethodPost, "/_count", object{"query": f.stamped()}), fmt.Appendf(nil, `"count":%d,`, documents))
	})
}

func TestFollowerTailsWithoutRefreshingAndThenRests(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.prepare(`,"number_of_shards":2`, 20)
		x.setTap(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
			if strings.HasSuffix(r.URL.Path, "_refresh") || r.URL.Query().Has("refresh") {
				x.Errorf("the follower forced a refresh: %s", r.URL)
			}
			return false
		})
		x.run(x.follower(Options{}))
		x.awaitStamped(20)
		x.do(http.MethodDelete, "/_doc/0", nil)
		x.do(http.MethodPut, "/_doc/a", `{"text":"a direct write"}`)
		x.do(http.MethodPut, "/_doc/b", `{"text":"and another"}`)
		x.do(http.MethodDelete, "/_doc/1", nil)
		x.do(http.MethodPut, "/_doc/c", `{"text":"and a third"}`)
		x.awaitStamped(21)
		x.awaitPolls(4, nil)
		x.awaitPolls(8, func(r *http.Request, _ []byte) {
			if strings.HasPrefix(r.URL.Path, "/"+x.index+"/") && !strings.HasSuffix(r.URL.Path, "_search") {
				x.Errorf("an idle follower sent %s %s", r.Method, r.URL)
			}
		})
	})
}

// An operation that is not searchable yet must not be passed over, though a later one is.
func TestCheckpointWaitsForWhatIsNotSearchable(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare(`,"refresh_interval":-1`, 10)
	x.backfill()
	stop := x.run(x.follower(Options{}))
	x.do(http.MethodPost, "/_update/3", `{"doc":{"text":"changed out of sight"}}`)
	x.awaitPolls(8, nil)
	stop()
	x.wantStatus(9, 0, 1)
	x.run(x.follower(Options{}))
	x.awaitCurrent(10)
}

func TestTwoFollowersShareOneShard(t *testing.T) {
	const documents = 1500
	x := onOpenSearch(t)
	x.prepare("", documents)
	var running sync.WaitGroup
	registries := []*prometheus.Registry{prometheus.NewRegistry(), prometheus.NewRegistry()}
	for _, registry := range registries {
		running.Go(func() {
			// The rate leaves the slower starter something to do.
			if err := x.follower(Options{Registerer: registry, Rate: 300}).Backfill(t.Context(), x.index); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	x.wantStatus(documents, 0, 0)
	a, b := metric(t, registries[0], "spladecar_follower_encoded_total"), metric(t, registries[1], "spladecar_follower_encoded_total")
	if a == 0 || b == 0 || a+b > documents*1.02 {
		t.Fatalf("the followers encoded %v and %v of %d documents", a, b, documents)
	}
}

func TestLeaseOfADeadProcessIsTakenOver(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 20)
	index, err := x.catalog.WriteIndex(t.Context(), x.index)
	x.must(err)
	until := time.Now().Add(2 * time.Second)
	_, err = newLedger(x.catalog, index).update(t.Context(), func(c *checkpoint) error {
		c.Leases = []lease{{ID: "dead", Owner: "dead", Until: until.UnixMilli(), Spans: spans{{0, 19}}, Writing: true}}
		return nil
	})
	x.must(err)
	x.beforeFirstRewrite(func() {
		if time.Until(until) > time.Millisecond {
			t.Error("a live lease was ignored")
		}
	})
	x.backfill()
	x.wantStatus(20, 0, 0)
}

func TestNewWritesThenNewestIndexGoFirst(t *testing.T) {
	x := onOpenSearch(t)
	old, recent := x.index+"-old", x.index+"-recent"
	for _, x.index = range []string{old, recent} {
		x.prepare("", 400)
	}
	var first atomic.Value
	x.setTap(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if strings.HasSuffix(r.URL.Path, "_bulk") && mappings.MayHoldMap(body) {
			first.CompareAndSwap(nil, r.URL.Path)
		}
		return false
	})
	x.run(x.follower(Options{Rate: 4}))
	testenv.Eventually(t, "the backfill has begun", func() bool { return first.Load() != nil })
	if first.Load() != "/"+recent+"/_bulk" {
		t.Errorf("the first rewrite went to %s", first.Load())
	}
	x.index = old
	x.do(http.MethodPut, "/_doc/new?refresh=true", `{"text":"a new write"}`)
	testenv.Eventually(t, "the new write has weights", func() bool { return mappings.MayHoldMap(x.get("new", "").Source) })
	if x.index = recent; x.status().Missing == 0 {
		t.Error("the new write waited for the whole backlog")
	}
}

func TestRecreatedAndShrunkIndices(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 30)
	stop := x.run(x.follower(Options{}))
	x.awaitCurrent(30)
	x.do(http.MethodDelete, "", nil)
	x.catalog.Forget()
	x.create(`,"number_of_shards":4`, "")
	x.load(0, 20, func(n int) string { return sentence(n + 100) })
	x.enable(x.index, x.plan())
	x.awaitCurrent(20)
	stop()

	// The shrunk shard has each sequence number up to four times.
	x.load(20, 1300, sentence)
	x.do(http.MethodPut, "/_settings", `{"blocks.write":true}`)
	x.do(http.MethodPost, "/_shrink/"+x.index+"-shrunk?wait_for_active_shards=1", `{"settings":{"index.number_of_shards":1,"index.number_of_replicas":0,"index.blocks.write":null}}`)
	x.index += "-shrunk"
	x.wantStatus(20, 1280, 0)
	x.backfill()
	x.wantStatus(1300, 0, 0)
}

func TestLargeDocumentsAfterSmallOnesAreReadAFewAtATime(t *testing.T) {
	const large, small, largeBytes = 40, 600, 1 << 20
	x := onOpenSearch(t)
	x.create("", `,"blob":{"type":"object","enabled":false}`)
	for i := range large {
		x.do(http.MethodPut, fmt.Sprint("/_doc/large-", i), fmt.Sprintf(`{"text":"attachment","blob":{"data":%q}}`, strings.Repeat("x", largeBytes)))
	}
	x.load(0, small, sentence) // the newest are read first
	x.enable(x.index, x.plan())
	x.setTap(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if n := bytes.Count(body, []byte(`"large-`)); strings.HasSuffix(r.URL.Path, "/_mget") && n*largeBytes > fetchBytes+fetchLimit {
			t.Errorf("%d large documents are held at once", n)
		}
		return false
	})
	x.backfill()
	x.wantStatus(large+small, 0, 0)
}

func TestOverloadIsOutlasted(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 50)
	var calls atomic.Int64
	x.setTap(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		if !x.isRewrite(r, body) {
			return false
		}
		switch calls.Add(1) {
		case 1, 2:
			http.Error(w, `{"error":{"type":"rejected_execution_exception","reason":"busy"}}`, http.StatusTooManyRequests)
		case 3:
			panic(http.ErrAbortHandler)
		case 4:
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		default:
			return false
		}
		return true
	})
	x.backfill()
	x.wantStatus(50, 0, 0)
}

func TestPauseHoldsBackOtherProcesses(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare(`,"refresh_interval":-1`, 200)
	// The pause is asked for while a rewrite is on its way, and must wait for it.
	paused, inFlight := make(chan func(), 1), new(atomic.Bool)
	x.beforeFirstRewrite(func() {
		inFlight.Store(true)
		go func() {
			resume, err := x.follower(Options{}).Pause(t.Context(), x.index)
			if err != nil || inFlight.Load() {
				t.Errorf("the pause did not wait for the rewrite: %v", err)
			}
			paused <- resume
		}()
		time.Sleep(500 * time.Millisecond)
		inFlight.Store(false)
	})
	x.run(x.follower(Options{Rate: 100}))
	resume := <-paused
	x.awaitPolls(3, func(r *http.Request, body []byte) {
		if x.isRewrite(r, body) {
			t.Error("a rewrite was sent during the pause")
		}
	})
	if reply := x.do(http.MethodPost, "/_delete_by_query", `{"query":{"range":{"n":{"gte":100}}}}`); !bytes.Contains(reply, []byte(`"deleted":100,`)) {
		t.Fatalf("delete by query: %s", reply)
	}
	resume()
	x.awaitCurrent(100)
}

func TestByQueryTaskAroundTheProxyIsWaitedFor(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 30)
	x.do(http.MethodPut, "/_alias/"+x.index+"-alias", nil)
	var started struct {
		Task string `json:"task"`
	}
	// Throttled, it takes about three seconds and would conflict with any rewrite.
	x.engine.JSON(t, http.MethodPost, "/"+x.index+"-alias/_update_by_query?wait_for_completion=false&scroll_size=10&requests_per_second=10",
		`{"script":"ctx._source.text += ' more'"}`, &started)
	x.backfill()
	if reply := x.engine.Do(t, http.MethodGet, "/_tasks/"+started.Task+"?wait_for_completion=true", nil); !bytes.Contains(reply, []byte(`"updated":30,`)) {
		t.Fatalf("update by query: %s", reply)
	}
	x.wantStatus(30, 0, 0)
}

func TestRebuiltIndexBorrowsUnchangedTexts(t *testing.T) {
	const documents = 500
	onEachEngine(t, func(x *fixture) {
		alias, blue, green := x.engine.Index(x.T, "live"), x.index+"-blue", x.index+"-green"
		x.index = blue
		x.create("", "")
		x.load(0, documents, sentence)
		x.do(http.MethodPut, "/_alias/"+alias, nil)
		x.enable(alias, x.plan())
		x.backfill()
		x.do(http.MethodPost, "/_update/1?refresh=true", `{"doc":{"text":"its stamp now lies"}}`)

		x.index = green
		x.create("", "")
		x.load(0, documents, func(n int) string { return sentence(n) + map[bool]string{true: " changed"}[n%100 == 0] })
		x.engine.Do(x.T, http.MethodPost, "/_aliases", fmt.Sprintf(`{"actions":[{"remove":{"index":%q,"alias":%q}},{"add":{"index":%q,"alias":%[2]q}}]}`, blue, alias, green))
		x.index = alias
		if report := x.status(); report.Complete() || report.Missing != documents {
			x.Fatalf("before the rule is applied: %+v", report)
		}
		registry := prometheus.NewRegistry()
		x.run(x.follower(Options{Registerer: registry}))
		x.awaitCurrent(documents)
		// Five changed texts, the one whose stamp lies, and that document in the old index.
		encoded := metric(x.T, registry, "spladecar_follower_encoded_total")
		if x.Logf("%v of %d texts were encoded", encoded, documents); encoded > 7 {
			x.Fail()
		}
		for _, d := range x.all(alias) {
			x.wantFresh(d.Source, x.field())
		}
	})
}

func TestOnlyAnAliasMakesAnIndexALender(t *testing.T) {
	x := onOpenSearch(t)
	stem := x.index
	reused := func(name, alias string) float64 {
		x.index = stem + name
		x.prepare("", 10)
		if alias != "" {
			x.do(http.MethodPut, "/_alias/"+stem+alias, nil)
		}
		registry := prometheus.NewRegistry()
		x.must(x.follower(Options{Registerer: registry}).Backfill(t.Context(), x.index))
		return metric(t, registry, "spladecar_follower_reused_total")
	}
	reused("-shop_1", "-shop")
	if n := reused("-other_1", ""); n != 0 {
		t.Errorf("an unrelated index borrowed %v texts", n)
	}
	if n := reused("-shop_2", ""); n != 10 {
		t.Errorf("the index that the alias is about to move to borrowed %v texts", n)
	}
}

func TestDataStreamAcrossRollover(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		if !x.engine.DataStreams {
			return
		}
		x.engine.Do(x.T, http.MethodPut, "/_index_template/"+x.index, `{"index_patterns":["`+x.index+`"],"data_stream":{}}`)
		const source = `{"@timestamp":"2026-01-01T00:00:00Z","text":"disk is full","load":1.10}`
		x.do(http.MethodPost, "/_doc", source)
		x.enable(x.index, x.plan())
		x.run(x.follower(Options{}))
		x.do(http.MethodPost, "/_rollover", nil)
		x.do(http.MethodPost, "/_doc", source)
		x.awaitCurrent(2)
		for _, d := range x.all(x.index) {
			if rest := x.wantFresh(d.Source, x.field()); string(rest) != source {
				x.Errorf("got %s", rest)
			}
		}
	})
}

func TestRecipeChangeThenRemove(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.prepare(`,"number_of_shards":2`, 60)
		x.backfill()
		plan := x.plan()
		plan.Recipe.Prune = 0.3
		x.enable(x.index, plan)
		if report := x.status(); report.Complete() || report.Missing != 60 || report.Indices[0].Replaces != "splade" {
			x.Fatalf("at the start of the change: %+v", report)
		}
		next := mappings.Field{Field: "splade_2", Type: plan.Type, From: plan.From, Recipe: plan.Recipe}
		var switched atomic.Bool
		x.setTap(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
			if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "_mapping") && !switched.Swap(true) {
				if got := x.do(http.MethodPost, "/_count", object{"query": newField(next).stamped()}); !bytes.Contains(got, []byte(`"count":60,`)) {
					x.Errorf("searches were switched to an incomplete field: %s", got)
				}
			}
			return false
		})
		stop := x.run(x.follower(Options{}))
		x.awaitCurrent(60)
		if report := x.status(); !switched.Load() || report.Indices[0].Field != "splade_2" {
			x.Fatalf("at its end: %+v", report)
		}
		x.wantFresh(x.wantFresh(x.get("7", "").Source, next), x.field())

		// The follower runs on, and must not put anything back.
		x.load(60, 100, sentence)
		_, err := x.catalog.Disable(x.Context(), x.index)
		x.must(err)
		x.must(Remove(x.Context(), x.client, x.catalog, x.index))
		stop()
		for _, d := range x.all(x.index) {
			var n int
			_, _ = fmt.Sscan(d.ID, &n)
			if want := fmt.Appendf(nil, `{"text":%q,"n":%d}`, sentence(n), n); !sameJSON(d.Source, want) || d.Version != 1 {
				x.Fatalf("after Remove: version %d, %s", d.Version, d.Source)
			}
		}
	})
}

func TestRecipeChangeWaitsForRejectedDocuments(t *testing.T) {
	x := onOpenSearch(t)
	x.do(http.MethodPut, "", `{"mappings":{"dynamic":false,"properties":{"text":{"type":"text"}}}}`)
	x.load(0, 20, sentence)
	x.enable(x.index, x.plan())
	x.backfill()
	x.do(http.MethodPut, "/_mapping", `{"dynamic":"strict"}`)
	plan := x.plan()
	plan.Recipe.Prune = 0.3
	x.enable(x.index, plan)
	x.backfill()
	if report := x.status().Indices[0]; report.Replaces != "splade" || len(report.Rejected) == 0 {
		t.Fatalf("searches have moved to a field that no document has: %+v", report)
	}
	x.do(http.MethodPut, "/_mapping", `{"dynamic":false}`)
	x.backfill()
	if report := x.status(); !report.Complete() {
		t.Errorf("once mended: %+v", report)
	}
}

func TestMissingModelIsNamed(t *testing.T) {
	x := onOpenSearch(t)
	x.create("", "")
	x.load(0, 3, sentence)
	x.enable(x.index, catalog.Plan{From: []string{"text"}, Model: "other", Recipe: expand.Recipe{Model: "0123"}})
	if err := x.follower(Options{}).Backfill(t.Context(), x.index); !IsBlocked(err) {
		t.Fatalf("err = %v", err)
	}
	if blocked := x.status().Indices[0].Blocked; !strings.Contains(blocked, "SPLADECAR_MODEL") {
		t.Fatalf("blocked = %q", blocked)
	}
}

func TestBackfillEndsOnABusyIndexThatIsCurrent(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare(`,"refresh_interval":"100ms"`, 20)
	source := fmt.Sprintf(`{"text":"heart","splade":%s}`, x.storedMap("heart"))
	x.setTap(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if strings.Contains(r.URL.Path, "/_stats") { // every poll finds news
			x.do(http.MethodPost, "/_doc", source)
		}
		return false
	})
	x.backfill()
	x.tap.Store(nil)
	if report := x.status(); !report.Complete() {
		t.Fatalf("status = %+v", report)
	}
}
