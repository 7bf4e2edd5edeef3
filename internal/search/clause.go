package search

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"spladecar/internal/query"
)

// A clause is one query that names a sparse field.
type clause struct {
	scope
	// sent is the query as the caller wrote it. It is nil for a splade clause, which no engine knows.
	sent dsl
	// field is "" for the field that each index was enabled with.
	field string
	text  string
	// exists asks for the encoded documents, and has no text.
	exists bool
	// marksOnly is true within a highlight_query.
	marksOnly bool

	mode          query.Mode
	fields        []string
	boost         float32
	keywordWeight *float32
	sparseWeight  *float32
	minRatio      *float32
	exact         bool
	name          dsl

	forms
	// fast, if set, takes the place of full, together with what speedUp has added to the search.
	fast dsl
}

// leaf takes q if it is a query without subqueries that may name a sparse field.
func (w *walker) leaf(q, body *node, s scope) bool {
	switch body.name {
	case clauseName:
		w.splade(q, body, s)
	case "match", "match_phrase", "match_phrase_prefix", "match_bool_prefix":
		w.match(q, body, s)
	case "exists":
		if field, ok := w.names.resolve(body.get("field").text()); ok {
			w.add(q, body, &clause{scope: s, sent: q.raw, field: field, exists: true})
		}
	case "multi_match", "simple_query_string", "combined_fields":
		w.multiMatch(q, body, s)
	case "query_string":
		w.queryString(q, body, s)
	case "wrapper":
		w.unwrap(q, body, s)
	default:
		return false
	}
	return true
}

// add reads the options that every query has, and puts the clause in q's place.
func (w *walker) add(q, options *node, c *clause) {
	c.name, c.boost = options.get("_name").bytes(), 1
	if boost := w.number(options.get("boost"), math.MaxFloat32); boost != nil {
		c.boost = *boost
	}
	w.fail(CheckText(c.text))
	if len(w.clauses) == MaxClauses {
		w.fail(illegal("a search may hold at most %d queries by meaning", MaxClauses))
	}
	q.clause = c
	w.clauses = append(w.clauses, c)
}

func (w *walker) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// number reads an option between 0 and most. It returns nil if the option is absent.
func (w *walker) number(option *node, most float32) *float32 {
	if option == nil {
		return nil
	}
	f, ok := option.float()
	switch {
	case ok && f >= 0 && f <= most:
	case most == math.MaxFloat32:
		w.fail(malformed("[%s] must be a number that is not negative", option.name))
	default:
		w.fail(malformed("[%s] must be a number from 0 to %g", option.name, most))
	}
	return &f
}

// matchOptions are those of the engines' match queries. Most only make sense for words, and are ignored.
var matchOptions = strings.Fields(`query boost _name analyzer auto_generate_synonyms_phrase_query cutoff_frequency
	fuzziness fuzzy_rewrite fuzzy_transpositions lenient max_expansions minimum_should_match operator prefix_length
	slop zero_terms_query`)

func (w *walker) match(q, body *node, s scope) {
	value := body.only()
	if value == nil {
		return
	}
	field, ok := w.names.resolve(value.name)
	if !ok {
		return
	}
	text, ok := queryText(value)
	if !ok {
		w.fail(malformed("[%s] on the sparse field [%s] needs a text as its [query]", body.name, value.name))
	}
	for _, option := range value.fields() {
		if !slices.Contains(matchOptions, option.name) {
			w.fail(malformed("[%s] query does not support [%.100s]: options for a search by meaning go in a [splade] query", body.name, option.name))
		}
	}
	w.add(q, value, &clause{scope: s, sent: q.raw, field: field, text: text, mode: query.Sparse})
}

// queryText reads both "text" and {"query": "text"}.
func queryText(value *node) (string, bool) {
	if value.kind() == '{' {
		value = value.get("query")
	}
	return value.scalar()
}

func (w *walker) splade(q, body *node, s scope) {
	c := &clause{scope: s, mode: query.Hybrid}
	var ok bool
	if c.text, ok = queryText(body); !ok {
		w.fail(malformed("[splade] needs a text as its [query]"))
	}
	for _, option := range body.fields() {
		w.spladeOption(c, option)
	}
	w.add(q, body, c)
}

