package search

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// A node is a JSON value that is split into its members only when we look inside.
// What was never opened is written out byte for byte. A nil node stands for an absent value.
type node struct {
	raw     []byte
	name    string // within the parent object
	opened  bool
	members []*node
	// clause, if set, is written in place of raw.
	clause *clause
	tree   *tree
}

// A tree holds what the nodes of one body share.
type tree struct {
	parts int
	// err is the first reason why a node could not be opened. The node then reads as empty.
	err error
}

// errNotJSON marks a body that the engine will refuse in its own words.
var errNotJSON = errors.New("not JSON")

// newTree takes what the engines take: comments, and a byte order mark.
func newTree(body []byte) *node {
	return &node{raw: bytes.TrimSpace(jsonedit.Plain(bytes.TrimPrefix(body, []byte("\uFEFF")))), tree: new(tree)}
}

func (n *node) kind() byte {
	if n == nil || len(n.raw) == 0 {
		return 0
	}
	return n.raw[0]
}

// children returns an object's members or an array's elements.
func (n *node) children() []*node {
	if kind := n.kind(); kind != '{' && kind != '[' {
		return nil
	}
	if !n.opened && n.tree.err == nil {
		n.members, n.tree.err = n.split()
		n.opened = true
	}
	return n.members
}

// split counts the members as it goes, so that a huge array is refused before it is held in memory.
func (n *node) split() (members []*node, err error) {
	err = jsonedit.Decode(n.raw, func(decoder *jsontext.Decoder) error {
		if _, err := decoder.ReadToken(); err != nil {
			return errNotJSON
		}
		for decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
			if n.tree.parts++; n.tree.parts > maxParts {
				return illegal("a search by meaning may have at most %d parts", maxParts)
			}
			member, err := n.readMember(decoder)
			if err != nil {
				return errNotJSON
			}
			members = append(members, member)
		}
		if _, err := decoder.ReadToken(); err != nil || int(decoder.InputOffset()) != len(n.raw) {
			return errNotJSON
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return members, nil
}

func (n *node) readMember(decoder *jsontext.Decoder) (*node, error) {
	member := &node{tree: n.tree}
	if n.kind() == '{' {
		name, err := decoder.ReadValue()
		if err != nil {
			return nil, err
		}
		member.name = jsonedit.String(name)
	}
	value, err := decoder.ReadValue()
	end := int(decoder.InputOffset())
	member.raw = n.raw[end-len(value) : end : end]
	return member, err
}

// fields returns an object's members, and nothing for any other value.
func (n *node) fields() []*node {
	if n.kind() != '{' {
		return nil
	}
	return n.children()
}

// get follows a path of member names.
func (n *node) get(path ...string) *node {
	for _, name := range path {
		members := n.fields()
		at := slices.IndexFunc(members, func(member *node) bool { return member.name == name })
		if at < 0 {
			return nil
		}
		n = members[at]
	}
	return n
}

// each returns an array's elements, or the value alone: the engine takes either in most places.
func (n *node) each() []*node {
	switch n.kind() {
	case 0:
		return nil
	case '[':
		return n.children()
	}
	return []*node{n}
}

// only returns the member of an object that has exactly one, such as a query.
func (n *node) only() *node {
	if members := n.fields(); len(members) == 1 {
		return members[0]
	}
	return nil
}

// scalar returns a string's text, or a number or boolean as it was written.
func (n *node) scalar() (text string, ok bool) {
	switch n.kind() {
	case 0, '{', '[', 'n':
		return "", false
	}
	return jsonedit.String(n.raw), true
}

// text is scalar, with "" for any other value.
func (n *node) text() string {
	text, _ := n.scalar()
	return text
}

// float reads a number, quoted or not, as the engine does.
func (n *node) float() (float32, bool) {
	f, err := strconv.ParseFloat(strings.TrimSpace(n.text()), 32)
	return float32(f), err == nil
}

// bytes returns the value as it was sent.
func (n *node) bytes() dsl {
	if n == nil {
		return nil
	}
	return n.raw
}

// replace puts another value in the node's place.
func (n *node) replace(value dsl) { *n = node{raw: value, name: n.name, tree: n.tree} }

// set adds or replaces a member of an object, and returns it.
func (n *node) set(name string, value dsl) *node {
	member := n.get(name)
	if member == nil {
		member = &node{name: name, tree: n.tree}
		n.members = append(n.members, member)
	}
	member.replace(value)
	return member
}

// without returns an object's members but the named ones, as they were sent.
func (n *node) without(names ...string) []pair {
	var pairs []pair
	for _, member := range n.fields() {
		if !slices.Contains(names, member.name) {
			pairs = append(pairs, pair{member.name, member.raw})
		}
	}
	return pairs
}

// holdsClause reports whether a clause of ours was found in or below the node.
func (n *node) holdsClause() bool {
	return n.clause != nil || slices.ContainsFunc(n.members, (*node).holdsClause)
}

// render writes the value, with each clause in the form that is asked for.
func (n *node) render(out []byte, form func(*clause) dsl) []byte {
	if n.clause != nil {
		return append(out, form(n.clause)...)
	}
	if len(n.members) == 0 {
		return append(out, n.raw...)
	}
	out = append(out, n.kind())
	for i, member := range n.members {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind() == '{' {
			out = append(jsonedit.AppendString(out, member.name), ':')
		}
		out = member.render(out, form)
	}
	return append(out, n.raw[len(n.raw)-1])
}
