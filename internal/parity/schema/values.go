package schema

import (
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/compare"
	"spladecar/internal/jsonedit"
)

// Units returns the Lucene documents that a source gives at a nested path: itself for "", else one for each child.
func Units(source *jsonedit.Object, nested string) []*jsonedit.Object {
	if nested == "" {
		return []*jsonedit.Object{source}
	}
	var children []*jsonedit.Object
	eachValue(source, nested, func(value jsontext.Value) {
		if child, err := jsonedit.Parse(value); err == nil {
			children = append(children, child)
		}
	})
	return children
}

// Texts returns the values that the field indexes for one of Units.
func (f *Field) Texts(unit *jsonedit.Object) []string {
	var texts []string
	f.eachValue(unit, func(value jsontext.Value) {
		if kind := value.Kind(); kind != 'n' && kind != '{' {
			if text := jsonedit.String(value); len(text) <= f.IgnoreAbove || len(utf16.Encode([]rune(text))) <= f.IgnoreAbove {
				texts = append(texts, text)
			}
		}
	})
	return texts
}

// Weights returns the features that the field indexes for one of Units.
func (f *Field) Weights(unit *jsonedit.Object) []compare.Term {
	var terms []compare.Term
	f.eachValue(unit, func(value jsontext.Value) {
		features, err := jsonedit.Parse(value)
		if err != nil {
			return
		}
		for _, feature := range features.Members {
			if weight, err := strconv.ParseFloat(jsonedit.String(feature.Value), 32); err == nil {
				terms = append(terms, compare.Term{Text: feature.Name, Weight: float32(weight)})
			}
		}
	})
	return terms
}

func (f *Field) eachValue(unit *jsonedit.Object, visit func(jsontext.Value)) {
	for _, path := range f.Sources {
		if f.Nested != "" {
			path = strings.TrimPrefix(path, f.Nested+".")
		}
		eachValue(unit, path, visit)
	}
}

// eachValue visits the values at a path, which reaches through objects, arrays and dotted names.
func eachValue(object *jsonedit.Object, path string, visit func(jsontext.Value)) {
	for _, member := range object.Members {
		rest, onPath := strings.CutPrefix(path, member.Name)
		switch {
		case onPath && rest == "":
			eachElement(member.Value, visit)
		case onPath && rest[0] == '.':
			eachElement(member.Value, func(value jsontext.Value) {
				if inner, err := jsonedit.Parse(value); err == nil {
					eachValue(inner, rest[1:], visit)
				}
			})
		}
	}
}

func eachElement(value jsontext.Value, visit func(jsontext.Value)) {
	if value.Kind() != '[' {
		visit(value)
		return
	}
	elements, _ := jsonedit.Elements(value) // the document has been validated
	for _, element := range elements {
		eachElement(element, visit)
	}
}
