package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// An Index is one concrete index as the cluster last described it. It is shared and must not be changed.
type Index struct {
	Name, UUID string
	// DataStream names the stream that the index backs, or is empty.
	DataStream string
	Aliases    map[string]Alias
	// Settings are flat, as in "index.number_of_shards". A list is given as JSON.
	Settings map[string]string
	// Spec is nil unless the index is enabled and its spec is sound.
	Spec *mappings.Spec
	// Owned lists every field that is or was ours; Retired those of them that are no longer kept fresh.
	Owned, Retired []string
	// Problem says why an index that has a live field of ours has no Spec.
	Problem error
	// inherited means that our fields came with a copy of another index's mapping.
	inherited bool
}

// An Alias is one other name of an index.
type Alias struct {
	IsWriteIndex *bool `json:"is_write_index"`
}

// ErrSpecLost is the Problem of an index whose _meta another owner has replaced.
var ErrSpecLost = errors.New("another writer has replaced the mapping's _meta, and with it our spec: run `spladecar enable` again")

// description is one entry in the reply to GET /INDEX.
type description struct {
	Aliases    map[string]Alias          `json:"aliases"`
	Mappings   mappings.Mapping          `json:"mappings"`
	Settings   map[string]jsontext.Value `json:"settings"`
	DataStream string                    `json:"data_stream"`
}

// descriptionFilter leaves out the bulk of each mapping, which only some callers need.
const descriptionFilter = "*.aliases.*,*.data_stream,*.settings,*.mappings._meta.spladecar,*.mappings.properties.*.meta.spladecar*"

func newIndex(name string, d description) *Index {
	index := &Index{Name: name, DataStream: d.DataStream, Aliases: d.Aliases, Settings: make(map[string]string, len(d.Settings))}
	for key, value := range d.Settings {
		index.Settings[key] = jsonedit.String(value)
	}
	index.UUID = index.Settings["index.uuid"]
	for _, field := range slices.Sorted(maps.Keys(d.Mappings.Properties)) {
		meta := d.Mappings.Properties[field].Meta
		if mark := meta[mappings.MetaKey]; mark != "" {
			index.Owned = append(index.Owned, field)
			index.inherited = index.inherited || cmp.Or(meta[mappings.OriginKey], index.UUID) != index.UUID
			if mark == mappings.MarkRetired {
				index.Retired = append(index.Retired, field)
			}
		}
	}
	spec, err := index.readSpec(d.Mappings.Meta[mappings.MetaKey])
	if err != nil {
		index.Problem = fmt.Errorf("index %q: %w", name, err)
	}
	index.Spec = spec
	return index
}

func (i *Index) readSpec(stored jsontext.Value) (*mappings.Spec, error) {
	if stored == nil {
		if len(i.Owned) > len(i.Retired) {
			return nil, ErrSpecLost
		}
		return nil, nil
	}
	spec, err := mappings.ParseSpec(stored)
	if err != nil {
		return nil, err
	}
	for _, field := range spec.Fields {
		if !slices.Contains(i.Owned, field.Field) {
			return nil, fmt.Errorf("%w: run `spladecar enable` again to map %q", errFieldLost, field.Field)
		}
	}
	return spec, nil
}

var errFieldLost = errors.New("the mapping has our spec but not our field")

// repairable reports whether enabling the index again would end its Problem.
func (i *Index) repairable() bool {
	return errors.Is(i.Problem, ErrSpecLost) || errors.Is(i.Problem, errFieldLost)
}

// Undecided reports whether nobody has enabled or disabled this very index, so that a standing rule may.
func (i *Index) Undecided() bool {
	return (len(i.Owned) == 0 || i.inherited) && i.Problem == nil || i.repairable()
}

// Pipeline returns the ingest pipeline that the setting "default_pipeline" or "final_pipeline" names, or "".
func (i *Index) Pipeline(setting string) string {
	if name := i.Settings["index."+setting]; name != "_none" {
		return name
	}
	return ""
}
