// Package search answers one question: what does the engine have to be asked, for this search by meaning?
// It finds our clauses in a request and writes ordinary DSL in their place.
//
// A request goes through three steps. The walker (walk.go, clause.go, querystring.go) finds the clauses. The builder
// (target.go, build.go, sparse.go, keyword.go, probe.go) gives each its DSL. Then the body is put together (fast.go, assemble.go).
package search

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// A Searcher rewrites and runs searches. It is safe for concurrent use.
type Searcher struct {
	catalog  *catalog.Catalog
	encoders expand.Encoders
	sizes    sizes
}

// New returns a Searcher. With no encoders it can serve only keyword searches.
func New(c *catalog.Catalog, encoders expand.Encoders) *Searcher {
	return &Searcher{catalog: c, encoders: encoders, sizes: newSizes()}
}

// Rewrite returns what to send in place of r, or nil if r holds no clause of ours and must be sent as it is.
func (s *Searcher) Rewrite(ctx context.Context, r Request) (*Rewritten, error) {
	switch r.Endpoint {
	case "_msearch":
		return s.rewriteMulti(ctx, r)
	case "_reindex":
		return s.rewriteReindex(ctx, r)
	}
	params, _ := url.ParseQuery(r.RawQuery) // the engine judges a broken parameter
	j, err := s.read(ctx, r, params)
	if j != nil && err == nil {
		err = j.build(ctx)
	}
	if refusal, ok := errors.AsType[*cluster.Error](err); ok && r.Endpoint == "_validate/query" && refusal.Type == "parsing_exception" {
		// This endpoint answers a faulty query with "valid": false, and so will the engine.
		return &Rewritten{RawQuery: r.RawQuery, Body: r.Body, Warnings: []string{refusal.Reason}}, nil
	}
	if j == nil || err != nil {
		return nil, err
	}
	return &Rewritten{RawQuery: j.RawQuery, Body: j.assemble(), Warnings: j.warnings}, nil
}

// A job is one search that holds clauses of ours.
type job struct {
	*Searcher
	Request
	params  url.Values
	body    *node
	clauses []*clause

	indices  []*catalog.Index
	layout   layout
	warnings []string
	// terms are collected only if listTerms is set.
	terms     []Term
	listTerms bool
	// portable is true for DSL that may be run at any later time, so that it cannot rest on what the index holds now.
	portable bool

	mu sync.Mutex
	// best remembers this job's probes, since frameworks repeat a text in several clauses. No other job sees it.
	best map[string]float32
}

// read finds the clauses of one search. It returns nil if there are none. It spends no model time.
func (s *Searcher) read(ctx context.Context, r Request, params url.Values) (*job, error) {
	if names := s.sparseNames(ctx, r.Index); len(names) > 0 {
		return s.readAs(r, params, names)
	}
	// No index is enabled. The default name still asks for a search by meaning, unless it is an index's own field.
	j, err := s.readAs(r, params, fieldNames{mappings.DefaultName})
	if (j != nil || err != nil) && !s.lacksField(ctx, r.Index, mappings.DefaultName) {
		return s.readAs(r, params, nil)
	}
	return j, err
}

func (s *Searcher) readAs(r Request, params url.Values, names fieldNames) (*job, error) {
	if len(r.Body) == 0 {
		r.Body = []byte(params.Get("source"))
	}
	if !names.mentionedIn(r.Body) && !names.mentionedIn([]byte(params.Get("q"))) && !names.mentionedIn([]byte(params.Get("df"))) {
		return nil, nil
	}
	j := &job{Searcher: s, Request: r, params: maps.Clone(params), body: newTree(r.Body)}
	j.moveParams()
	w := walker{names: names}
	w.search(j.body, j.ranked())
	j.clauses = w.clauses
	switch err := cmp.Or(j.body.tree.err, w.err); {
	case errors.Is(err, errNotJSON), err == nil && len(j.clauses) == 0:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return j, j.check()
}

func (j *job) check() error {
	if len(j.Body) > MaxBodyBytes {
		return illegal("a search by meaning is %d bytes long, the limit is %d", len(j.Body), MaxBodyBytes)
	}
	byQuery := j.Endpoint == "_delete_by_query" || j.Endpoint == "_update_by_query"
	if byQuery && slices.ContainsFunc(j.clauses, func(c *clause) bool { return !c.exists }) {
		return illegal("%s cannot take a query by meaning, which matches most documents to some degree: "+
			"search first, then name the documents in an ids query", j.Endpoint)
	}
	return nil
}

// sparseNames lists the sparse fields of the indices behind an expression. If the catalog fails it lists none:
// a search that does not need us must not fail for that, and one that does meets the error later.
func (s *Searcher) sparseNames(ctx context.Context, expression string) fieldNames {
	indices, _ := s.catalog.Resolve(ctx, expression)
	var names fieldNames
	for _, index := range indices {
		names.add(index.Owned...)
		if index.Spec != nil {
			names.add(index.Spec.Name)
		}
	}
	return names
}

// lacksField reports whether a query on that name could be meant for us, as no index has its own field of the name.
func (s *Searcher) lacksField(ctx context.Context, expression, name string) bool {
	indices, err := s.catalog.Resolve(ctx, expression)
	if err != nil || len(indices) == 0 {
		return false
	}
	owners, err := s.withOwnField(ctx, indices, name)
	return err == nil && len(owners) == 0
}

// queryParams maps the parameters that go with ?q= to the options of a query_string query.
var queryParams = [][2]string{
	{"q", "query"}, {"df", "default_field"}, {"default_operator", "default_operator"},
	{"analyzer", "analyzer"}, {"analyze_wildcard", "analyze_wildcard"}, {"lenient", "lenient"},
}

// moveParams moves a query from the URL into the body, where DSL can take its place.
func (j *job) moveParams() {
	if !j.params.Has("q") && !j.params.Has("source") {
		return
	}
	if j.body.kind() == 0 {
		j.body.replace(dsl("{}"))
	}
	if j.params.Has("q") && j.body.kind() == '{' {
		var options []pair
		for _, param := range queryParams {
			if j.params.Has(param[0]) {
				options = append(options, pair{param[1], quote(j.params.Get(param[0]))})
			}
			j.params.Del(param[0])
		}
		j.body.set("query", typed("query_string", options...))
	}
	j.params.Del("source")
	j.params.Del("source_content_type")
	j.RawQuery = j.params.Encode()
}

func (j *job) warn(warning string) {
	if !slices.Contains(j.warnings, warning) {
		j.warnings = append(j.warnings, warning)
	}
}
