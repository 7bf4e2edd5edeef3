package search

import (
	"regexp"
	"strings"
)

// A luceneItem is one operand of Lucene's query-string syntax, with the operators before it.
type luceneItem struct {
	and, or              bool
	required, prohibited bool
	// field is "" for the default fields.
	field string
	// value is a word, or a phrase, group, range or pattern with its delimiters.
	value string
	// suffix holds fuzziness and boost, as in "~2^3".
	suffix string
}

var (
	luceneOperator = regexp.MustCompile(`^(?:(AND|OR|NOT)(?:\s|$|[("])|(&&|\|\|)|([-+!])\S)`)
	luceneField    = regexp.MustCompile(`^((?:\\.|[^\s\\:()\[\]{}"^~/])+)\s*:\s*`)
	luceneValue    = regexp.MustCompile(`^(?s:"(?:\\.|[^\\"])*"|/(?:\\.|[^\\/])*/|[\[{][^\]}]*[\]}]|(?:\\.|[^\s\\:()"^~])+)`)
	luceneSuffix   = regexp.MustCompile(`^(?:[~^][0-9.]*)*`)
	luceneBoost    = regexp.MustCompile(`\^([0-9.]+)`)
	luceneEscape   = regexp.MustCompile(`(?s)\\(.)`)
)

// splitLucene cuts a query string into its top-level operands. It reports false if the syntax is broken.
func splitLucene(input string) ([]luceneItem, bool) {
	var items []luceneItem
	var item luceneItem
	for input = strings.TrimSpace(input); input != ""; input = strings.TrimSpace(input) {
		if match := luceneOperator.FindStringSubmatch(input); match != nil {
			operator := match[1] + match[2] + match[3]
			item.apply(operator)
			input = input[len(operator):]
			continue
		}
		if match := luceneField.FindStringSubmatch(input); match != nil {
			item.field, input = match[1], input[len(match[0]):]
		}
		if item.value = leadingGroup(input); item.value == "" {
			item.value = luceneValue.FindString(input)
		}
		if item.value == "" {
			return nil, false
		}
		item.suffix = luceneSuffix.FindString(input[len(item.value):])
		input = input[len(item.value)+len(item.suffix):]
		if len(item.value) == 1 && strings.Contains("-+!", item.value) { // before a space it is a word
			item.value = `\` + item.value
		}
		items, item = append(items, item), luceneItem{}
	}
	return items, item == luceneItem{}
}

func (item *luceneItem) apply(operator string) {
	switch operator {
	case "AND", "&&":
		item.and = true
	case "OR", "||":
		item.or = true
	case "+":
		item.required = true
	default:
		item.prohibited = true
	}
}

// leadingGroup returns the parenthesised group that input starts with, or "".
func leadingGroup(input string) string {
	if !strings.HasPrefix(input, "(") {
		return ""
	}
	depth, quoted := 0, false
	for i := 0; i < len(input); i++ {
		switch c := input[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '(':
			depth++
		case c == ')':
			if depth--; depth == 0 {
				return input[:i+1]
			}
		}
	}
	return ""
}

func (item luceneItem) isGroup() bool { return item.value[0] == '(' }

// isWord is false for the values that have delimiters.
func (item luceneItem) isWord() bool { return !strings.ContainsAny(item.value[:1], `("/[{`) }

// continues reports whether the item is a bare word that just goes on from the word before it.
func (item luceneItem) continues(previous luceneItem) bool {
	return item.isWord() && item == luceneItem{value: item.value, suffix: item.suffix} &&
		previous.isWord() && previous.value != "*" && previous.suffix == ""
}

// text returns the value as plain text.
func (item luceneItem) text() string {
	if item.value[0] == '"' {
		return unescapeLucene(item.value[1 : len(item.value)-1])
	}
	return unescapeLucene(item.value)
}

func unescapeLucene(text string) string { return luceneEscape.ReplaceAllString(text, "$1") }

// source returns the operand as it was written, without its operators.
func (item luceneItem) source() string {
	if item.field == "" {
		return item.value + item.suffix
	}
	return item.field + ":" + item.value + item.suffix
}

// unboosted returns the value with its fuzziness or slop.
func (item luceneItem) unboosted() string {
	return item.value + luceneBoost.ReplaceAllString(item.suffix, "")
}

// boost returns nil if the item has none.
func (item luceneItem) boost() dsl {
	if match := luceneBoost.FindStringSubmatch(item.suffix); match != nil {
		return quote(match[1])
	}
	return nil
}

// occurrences says which member of a bool query each item belongs in, by the rules of Lucene's classic parser:
// AND makes both of its neighbours required, and OR makes both optional where AND is the default.
func occurrences(items []luceneItem, andByDefault bool) []string {
	occur := make([]string, len(items))
	for i, item := range items {
		if i > 0 && occur[i-1] != "must_not" {
			if item.and {
				occur[i-1] = "must"
			} else if item.or && andByDefault {
				occur[i-1] = "should"
			}
		}
		switch {
		case item.prohibited:
			occur[i] = "must_not"
		case andByDefault && !item.or, !andByDefault && (item.required || item.and):
			occur[i] = "must"
		default:
			occur[i] = "should"
		}
	}
	return occur
}
