package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// A Plan says how to encode the indices behind a name. It is stored in a standing rule.
type Plan struct {
	// Name is the sparse field's name; "" means mappings.DefaultName.
	Name string `json:"name"`
	// Type is the field's type; "" means mappings.RankFeatures.
	Type   string          `json:"type"`
	From   []string        `json:"from"`
	Model  string          `json:"model"`
	Recipe expand.Recipe   `json:"recipe"`
	Search mappings.Search `json:"search"`
	Where  jsontext.Value  `json:"where,omitzero"`
}

// A Change is what enabling a name would do. Prepare finds it and Apply makes it.
type Change struct {
	Name string
	Plan Plan
	// Create lists the indices that do not exist yet.
	Create []string
	// Indices lists those that do.
	Indices []IndexChange
	// Standing is true for an alias, pattern or data stream, whose later indices are enabled too.
	Standing bool
	// CheckCreated, if set, can refuse an index that Apply has just made by the user's templates.
	CheckCreated func(*Index) error
}

// An IndexChange is the spec that one index is to have.
type IndexChange struct {
	Index   *Index
	Spec    *mappings.Spec
	mapping *mappings.Mapping
}

// Enable adds the sparse field and its spec to the indices behind name, creating an index that is missing.
// With another recipe than theirs it starts a second field beside the first. It is idempotent.
func (c *Catalog) Enable(ctx context.Context, name string, plan Plan) (*Change, error) {
	change, err := c.Prepare(ctx, name, plan)
	if err != nil {
		return nil, err
	}
	return change, c.Apply(ctx, change)
}

// Prepare checks a plan against every index behind name, and changes nothing.
func (c *Catalog) Prepare(ctx context.Context, name string, plan Plan) (*Change, error) {
	plan.Name, plan.Type = cmp.Or(plan.Name, mappings.DefaultName), cmp.Or(plan.Type, mappings.RankFeatures)
	if err := plan.validate(c.client.Info()); err != nil {
		return nil, err
	}
	parts := strings.Split(name, ",")
	if len(localNames(name)) != len(parts) {
		return nil, fmt.Errorf("%q is not the name of an index, alias, pattern or data stream on this cluster", name)
	}
	c.Forget()
	indices, err := c.userIndices(ctx, name)
	if err != nil {
		return nil, err
	}
	change := &Change{Name: name, Plan: plan, Standing: strings.Contains(name, "*")}
	for _, index := range indices {
		one, err := c.PrepareIndex(ctx, index, plan)
		if err != nil {
			return nil, err
		}
		change.Indices = append(change.Indices, one)
		change.Standing = change.Standing || !slices.Contains(parts, index.Name)
	}
	if change.Create, err = c.missing(ctx, parts); err != nil {
		return nil, err
	}
	return change, change.checkSources()
}

// userIndices is Resolve without our own state index, which a pattern may match.
func (c *Catalog) userIndices(ctx context.Context, name string) ([]*Index, error) {
	indices, err := c.Resolve(ctx, name)
	return slices.DeleteFunc(slices.Clone(indices), func(i *Index) bool { return i.Name == c.StateIndex() }), err
}

