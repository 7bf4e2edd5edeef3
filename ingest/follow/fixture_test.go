package follow

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
	"spladecar/mappings"
)

// A fixture is one index on a real engine. Followers reach it through a tap, where a test can watch and interfere.
type fixture struct {
	*testing.T
	engine  *testenv.Engine
	index   string
	client  *cluster.Client
	catalog *catalog.Catalog
	encoder *expand.Encoder
	tap     atomic.Pointer[tap]
}

// A tap sees each request before the engine does, and returns true if it has answered it.
type tap func(w http.ResponseWriter, r *http.Request, body []byte) bool

func onEachEngine(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for _, e := range testenv.Engines(t) {
		t.Run(e.Name, func(t *testing.T) { test(newFixture(t, e)) })
	}
}

func onOpenSearch(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, testenv.OpenSearch(t))
}

func newFixture(t *testing.T, e *testenv.Engine) *fixture {
	x := &fixture{T: t, engine: e, index: e.Index(t, "docs"), encoder: testmodel.Tiny(t)}
	address, err := url.Parse(e.URL)
	x.must(err)
	forward := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(address) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if tap := x.tap.Load(); tap == nil || !(*tap)(w, r, body) {
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	x.client, err = cluster.Connect(t.Context(), cluster.Config{URL: server.URL})
	x.must(err)
	x.catalog = x.newCatalog()
	return x
}

func (x *fixture) newCatalog() *catalog.Catalog {
	return catalog.New(x.client, catalog.Options{Indices: testenv.Prefix(x.T) + "*", StateIndex: testenv.StateIndex(x.T)})
}

func (x *fixture) must(err error) {
	x.Helper()
	if err != nil {
		x.Fatal(err)
	}
}

func (x *fixture) setTap(t tap) { x.tap.Store(&t) }

// isRewrite reports whether a request writes weights to a document of the fixture's index.
func (x *fixture) isRewrite(r *http.Request, body []byte) bool {
	return strings.HasPrefix(r.URL.Path, "/"+x.index+"/") && !strings.HasSuffix(r.URL.Path, "_search") && mappings.MayHoldMap(body)
}

// beforeFirstRewrite runs race between the follower's last read and its write.
func (x *fixture) beforeFirstRewrite(race func()) (ran *atomic.Bool) {
	ran = new(atomic.Bool)
	x.setTap(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if x.isRewrite(r, body) && !ran.Swap(true) {
			race()
		}
		return false
	})
	return ran
}

// do calls the engine directly, with a path below the fixture's index.
func (x *fixture) do(method, path string, body any) []byte {
	x.Helper()
	return x.engine.Do(x.T, method, "/"+x.index+path, body)
}

// create makes the index with a text field "text". Both arguments are further members, each with a comma before it.
func (x *fixture) create(settings, properties string) {
	x.Helper()
	x.do(http.MethodPut, "", `{"settings":{"number_of_replicas":0`+settings+`},"mappings":{"properties":{"text":{"type":"text"}`+properties+`}}}`)
}

func (x *fixture) plan() catalog.Plan {
	plan := catalog.Plan{From: []string{"text"}, Model: "tiny", Recipe: x.encoder.Recipe()}
	if !x.engine.RankFeatures {
		plan.Type = mappings.SparseVector
	}
	return plan
}

func (x *fixture) enable(name string, plan catalog.Plan) {
	x.Helper()
	_, err := x.catalog.Enable(x.Context(), name, plan)
	x.must(err)
}

// prepare is create, then n documents, then enable.
func (x *fixture) prepare(settings string, n int) {
	x.Helper()
	x.create(settings, "")
	x.load(0, n, sentence)
	x.enable(x.index, x.plan())
}

var words = strings.Fields("heart attack cardiac arrest river bank money loan cell protein gene virus fever storm rain engine " +
	"wheel train music piano forest tiger ocean whale bread wheat court judge planet orbit winter snow")

// sentence returns a short text that differs for each n.
func sentence(n int) string {
	return fmt.Sprintf("%s %s %s %d", words[n%len(words)], words[n/3%len(words)], words[n/7%len(words)], n)
}

func (x *fixture) load(from, to int, text func(int) string) {
	x.Helper()
	var bulk []byte
	for i := from; i < to; i++ {
		bulk = fmt.Appendf(bulk, `{"index":{"_id":"%d"}}`+"\n"+`{"text":%q,"n":%[1]d}`+"\n", i, text(i))
	}
	if len(bulk) > 0 && bytes.Contains(x.do(http.MethodPost, "/_bulk?refresh=true&filter_path=errors", bulk), []byte("true")) {
		x.Fatal("the engine refused a document")
	}
}

