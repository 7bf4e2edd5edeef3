package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
)

// A soak is mixed traffic on one index while the engine and one of two sidecars are killed again and again.
// The other sidecar lives throughout, so that a leak would show in its memory.
type soak struct {
	engine         *testenv.PrivateEngine
	index          string
	steady, victim *testenv.Sidecar
	env            []string
	// doors are the ways to the index: both sidecars, then the engine itself.
	doors             []caller
	sentences         []string
	searches          atomic.Int64
	kills, restarts   int
	residentMegabytes []int
}

// SOAK sets the length, as in SOAK=10m, and SOAK_SEED the traffic.
func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK"), "8s"))
	check(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	check(t, err)
	s := startSoak(t)

	ctx, stop := context.WithCancel(context.Background())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	writers := make([]*soakWriter, 3)
	for i := range writers {
		writers[i] = newSoakWriter(i, s.index, s.sentences, seed)
		repeat(ctx, &traffic, 60*time.Millisecond, func() { writers[i].write(s.doors) })
	}
	random := rand.New(rand.NewPCG(seed, 100))
	repeat(ctx, &traffic, 60*time.Millisecond, func() { s.search(t, random) })
	repeat(ctx, &traffic, length/100, func() { s.residentMegabytes = append(s.residentMegabytes, memory(s.steady.PID(), "VmRSS")) })
	s.injectFaults(t, length)
	stop()
	traffic.Wait()

	s.checkDocuments(t, writers)
	s.checkMemory(t)
	if s.searches.Load() == 0 {
		t.Error("no search succeeded")
	}
	t.Logf("%v, seed %d: %d engine crashes, %d sidecar kills, %d searches", length, seed, s.restarts, s.kills, s.searches.Load())
}

func startSoak(t *testing.T) *soak {
	// The quick compiler alone halves the time that a start takes.
	s := &soak{engine: testenv.StartEngine(t, "ENGINE_HEAP=512m", "ENGINE_JAVA_OPTS=-XX:TieredStopAtLevel=1")}
	queries, err := corpus.Queries(collectionFile(t, "scifact", "queries"))
	check(t, err)
	for _, query := range queries {
		s.sentences = append(s.sentences, query.Text)
	}
	s.index = s.engine.Index(t, "soak")
	s.engine.Do(t, "PUT", "/"+s.index, `{"settings":{"number_of_shards":2,"number_of_replicas":0},
		"mappings":{"properties":{"key":{"type":"keyword"},"title":{"type":"text"},"text":{"type":"text"}}}}`)
	s.engine.MustRun(t, "enable", s.index, "--from", "title,text")
	// A small cache is full early, after which memory has no reason to grow.
	s.env = []string{"SPLADECAR_CACHE_MB=4", "SPLADECAR_WORKERS=1"}
	s.victim = s.engine.Serve(t, s.env...)
	s.steady = s.engine.Serve(t, s.env...)
	s.doors = []caller{{url: s.steady.URL}, {url: s.victim.URL}, {url: s.engine.URL}}
	return s
}

func repeat(ctx context.Context, group *sync.WaitGroup, pause time.Duration, step func()) {
	group.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			step()
		}
	})
}

// injectFaults kills the victim twice for each crash of the engine, with calm spells between and after.
func (s *soak) injectFaults(t *testing.T, length time.Duration) {
	calm := min(length/4, 15*time.Second)
	for end := time.Now().Add(length); ; {
		time.Sleep(calm)
		switch {
		case s.restarts > 0 && time.Now().After(end):
			return
		case s.kills < 2*(s.restarts+1):
			s.victim.Kill()
			s.victim = s.engine.Serve(t, append(s.env, "SPLADECAR_LISTEN="+strings.TrimPrefix(s.victim.URL, "http://"))...)
			s.kills++
		default:
			s.engine.Restart(t)
			s.restarts++
		}
	}
}

func (s *soak) search(t *testing.T, random *rand.Rand) {
	text := encode(pick(random, s.sentences))
	query := pick(random, []string{`{"match":{"splade":` + text + `}}`, `{"splade":{"query":` + text + `}}`})
	r, err := pick(random, s.doors[:2]).try("POST", "/"+s.index+"/_search", `{"query":`+query+`}`)
	switch {
	case err != nil || r.status >= http.StatusInternalServerError || r.status == http.StatusTooManyRequests:
	case r.status != http.StatusOK || strings.Contains(string(r.body), `"splade"`):
		t.Errorf("search %s: %s", query, r)
	default:
		s.searches.Add(1)
	}
}

// checkDocuments compares the index with what the writers were told, once the follower has caught up.
func (s *soak) checkDocuments(t *testing.T, writers []*soakWriter) {
	s.engine.Do(t, "POST", "/"+s.index+"/_refresh", nil)
	s.engine.MustRun(t, "status", s.index, "--wait", "--timeout", "3m")
	stored, acknowledged, conflicts, inDoubt := s.readAll(t), 0, 0, 0
	documents := len(stored)
	wantCurrent(t, s.engine.Engine, s.index, documents)
	for _, w := range writers {
		acknowledged, conflicts = acknowledged+w.acknowledged, conflicts+w.conflicts
		for key, allowed := range w.outcomes {
			if !slices.Contains(allowed, stored[key]) {
				t.Errorf("%s: stored %+v, want one of %+v", key, stored[key], allowed)
			}
			inDoubt += len(allowed) - 1
			delete(stored, key)
		}
		for _, refusal := range w.refusals {
			t.Errorf("a good write was refused: %s", refusal)
		}
	}
	if len(stored) > 0 || acknowledged == 0 {
		t.Errorf("%d writes acknowledged, and %d documents that nobody wrote", acknowledged, len(stored))
	}
	t.Logf("%d writes acknowledged, %d failed in a fault, %d updates in conflict; %d documents, all current", acknowledged, inDoubt, conflicts, documents)
}

func (s *soak) readAll(t *testing.T) map[string]soakDocument {
	stored := map[string]soakDocument{}
	// A second copy under one key would follow the first, so each page starts at the last key seen.
	ids := map[string]string{}
	for from := ""; ; {
		page := decode[searchReply[soakDocument]](t, s.engine.Do(t, "POST", "/"+s.index+"/_search",
			`{"size":5000,"sort":"key","_source":{"excludes":"splade"},"query":{"range":{"key":{"gte":"`+from+`"}}}}`)).Hits.Hits
		for _, hit := range page {
			if id, seen := ids[hit.Source.Key]; seen && id != hit.ID {
				t.Errorf("%s is stored twice, as %s and %s", hit.Source.Key, id, hit.ID)
			}
			from = hit.Source.Key
			ids[from], stored[from] = hit.ID, hit.Source
		}
		if len(page) < 5000 {
			return stored
		}
	}
}

// checkMemory compares the last quarter of the run with the second; the first is for warming up.
func (s *soak) checkMemory(t *testing.T) {
	if !s.steady.Alive() {
		t.Fatal("the steady sidecar died")
	}
	var medians []int
	for quarter := range slices.Chunk(s.residentMegabytes, (len(s.residentMegabytes)+3)/4) {
		medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
	}
	t.Logf("resident memory by quarter: %v MB", medians)
	if early, late := medians[1], medians[len(medians)-1]; early == 0 || late > early+early/10+16 {
		t.Errorf("resident memory went from %d to %d MB", early, late)
	}
}

// memory returns a line of /proc/PID/status in megabytes, or 0 if the process has gone.
func memory(pid int, name string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), name+":")
	var kilobytes int
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes >> 10
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }
