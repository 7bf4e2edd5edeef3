package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
	"spladecar/mappings"
)

type object = snapshot.Object

// Unmodelled is the error for a query that the reference cannot score. It says why.
type Unmodelled string

func (u Unmodelled) Error() string { return string(u) }

func unmodelled(format string, args ...any) error { return Unmodelled(fmt.Sprintf(format, args...)) }

// An Analyze function returns the tokens of a query's text, in order.
type Analyze func(a schema.Analyzer, text string) ([]snapshot.Token, error)

type parser struct {
	index   *schema.Index
	analyze Analyze
	nested  string // the path of the nested query around the clause
	loose   bool
}

// Parse models a query on an index. Any error that is not Unmodelled comes from analyze.
func Parse(dsl jsontext.Value, index *schema.Index, analyze Analyze) (*Query, error) {
	p := &parser{index: index, analyze: analyze}
	root, err := p.parse(dsl)
	if err != nil {
		return nil, err
	}
	return &Query{root: root, Loose: p.loose}, nil
}

func (p *parser) parse(dsl jsontext.Value) (node, error) {
	name, body, err := onlyMember(dsl)
	if err != nil {
		return nil, err
	}
	read := map[string]func(*options) (node, error){
		"bool": p.parseBool, "dis_max": p.parseDisMax, "constant_score": p.parseConstant, "nested": p.parseNested,
		"match": p.parseMatch, "multi_match": p.parseMultiMatch, "term": p.parseTerm, "rank_feature": p.parseFeature,
		"match_all":  func(*options) (node, error) { return everything{}, nil },
		"match_none": func(*options) (node, error) { return nothing{}, nil },
	}[name]
	if read == nil {
		return nil, unmodelled("%s queries are not modelled", name)
	}
	o, err := readOptions(name, body)
	if err != nil {
		return nil, err
	}
	n, err := read(o)
	if err != nil {
		return nil, err
	}
	return p.boost(n, o.number("boost", 1)), o.finish()
}

// parseFilter leaves to the engine a filter that is not modelled: it decides matches, never a score.
func (p *parser) parseFilter(dsl jsontext.Value) (node, error) {
	loose := p.loose
	n, err := p.parse(dsl)
	p.loose = loose
	if errors.As(err, new(Unmodelled)) && p.nested == "" {
		return foreign(dsl), nil
	}
	return n, err
}