// follower returns a follower that shares nothing with any other but the cluster and the model.
func (x *fixture) follower(options Options) *Follower {
	if options.Log == nil {
		options.Log = slog.New(slog.NewTextHandler(x.Output(), nil))
	}
	return New(x.client, x.newCatalog(), expand.Encoders{x.encoder}, options)
}

func (x *fixture) backfill() {
	x.Helper()
	x.must(x.follower(Options{}).Backfill(x.Context(), x.index))
}

// run follows until stop is called or the test ends.
func (x *fixture) run(f *Follower) (stop func()) {
	ctx, cancel := context.WithCancel(x.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := f.Run(ctx); err != nil {
			x.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	x.Cleanup(stop)
	return stop
}

func (x *fixture) status() Report {
	x.Helper()
	x.catalog.Forget()
	report, err := Status(x.Context(), x.client, x.catalog, x.index)
	x.must(err)
	return report
}

func (x *fixture) wantStatus(current, missing, stale int64) {
	x.Helper()
	got := x.status().Counts
	if want := (Counts{current + missing + stale, current, missing, stale, got.Lag}); got != want {
		x.Fatalf("status = %+v, want %+v", got, want)
	}
}

func (x *fixture) awaitCurrent(documents int64) {
	x.Helper()
	testenv.Eventually(x.T, "all documents are current", func() bool {
		time.Sleep(150 * time.Millisecond)
		report := x.status()
		return report.Complete() && report.Documents == documents
	})
}

// get returns a document with its exact bytes. Found is false if there is none.
func (x *fixture) get(id, routing string) *document {
	x.Helper()
	query := url.Values{}
	if routing != "" {
		query.Set("routing", routing)
	}
	d := &document{}
	err := x.engine.Client.JSON(x.Context(), http.MethodGet, cluster.Path(x.index, "_doc", id)+"?_source=false&stored_fields=_routing&"+query.Encode(), nil, d)
	if cluster.StatusOf(err) == http.StatusNotFound {
		return d
	}
	x.must(err)
	if x.engine.Name == "es9" {
		query.Set("_source_exclude_vectors", "false")
	}
	d.Source = x.do(http.MethodGet, cluster.Path("_source", id)+"?"+query.Encode(), nil)
	return d
}

// wantFresh checks a source's field against a fresh encoding of its text, and returns the source without the field.
func (x *fixture) wantFresh(source []byte, f mappings.Field) []byte {
	x.Helper()
	object, err := jsonedit.Parse(source)
	x.must(err)
	text := mappings.TextOf(object, f.From)
	vectors, err := x.encoder.Documents(x.Context(), f.Recipe, []string{text})
	x.must(err)
	want := map[string]float32{}
	for _, term := range vectors[0] {
		want[term.Token] = mappings.Stored(term.Weight)
	}
	stored, err := mappings.ReadMap(object.Get(f.Field))
	x.must(err)
	ok := stored.Has(mappings.NewStamp(f.Recipe.Hash(), text)) && len(stored.Terms) == len(want)
	for _, term := range stored.Terms {
		ok = ok && mappings.Stored(term.Weight) == want[term.Token]
	}
	if !ok {
		x.Errorf("the weights are not those of %q: %s", text, source)
	}
	return object.With([]string{f.Field})
}

func (x *fixture) field() mappings.Field {
	return mappings.Field{Field: mappings.DefaultName, From: []string{"text"}, Recipe: x.encoder.Recipe()}
}

// sameJSON reports whether two objects differ only in spaces, escapes and the order of keys.
func sameJSON(a, b []byte) bool {
	plain := func(data []byte) string {
		value := jsontext.Value(bytes.Clone(data))
		if value.Format(jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false)) != nil {
			return string(data)
		}
		return string(value)
	}
	return plain(a) == plain(b)
}

// metric returns the sum of a counter's or gauge's series whose labels include all of values.
func metric(t *testing.T, registry *prometheus.Registry, name string, values ...string) (sum float64) {
	t.Helper()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, series := range family.GetMetric() {
			matched := 0
			for _, label := range series.GetLabel() {
				for _, value := range values {
					if label.GetValue() == value {
						matched++
					}
				}
			}
			if family.GetName() == name && matched == len(values) {
				sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
			}
		}
	}
	return sum
}
