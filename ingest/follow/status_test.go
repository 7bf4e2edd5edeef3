package follow

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// storedMap returns the field's value for a text.
func (x *fixture) storedMap(text string) []byte {
	x.Helper()
	vectors, err := x.encoder.Documents(x.Context(), x.encoder.Recipe(), []string{text})
	x.must(err)
	return mappings.AppendMap(nil, vectors[0], mappings.NewStamp(x.encoder.Recipe().Hash(), text))
}

func TestStampsThatLie(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		put := func(id, text string, weights []byte) {
			x.do(http.MethodPut, "/_doc/"+id, fmt.Sprintf(`{"text":%q,"splade":%s}`, text, weights))
		}
		x.do(http.MethodPut, "", `{"mappings":{"dynamic":false,"properties":{"text":{"type":"text"}}}}`)
		put("unsearchable", "river", x.storedMap("river"))
		x.enable(x.index, x.plan())
		stamp := mappings.NewStamp(x.encoder.Recipe().Hash(), "heart")
		put("right", "heart", x.storedMap("heart"))
		put("blank", " ", x.storedMap(" "))
		put("other-text", "whale", x.storedMap("heart"))
		put("no-terms", "heart", mappings.AppendMap(nil, nil, stamp))
		put("no-guard", "heart", bytes.Replace(x.storedMap("heart"), []byte(`"\f":1,`), nil, 1))
		put("other-recipe", "heart", bytes.Replace(x.storedMap("heart"), []byte(stamp.RecipeKey()), []byte("@0123"), 1))
		put("merged", "heart", x.storedMap("heart"))
		x.do(http.MethodPost, "/_update/merged", fmt.Sprintf(`{"doc":{"text":"storm","splade":%s}}`, x.storedMap("storm")))
		put("cleared", "heart", []byte("[]"))
		before := x.get("right", "").SeqNo

		x.wantStatus(2, 2, 5) // no follower has run, and nothing has been refreshed
		x.backfill()
		x.wantStatus(9, 0, 0)
		for _, d := range x.all(x.index) {
			x.wantFresh(d.Source, x.field())
		}
		if x.get("right", "").SeqNo != before {
			x.Error("a current document was rewritten")
		}
	})
}

func TestStatusSeesWhatCameAfterADeadFollower(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.prepare(`,"number_of_shards":2,"refresh_interval":-1`, 40)
		x.wantStatus(0, 40, 0)
		x.backfill()
		x.wantStatus(40, 0, 0)
		x.do(http.MethodPost, "/_update/1", `{"doc":{"text":"another text"}}`)
		x.wantStatus(39, 0, 1)
		x.do(http.MethodPost, "/_update/2", `{"doc":{"n":7}}`)
		x.do(http.MethodPut, "/_doc/3", `{"text":"replaced"}`)
		x.do(http.MethodDelete, "/_doc/4", nil)
		x.wantStatus(37, 1, 1)
		if lag := x.status().Lag; lag < 2 || lag > 4 {
			x.Errorf("lag = %d after 4 operations", lag)
		}

		registry := prometheus.NewRegistry()
		x.follower(Options{Registerer: registry})
		for state, want := range map[string]float64{"current": 37, "missing": 1, "stale": 1} {
			if got := metric(x.T, registry, "spladecar_documents", x.index, state); got != want {
				x.Errorf("the metric counts %v %s documents, want %v", got, state, want)
			}
		}
	})
}

// A caught-up index costs status, and a follower that starts again, no document read and no refresh.
func TestCaughtUpIndexIsNotReadAgain(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 300)
	x.backfill()
	var reads, refreshes atomic.Int64
	x.setTap(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if strings.HasSuffix(r.URL.Path, "_mget") || bytes.Contains(body, []byte(`"seq_no_primary_term"`)) {
			reads.Add(1)
		}
		if strings.HasSuffix(r.URL.Path, "_refresh") {
			refreshes.Add(1)
		}
		return false
	})
	x.wantStatus(300, 0, 0)
	if refreshes.Load() > 0 {
		t.Error("status refreshed the index")
	}
	if x.backfill(); reads.Load() > 0 {
		t.Errorf("documents were read %d times", reads.Load())
	}
}

