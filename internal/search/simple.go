package search

import (
	"regexp"
	"strings"
)

// simpleTerm matches a phrase, a group or a word of a simple_query_string, with the minus before it.
var simpleTerm = regexp.MustCompile(`-?(?:"[^"]*"|\([^()]*\)|\S+)`)

// matchSimple is matchEach for a simple_query_string. What follows a minus excludes documents, and is not searched for.
func matchSimple(fields []string, text string) []dsl {
	var excluded []string
	wanted := simpleTerm.ReplaceAllStringFunc(text, func(term string) string {
		if rest, minus := strings.CutPrefix(term, "-"); minus && rest != "" {
			excluded = append(excluded, rest)
			return ""
		}
		return term
	})
	if len(excluded) == 0 {
		return matchEach(fields, text)
	}
	var must, mustNot []dsl
	if wanted = strings.TrimSpace(wanted); wanted != "" {
		must = matchEach(fields, wanted)
	}
	for _, term := range excluded {
		mustNot = append(mustNot, matchEach(fields, term)...)
	}
	return []dsl{typed("bool", pair{"should", list(must...)}, pair{"must_not", list(mustNot...)})}
}
