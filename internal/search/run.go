package search

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/query"
	"spladecar/mappings"
)

// DSL returns the search for a text, without running it. It does not check that the caller may search the index.
func (s *Searcher) DSL(ctx context.Context, caller *cluster.Client, index, text string, o Options) (*Plan, error) {
	j, err := s.prepare(ctx, caller, index, text, o, true)
	if err != nil {
		return nil, err
	}
	whole := j.body.get("query").render(nil, fullForm)
	return &Plan{Query: whole, Body: j.assemble(), Terms: j.terms, Warnings: j.warnings}, nil
}

// Run searches an index expression for a text.
func (s *Searcher) Run(ctx context.Context, caller *cluster.Client, index, text string, o Options) (*Results, error) {
	j, err := s.prepare(ctx, caller, index, text, o, false)
	if err != nil {
		return nil, err
	}
	var reply searchReply
	// A ranking that lacks a shard must not pass for a whole one.
	path := cluster.Path(index, "_search") + "?allow_partial_search_results=false"
	if err := caller.JSON(ctx, http.MethodPost, path, j.assemble(), &reply); err != nil {
		return nil, fmt.Errorf("search %s: %w", index, err)
	}
	results := &Results{Mode: j.clauses[0].mode, TookMillis: reply.Took, Terms: j.terms, Warnings: j.warnings}
	for _, found := range reply.Hits.Hits {
		hit, err := j.hit(ctx, found)
		if err != nil {
			return nil, err
		}
		results.Hits = append(results.Hits, hit)
	}
	return results, nil
}

// prepare builds the request that a client would send through the proxy, so that both ways give the same hits.
func (s *Searcher) prepare(ctx context.Context, caller *cluster.Client, index, text string, o Options, portable bool) (*job, error) {
	if o.Size < 0 {
		return nil, illegal("the size is %d, and must not be negative", o.Size)
	}
	if o.Filter != nil && (!o.Filter.IsValid() || o.Filter.Kind() != '{') {
		return nil, illegal(`the filter must be a query in JSON, such as {"term":{"year":2020}}`)
	}
	j, err := s.read(ctx, Request{Endpoint: "_search", Index: index, Body: o.request(text), Caller: caller}, nil)
	if err != nil {
		return nil, err
	}
	if j == nil { // the JSON reader gave up
		return nil, illegal("the filter is nested too deep")
	}
	j.listTerms, j.portable = true, portable
	if err := j.build(ctx); err != nil {
		return nil, err
	}
	j.body.set("_source", j.sourceFilter(o))
	return j, nil
}

func (o Options) request(text string) []byte {
	options := []pair{
		{"query", quote(text)}, {"mode", quote(string(cmp.Or(o.Mode, query.Hybrid)))}, {"fields", quoteAll(o.Fields)},
		{"keyword_weight", optional(o.KeywordWeight)}, {"sparse_weight", optional(o.SparseWeight)},
		{"field", when(o.Field != "", quote(o.Field))}, {"min_ratio", when(o.MinRatio != 0, number(o.MinRatio))},
		{"exact", when(o.Exact, dsl("true"))},
	}
	q := typed(clauseName, options...)
	if o.Filter != nil {
		q = filtered(q, o.Filter)
	}
	highlight := object(pair{"pre_tags", list(quote(HighlightStart))}, pair{"post_tags", list(quote(HighlightEnd))},
		pair{"fields", dsl(`{"*":{}}`)}, pair{"number_of_fragments", dsl("2")}, pair{"order", quote("score")})
	return object(pair{"size", integer(cmp.Or(o.Size, 10))}, pair{"track_total_hits", dsl("false")},
		pair{"explain", when(o.Explain, dsl("true"))}, pair{"highlight", when(o.Highlight, highlight)}, pair{"query", q})
}

func when(condition bool, value dsl) dsl {
	if !condition {
		return nil
	}
	return value
}

func optional(n *float32) dsl {
	if n == nil {
		return nil
	}
	return number(*n)
}

// sourceFilter leaves the weights out, since no proxy is there to do it.
func (j *job) sourceFilter(o Options) dsl {
	var owned []string
	for _, index := range j.indices {
		owned = append(owned, index.Owned...)
	}
	slices.Sort(owned)
	switch {
	case o.NoSource:
		return dsl("false")
	case len(owned) == 0:
		return dsl("true")
	}
	return object(pair{"excludes", quoteAll(slices.Compact(owned))})
}

type searchReply struct {
	Took int `json:"took"`
	Hits struct {
		Hits []foundHit `json:"hits"`
	} `json:"hits"`
}

type foundHit struct {
	Index       string              `json:"_index"`
	ID          string              `json:"_id"`
	Score       float32             `json:"_score"`
	Source      jsontext.Value      `json:"_source"`
	Highlight   map[string][]string `json:"highlight"`
	Explanation *explanation        `json:"_explanation"`
}

func (j *job) hit(ctx context.Context, found foundHit) (Hit, error) {
	hit := Hit{Index: found.Index, ID: found.ID, Score: found.Score, Source: found.Source, Highlights: found.Highlight}
	at := slices.IndexFunc(j.indices, func(index *catalog.Index) bool { return index.Name == found.Index })
	if at < 0 {
		return hit, nil // of a remote cluster, or made a moment ago
	}
	field := sparseField(j.indices[at].Spec, j.clauses[0].field)
	if found.Source != nil {
		from, err := j.sourcePaths(ctx, j.indices[at], field)
		if err != nil {
			return hit, err
		}
		if hit.Text, err = mappings.SourceText(found.Source, from); err != nil {
			return hit, fmt.Errorf("hit %q: %w", found.ID, err)
		}
	}
	if found.Explanation != nil {
		hit.Shares = j.shares(found.Explanation, field, hit.Text)
	}
	return hit, nil
}

// sourcePaths returns where a document keeps the text that was searched.
func (j *job) sourcePaths(ctx context.Context, index *catalog.Index, field *mappings.Field) ([]string, error) {
	if field != nil {
		return field.From, nil
	}
	mapping, err := j.catalog.Mapping(ctx, index)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, text := range mapping.TextFields() {
		paths = append(paths, cmp.Or(text.Parent, text.Path))
	}
	return slices.Compact(paths), nil
}
