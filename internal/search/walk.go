package search

import (
	"encoding/base64"
	"slices"
)

// A walker finds our clauses by following the engine's grammar, and only that:
// whatever looks like a query in a value, a script or a stored document is never visited.
type walker struct {
	names   fieldNames
	clauses []*clause
	parts   int
	// err is the first refusal. The walk stops there.
	err error
}

// A scope is what the queries around a clause mean for it.
type scope struct {
	depth int
	// part numbers the queries that the engine builds apart: the main one, each filter of an aggregation, and so on.
	part int
	// main is true within the search's own query, as against its aggregations, rescorers and the like.
	main bool
	// scoring is false in filter context.
	scoring bool
	negated bool
	// required is true if every hit matches the clause and has its score added, unboosted, to that of any others.
	required bool
	// inQueryString is true for a clause that was written in Lucene's syntax.
	inQueryString bool
	// within lists the queries that narrow down the documents which the clause can return.
	within *enclosure
}

// An enclosure is one query around a clause.
type enclosure struct {
	query *node
	outer *enclosure
}

func (s scope) asFilter() scope {
	s.scoring = false
	return s
}

// apart returns the scope of a query that runs over other documents, such as nested ones.
func (s scope) apart() scope {
	s.within = nil
	return s
}

// enter reports whether n is worth opening, and counts one level of nesting.
func (w *walker) enter(n *node, s *scope) bool {
	if w.err != nil || n == nil || !w.names.mentionedIn(n.raw) {
		return false
	}
	if s.depth++; s.depth > MaxDepth {
		w.err = illegal("a search by meaning may nest at most %d levels deep", MaxDepth)
	}
	return w.err == nil
}

// search visits every place in a search's body where a query may stand. ranked is false if its scores go unused.
func (w *walker) search(body *node, ranked bool) {
	main := body.get("query")
	w.query(main, scope{main: true, scoring: ranked, required: ranked})

	whole := scope{scoring: true}
	beside := whole
	if main != nil {
		beside.within = &enclosure{query: main}
	}
	w.query(body.get("post_filter"), beside.asFilter())
	for _, rescore := range body.get("rescore").each() {
		w.query(rescore.get("query", "rescore_query"), beside)
	}
	w.aggregations(body, beside.asFilter())
	w.highlight(body.get("highlight"), whole)
	w.sort(body.get("sort"), whole.asFilter())
	for _, knn := range body.get("knn").each() {
		w.query(knn.get("filter"), whole.asFilter())
	}
	for _, sub := range body.get("sub_searches").each() {
		w.query(sub.get("query"), whole)
	}
	w.retriever(body.get("retriever"), whole)
}

// query visits one query, or each of an array.
func (w *walker) query(queries *node, s scope) {
	if !w.enter(queries, &s) {
		return
	}
	if s.part == 0 {
		w.parts++
		s.part = w.parts
	}
	for _, q := range queries.each() {
		if !w.names.mentionedIn(q.raw) {
			continue
		}
		if body := q.only(); body != nil && w.err == nil && !w.leaf(q, body, s) {
			w.compound(q, body, s)
		}
	}
}

// subqueries lists, for each compound query but bool, the members that score and those that only filter.
var subqueries = map[string]struct{ scoring, filtering []string }{
	"boosting":       {[]string{"positive"}, []string{"negative"}},
	"constant_score": {nil, []string{"filter"}},
	"dis_max":        {[]string{"queries"}, nil},
	"function_score": {[]string{"query"}, nil},
	"script_score":   {[]string{"query"}, nil},
	"nested":         {[]string{"query"}, nil},
	"has_child":      {[]string{"query"}, nil},
	"has_parent":     {[]string{"query"}, nil},
	"pinned":         {[]string{"organic"}, nil},
	"rule":           {[]string{"organic"}, nil},
	"hybrid":         {[]string{"queries"}, []string{"filter"}},
	"knn":            {nil, []string{"filter"}},
}

func (w *walker) compound(q, body *node, s scope) {
	if body.name == "bool" {
		w.boolean(q, body, s)
		return
	}
	s.required = false
	switch body.name {
	case "nested", "has_child", "has_parent":
		s = s.apart()
	case "function_score":
		for _, function := range body.get("functions").each() {
			w.query(function.get("filter"), scope{depth: s.depth, part: s.part, within: s.within})
		}
	case "knn", "neural": // OpenSearch puts the options below the field's name
		w.query(body.only().get("filter"), s.asFilter())
	}
	for _, name := range subqueries[body.name].scoring {
		w.query(body.get(name), s)
	}
	for _, name := range subqueries[body.name].filtering {
		w.query(body.get(name), s.asFilter())
	}
}

