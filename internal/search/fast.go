package search

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/maypok86/otter/v2"

	"spladecar/expand"
	"spladecar/internal/query"
	"spladecar/mappings"
)

// A search in two phases finds candidates by the query's heavy terms, then adds the light terms' scores to the best.
const (
	// heavyRatio is the share of the largest weight that makes a term heavy.
	heavyRatio = 0.5
	// rescoreWindow is the number of candidates on each shard. It is the same for every page,
	// so that all pages are cut from one ranking.
	rescoreWindow = 150
	// maxTwoPhaseSize keeps the first pages well inside the window, where the candidates miss next to no hit.
	maxTwoPhaseSize = 20
	// minLightTerms is where a second phase starts to pay.
	minLightTerms = 4
	// manyHits is where the engines stop counting and paging by default. Below it one phase is fast enough.
	manyHits = 10_000
)

// plainMembers are the members of a search that do not mind if a post_filter and a rescorer do part of the query's work.
var plainMembers = []string{
	"query", "size", "from", "track_total_hits", "highlight", "pit", "timeout", "profile", "stats",
	"_source", "fields", "docvalue_fields", "stored_fields", "version", "seq_no_primary_term", "runtime_mappings",
}

func (j *job) isPlain() bool {
	return len(j.clauses) == 1 && j.clauses[0].required &&
		slices.Contains([]string{"_search", "_msearch", "_async_search"}, j.Endpoint) &&
		!slices.ContainsFunc([]string{"scroll", "sort", "explain", "terminate_after", "search_pipeline"}, j.params.Has) &&
		len(j.body.without(plainMembers...)) == 0
}

// speedUp moves work out of a plain search's query, to where the engine does it for few documents.
func (j *job) speedUp() {
	c := j.clauses[0]
	if !j.layout.plain || c.sparse == nil {
		return
	}
	q := *c.sparse
	if j.layout.alone && c.mode == query.Sparse {
		j.body.set("post_filter", stamped(q.field))
		q.guarded = false
	}
	if rescore := q.secondPhase(c.boost); rescore != nil {
		j.body.set("rescore", rescore)
	}
	c.fast = named(boosted(q.over(q.terms[:q.heavy]), c.boost), c.name)
}

// secondPhase returns the rescorer that adds the light terms, or nil if there are none.
func (q sparseQuery) secondPhase(boost float32) dsl {
	if q.heavy == len(q.terms) {
		return nil
	}
	light := boosted(dotProduct(q.field, q.terms[q.heavy:], q.guarded), boost*q.boost)
	return object(pair{"window_size", integer(rescoreWindow)}, pair{"query", object(pair{"rescore_query", light})})
}

// heavyTerms returns how many of the terms find the candidates. That is all of them unless the heavy ones alone
// match more documents than the search counts or can page through, which keeps its total and its pages full.
func (b builder) heavyTerms(ctx context.Context, terms expand.Vector) (int, error) {
	j, c, field := b.job, b.clause, b.target.field
	if !j.layout.plain || c.exact || len(b.target.only) > 0 || b.minRatio() > 0 {
		return len(terms), nil
	}
	heavy := slices.IndexFunc(terms, func(t expand.Term) bool { return t.Weight < heavyRatio*terms[0].Weight })
	size, _ := strconv.Atoi(cmp.Or(j.option("size"), "10"))
	counted, bounded := j.countedHits()
	if heavy < 0 || len(terms)-heavy < minLightTerms || size < 1 || size > maxTwoPhaseSize || !bounded {
		return len(terms), nil
	}
	var enough bool
	var err error
	if j.layout.alone && counted == 0 && c.mode == query.Sparse {
		// With no filter and no total, a large index is assurance enough, and that is known without a call.
		enough, err = j.isLarge(ctx, field)
	} else {
		enough, err = j.exceeds(ctx, filtered(dotProduct(field, terms[:heavy], true), c.within.filters()...), max(counted, manyHits))
	}
	if !enough {
		return len(terms), err
	}
	return heavy, nil
}

// countedHits returns up to how many hits the search counts, and false if it counts all.
func (j *job) countedHits() (int, bool) {
	switch option := j.option("track_total_hits"); {
	case option == "false":
		return 0, true
	case j.params.Has("rest_total_hits_as_int"):
		return 0, false
	default:
		n, err := strconv.ParseInt(cmp.Or(option, strconv.Itoa(manyHits)), 10, 24)
		return max(int(n), 0), err == nil
	}
}

// option reads what may be given in the URL, which wins, or in the body.
func (j *job) option(name string) string { return cmp.Or(j.params.Get(name), j.body.get(name).text()) }

// sizes remembers for a few seconds whether a caller sees many documents behind a name.
// Each answer is kept under a hash of the caller's credentials, so no caller gets another's.
type sizes struct {
	large *otter.Cache[[sha256.Size]byte, bool]
}

func newSizes() sizes {
	return sizes{otter.Must(&otter.Options[[sha256.Size]byte, bool]{
		MaximumSize: 4096, ExpiryCalculator: otter.ExpiryWriting[[sha256.Size]byte, bool](10 * time.Second),
	})}
}

func (j *job) isLarge(ctx context.Context, field *mappings.Field) (bool, error) {
	encoded, h := stamped(field), sha256.New()
	_ = j.Caller.Header().Write(h) // a hash never fails
	_, _ = fmt.Fprintf(h, "%q %q %q %q", j.Index, j.params.Get("routing"), j.body.get("pit").bytes(), encoded)
	key := [sha256.Size]byte(h.Sum(nil))
	if large, known := j.sizes.large.GetIfPresent(key); known {
		return large, nil
	}
	large, err := j.exceeds(ctx, encoded, manyHits)
	if err == nil {
		j.sizes.large.Set(key, large)
	}
	return large, err
}
