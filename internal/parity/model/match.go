package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

// A match is what match and multi_match queries have in common.
type match struct {
	text, analyzer, minShould string
	all                       bool
}

func readMatch(o *options) match {
	o.allow("zero_terms_query", "none")
	// These matter only with fuzziness, word graphs or fields that hold no text, none of which is modelled.
	for _, name := range []string{"lenient", "prefix_length", "max_expansions", "fuzzy_transpositions", "auto_generate_synonyms_phrase_query", "slop"} {
		o.take(name)
	}
	return match{
		text: o.text("query"), analyzer: o.text("analyzer"), minShould: o.text("minimum_should_match"),
		all: strings.EqualFold(o.text("operator"), "and"),
	}
}

func (p *parser) parseMatch(o *options) (node, error) { return p.match(o.field, readMatch(o)) }

func (p *parser) parseMultiMatch(o *options) (node, error) {
	m, kind := readMatch(o), cmp.Or(o.text("type"), "best_fields")
	tie, known := map[string]float32{"best_fields": 0, "most_fields": 1}[kind]
	if !known {
		return nil, unmodelled("multi_match of type %s is not modelled", kind)
	}
	boosts, err := p.fieldBoosts(o)
	if err != nil {
		return nil, err
	}
	var parts []node
	for _, path := range slices.Sorted(maps.Keys(boosts)) {
		part, err := p.match(path, m)
		if err != nil {
			return nil, err
		}
		parts = append(parts, p.boost(part, boosts[path]))
	}
	return p.disMax(parts, o.number("tie_breaker", tie)), nil
}

// fieldBoosts reads a list such as ["title^2", "body.*"].
func (p *parser) fieldBoosts(o *options) (map[string]float32, error) {
	boosts := map[string]float32{}
	for _, entry := range list(o.take("fields")) {
		pattern, suffix, _ := strings.Cut(jsonedit.String(entry), "^")
		factor, err := strconv.ParseFloat(cmp.Or(suffix, "1"), 32)
		if err != nil {
			return nil, unmodelled("the boost of field %q is not a number", pattern)
		}
		for _, path := range p.fieldsMatching(pattern) {
			if _, twice := boosts[path]; twice {
				return nil, unmodelled("a multi_match that names %q twice is not modelled", path)
			}
			boosts[path] = float32(factor)
		}
	}
	if len(boosts) == 0 {
		return nil, unmodelled("a multi_match without fields is not modelled")
	}
	return boosts, nil
}

func (p *parser) fieldsMatching(pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	var paths []string
	for path, field := range p.index.Fields {
		if field.Type != "" && field.Kind != schema.Nested && schema.Matches(pattern, path) {
			paths = append(paths, path)
		}
		if hidden := path + "._2gram"; field.Type == "search_as_you_type" && schema.Matches(pattern, hidden) {
			paths = append(paths, hidden)
		}
	}
	return paths
}

func (p *parser) match(path string, m match) (node, error) {
	field, err := p.field(path)
	switch {
	case p.index.Spec != nil && path == p.index.Spec.Name, field != nil && field.Kind == schema.Features:
		return nil, unmodelled("a match on a sparse field is not the engine's own DSL: give what search --dsl prints")
	case field == nil:
		return nothing{}, err
	}
	analyzer := field.SearchAnalyzer
	if m.analyzer != "" {
		analyzer = schema.Analyzer{Name: m.analyzer}
	}
	tokens, err := p.analyze(analyzer, m.text)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(tokens, func(t snapshot.Token) bool { return t.Spans > 1 }) {
		return nil, unmodelled("synonyms of several words become phrases, which are not modelled")
	}
	clauses := m.clauses(field, analyzer, tokens)
	var b boolean
	switch {
	case len(clauses) == 1:
		return clauses[0], nil
	case m.all:
		b.must = clauses
	default:
		b.should = clauses
	}
	if b.minShould, err = minimumShouldMatch(m.minShould, len(b.should)); err != nil {
		return nil, err
	}
	return p.boolean(b), nil
}

// clauses returns a leaf for each position. Tokens that share one are synonyms.
func (m match) clauses(field *schema.Field, analyzer schema.Analyzer, tokens []snapshot.Token) []node {
	var clauses []node
	var leaf *Leaf
	var start, end int
	for i, token := range tokens {
		if i == 0 || token.Position != tokens[i-1].Position {
			leaf, start, end = newLeaf(field, token.Term), token.Start, token.End
			clauses = append(clauses, leaf)
			continue
		}
		leaf.Terms = append(leaf.Terms, token.Term)
		slices.Sort(leaf.Terms)
		// The DSL has no synonym query, but the word that these came from makes one.
		units := utf16.Encode([]rune(m.text))
		start, end = min(start, token.Start), min(max(end, token.End), len(units))
		word := string(utf16.Decode(units[min(start, end):end]))
		leaf.Alone = Within(field, object{"match": object{field.Path: object{"query": word, "analyzer": analyzer.Name}}})
	}
	return clauses
}
