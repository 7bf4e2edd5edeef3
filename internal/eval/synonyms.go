package eval

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/corpus"
)

// Synonyms are the rules of a file in Solr's format: "a, b, c" makes phrases equal, and "a, b => c" replaces them.
type Synonyms struct{ rules []synonymRule }

type synonymRule struct{ from, to []string }

// ReadSynonyms reads a file in Solr's format.
func ReadSynonyms(path string) (*Synonyms, error) {
	var s Synonyms
	err := corpus.Lines(path, func(line string) error {
		if strings.HasPrefix(line, "#") {
			return nil
		}
		sides := splitUnescaped(composed(line), "=>")
		rule := synonymRule{splitUnescaped(sides[0], ","), splitUnescaped(sides[len(sides)-1], ",")}
		if len(sides) > 2 || len(sides) == 1 && len(rule.from) < 2 || slices.Contains(sides, "") {
			return errors.New(`want phrases between commas, as in "tv, television", or a mapping, as in "tv => television"`)
		}
		s.rules = append(s.rules, rule)
		return nil
	})
	if err == nil && len(s.rules) == 0 {
		err = fmt.Errorf("%s holds no synonyms", path)
	}
	return &s, err
}

// splitUnescaped splits s at each separator that no backslash escapes. The parts keep their backslashes.
func splitUnescaped(s, separator string) []string {
	var parts []string
	start := 0
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' {
			i++
		} else if strings.HasPrefix(s[i:], separator) {
			parts, start = append(parts, strings.TrimSpace(s[start:i])), i+len(separator)
		}
	}
	return append(parts, strings.TrimSpace(s[start:]))
}

// analyzedSynonyms maps a phrase's terms, joined by a space, to the phrases that it stands for.
type analyzedSynonyms struct {
	phrases map[string][][]string
	longest int
}

func (s *Synonyms) analyze(analyzer *analysis.Analyzer) analyzedSynonyms {
	analyzeAll := func(phrases []string) (all [][]string) {
		for _, phrase := range phrases {
			if terms := analyzer.Terms(strings.ReplaceAll(phrase, `\`, "")); len(terms) > 0 {
				all = append(all, terms)
			}
		}
		return all
	}
	a := analyzedSynonyms{phrases: map[string][][]string{}}
	for _, rule := range s.rules {
		to := analyzeAll(rule.to)
		for _, from := range analyzeAll(rule.from) {
			key := strings.Join(from, " ")
			a.phrases[key], a.longest = append(a.phrases[key], to...), max(a.longest, len(from))
		}
	}
	return a
}

// expand replaces the longest phrase that matches at each place. Its one-word synonyms score as a single term, as
// in the engines. The words of longer ones score apart, since the index holds no positions.
func (a analyzedSynonyms) expand(terms []string) compare.Query {
	var q compare.Query
	for len(terms) > 0 {
		phrases, used := a.match(terms)
		var single, apart []string
		for _, phrase := range phrases {
			if len(phrase) == 1 {
				single = append(single, phrase[0])
			} else {
				apart = append(apart, phrase...)
			}
		}
		if single = slices.Compact(slices.Sorted(slices.Values(single))); len(single) > 0 {
			q = append(q, compare.Term{Text: single[0], Synonyms: single[1:], Weight: 1})
		}
		for _, term := range compare.Count(apart) {
			q = append(q, compare.Term{Text: term.Text, Weight: 1})
		}
		terms = terms[used:]
	}
	return q
}

func (a analyzedSynonyms) match(terms []string) (phrases [][]string, used int) {
	for n := min(a.longest, len(terms)); n > 0; n-- {
		if phrases := a.phrases[strings.Join(terms[:n], " ")]; len(phrases) > 0 {
			return phrases, n
		}
	}
	return [][]string{terms[:1]}, 1
}
