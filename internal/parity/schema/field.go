package schema

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// A Kind is a family of field types that are scored alike.
type Kind int

// The kinds of field. Other is everything that the reference does not score.
const (
	Other Kind = iota
	Text
	Keyword
	Features
	Nested
)

var kinds = map[string]Kind{
	"text": Text, "match_only_text": Text, "search_as_you_type": Text, "keyword": Keyword,
	mappings.RankFeatures: Features, mappings.SparseVector: Features, "nested": Nested,
}

// A Field is one mapped field.
type Field struct {
	Path, Type string
	Kind       Kind
	// Unmodelled says why the reference cannot score the field. It is empty if it can.
	Unmodelled string
	// Nested is the path of the innermost nested object around the field, or "".
	Nested string
	// Sources are the paths in _source whose values the field indexes. The first is its own or its parent's.
	Sources []string

	Analyzer, SearchAnalyzer Analyzer
	// Similarity is nil where a match scores its boost and nothing else.
	Similarity compare.Similarity
	// Norms and Freqs say whether lengths and counts are indexed.
	Norms, Freqs bool
	// DiscountOverlaps leaves stacked tokens out of the length.
	DiscountOverlaps bool
	// IgnoreAbove is the length of the longest keyword that is indexed.
	IgnoreAbove int
}

type fieldReader struct {
	engine     cluster.Info
	mapping    *mappings.Mapping
	settings   settings
	properties map[string]mappings.Located
	copies     map[string][]string // the fields that copy_to each path
}

func (r fieldReader) field(p mappings.Located) *Field {
	own := cmp.Or(p.Parent, p.Path)
	f := &Field{Path: p.Path, Type: p.Type, Kind: kinds[p.Type], Nested: p.Nested, Sources: append([]string{own}, r.copies[own]...), IgnoreAbove: math.MaxInt}
	var problem string
	switch f.Kind {
	case Text:
		problem = r.readText(f, p)
	case Keyword:
		problem = r.readKeyword(f, p)
	case Features:
		if string(p.Other["positive_score_impact"]) == "false" {
			problem = "has positive_score_impact off"
		}
	case Other:
		problem = "is of type " + cmp.Or(p.Type, "object")
	}
	if problem = cmp.Or(problem, r.sourceProblem(f)); problem != "" {
		f.Unmodelled = fmt.Sprintf("field %q %s", f.Path, problem)
	}
	return f
}

func (r fieldReader) readText(f *Field, p mappings.Located) (problem string) {
	f.Norms, f.Freqs = p.Norms == nil || *p.Norms, jsonedit.String(p.IndexOptions) != "docs"
	f.Analyzer = r.settings.analyzer(cmp.Or(p.Analyzer, "default"))
	f.SearchAnalyzer = f.Analyzer
	if p.SearchAnalyzer != "" {
		f.SearchAnalyzer = r.settings.analyzer(p.SearchAnalyzer)
	} else if f.Analyzer.Name == "default" && r.settings.Analysis["analyzer"]["default_search"] != nil {
		f.SearchAnalyzer = r.settings.analyzer("default_search")
	}
	if p.Type == "match_only_text" {
		return "is of type " + p.Type
	}
	return r.readSimilarity(f, p)
}

func (r fieldReader) readKeyword(f *Field, p mappings.Located) (problem string) {
	f.Norms, f.Freqs = p.Norms != nil && *p.Norms, jsonedit.String(p.IndexOptions) == "freqs"
	f.Analyzer = Analyzer{Name: "keyword", Native: analysis.Keyword, Definition: "keyword"}
	f.SearchAnalyzer = f.Analyzer
	f.IgnoreAbove = number(cmp.Or(string(p.Other["ignore_above"]), r.settings.Mapping.IgnoreAbove), math.MaxInt)
	for _, option := range []string{"normalizer", "null_value", "split_queries_on_whitespace", "script"} {
		if p.Other[option] != nil {
			return "has a " + option
		}
	}
	problem = r.readSimilarity(f, p)
	if r.engine.AtLeast(cluster.OpenSearch, 3, 0) && string(p.Other["use_similarity"]) != "true" {
		f.Similarity = nil
		if !r.engine.AtLeast(cluster.OpenSearch, 3, 5) {
			return "is a keyword, whose scoring changed between OpenSearch 3.0 and 3.5"
		}
	}
	return problem
}

// sourceProblem says why the field's values cannot be read back from _source.
func (r fieldReader) sourceProblem(f *Field) string {
	source := r.mapping.Source
	if source.Enabled != nil && !*source.Enabled || source.Mode == "disabled" {
		return "cannot be read back: the index keeps no _source"
	}
	for _, path := range f.Sources {
		if covers(source.Excludes, path) || len(source.Includes) > 0 && !covers(source.Includes, path) {
			return "cannot be read back: it is left out of _source"
		}
		if r.properties[path].Nested != f.Nested {
			return "is copied across a nested object"
		}
	}
	for path := f.Nested; path != ""; path = r.properties[path].Nested {
		if options := r.properties[path].Other; string(options["include_in_parent"]) == "true" || string(options["include_in_root"]) == "true" {
			return "is in a nested object that is also indexed with its parent"
		}
	}
	return ""
}

// covers reports whether a pattern matches path or an object around it.
func covers(patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Matches(pattern, path) || Matches(pattern+".*", path) })
}

// Matches reports whether a field pattern, in which * stands for anything, matches path.
func Matches(pattern, path string) bool {
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `$`).MatchString(path)
}
