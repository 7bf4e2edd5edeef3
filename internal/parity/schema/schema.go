// Package schema reads from an index's mapping and settings all that decides how its fields are scored.
package schema

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// An Index is one concrete index.
type Index struct {
	Name   string
	Shards int
	// Window is the most hits that one search may return.
	Window int
	// Fields holds every mapped field by path, those that cannot be modelled too.
	Fields map[string]*Field
	// Runtime names the fields that are computed at search time.
	Runtime []string
	// Spec is nil unless spladecar is enabled on the index.
	Spec *mappings.Spec
}

type mapping struct {
	mappings.Mapping
	Runtime map[string]jsontext.Value `json:"runtime"`
	Derived map[string]jsontext.Value `json:"derived"`
}

// settings is an index's settings under "index". The engines return every scalar as a string.
type settings struct {
	Shards     string                               `json:"number_of_shards"`
	Window     string                               `json:"max_result_window"`
	Analysis   map[string]map[string]jsontext.Value `json:"analysis"`
	Similarity map[string]similaritySettings        `json:"similarity"`
	Mapping    struct {
		IgnoreAbove string `json:"ignore_above"`
	} `json:"mapping"`
}

// Read returns the open indices behind a name, alias, pattern or data stream, in order of name.
func Read(ctx context.Context, client *cluster.Client, expression string) ([]*Index, error) {
	if client.Info().Major == 0 {
		return nil, fmt.Errorf("BM25 differs between versions, and %s does not tell these credentials its own: grant the cluster privilege monitor", client.Address())
	}
	var mapped map[string]struct {
		Mappings mapping `json:"mappings"`
	}
	var configured map[string]struct {
		Settings struct {
			Index settings `json:"index"`
		} `json:"settings"`
	}
	const open = "?expand_wildcards=open"
	if err := client.JSON(ctx, "GET", cluster.Path(expression, "_mapping")+open, nil, &mapped); err != nil {
		return nil, fmt.Errorf("read the mapping of %q: %w", expression, err)
	}
	if err := client.JSON(ctx, "GET", cluster.Path(expression, "_settings")+open, nil, &configured); err != nil {
		return nil, fmt.Errorf("read the settings of %q: %w", expression, err)
	}
	var indices []*Index
	for _, name := range slices.Sorted(maps.Keys(mapped)) {
		index, err := newIndex(name, client.Info(), mapped[name].Mappings, configured[name].Settings.Index)
		if err != nil {
			return nil, fmt.Errorf("index %q: %w", name, err)
		}
		indices = append(indices, index)
	}
	if len(indices) == 0 {
		return nil, fmt.Errorf("no open index matches %q", expression)
	}
	return indices, nil
}

func newIndex(name string, engine cluster.Info, mapping mapping, s settings) (*Index, error) {
	index := &Index{Name: name, Shards: number(s.Shards, 1), Window: number(s.Window, 10000), Fields: map[string]*Field{}}
	index.Runtime = slices.AppendSeq(slices.Collect(maps.Keys(mapping.Runtime)), maps.Keys(mapping.Derived))
	if stored, enabled := mapping.Meta[mappings.MetaKey]; enabled {
		var err error
		if index.Spec, err = mappings.ParseSpec(stored); err != nil {
			return nil, err
		}
	}
	reader := fieldReader{engine: engine, mapping: &mapping.Mapping, settings: s, properties: map[string]mappings.Located{}, copies: map[string][]string{}}
	for property := range mapping.All() {
		reader.properties[property.Path] = property
		for _, target := range property.CopyTo {
			reader.copies[target] = append(reader.copies[target], property.Path)
		}
	}
	for path, property := range reader.properties {
		index.Fields[path] = reader.field(property)
	}
	return index, nil
}

// Sorted returns the fields of one kind in order of path.
func (ix *Index) Sorted(kind Kind) []*Field {
	fields := slices.DeleteFunc(slices.Collect(maps.Values(ix.Fields)), func(f *Field) bool { return f.Kind != kind })
	slices.SortFunc(fields, func(a, b *Field) int { return cmp.Compare(a.Path, b.Path) })
	return fields
}

func number(text string, otherwise int) int {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	return otherwise
}
