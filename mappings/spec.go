// Package mappings defines what spladecar stores in an index: the spec in its mapping, and the keys, weights and
// stamp in its documents. It does no I/O.
package mappings

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
)

const (
	// Format is the version of the stored form.
	Format = 1
	// MetaKey is our key in an index's _meta and in a field's meta.
	MetaKey = "spladecar"
	// OriginKey, in a field's meta, holds the uuid of the index that was marked. In a copy of the mapping it is another's.
	OriginKey = MetaKey + "_index"
	// DefaultName is the sparse field's name unless the user picks another.
	DefaultName = "splade"

	// RankFeatures is the field type that both engines have.
	RankFeatures = "rank_features"
	// SparseVector is the field type of Elasticsearch 8.11 and later.
	SparseVector = "sparse_vector"

	// MarkLive is the meta value of a field that a spec lists.
	MarkLive = "live"
	// MarkRetired is the meta value of a field that was ours and is no longer kept fresh.
	MarkRetired = "retired"
)

// A Spec says how an index is encoded. It lives under _meta.spladecar in the index's mapping.
type Spec struct {
	Format int `json:"format"`
	// Name is what searches call the field. It resolves to Active.
	Name   string `json:"name"`
	Active string `json:"active"`
	// Fields has a second entry while a new model or recipe is being built.
	Fields []Field `json:"fields"`
	Search Search  `json:"search"`
	// Where limits encoding to the documents that match this query. It is stored as a string, because the engines
	// reorder and merge the objects in _meta.
	Where jsontext.Value `json:"-"`
}

// A Field is one sparse field and how its weights are made.
type Field struct {
	Field string `json:"field"`
	Type  string `json:"type"`
	// From lists the source fields whose text is encoded, as dotted paths.
	From []string `json:"from"`
	// Model is the model's name, for people. Recipe.Model identifies it.
	Model  string        `json:"model"`
	Recipe expand.Recipe `json:"recipe"`
}

// Search holds an index's defaults for hybrid search. Zero means 1.
type Search struct {
	KeywordWeight float32 `json:"keyword_weight,omitzero"`
	SparseWeight  float32 `json:"sparse_weight,omitzero"`
}

type (
	specFields Spec // without the methods, which would recurse
	storedSpec struct {
		specFields
		Where string `json:"where,omitempty"`
	}
)

// MarshalJSON writes the stored form.
func (s Spec) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSpec{specFields(s), string(s.Where)})
}

// ParseSpec reads the value of _meta.spladecar.
func ParseSpec(data []byte) (*Spec, error) {
	var version struct {
		Format int `json:"format"`
	}
	if err := json.Unmarshal(data, &version); err != nil {
		return nil, fmt.Errorf("_meta.%s is damaged: %w", MetaKey, err)
	}
	if version.Format > Format {
		return nil, fmt.Errorf("_meta.%s has format %d and this release reads format %d: upgrade spladecar", MetaKey, version.Format, Format)
	}
	var stored storedSpec
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("_meta.%s is damaged: %w", MetaKey, err)
	}
	spec := Spec(stored.specFields)
	if stored.Where != "" {
		spec.Where = jsontext.Value(stored.Where)
	}
	if spec.Format != Format || spec.Name == "" || !spec.Lists(spec.Active) {
		return nil, fmt.Errorf("_meta.%s is damaged: it lacks a format, a name or its active field", MetaKey)
	}
	return &spec, nil
}

// Lists reports whether the spec keeps a field of that name fresh.
func (s *Spec) Lists(field string) bool {
	return slices.ContainsFunc(s.Fields, func(f Field) bool { return f.Field == field })
}

// ActiveField returns the field that searches use.
func (s *Spec) ActiveField() Field {
	return s.Fields[slices.IndexFunc(s.Fields, func(f Field) bool { return f.Field == s.Active })]
}

// NextField returns the field that is being built to replace the active one, if any.
func (s *Spec) NextField() (Field, bool) {
	if i := slices.IndexFunc(s.Fields, func(f Field) bool { return f.Field != s.Active }); i >= 0 {
		return s.Fields[i], true
	}
	return Field{}, false
}

// SameWeights reports whether two fields hold the same weights for every document.
func (f Field) SameWeights(other Field) bool {
	return f.Type == other.Type && slices.Equal(f.From, other.From) && f.Recipe.Hash() == other.Recipe.Hash()
}
