package search

import (
	"slices"
	"strings"
)

// maxOperands is the engine's own limit on clauses, past which it would refuse the query string too.
const maxOperands = 1024

// A queryString is a query_string query on its way to a bool query. The operands that reach a sparse field
// become match queries, and every other operand stays a query_string with the options of the whole.
type queryString struct {
	w        *walker
	options  *node
	shared   []pair
	operands int
	// sparse counts the operands that have reached a sparse field.
	sparse int
}

// defaultFields are the fields of the operands that name none.
type defaultFields struct{ ours, others []string }

func (w *walker) queryString(q, body *node, s scope) {
	fields := body.get("fields")
	if len(fields.each()) == 0 {
		fields = body.get("default_field")
	}
	var defaults defaultFields
	defaults.ours, defaults.others = w.partFields(fields)
	input := body.get("query").text()
	if len(defaults.ours) == 0 && !slices.ContainsFunc(w.names, func(name string) bool { return namesField(input, name) }) {
		return
	}
	if w.fail(CheckText(input)); w.err != nil {
		return
	}
	qs := &queryString{w: w, options: body, shared: body.without("query", "fields", "default_field", "boost", "_name", "minimum_should_match")}
	least := pair{"minimum_should_match", body.get("minimum_should_match").bytes()}
	if least.value != nil && qs.isOneText(input, defaults) {
		// The words are one text to a sparse field, so only the other fields can count them.
		qs.shared, least.value = append(qs.shared, least), nil
	}
	members := qs.group(input, defaults, s.depth)
	if members != nil && qs.sparse > 0 && w.err == nil {
		members = append(members, least, pair{"boost", body.get("boost").bytes()}, pair{"_name", body.get("_name").bytes()})
		s.inQueryString = true
		w.respell(q, typed("bool", members...), s)
	}
}

// isOneText reports whether a query string comes to a single operand, or cannot be split at all.
func (qs *queryString) isOneText(input string, defaults defaultFields) bool {
	items, ok := splitLucene(input)
	return !ok || len(qs.joinWords(items, defaults)) == 1
}

// namesField is a quick test that spares a query string in which the name is only a word.
func namesField(input, name string) bool {
	for {
		before, after, found := strings.Cut(input, name)
		if !found {
			return false
		}
		if next := strings.TrimSpace(after); strings.HasPrefix(next, ":") || strings.HasPrefix(after, ".") ||
			strings.HasSuffix(strings.TrimSpace(before), "_exists_:") {
			return true
		}
		input = after
	}
}

// group returns the members of the bool query that input stands for, or nil if the engine should judge its syntax.
func (qs *queryString) group(input string, defaults defaultFields, depth int) []pair {
	if depth > MaxDepth {
		qs.w.fail(illegal("a search by meaning may nest at most %d levels deep", MaxDepth))
		return nil
	}
	items, ok := splitLucene(input)
	if !ok && len(defaults.ours) > 0 && len(defaults.others) == 0 {
		qs.sparse++
		return []pair{{"should", list(matchEach(defaults.ours, input)...)}} // a sentence need not be valid syntax
	}
	items = qs.joinWords(items, defaults)
	if qs.operands += len(items); qs.operands > maxOperands {
		qs.w.fail(illegal("a query string that names a sparse field may have at most %d operands", maxOperands))
	}
	if !ok || len(items) == 0 || qs.w.err != nil {
		return nil
	}
	byOccurrence := make(map[string][]dsl)
	var required []string
	for i, occurrence := range occurrences(items, strings.EqualFold(qs.options.get("default_operator").text(), "and")) {
		switch operand := qs.operand(items[i], defaults, depth); {
		case operand != nil:
			byOccurrence[occurrence] = append(byOccurrence[occurrence], operand)
		case occurrence == "must":
			required = append(required, "+"+items[i].source())
		default:
			byOccurrence[occurrence] = append(byOccurrence[occurrence], qs.plain(items[i].source(), defaults.others))
		}
	}
	// The engine drops a stop word only if its query string has another operand, and else finds nothing.
	if len(required) > 0 {
		if len(byOccurrence["must"]) > 0 {
			required = append(required, "+*:*^0")
		}
		byOccurrence["must"] = append(byOccurrence["must"], qs.plain(strings.Join(required, " "), defaults.others))
	}
	var members []pair
	for _, occurrence := range []string{"must", "should", "must_not"} {
		members = append(members, pair{occurrence, list(byOccurrence[occurrence]...)})
	}
	return members
}

// joinWords makes one text of a word for a sparse field and the bare words after it, as in "splade: heart attack".
func (qs *queryString) joinWords(items []luceneItem, defaults defaultFields) []luceneItem {
	var joined []luceneItem
	for i := 0; i < len(items); i++ {
		item := items[i]
		if len(qs.fieldsOf(item, defaults).ours) > 0 {
			words := []string{item.value}
			for ; i+1 < len(items) && items[i+1].continues(items[i]); i++ {
				words = append(words, items[i+1].value)
			}
			item.value, item.suffix = strings.Join(words, " "), items[i].suffix
		}
		joined = append(joined, item)
	}
	return joined
}

func (qs *queryString) fieldsOf(item luceneItem, defaults defaultFields) defaultFields {
	if item.field == "" {
		return defaults
	}
	field := unescapeLucene(item.field)
	if _, ok := qs.w.names.resolve(field); ok {
		return defaultFields{ours: []string{field}}
	}
	return defaultFields{others: []string{field}}
}

// operand returns nil for an item that reaches no sparse field.
func (qs *queryString) operand(item luceneItem, defaults defaultFields, depth int) dsl {
	fields := qs.fieldsOf(item, defaults)
	if _, ok := qs.w.names.resolve(item.text()); ok && item.field == "_exists_" {
		return qs.exists(item.text())
	}
	if item.isGroup() && (item.field == "" || len(fields.ours) > 0) {
		before := qs.sparse
		if members := qs.group(item.value[1:len(item.value)-1], fields, depth+1); members != nil && qs.sparse > before {
			return typed("bool", append(members, pair{"boost", item.boost()})...)
		}
	}
	if len(fields.ours) == 0 {
		return nil
	}
	if item.value == "*" {
		name, _, _ := strings.Cut(fields.ours[0], "^")
		return qs.exists(name)
	}
	qs.sparse++
	parts := matchEach(fields.ours, item.text())
	if len(fields.others) > 0 {
		parts = append(parts, qs.plain(item.unboosted(), fields.others))
	}
	if len(parts) == 1 && item.boost() == nil {
		return parts[0]
	}
	return bestOf(parts, qs.options, pair{"boost", item.boost()})
}

func (qs *queryString) exists(field string) dsl {
	qs.sparse++
	return typed("exists", pair{"field", quote(field)})
}

func (qs *queryString) plain(input string, fields []string) dsl {
	return typed("query_string", append([]pair{{"query", quote(input)}, {"fields", quoteAll(fields)}}, qs.shared...)...)
}
