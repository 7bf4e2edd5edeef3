package search

import (
	"bytes"
	"slices"
	"strings"
)

// clauseName is the name of our own query.
const clauseName = "splade"

// fieldNames are the names by which a request's indices know their sparse fields.
type fieldNames []string

func (names *fieldNames) add(more ...string) {
	for _, name := range more {
		if !slices.Contains(*names, name) {
			*names = append(*names, name)
		}
	}
}

// mentionedIn is the quick test that lets most requests pass unparsed. It is never false for JSON that holds
// a clause of ours, which may hide in an escape or in the base64 of a wrapper query.
func (names fieldNames) mentionedIn(json []byte) bool {
	contains := func(word string) bool { return bytes.Contains(json, []byte(word)) }
	return contains(clauseName) || contains(`"wrapper"`) || contains(`\u`) || slices.ContainsFunc(names, contains)
}

// resolve returns the sparse field that a query's field name stands for. Frameworks add a sub-field of their own,
// as in "splade.analyzed". A name that reaches for one key of the map is left to the engine.
func (names fieldNames) resolve(field string) (string, bool) {
	for _, name := range names {
		sub, below := strings.CutPrefix(field, name+".")
		if field == name || below && isSubField(sub) {
			return name, true
		}
	}
	return "", false
}

func isSubField(name string) bool {
	return name != "" && !strings.ContainsAny(name, "~@#*\f")
}
