package model

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// options are the parameters of one clause. Reading one takes it out, so that what the model
// does not know is left over and noticed, not ignored.
type options struct {
	clause string
	field  string // for the clauses that are keyed by a field's name
	unread map[string]jsontext.Value
	err    error
}

// shortForms names the parameter that a bare value stands for, as in {"match": {"title": "shoes"}}.
var shortForms = map[string]string{"match": "query", "term": "value"}

func readOptions(clause string, body jsontext.Value) (*options, error) {
	o := &options{clause: clause, unread: map[string]jsontext.Value{}}
	if short, keyed := shortForms[clause]; keyed {
		var err error
		if o.field, body, err = onlyMember(body); err != nil {
			return nil, err
		}
		if body.Kind() != '{' {
			o.unread[short] = body
			return o, nil
		}
	}
	parsed, err := jsonedit.Parse(body)
	if err != nil {
		return nil, unmodelled("the body of a %s query must be an object", clause)
	}
	for _, member := range parsed.Members {
		o.unread[member.Name] = member.Value
	}
	o.take("_name")
	return o, nil
}

func (o *options) take(name string) jsontext.Value {
	value := o.unread[name]
	delete(o.unread, name)
	return value
}

func (o *options) text(name string) string { return jsonedit.String(o.take(name)) }

func (o *options) number(name string, otherwise float32) float32 {
	text := o.text(name)
	if text == "" {
		return otherwise
	}
	value, err := strconv.ParseFloat(text, 32)
	if err != nil {
		o.err = cmp.Or(o.err, unmodelled("%s in a %s query is not a number", name, o.clause))
	}
	return float32(value)
}

// allow accepts a parameter if it only spells out the default.
func (o *options) allow(name, value string) {
	if strings.EqualFold(jsonedit.String(o.unread[name]), value) {
		o.take(name)
	}
}

func (o *options) finish() error {
	if len(o.unread) > 0 {
		return unmodelled("%s in a %s query is not modelled", slices.Min(slices.Collect(maps.Keys(o.unread))), o.clause)
	}
	return o.err
}

// minimumShouldMatch resolves a count or a percentage, either of which may be negative, for so many clauses.
func minimumShouldMatch(spec string, clauses int) (int, error) {
	if spec == "" {
		return 0, nil
	}
	digits, percent := strings.CutSuffix(strings.TrimSpace(spec), "%")
	n, err := strconv.Atoi(digits)
	if err != nil {
		return 0, unmodelled("a conditional minimum_should_match is not modelled")
	}
	negative := n < 0
	if percent {
		n = int(float32(clauses*n) * (1 / float32(100))) // in float32, as the engines do
	}
	if negative {
		n += clauses
	}
	return max(n, 0), nil
}
