package expand

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

// numbers is a tokenizer whose words are their own ids, and a model that gives each a logit of its id.
// These tests are about order, faults and limits; package onnx tests real models.
type numbers struct {
	gate chan struct{} // if not nil, each run of a document waits for it
	mu   sync.Mutex
	runs []Batch
}

const (
	queryID  = 90 // passes the gate
	faultyID = 91 // fails the run
)

func (*numbers) Tokenize(text string, _ int) (ids []int32) {
	for _, word := range strings.Fields(text) {
		id, _ := strconv.Atoi(word)
		ids = append(ids, int32(id))
	}
	return ids
}

func (n *numbers) Run(b Batch) ([][]Logit, error) {
	n.mu.Lock()
	n.runs = append(n.runs, b)
	n.mu.Unlock()
	if n.gate != nil && b.Windows[0][1] != queryID {
		<-n.gate
	}
	logits := make([][]Logit, len(b.Windows))
	for i, window := range b.Windows {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(window[1 : len(window)-1]))) {
			if id == faultyID {
				return nil, errors.New("out of memory")
			}
			if float32(id) > b.Floor {
				logits[i] = append(logits[i], Logit{id, float32(id)})
			}
		}
	}
	return logits, nil
}

func (*numbers) Spans(string) []Span              { return nil }
func (*numbers) Word(token string) (string, bool) { return token, true }
func (*numbers) Close() error                     { return nil }

// order returns the first token of each run so far.
func (n *numbers) order() (ids []int32) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, b := range n.runs {
		ids = append(ids, b.Windows[0][1])
	}
	return ids
}