func (w *walker) boolean(q, body *node, s scope) {
	s.within = &enclosure{q, s.within}
	s.required = s.required && body.get("boost") == nil
	w.query(body.get("must"), s)
	s.required = false
	w.query(body.get("should"), s)
	w.query(body.get("filter"), s.asFilter())
	s.negated = !s.negated
	w.query(body.get("must_not"), s.asFilter())
}

// unwrap opens a wrapper query, in which Spring Data sends queries that were given as strings.
func (w *walker) unwrap(q, body *node, s scope) {
	decoded, err := base64.StdEncoding.DecodeString(body.get("query").text())
	if err == nil && dsl(decoded).IsValid() && (*dsl)(&decoded).Compact() == nil {
		w.respell(q, decoded, s)
	}
}

// respell puts an equivalent query in q's place if a clause of ours is found in it.
func (w *walker) respell(q *node, equivalent dsl, s scope) {
	sent, found := q.raw, len(w.clauses)
	q.replace(equivalent)
	if w.query(q, s); len(w.clauses) == found {
		q.replace(sent)
	}
}

func (w *walker) aggregations(parent *node, s scope) {
	for _, name := range []string{"aggs", "aggregations"} {
		named, s := parent.get(name), s
		if !w.enter(named, &s) {
			continue
		}
		for _, aggregation := range named.fields() {
			w.aggregation(aggregation, s)
		}
	}
}

func (w *walker) aggregation(aggregation *node, s scope) {
	for _, body := range aggregation.fields() {
		switch body.name {
		case "global", "nested", "reverse_nested", "children", "parent":
			s = s.apart()
		case "filter":
			w.query(body, s)
		case "filters", "adjacency_matrix":
			for _, filter := range body.get("filters").children() {
				w.query(filter, s)
			}
		case "significant_terms", "significant_text":
			w.query(body.get("background_filter"), s.apart())
		case "frequent_item_sets":
			w.query(body.get("filter"), s)
		case "top_hits":
			w.highlight(body.get("highlight"), s)
		}
	}
	w.aggregations(aggregation, s)
}

// highlight visits the queries that only say which words to mark.
func (w *walker) highlight(highlight *node, s scope) {
	if !w.enter(highlight, &s) {
		return
	}
	found := len(w.clauses)
	w.query(highlight.get("highlight_query"), s)
	for _, fields := range highlight.get("fields").each() {
		for _, field := range fields.fields() {
			w.query(field.get("highlight_query"), s)
		}
	}
	for _, c := range w.clauses[found:] {
		c.marksOnly = true
	}
}

func (w *walker) sort(sort *node, s scope) {
	if !w.enter(sort, &s) {
		return
	}
	for _, key := range sort.each() {
		w.query(key.only().get("nested", "filter"), s)
	}
}

// retriever visits Elasticsearch's retrievers, which all keep their parts under the same names.
func (w *walker) retriever(retriever *node, s scope) {
	if !w.enter(retriever, &s) {
		return
	}
	body := retriever.only()
	if body == nil {
		return
	}
	w.query(body.get("filter"), s.asFilter())
	for _, filter := range body.get("filter").each() {
		s.within = &enclosure{filter, s.within}
	}
	if body.name == "standard" {
		w.query(body.get("query"), s)
	}
	w.retriever(body.get("retriever"), s)
	for _, child := range body.get("retrievers").each() {
		if weighted := child.get("retriever"); weighted != nil {
			child = weighted
		}
		w.retriever(child, s)
	}
}

// filters returns the caller's own conditions on the documents that a clause can return.
// Conditions that hold a clause of ours are left out, since their scores are not known yet.
func (e *enclosure) filters() []dsl {
	if e == nil {
		return nil
	}
	filters := e.outer.filters()
	if !e.query.holdsClause() {
		return append(filters, e.query.raw)
	}
	body := e.query.get("bool")
	for _, q := range slices.Concat(body.get("filter").each(), body.get("must").each()) {
		if !q.holdsClause() {
			filters = append(filters, q.raw)
		}
	}
	for _, q := range body.get("must_not").each() {
		if !q.holdsClause() {
			filters = append(filters, negate(q.raw))
		}
	}
	if should := body.get("should"); len(should.each()) > 0 && !should.holdsClause() {
		least := pair{"minimum_should_match", body.get("minimum_should_match").bytes()}
		if len(body.get("filter").each())+len(body.get("must").each()) == 0 {
			filters = append(filters, typed("bool", pair{"should", should.raw}, least))
		} else if least.value != nil { // which may come to none, so the copy needs a required query too
			filters = append(filters, typed("bool", pair{"filter", matchAll}, pair{"should", should.raw}, least))
		}
	}
	return filters
}