func TestStatusOfWhatIsNotEnabled(t *testing.T) {
	x := onOpenSearch(t)
	x.create("", "")
	for name, want := range map[string]string{x.index: "is not enabled", x.index + "-typo": "no such index"} {
		if _, err := Status(t.Context(), x.client, x.catalog, name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: err = %v, want %q", name, err, want)
		}
	}
	x.enable(x.index, x.plan())
	x.do(http.MethodPost, "/_close", nil)
	x.catalog.Forget()
	if report, err := Status(t.Context(), x.client, x.catalog, x.index); err == nil && (report.Complete() || len(report.Blocked) != 1) {
		t.Errorf("a closed index: %+v", report)
	}
}

func TestStatusOfAnAliasLeavesNoMemberOut(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 3)
	x.backfill()
	alias := x.index + "-alias"
	x.do(http.MethodPut, "/_alias/"+alias, nil)
	x.do(http.MethodPut, "-next", `{"aliases":{"`+alias+`":{}}}`)
	wantBlocked := func(why string) {
		t.Helper()
		x.catalog.Forget()
		report, err := Status(t.Context(), x.client, x.catalog, alias)
		if err != nil || report.Complete() || !strings.Contains(report.Indices[1].Blocked, why) {
			t.Errorf("got %+v, %v; want %q", report, err, why)
		}
	}
	wantBlocked("it is not enabled")

	x.do(http.MethodDelete, "-next", nil)
	x.enable(alias, x.plan())
	x.do(http.MethodPut, "-next", `{"aliases":{"`+alias+`":{}},"mappings":{"properties":{"body":{"type":"text"},"text":{"type":"alias","path":"body"}}}}`)
	x.catalog.Forget()
	x.must(x.follower(Options{}).Backfill(t.Context(), alias))
	wantBlocked(`"text" is an alias`)
}

func TestWhere(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.create("", "")
		x.load(0, 20, sentence)
		plan := x.plan()
		plan.Where = []byte(`{"range":{"n":{"lt":10}}}`)
		x.enable(x.index, plan)
		x.wantStatus(0, 10, 0)
		x.backfill()
		x.wantStatus(10, 0, 0)
		if x.get("15", "").SeqNo != 15 {
			x.Error("a document outside Where was rewritten")
		}

		x.do(http.MethodPost, "/_update/3", `{"doc":{"n":30,"text":"no longer wanted"}}`)
		x.do(http.MethodPost, "/_update/15", `{"doc":{"n":5}}`)
		x.wantStatus(9, 1, 1)
		x.backfill()
		x.wantStatus(10, 0, 0)
		x.wantFresh(x.get("15", "").Source, x.field())
		if left := x.get("3", "").Source; !sameJSON(left, []byte(`{"n":30,"text":"no longer wanted"}`)) {
			x.Errorf("a document that stopped matching is now %s", left)
		}
	})
}

func TestDocumentThatComesToMatchWhereUnwritten(t *testing.T) {
	x := onOpenSearch(t)
	x.create("", "")
	x.load(0, 10, sentence)
	list := x.engine.Index(t, "list")
	x.engine.Do(t, http.MethodPut, "/"+list+"/_doc/1", `{"wanted":[1]}`)
	plan := x.plan()
	plan.Where = fmt.Appendf(nil, `{"terms":{"n":{"index":%s,"id":"1","path":"wanted"}}}`, jsonedit.AppendString(nil, list))
	x.enable(x.index, plan)
	x.backfill()
	x.engine.Do(t, http.MethodPut, "/"+list+"/_doc/1", `{"wanted":[1,4,8]}`)
	x.wantStatus(1, 2, 0)
	x.backfill()
	x.wantStatus(3, 0, 0)
}