// newEncoder has windows of three words that overlap by one.
func newEncoder(t *testing.T, n *numbers, o Options, change ...func(*Parts)) *Encoder {
	t.Helper()
	parts := Parts{
		Info: Info{Name: "numbers", Queries: ModelQueries}, Tokenizer: n, Model: n, First: 0, Last: 1, Special: []int32{0, 1},
		Recipe: Recipe{Model: "n", Activation: SingleLog, Window: 5, Overlap: 1, MaxWindows: 100},
	}
	for id := range 100 {
		parts.Tokens = append(parts.Tokens, strconv.Itoa(id))
	}
	for _, c := range change {
		c(&parts)
	}
	e, err := New(parts, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

var oneWorker = Options{Workers: 1, CacheBytes: -1}

func tokens(v Vector) string {
	var words []string
	for _, term := range v {
		words = append(words, term.Token)
	}
	return strings.Join(words, " ")
}

func encode(t *testing.T, e *Encoder, r Recipe, texts ...string) []Vector {
	t.Helper()
	vectors, err := e.Documents(t.Context(), r, texts)
	if err != nil {
		t.Error(err)
	}
	return vectors
}

func TestConcurrentCallersGetTheirOwnVectorsInOrder(t *testing.T) {
	for _, budget := range []int{0, 16, 64} {
		n := &numbers{}
		e := newEncoder(t, n, Options{Workers: 3, CacheBytes: 4 << 10}, func(p *Parts) { p.BatchTokens = budget })
		var wg sync.WaitGroup
		for seed := range uint64(6) {
			wg.Go(func() {
				r, recipe := rand.New(rand.NewPCG(seed, 0)), e.Recipe()
				recipe.LogitOffset = float32(seed) // callers with unlike floors share runs
				texts, want := make([]string, 700), make([]string, 700)
				for i := range texts {
					var ids []int
					for range r.IntN(12) {
						ids = append(ids, 2+r.IntN(20))
					}
					texts[i] = strings.Trim(fmt.Sprint(ids), "[]")
					slices.SortFunc(ids, func(a, b int) int { return b - a })
					want[i] = strings.Trim(fmt.Sprint(slices.DeleteFunc(slices.Compact(ids), func(id int) bool { return id <= int(seed) })), "[]")
				}
				for i, v := range encode(t, e, recipe, texts...) {
					if v == nil || tokens(v) != want[i] {
						t.Errorf("budget %d: %q gave %v, want %q", budget, texts[i], v, want[i])
						return
					}
				}
			})
		}
		wg.Wait()
		shared := false
		for _, b := range n.runs {
			longest := len(slices.MaxFunc(b.Windows, func(a, b []int32) int { return len(a) - len(b) }))
			if shared = shared || len(b.Windows) > 1; len(b.Windows) > 1 && longest*len(b.Windows) > budget {
				t.Fatalf("budget %d: a run of %d by %d tokens", budget, len(b.Windows), longest)
			}
		}
		if shared != (budget > 0) {
			t.Errorf("budget %d: shared runs = %v", budget, shared)
		}
	}
}

func TestWindowsOverlapAndTheCutIsCounted(t *testing.T) {
	n := &numbers{}
	e := newEncoder(t, n, oneWorker)
	r := e.Recipe()
	r.MaxWindows = 2
	if got := tokens(encode(t, e, r, "2 3 4 5 6")[0]); got != "6 5 4 3 2" || e.Stats().Cut != 0 {
		t.Errorf("a text that just fits gave %q, %+v", got, e.Stats())
	}
	if got := fmt.Sprint(n.runs[0].Windows, n.runs[1].Windows); got != "[[0 2 3 4 1]] [[0 4 5 6 1]]" {
		t.Errorf("windows = %s", got)
	}
	if got := tokens(encode(t, e, r, "2 3 4 5 6 7")[0]); got != "6 5 4 3 2" || e.Stats() != (Stats{Texts: 2, Windows: 4, Cut: 1}) {
		t.Errorf("a longer text gave %q, %+v", got, e.Stats())
	}
	if got := tokens(encode(t, e, r, "2"+strings.Repeat(" ", 400)+"3")[0]); got != "2" || e.Stats().Cut != 2 {
		t.Errorf("a text of padding gave %q, %+v", got, e.Stats())
	}
	if _, err := e.Query(t.Context(), strings.Repeat("2 ", 18)); !errors.Is(err, ErrLongQuery) {
		t.Errorf("a long query gave %v", err)
	}
}

func TestMergedWindowsAreAsLongAsTheLongestOne(t *testing.T) {
	e := newEncoder(t, &numbers{}, oneWorker)
	v := encode(t, e, e.Recipe(), "2 3 4 50 60", "4 50 60")
	if merged, best := v[0], v[1]; tokens(merged) != "60 50 4 3 2" || math.Abs(merged.length()-best.length()) > 1e-5 ||
		math.Abs(float64(merged[0].Weight/merged[4].Weight)-math.Log(61)/math.Log(3)) > 1e-5 || best[0].Weight != float32(math.Log(61)) {
		t.Errorf("merged = %v, best window = %v", merged, best)
	}
}

func TestRecipeShapesTheWeights(t *testing.T) {
	e := newEncoder(t, &numbers{}, Options{})
	r := e.Recipe()
	r.Activation, r.LogitOffset, r.Prune, r.Shifts = DoubleLog, 1, 0.6, []byte{9: 64}
	v := encode(t, e, r, "2 9 8")[0]
	if tokens(v) != "8 9" || v[1].Weight != float32(math.Log1p(math.Log1p(6))) || math.Abs(float64(r.Logit(v[1].Weight))-6) > 1e-5 {
		t.Errorf("got %v", v)
	}
	for _, spoil := range []func(*Recipe){
		func(r *Recipe) { r.Model = "other" }, func(r *Recipe) { r.Activation = "sum" }, func(r *Recipe) { r.Window = 6 },
		func(r *Recipe) { r.Overlap = 3 }, func(r *Recipe) { r.MaxWindows = 0 }, func(r *Recipe) { r.Prune = 2 },
	} {
		r := e.Recipe()
		spoil(&r)
		if _, err := e.Documents(t.Context(), r, []string{"2"}); err == nil {
			t.Errorf("%+v was accepted", r)
		}
	}
	if _, err := (Encoders{e}).For(Recipe{Model: "other"}); err == nil || !strings.Contains(err.Error(), "SPLADECAR_MODEL") {
		t.Errorf("an unknown model gave %v", err)
	}
}

func TestCacheIsByRecipeAndBoundedByBytes(t *testing.T) {
	const bytes = 20 << 10
	e := newEncoder(t, &numbers{}, Options{CacheBytes: bytes})
	other := e.Recipe()
	other.Prune = 0.9
	encode(t, e, e.Recipe(), "2 50", "2 50")
	encode(t, e, e.Recipe(), "2 50")
	if got := tokens(encode(t, e, other, "2 50")[0]); got != "50" || e.Stats() != (Stats{Texts: 2, Windows: 2, CacheHits: 1}) {
		t.Errorf("got %q, %+v", got, e.Stats())
	}
	for i := range 2000 {
		encode(t, e, e.Recipe(), fmt.Sprint(2+i%50, 2+i/50))
	}
	e.cache.entries.CleanUp()
	if n := e.cache.entries.EstimatedSize(); n == 0 || n*entryBytes > bytes {
		t.Errorf("the cache holds %d entries", n)
	}
}

func TestQuerySides(t *testing.T) {
	table := make([]float32, 100)
	table[1], table[3], table[4] = 9, 5, 2
	for kind, want := range map[QueryKind]string{TableQueries: "[{3 3 5} {4 4 2}]", IndexQueries: "[{3 3 1} {4 4 1} {5 5 1}]"} {
		n := &numbers{}
		e := newEncoder(t, n, Options{}, func(p *Parts) { p.Info.Queries, p.QueryWeights = kind, table })
		if v, err := e.Query(t.Context(), "4 3 1 4 5"); fmt.Sprint(v) != want || err != nil || len(n.runs) > 0 {
			t.Errorf("%s: got %v, %v after %d runs, want %s", kind, v, err, len(n.runs), want)
		}
	}
}

// start encodes a text in the background and returns once it is queued or running.
func start(ctx context.Context, e *Encoder, texts ...string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := e.Documents(ctx, e.Recipe(), texts)
		done <- err
	}()
	synctest.Wait()
	return done
}

func TestQueriesThenLiveWritesThenBackgroundByWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &numbers{gate: make(chan struct{})}
		e := newEncoder(t, n, oneWorker)
		background := start(Background(t.Context()), e, "10 10 11 11 11")
		start(t.Context(), e, "20 20 21 21 22 22 22", "30")
		start(t.Context(), e, "40")
		if _, err := e.Query(t.Context(), strconv.Itoa(queryID)); err != nil { // while the only worker is held
			t.Fatal(err)
		}
		close(n.gate)
		<-background
		if got, want := n.order(), []int32{10, queryID, 20, 40, 30, 21, 22, 11}; !slices.Equal(got, want) {
			t.Errorf("order = %v, want %v", got, want)
		}
		if n.runs[0].Alone || n.runs[1].Alone || !n.runs[7].Alone {
			t.Errorf("only the last run had the machine to itself: %+v", n.runs)
		}
	})
}

