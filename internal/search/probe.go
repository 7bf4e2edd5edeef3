package search

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/query"
)

// sharedParams decide which shards and statistics a search sees, so its probes must have them too.
var sharedParams = []string{"routing", "preference", "search_type", "ignore_unavailable", "allow_no_indices", "expand_wildcards"}

// probe runs a search of our own over the documents of the caller's search, with the caller's credentials.
// It is a plain _search, because _msearch takes a further privilege on OpenSearch.
func (j *job) probe(ctx context.Context, filterPath string, reply any, members ...pair) error {
	params := url.Values{"filter_path": {filterPath}}
	for _, name := range sharedParams {
		// On _explain the routing finds one document, whose score must still be the one that a search gives it.
		if j.params.Has(name) && (name != "routing" || j.Endpoint != "_explain") {
			params.Set(name, j.params.Get(name))
		}
	}
	for _, name := range []string{"pit", "runtime_mappings", "derived"} {
		members = append(members, pair{name, j.body.get(name).bytes()})
	}
	return j.Caller.JSON(ctx, http.MethodPost, cluster.Path(j.Index, "_search")+"?"+params.Encode(), object(members...), reply)
}

// bestScore returns the highest score that q gives a document, or 0 if none matches. rescore may be nil.
func (j *job) bestScore(ctx context.Context, q, rescore dsl) (float32, error) {
	j.mu.Lock()
	best, known := j.best[string(q)]
	j.mu.Unlock()
	if known {
		return best, nil
	}
	var reply struct {
		Hits struct {
			Hits [1]struct {
				Score float32 `json:"_score"`
			} `json:"hits"`
		} `json:"hits"`
	}
	err := j.probe(ctx, "hits.hits._score", &reply,
		pair{"size", dsl("1")}, pair{"_source", dsl("false")}, pair{"track_total_hits", dsl("false")}, pair{"query", q}, pair{"rescore", rescore})
	if err != nil {
		return 0, fmt.Errorf("find the best score: %w", err)
	}
	best = reply.Hits.Hits[0].Score
	j.mu.Lock()
	j.best[string(q)] = best
	j.mu.Unlock()
	return best, nil
}

// exceeds reports whether more than n documents match q. The engine stops counting there.
func (j *job) exceeds(ctx context.Context, q dsl, n int) (bool, error) {
	var reply struct {
		Hits struct {
			Total struct {
				Value int `json:"value"`
			} `json:"total"`
		} `json:"hits"`
	}
	err := j.probe(ctx, "hits.total", &reply, pair{"size", dsl("0")}, pair{"track_total_hits", integer(n + 1)}, pair{"query", q})
	if err != nil {
		return false, fmt.Errorf("count documents: %w", err)
	}
	return reply.Hits.Total.Value > n, nil
}

// frequencies counts in the target's indices, for a model that has no query weights of its own.
func (j *job) frequencies(t *target) query.Frequencies {
	return func(ctx context.Context, terms expand.Vector) (int64, []int64, error) {
		// The engine would refuse more. The terms that are left out count as absent.
		counted := terms[:min(len(terms), engineClauses)]
		filters := []pair{{"all", matchAll}}
		for i, clause := range features(t.field, counted, 1) {
			filters = append(filters, pair{strconv.Itoa(i), filtered(clause, t.only...)})
		}
		var reply struct {
			Aggregations map[string]struct {
				Buckets map[string]struct {
					Count int64 `json:"doc_count"`
				} `json:"buckets"`
			} `json:"aggregations"`
		}
		err := j.probe(ctx, "aggregations", &reply,
			pair{"size", dsl("0")}, pair{"track_total_hits", dsl("false")}, pair{"query", filtered(stamped(t.field), t.only...)},
			pair{"aggs", typed("terms", pair{"filters", typed("filters", filters...)})})
		buckets := reply.Aggregations["terms"].Buckets
		holding := make([]int64, len(terms))
		for i := range counted {
			holding[i] = buckets[strconv.Itoa(i)].Count
		}
		return buckets["all"].Count, holding, err
	}
}

// maxIndices is the most indices that visibleIndices lists.
const maxIndices = 10_000

// visibleIndices asks which indices hold documents that this search can reach. It reads one document a shard.
func (j *job) visibleIndices(ctx context.Context) ([]*catalog.Index, error) {
	var reply struct {
		Aggregations map[string]struct {
			Buckets []struct {
				Name string `json:"key"`
			} `json:"buckets"`
		} `json:"aggregations"`
	}
	err := j.probe(ctx, "aggregations", &reply, pair{"size", dsl("0")}, pair{"terminate_after", dsl("1")},
		pair{"aggs", typed("indices", pair{"terms", object(pair{"field", quote("_index")}, pair{"size", integer(maxIndices)})})})
	if err != nil {
		return nil, fmt.Errorf("list the indices of the search: %w", err)
	}
	known, err := j.catalog.Resolve(ctx, j.Index)
	if err != nil {
		return nil, err
	}
	byName := make(map[string]*catalog.Index, len(known))
	for _, index := range known {
		byName[index.Name] = index
	}
	var visible []*catalog.Index
	for _, bucket := range reply.Aggregations["indices"].Buckets {
		if index, ok := byName[bucket.Name]; ok {
			visible = append(visible, index)
			continue
		}
		unlisted, err := j.unlistedIndex(ctx, bucket.Name)
		if err != nil {
			return nil, err
		}
		visible = append(visible, unlisted...)
	}
	return visible, nil
}

// unlistedIndex looks up an index that the search reaches and its expression did not give us:
// a hidden one, one made a moment ago, or one of a remote cluster.
func (j *job) unlistedIndex(ctx context.Context, name string) ([]*catalog.Index, error) {
	if strings.Contains(name, ":") {
		return nil, illegal("a search by meaning cannot reach [%s] on a remote cluster: search it through a sidecar of its own", name)
	}
	indices, err := j.catalog.Resolve(ctx, name)
	if len(indices) == 0 && err == nil {
		j.catalog.Forget()
		return j.catalog.Resolve(ctx, name)
	}
	return indices, err
}