func (c *Catalog) missing(ctx context.Context, names []string) ([]string, error) {
	var missing []string
	for _, name := range names {
		if strings.Contains(name, "*") || name[0] == '-' || name == "_all" {
			continue
		}
		found, err := c.Resolve(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

var fieldName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]*$`)

func (p Plan) validate(engine cluster.Info) error {
	switch {
	case !fieldName.MatchString(p.Name):
		return fmt.Errorf("field name %q: want a letter, then letters, digits, _ or -", p.Name)
	case len(p.From) == 0 || slices.Contains(p.From, ""):
		return errors.New("name the source fields, as in --from title,body")
	case slices.Contains(p.From, p.Name):
		return fmt.Errorf("field %q cannot be both a source and the sparse field: pick another with --field", p.Name)
	case p.Type != mappings.RankFeatures && p.Type != mappings.SparseVector:
		return fmt.Errorf("field type %q: want %s or %s", p.Type, mappings.RankFeatures, mappings.SparseVector)
	case p.Type == mappings.SparseVector && engine.Version != "" && !engine.AtLeast(cluster.Elasticsearch, 8, 11):
		return fmt.Errorf("%s needs Elasticsearch 8.11 or later, and this is %s: use %s", p.Type, engine, mappings.RankFeatures)
	case p.Where != nil && (!p.Where.IsValid() || p.Where.Kind() != '{'):
		return errors.New(`--where takes a query as JSON, such as {"term":{"lang":"en"}}`)
	}
	return nil
}

// checkSources refuses a source field that no index has. Under a pattern, some indices may well lack one.
func (c *Change) checkSources() error {
	for _, path := range c.Plan.From {
		var unknown error
		known := false
		for _, one := range c.Indices {
			if one.unmapped() {
				continue
			}
			if err := one.mapping.CheckSource(path); err != nil {
				unknown = fmt.Errorf("index %q: %w", one.Index.Name, err)
			} else {
				known = true
			}
		}
		if !known && unknown != nil {
			return unknown
		}
	}
	return nil
}

// unmapped reports whether the index has no field of its own yet, as after a bare PUT /INDEX.
func (c IndexChange) unmapped() bool { return len(c.mapping.Properties) == len(c.Index.Owned) }

// Apply makes a prepared change.
func (c *Catalog) Apply(ctx context.Context, change *Change) error {
	defer c.Forget()
	for _, name := range change.Create {
		created, err := c.create(ctx, name, change.Plan)
		if err == nil && change.CheckCreated != nil {
			err = change.CheckCreated(created.Index)
		}
		if err != nil {
			return err
		}
		change.Indices = append(change.Indices, created)
		change.Standing = change.Standing || created.Index.DataStream != ""
	}
	for _, one := range change.Indices {
		if err := c.store(ctx, one); err != nil {
			return err
		}
	}
	if change.Standing {
		return c.setRule(ctx, change.Name, &change.Plan)
	}
	return nil
}

// create makes an index or data stream by the user's templates, and maps as text the source fields that they leave out.
func (c *Catalog) create(ctx context.Context, name string, plan Plan) (IndexChange, error) {
	_, err := c.client.Do(ctx, http.MethodPut, cluster.Path(name), nil)
	if err != nil && strings.Contains(err.Error(), "creates data streams only") {
		_, err = c.client.Do(ctx, http.MethodPut, cluster.Path("_data_stream", name), nil)
	}
	if err != nil && !alreadyExists(err) {
		return IndexChange{}, fmt.Errorf("create index %q: %w", name, err)
	}
	c.Forget()
	index, err := c.WriteIndex(ctx, name)
	if index == nil {
		return IndexChange{}, cmp.Or(err, fmt.Errorf("index %q was deleted as soon as it was created", name))
	}
	change, err := c.PrepareIndex(ctx, index, plan)
	if err != nil {
		return IndexChange{}, err
	}
	// What dynamic mapping would make of a string, so that an application's "title.keyword" keeps working.
	text := jsontext.Value(`{"type":"text","fields":{"keyword":{"type":"keyword","ignore_above":256}}}`)
	properties := map[string]jsontext.Value{}
	for _, path := range plan.From {
		if errors.Is(change.mapping.CheckSource(path), mappings.ErrUnknownField) && !strings.Contains(path, ".") {
			properties[path] = text
		}
	}
	if _, err := c.client.Do(ctx, http.MethodPut, cluster.Path(index.Name, "_mapping"), map[string]any{"properties": properties}); err != nil {
		return IndexChange{}, fmt.Errorf("map the source fields of %q: %w", name, err)
	}
	return change, nil
}

func alreadyExists(err error) bool {
	refusal, ok := errors.AsType[*cluster.Error](err)
	return ok && refusal.Type == "resource_already_exists_exception"
}