func TestAGoneCallerGetsWhatIsDoneAndTheRestIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &numbers{gate: make(chan struct{})}
		e := newEncoder(t, n, oneWorker)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			n.gate <- struct{}{}
			synctest.Wait()
			cancel()
		}()
		vectors, err := e.Documents(ctx, e.Recipe(), []string{"2", "3", "4", " "})
		if !errors.Is(err, context.Canceled) || tokens(vectors[0]) != "2" || vectors[1] != nil || vectors[2] != nil || vectors[3] == nil {
			t.Errorf("got %v, %v", vectors, err)
		}
		close(n.gate)
		encode(t, e, e.Recipe(), "5")
		if got := n.order(); !slices.Equal(got, []int32{2, 3, 5}) {
			t.Errorf("runs = %v", got)
		}
	})
}

func TestAFailedRunIsReportedAndNotCached(t *testing.T) {
	e := newEncoder(t, &numbers{}, Options{})
	for range 2 {
		if _, err := e.Documents(t.Context(), e.Recipe(), []string{fmt.Sprint("2 3 4 5 ", faultyID)}); err == nil || !strings.Contains(err.Error(), "out of memory") {
			t.Errorf("got %v", err)
		}
	}
	encode(t, e, e.Recipe(), "2")
}

func TestCloseReleasesWaitingCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &numbers{gate: make(chan struct{})}
		e := newEncoder(t, n, oneWorker)
		waiting := start(t.Context(), e, "2", "3")
		go func() { _ = e.Close() }()
		if err := <-waiting; !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
		synctest.Wait()
		if _, err := e.Query(t.Context(), "2"); !errors.Is(err, ErrClosed) {
			t.Errorf("a later query got %v", err)
		}
		close(n.gate)
	})
}

// The hash is stored in users' documents.
func TestRecipeHashIsStable(t *testing.T) {
	r := Recipe{Model: "0123456789abcdef", Activation: DoubleLog, LogitOffset: 10, Window: 512, Overlap: 64, MaxWindows: 256, Prune: 0.1, Shifts: []byte{1, 2}}
	if got, want := r.Hash(), "6e3263cb1f68"; got != want {
		t.Errorf("hash = %s, want %s", got, want)
	}
}
