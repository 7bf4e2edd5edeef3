package mappings

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Mapping is an index's "mappings" object, as far as spladecar reads it.
type Mapping struct {
	Meta       map[string]jsontext.Value `json:"_meta"`
	Source     SourceMapping             `json:"_source"`
	Properties map[string]Property       `json:"properties"`
}

// SourceMapping says what an index keeps of a document's _source.
type SourceMapping struct {
	Enabled  *bool    `json:"enabled"`
	Mode     string   `json:"mode"`
	Includes []string `json:"includes"`
	Excludes []string `json:"excludes"`
}

// A Property is one field's mapping. Type is empty for a plain object.
type Property struct {
	Type           string              `json:"type"`
	Analyzer       string              `json:"analyzer"`
	SearchAnalyzer string              `json:"search_analyzer"`
	Similarity     string              `json:"similarity"`
	IndexOptions   jsontext.Value      `json:"index_options"`
	Index          *bool               `json:"index"`
	Norms          *bool               `json:"norms"`
	CopyTo         []string            `json:"copy_to"`
	Meta           map[string]string   `json:"meta"`
	Properties     map[string]Property `json:"properties"`
	// Fields are the multi-fields: other ways to index the same value.
	Fields map[string]Property `json:"fields"`
	// Other holds the parameters not named above.
	Other map[string]jsontext.Value `json:",embed"` //nolint:staticcheck // the option is newer than the linter
}

// A Located property knows where in the mapping it stands.
type Located struct {
	Property
	Path string
	// Nested is the path of the innermost nested object around it, or "".
	Nested string
	// Parent is the path of the field whose value it indexes if it is a multi-field, or "".
	Parent string
}

// IsText reports whether the field is analysed and searchable.
func (p Property) IsText() bool {
	return (p.Type == "text" || p.Type == "match_only_text" || p.Type == "search_as_you_type") && (p.Index == nil || *p.Index)
}

// All yields every field, multi-fields too, by name and each before those inside it.
func (m *Mapping) All() iter.Seq[Located] {
	return func(yield func(Located) bool) { walk(m.Properties, "", Located{}, yield) }
}

func walk(properties map[string]Property, prefix string, at Located, yield func(Located) bool) bool {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		at.Property, at.Path = properties[name], prefix+name
		inner := Located{Nested: at.Nested}
		if at.Type == "nested" {
			inner.Nested = at.Path
		}
		if !yield(at) || !walk(at.Properties, at.Path+".", inner, yield) ||
			!walk(at.Fields, at.Path+".", Located{Nested: at.Nested, Parent: at.Path}, yield) {
			return false
		}
	}
	return true
}

// Property finds a field by its dotted path.
func (m *Mapping) Property(path string) (Located, bool) {
	for field := range m.All() {
		if field.Path == path {
			return field, true
		}
	}
	return Located{}, false
}

// TextFields returns the analysed fields that index the given source paths: the field itself, else its analysed
// multi-fields or members. With no paths it returns those of the whole mapping.
func (m *Mapping) TextFields(from ...string) []Located {
	var fields []Located
	taken := map[string]bool{}
	for field := range m.All() {
		wanted := len(from) == 0 || slices.ContainsFunc(from, func(path string) bool { return field.Path == path || below(field.Path, path) })
		if wanted && field.IsText() && !taken[field.Parent] {
			fields, taken[field.Path] = append(fields, field), true
		}
	}
	return fields
}

// ErrUnknownField is the cause when a source field is not in the mapping at all.
var ErrUnknownField = errors.New("is not in the mapping")

// CheckSource returns why path cannot be a source field: its text must be in the document's _source.
func (m *Mapping) CheckSource(path string) error {
	field, ok := m.Property(path)
	var copied []string
	for other := range m.All() {
		if slices.Contains(other.CopyTo, path) {
			copied = append(copied, other.Path)
		}
		// The keys inside these are in _source and never in the mapping.
		opaque := other.Type == "flattened" || other.Type == "flat_object" || string(other.Other["enabled"]) == "false"
		if opaque && below(path, other.Path) {
			return nil
		}
	}
	switch {
	case !ok:
		return fmt.Errorf("source field %q %w%s", path, ErrUnknownField, m.textFieldHint())
	case field.Parent != "":
		return fmt.Errorf("source field %q is a multi-field and is not in _source: use %q", path, field.Parent)
	case field.Type == "alias":
		return fmt.Errorf("source field %q is an alias and is not in _source: use %s", path, field.Other["path"])
	case len(copied) > 0:
		return fmt.Errorf("source field %q is filled by copy_to, which _source does not show: use %s", path, strings.Join(copied, ","))
	case slices.Contains([]string{RankFeatures, SparseVector, "dense_vector", "knn_vector", "binary"}, field.Type):
		return fmt.Errorf("source field %q is of type %s and holds no text", path, field.Type)
	}
	return nil
}

func (m *Mapping) textFieldHint() string {
	var names []string
	for _, field := range m.TextFields() {
		if field.Parent == "" && len(names) < 12 {
			names = append(names, field.Path)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " (text fields: " + strings.Join(names, ", ") + ")"
}