func parseAll(value jsontext.Value, parse func(jsontext.Value) (node, error)) ([]node, error) {
	var nodes []node
	for _, dsl := range list(value) {
		n, err := parse(dsl)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (p *parser) parseBool(o *options) (node, error) {
	var b boolean
	var errs [5]error
	b.must, errs[0] = parseAll(o.take("must"), p.parse)
	b.should, errs[1] = parseAll(o.take("should"), p.parse)
	b.filter, errs[2] = parseAll(o.take("filter"), p.parseFilter)
	b.mustNot, errs[3] = parseAll(o.take("must_not"), p.parseFilter)
	b.minShould, errs[4] = minimumShouldMatch(o.text("minimum_should_match"), len(b.should))
	o.allow("adjust_pure_negative", "true")
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	if len(b.must)+len(b.should)+len(b.filter) == 0 {
		if len(b.mustNot) == 0 {
			return everything{}, nil
		}
		b.filter, b.minShould = []node{everything{}}, 0 // the engines build a purely negative query anew
	}
	return p.boolean(b), nil
}

func (p *parser) parseDisMax(o *options) (node, error) {
	parts, err := parseAll(o.take("queries"), p.parse)
	if err != nil {
		return nil, err
	}
	return p.disMax(parts, o.number("tie_breaker", 0)), nil
}

func (p *parser) parseConstant(o *options) (node, error) {
	inner, err := p.parseFilter(o.take("filter"))
	return constant{inner}, err
}

func (p *parser) parseNested(o *options) (node, error) {
	n := nested{path: o.text("path"), mode: cmp.Or(o.text("score_mode"), "avg")}
	o.take("ignore_unmapped")
	o.take("inner_hits")
	if field := p.index.Fields[n.path]; field == nil || field.Kind != schema.Nested {
		return nil, unmodelled("%q is not a nested object", n.path)
	}
	if p.nested != "" {
		return nil, unmodelled("a nested query inside another is not modelled")
	}
	p.nested = n.path
	defer func() { p.nested = "" }()
	var err error
	n.inner, err = p.parse(o.take("query"))
	return n, err
}

func (p *parser) parseTerm(o *options) (node, error) {
	o.allow("case_insensitive", "false")
	field, err := p.field(o.field)
	if field == nil {
		return nothing{}, err
	}
	if field.Kind == schema.Features && field.Type != mappings.SparseVector {
		return nil, unmodelled("term queries on %s are not modelled", field.Type)
	}
	return newLeaf(field, o.text("value")), nil
}

func (p *parser) parseFeature(o *options) (node, error) {
	if o.take("linear") == nil {
		return nil, unmodelled("of the rank_feature functions only linear is modelled")
	}
	path := o.text("field")
	dot := strings.LastIndexByte(path, '.')
	if own := p.index.Fields[path]; own != nil || dot < 0 {
		return nil, unmodelled("rank_feature queries are modelled for fields of type rank_features only")
	}
	field, err := p.field(path[:dot])
	if field == nil {
		return nothing{}, err
	}
	return newLeaf(field, path[dot+1:]), nil
}

// field returns the field that a clause names. It is nil if that cannot be modelled, and so is the error
// if it is not mapped, in which case it matches nothing.
func (p *parser) field(path string) (*schema.Field, error) {
	field := p.index.Fields[path]
	switch {
	case field == nil && p.mayBeHidden(path):
		return nil, unmodelled("field %q is not among the mapping's properties", path)
	case field == nil:
		return nil, nil
	case field.Unmodelled != "":
		return nil, Unmodelled(field.Unmodelled)
	case field.Nested != p.nested || field.Kind == schema.Nested:
		return nil, unmodelled("field %q is searched outside its own nested query", path)
	}
	return field, nil
}

// mayBeHidden is true for what can be searched without being a property: metadata, runtime fields, and the
// insides of types such as flattened.
func (p *parser) mayBeHidden(path string) bool {
	if strings.HasPrefix(path, "_") || slices.Contains(p.index.Runtime, path) {
		return true
	}
	for dot := strings.LastIndexByte(path, '.'); dot > 0; dot = strings.LastIndexByte(path[:dot], '.') {
		if outer := p.index.Fields[path[:dot]]; outer != nil {
			return outer.Type != "" && outer.Kind != schema.Nested
		}
	}
	return false
}

func newLeaf(field *schema.Field, term string) *Leaf {
	return &Leaf{Field: field, Terms: []string{term}, Alone: Within(field, TermClause(field, term, 1))}
}

// TermClause returns the query for one term of a text field, or for one feature.
func TermClause(field *schema.Field, term string, boost float32) any {
	if field.Type == mappings.RankFeatures {
		return object{"rank_feature": object{"field": field.Path + "." + term, "linear": object{}, "boost": boost}}
	}
	return object{"term": object{field.Path: object{"value": term, "boost": boost}}}
}

// Within wraps a query on a nested field so that it finds whole documents.
func Within(field *schema.Field, query any) any {
	if field.Nested == "" {
		return query
	}
	return object{"nested": object{"path": field.Nested, "query": query}}
}

func onlyMember(dsl jsontext.Value) (string, jsontext.Value, error) {
	parsed, err := jsonedit.Parse(dsl)
	if err != nil || len(parsed.Members) != 1 {
		return "", nil, unmodelled("a query must be an object with one member")
	}
	return parsed.Members[0].Name, parsed.Members[0].Value, nil
}

// list reads a parameter that is one value or an array of them.
func list(value jsontext.Value) []jsontext.Value {
	switch {
	case value == nil:
		return nil
	case value.Kind() != '[':
		return []jsontext.Value{value}
	}
	elements, _ := jsonedit.Elements(value) // the query has been validated
	return elements
}
