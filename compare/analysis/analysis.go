// Package analysis turns text into the terms that Elasticsearch and OpenSearch would index for it.
// It covers the built-in analysers standard, english, spanish, simple, whitespace and keyword.
package analysis

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
)

// An Analyzer splits text into words and turns each word into a term. It is safe for concurrent use.
// The two steps are apart so that an index can pay for the second once for each distinct word.
type Analyzer struct {
	name  string
	split func(text string, yield func(string) bool)
	term  func(word string) (string, bool)
}

// The built-in analysers, as the engines define them when no option is set.
var (
	// Standard splits at Unicode word boundaries and lowers the case.
	Standard = &Analyzer{"standard", splitStandard, lowered}
	// English is Standard without possessives and stop words, then Porter's stemmer.
	English = &Analyzer{"english", splitStandard, englishTerm}
	// Spanish is Standard without stop words, then Savoy's light stemmer.
	Spanish = &Analyzer{"spanish", splitStandard, spanishTerm}
	// Simple keeps runs of letters and lowers the case.
	Simple = &Analyzer{"simple", splitRuns(unicode.IsLetter), lowered}
	// Whitespace splits at white space and changes nothing.
	Whitespace = &Analyzer{"whitespace", splitRuns(func(r rune) bool { return !isJavaSpace(r) }), unchanged}
	// Keyword makes one term of the whole text.
	Keyword = &Analyzer{"keyword", func(text string, yield func(string) bool) { yield(text) }, unchanged}
)

// Named returns the built-in analyser that the engines know by this name.
func Named(name string) (*Analyzer, error) {
	var names []string
	for _, a := range []*Analyzer{Standard, English, Spanish, Simple, Whitespace, Keyword} {
		if a.name == name {
			return a, nil
		}
		names = append(names, a.name)
	}
	return nil, fmt.Errorf("unknown analyser %q, want one of %s", name, strings.Join(names, ", "))
}

// Name returns the engines' name for the analyser.
func (a *Analyzer) Name() string { return a.name }

// Words yields the words of text as they are written, in order.
func (a *Analyzer) Words(text string) iter.Seq[string] {
	return func(yield func(string) bool) { a.split(text, yield) }
}

// Term returns the term for one of Words, or false for a stop word.
func (a *Analyzer) Term(word string) (string, bool) { return a.term(word) }

// Terms returns the terms of text in order, repeats included.
func (a *Analyzer) Terms(text string) []string {
	var terms []string
	for word := range a.Words(text) {
		if term, ok := a.term(word); ok {
			terms = append(terms, term)
		}
	}
	return terms
}

func lowered(word string) (string, bool) { return strings.ToLower(word), true }

func unchanged(word string) (string, bool) { return word, true }

func wordSet(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}
