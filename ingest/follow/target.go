package follow

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/catalog"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// A target is an index and what its documents should hold. It is never changed.
type target struct {
	index  *catalog.Index
	fields []field
	where  jsontext.Value
	// keys name the work in the checkpoint, one for each field. Removing has none, and so keeps no progress.
	keys []string
	// removing means that no document should hold a retired field.
	removing bool
}

// A field is a sparse field with its recipe's hash.
type field struct {
	spec mappings.Field
	name string
	hash string
}

func newTarget(index *catalog.Index, fields ...mappings.Field) *target {
	t := &target{index: index, where: index.Spec.Where}
	for _, f := range fields {
		t.fields, t.keys = append(t.fields, newField(f)), append(t.keys, progressKey(f, t.where))
	}
	return t
}

func newField(f mappings.Field) field { return field{spec: f, name: f.Field, hash: f.Recipe.Hash()} }

// progressKey differs whenever a document that needed nothing could need something. It is stored.
func progressKey(f mappings.Field, where jsontext.Value) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%q\n%s\n%s", f.Type, f.From, f.Recipe.Hash(), []byte(where)))
	return f.Field + "@" + hex.EncodeToString(sum[:8])
}

// specKeys returns the keys of all the fields that an index's spec lists.
func specKeys(index *catalog.Index) (keys []string) {
	if index.Spec != nil {
		for _, f := range index.Spec.Fields {
			keys = append(keys, progressKey(f, index.Spec.Where))
		}
	}
	return keys
}

// holds reports whether the target is still right for an index as it has been described since.
func (t *target) holds(index *catalog.Index) bool {
	return index.UUID == t.index.UUID && slices.Equal(specKeys(index), specKeys(t.index)) && slices.Equal(index.Retired, t.index.Retired)
}

func (t *target) number(setting string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(t.index.Settings[setting], 10, 64); err == nil {
		return n
	}
	return otherwise
}

type object = map[string]any

func boolQuery(occur string, clauses ...any) object { return object{"bool": object{occur: clauses}} }

// hasKey matches the documents in which a key of the field is searchable.
func (f field) hasKey(key string) object {
	if f.spec.Type == mappings.SparseVector {
		return object{"term": object{f.name: key}}
	}
	return object{"rank_feature": object{"field": f.name + "." + key, "linear": object{}}}
}

// stampQueries match the guard and the recipe. A stamp in _source alone proves nothing: the document may have been
// stored before the field was mapped.
func (f field) stampQueries() []any {
	return []any{f.hasKey(mappings.GuardKey), f.hasKey(mappings.Stamp{Recipe: f.hash}.RecipeKey())}
}

func (f field) stamped() object { return boolQuery("filter", f.stampQueries()...) }

// lacking matches the documents that should have the field and have no searchable stamp of its recipe.
func (t *target) lacking(f field) object {
	return object{"bool": object{"filter": t.scope(), "must_not": f.stamped()}}
}

// scope matches the documents that should have weights.
func (t *target) scope() any {
	if t.where == nil {
		return object{"match_all": object{}}
	}
	return t.where
}

// scopeLabel names the scope among a hit's matched queries.
const scopeLabel = "_spladecar_where"

func (f field) label() string { return "_spladecar_field_" + f.name }

// labels are named queries, by which each hit tells what only the index knows about it.
func (t *target) labels() (labels []any) {
	if t.where != nil {
		labels = append(labels, object{"bool": object{"filter": t.where, "_name": scopeLabel}})
	}
	for _, f := range t.fields {
		labels = append(labels, object{"bool": object{"filter": f.stampQueries(), "_name": f.label()}})
	}
	return labels
}

// A defect is a field of a document that is missing or stale.
type defect struct {
	field int // in target.fields
	text  string
	// hollow means that all is well but that there are no terms, which only the model can confirm.
	hollow bool
}

// A verdict is what a document needs.
type verdict struct {
	source  *jsonedit.Object
	defects []defect
	// unwanted lists the fields that the document holds and must lose.
	unwanted []string
}

func (v verdict) fine() bool { return len(v.defects)+len(v.unwanted) == 0 }

func (t *target) judge(d *document) (verdict, error) {
	source, err := jsonedit.Parse(d.Source)
	if err != nil {
		return verdict{}, errUnreadable
	}
	v := verdict{source: source}
	if t.removing {
		v.unwanted = t.retiredIn(source)
		return v, nil
	}
	for i, f := range t.fields {
		stored, err := mappings.ReadMap(source.Get(f.name))
		foreign := err != nil || stored.IsForeign()
		if t.where != nil && !slices.Contains(d.Labels, scopeLabel) {
			if !foreign && !stored.Empty() {
				v.unwanted = append(v.unwanted, f.name)
			}
			continue
		}
		if foreign {
			return verdict{}, fmt.Errorf("it holds data of its own in %q: move that, or enable with another --field", f.name)
		}
		text := mappings.TextOf(source, f.spec.From)
		searchable := d.newer || slices.Contains(d.Labels, f.label())
		if !searchable || !stored.Has(mappings.NewStamp(f.hash, text)) {
			v.defects = append(v.defects, defect{field: i, text: text})
		} else if len(stored.Terms) == 0 && strings.ContainsFunc(text, isWordPart) {
			v.defects = append(v.defects, defect{field: i, text: text, hollow: true})
		}
	}
	return v, nil
}

// retiredIn returns the retired fields in which a document holds our weights.
func (t *target) retiredIn(source *jsonedit.Object) []string {
	return slices.DeleteFunc(slices.Clone(t.index.Retired), func(name string) bool {
		return source.Get(name) == nil || mappings.IsForeign(source.Get(name))
	})
}

func isWordPart(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
