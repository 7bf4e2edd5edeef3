package follow

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/prometheus/client_golang/prometheus"

	"spladecar/internal/testenv"
)

func TestHoldsGrowWhileTheWritesGoOn(t *testing.T) {
	now := time.UnixMilli(1800000000000)
	var c contest
	for _, step := range []struct {
		wait  time.Duration
		tried bool
		want  time.Duration
	}{
		{0, false, 5 * time.Second},
		{time.Minute, false, 5 * time.Second},
		{time.Minute, true, 5 * time.Second},
		{4 * time.Second, true, 5 * time.Second},
		{6 * time.Second, true, 20 * time.Second},
		{time.Second, true, 19 * time.Second},
		{time.Minute, false, 5 * time.Second},
		{time.Hour, true, 80 * time.Second},
		{2 * time.Hour, true, 5 * time.Second},
	} {
		now = now.Add(step.wait)
		if c = c.after(now, step.tried); c.left(now) != step.want {
			t.Fatalf("after %v: held for %v, want %v", step.wait, c.left(now), step.want)
		}
	}
	for range 20 {
		now = now.Add(c.left(now))
		c = c.after(now, true)
	}
	if c.left(now) != longestHold || c.left(now.AddDate(-1, 0, 0)) != 0 {
		t.Errorf("held for %v, and by a clock that is a year behind for %v", c.left(now), c.left(now.AddDate(-1, 0, 0)))
	}
}

func TestStoredContest(t *testing.T) {
	stored := strings.TrimSuffix(formatOne, "}") + `,"contest":{"until":1800000020000,"hold":20000}}`
	c, err := parseCheckpoint([]byte(stored))
	if written, _ := json.Marshal(c); err != nil || string(written) != stored || c.Contest.left(time.UnixMilli(1800000001000)) != 19*time.Second {
		t.Fatalf("written again as %s (%v)", written, err)
	}
}

// contestAt has an application replace document 0 at its version, just before the first request to a path.
func (x *fixture) contestAt(source, path string) {
	x.create("", "")
	x.do(http.MethodPut, "/_doc/0?version=5&version_type=external&refresh=true", `{"text":"old","n":1e2}`)
	x.enable(x.index, x.plan())
	var ran atomic.Bool
	x.setTap(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if r.URL.Path == "/"+x.index+path && !ran.Swap(true) {
			x.do(http.MethodPut, "/_doc/0?version=5&version_type=external_gte", source)
		}
		return false
	})
}

func (x *fixture) ledger() *ledger {
	index, err := x.catalog.WriteIndex(x.Context(), x.index)
	x.must(err)
	return newLedger(x.catalog, index)
}

func TestOnlyAChangeAtTheSameVersionStartsAHold(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		source, before string
		want           bool
	}{
		"seen-by-a-read": {`{"text":"new","n":1e2}`, "/_mget", true},
		"seen-by-a-peek": {`{"text":"new","n":1e2}`, "/_bulk", true},
		"replay-read":    {`{"n":1e2, "text":"old"}`, "/_mget", false},
		"replay-peeked":  {`{"n":1e2, "text":"old"}`, "/_bulk", false},
	} {
		t.Run(name, func(t *testing.T) {
			x := onOpenSearch(t)
			x.contestAt(c.source, c.before)
			x.backfill()
			x.wantStatus(1, 0, 0)
			stored, _, err := x.ledger().read(t.Context())
			x.must(err)
			if rest := x.wantFresh(x.get("0", "").Source, x.field()); string(rest) != c.source || (stored.Contest != contest{}) != c.want {
				t.Errorf("got %s and %+v", rest, stored.Contest)
			}
		})
	}
}

func TestHoldStopsOnlyTheRewritesThatCouldLoseAWrite(t *testing.T) {
	onEachEngine(t, func(x *fixture) {
		x.prepare("", 0)
		for id, n := range map[string]string{"plain": "1", "price": "1.10", "exponent": "1e2"} {
			x.do(http.MethodPut, "/_doc/"+id+"?refresh=true", fmt.Sprintf(`{"text":%q,"n":%s}`, id, n))
		}
		setContest := func(to contest) {
			_, err := x.ledger().update(x.Context(), func(c *checkpoint) error {
				c.Contest = to
				return nil
			})
			x.must(err)
		}
		setContest(contest{Hold: time.Hour.Milliseconds(), Until: time.Now().Add(time.Hour).UnixMilli()})
		x.forbidVersionedForm()
		registry := prometheus.NewRegistry()
		x.must(x.follower(Options{Registerer: registry}).Backfill(x.Context(), x.index))
		held := int64(3)
		if x.engine.Pipelines {
			held = 1
		}
		x.wantStatus(3-held, held, 0)
		rejected := x.status().Indices[0].Rejected
		if int64(len(rejected)) != held || !slices.ContainsFunc(rejected, func(r Rejection) bool { return r.ID == "exponent" && r.Reason == heldReason }) {
			x.Errorf("rejected = %+v", rejected)
		}
		if encoded := metric(x.T, registry, "spladecar_follower_encoded_total"); int64(encoded) != 3-held {
			x.Errorf("%v documents were encoded", encoded)
		}

		// A follower that has set documents aside takes them up again by itself.
		registry = prometheus.NewRegistry()
		x.run(x.follower(Options{Registerer: registry}))
		testenv.Eventually(x.T, "documents are set aside", func() bool { return metric(x.T, registry, "spladecar_follower_rejected_total") > 0 })
		x.tap.Store(nil)
		x.ledger().discard(x.Context())
		x.awaitCurrent(3)
	})
}

func TestHoldIsSharedBeforeItsBatchEnds(t *testing.T) {
	x := onOpenSearch(t)
	x.contestAt(`{"text":"new","n":1e2}`, "/_mget")
	race, reads := *x.tap.Load(), atomic.Int64{}
	x.setTap(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		// The batch reads once before it encodes, and once before it writes.
		if r.URL.Path == "/"+x.index+"/_mget" && reads.Add(1) == 2 {
			if stored, _, err := x.ledger().read(t.Context()); err != nil || stored.Contest.Hold == 0 {
				t.Errorf("the checkpoint is %+v (%v)", stored, err)
			}
		}
		return race(w, r, body)
	})
	x.backfill()
	x.wantStatus(1, 0, 0)
}

// The engine runs a bulk's items one by one, and other writes between them.
func TestWriteJustBeforeOurItemIsKept(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 0)
	x.do(http.MethodPut, "/_doc/1?version=5&version_type=external", `{"text":"old","price":1.10}`)
	const theirs = `{"text":"new","price":2.50}`
	var ran atomic.Bool
	x.setTap(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		if !x.isRewrite(r, body) || ran.Swap(true) {
			return false
		}
		var items []any
		for action := range slices.Chunk(slices.Collect(bytes.Lines(body)), 2) {
			if bytes.HasPrefix(action[0], []byte(`{"index"`)) {
				x.do(http.MethodPut, "/_doc/1?version=5&version_type=external_gte", theirs)
			}
			var reply map[string]any
			x.engine.JSON(t, http.MethodPost, r.URL.RequestURI(), slices.Concat(action...), &reply)
			items = append(items, reply["items"].([]any)...)
		}
		x.must(json.MarshalWrite(w, object{"items": items}))
		return true
	})
	x.run(x.follower(Options{}))
	testenv.Eventually(t, "the rewrite is sent", ran.Load)
	x.awaitCurrent(1)
	if d := x.get("1", ""); d.Version != 5 || !sameJSON(x.wantFresh(d.Source, x.field()), []byte(theirs)) {
		t.Fatalf("version %d: %s", d.Version, d.Source)
	}
}