func (w *walker) spladeOption(c *clause, option *node) {
	switch option.name {
	case "query", "boost", "_name":
	case "field":
		if c.field = option.text(); c.field == "" {
			w.fail(malformed("[splade] [field] must be the name of a sparse field"))
		}
	case "mode":
		var err error
		if c.mode, err = query.ParseMode(option.text()); err != nil {
			w.fail(malformed("[splade] %v", err))
		}
	case "fields":
		for _, field := range option.each() {
			if field.kind() != '"' {
				w.fail(malformed("[splade] [fields] must be a list of field names"))
			}
			c.fields = append(c.fields, field.text())
		}
	case "keyword_weight":
		c.keywordWeight = w.number(option, math.MaxFloat32)
	case "sparse_weight":
		c.sparseWeight = w.number(option, math.MaxFloat32)
	case "min_ratio":
		c.minRatio = w.number(option, 1)
	case "exact":
		if c.exact = option.text() == "true"; !c.exact && option.text() != "false" {
			w.fail(malformed("[splade] [exact] must be true or false"))
		}
	default:
		w.fail(malformed("[splade] query does not support [%.100s]", option.name))
	}
}

// multiMatch parts the sparse fields from the others, and joins the parts as the query's type would.
func (w *walker) multiMatch(q, body *node, s scope) {
	ours, others := w.partFields(body.get("fields"))
	if len(ours) == 0 {
		return
	}
	text, ok := body.get("query").scalar()
	if !ok {
		w.fail(malformed("[%s] on a sparse field needs a text as its [query]", body.name))
	}
	if w.fail(CheckText(text)); w.err != nil {
		return
	}
	match := matchEach
	if body.name == "simple_query_string" {
		match = matchSimple
	}
	parts := match(ours, text)
	if len(others) > 0 {
		parts = append(parts, typed(body.name, append(body.without("fields", "boost", "_name"), pair{"fields", quoteAll(others)})...))
	}
	shared := []pair{{"boost", body.get("boost").bytes()}, {"_name", body.get("_name").bytes()}}
	if body.name != "multi_match" || slices.Contains([]string{"most_fields", "bool_prefix"}, body.get("type").text()) {
		w.respell(q, typed("bool", append(shared, pair{"should", list(parts...)})...), s)
		return
	}
	w.respell(q, bestOf(parts, body, shared...), s)
}

// bestOf scores by the best of the parts, with the tie breaker of the query that they came from.
func bestOf(parts []dsl, from *node, shared ...pair) dsl {
	if len(parts) == 1 {
		return typed("bool", append(shared, pair{"must", parts[0]})...)
	}
	return typed("dis_max", append(shared, pair{"queries", list(parts...)}, pair{"tie_breaker", from.get("tie_breaker").bytes()})...)
}

// partFields sorts a list such as ["title^2", "splade"] into sparse fields and others.
func (w *walker) partFields(fields *node) (ours, others []string) {
	for _, field := range fields.each() {
		name, _, _ := strings.Cut(field.text(), "^")
		if _, ok := w.names.resolve(name); ok {
			ours = append(ours, field.text())
		} else {
			others = append(others, field.text())
		}
	}
	if len(ours) > MaxClauses {
		w.fail(illegal("a search may hold at most %d queries by meaning", MaxClauses))
	}
	return ours, others
}

// matchEach returns a match query for each of the fields, which may carry boosts.
func matchEach(fields []string, text string) []dsl {
	matches := make([]dsl, len(fields))
	for i, field := range fields {
		name, boost, hasBoost := strings.Cut(field, "^")
		options := []pair{{"query", quote(text)}}
		if f, err := strconv.ParseFloat(boost, 32); hasBoost && (err != nil || f != 1) {
			options = append(options, pair{"boost", quote(boost)})
		}
		matches[i] = typed("match", pair{name, object(options...)})
	}
	return matches
}
