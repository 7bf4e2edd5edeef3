// Package model is the reference's model of a search: it reads query DSL into the tree that Lucene would run,
// and scores that tree on documents held in memory.
package model

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/parity/schema"
)

// A Query is a modelled search.
type Query struct {
	root node
	// Loose is true where Lucene's releases, or even its segments, group sums and boosts in different ways.
	// A score may then differ in its last bits with no fault anywhere.
	Loose bool
}

// A node is one Lucene query. Equal queries have equal strings.
type node interface {
	fmt.Stringer
	// each calls visit for the matching documents in rising order.
	each(e evaluation, boost float32, visit func(doc int32, score float32))
}

// A Leaf is a term, a group of synonyms or a feature.
type Leaf struct {
	Field *schema.Field
	// Terms has several entries, in order, for synonyms.
	Terms []string
	// Alone is a query for this leaf and nothing else.
	Alone any
}

// String names the leaf as the engine's explanations do.
func (l *Leaf) String() string {
	name := l.Field.Path + ":" + strings.Join(l.Terms, " "+l.Field.Path+":")
	if len(l.Terms) > 1 {
		return "Synonym(" + name + ")"
	}
	return name
}

type boolean struct {
	must, should, filter, mustNot []node
	minShould                     int
}

func (b boolean) String() string {
	return fmt.Sprintf("bool(%s %s %s %s %d)", names(b.must), names(b.should), names(b.filter), names(b.mustNot), b.minShould)
}

type disMax struct {
	parts []node
	tie   float32
}

func (d disMax) String() string { return fmt.Sprintf("dis_max(%s %g)", names(d.parts), d.tie) }

type boosted struct {
	inner  node
	factor float32
	// product is true if factor stands for two boosts.
	product bool
}

func (b boosted) String() string { return fmt.Sprintf("%s^%g", b.inner, b.factor) }

type constant struct{ inner node }

func (c constant) String() string { return fmt.Sprintf("constant(%s)", c.inner) }

type nested struct {
	path, mode string
	inner      node
}

func (n nested) String() string { return fmt.Sprintf("nested(%s %s %s)", n.path, n.mode, n.inner) }

// A foreign node is a filter whose matches are taken from the engine. It holds its DSL.
type foreign string

func (f foreign) String() string { return string(f) }

type everything struct{}

func (everything) String() string { return "*" }

type nothing struct{}

func (nothing) String() string { return "-" }

// names ignores order, as Lucene does when it compares clauses.
func names(nodes []node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.String()
	}
	slices.Sort(list)
	return fmt.Sprintf("%q", list)
}

// walk visits n and all below it, with the boost that reaches each and whether its score counts.
func walk(n node, boost float32, scoring bool, visit func(n node, boost float32, scoring bool)) {
	visit(n, boost, scoring)
	var scored, unscored []node
	switch n := n.(type) {
	case boolean:
		scored, unscored = slices.Concat(n.must, n.should), slices.Concat(n.filter, n.mustNot)
	case disMax:
		scored = n.parts
	case boosted:
		scored, boost = []node{n.inner}, boost*n.factor
	case constant:
		unscored = []node{n.inner}
	case nested:
		scored, scoring = []node{n.inner}, scoring && n.mode != "none"
	}
	for _, child := range scored {
		walk(child, boost, scoring, visit)
	}
	for _, child := range unscored {
		walk(child, boost, false, visit)
	}
}

// Leaves yields every leaf, and whether its score counts.
func (q *Query) Leaves() iter.Seq2[*Leaf, bool] {
	return func(yield func(*Leaf, bool) bool) {
		more := true
		walk(q.root, 1, true, func(n node, _ float32, scoring bool) {
			if leaf, ok := n.(*Leaf); ok && more {
				more = yield(leaf, scoring)
			}
		})
	}
}

// Filters returns the filters whose matches must be put in Shard.Filters.
func (q *Query) Filters() []jsontext.Value {
	var filters []jsontext.Value
	walk(q.root, 1, true, func(n node, _ float32, _ bool) {
		if filter, ok := n.(foreign); ok {
			filters = append(filters, jsontext.Value(filter))
		}
	})
	return filters
}
