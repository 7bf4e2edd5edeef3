package eval

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/jsonedit"
	"spladecar/internal/query"
	"spladecar/internal/search"
	"spladecar/mappings"
)

// LiveOptions say which index to search, and how.
type LiveOptions struct {
	Catalog *catalog.Catalog
	// Encoders is called by the first method that needs a model.
	Encoders func(context.Context) (expand.Encoders, error)
	Index    string
	// Fields replaces the index's source fields in keyword searches.
	Fields []string
	// IDField names the field that holds the id of the judged document. Empty means _id.
	IDField string
	// Template may be nil.
	Template *QueryTemplate
}

// Live searches an index with the searches that the proxy would send. It only reads, one search at a time.
type Live struct {
	LiveOptions
	collection *Collection
	// field is nil if the index is not enabled.
	field     *mappings.Field
	documents int
	model     *Model
	cost      *Cost
	notes     []string
}

// NewLive finds the index.
func NewLive(ctx context.Context, c *Collection, o LiveOptions) (*Live, error) {
	documents, err := o.Catalog.Client().Count(ctx, o.Index, nil)
	if err != nil {
		return nil, err
	}
	if documents == 0 {
		return nil, fmt.Errorf("the index %s holds no documents", o.Index)
	}
	if o.IDField == "_id" {
		o.IDField = ""
	}
	field, err := activeField(ctx, o.Catalog, o.Index)
	return &Live{LiveOptions: o, collection: c, field: field, documents: int(documents)}, err
}

// activeField returns the sparse field of the first enabled index behind an expression, or nil.
func activeField(ctx context.Context, c *catalog.Catalog, expression string) (*mappings.Field, error) {
	indices, err := c.Resolve(ctx, expression)
	for _, index := range indices {
		if index.Spec != nil {
			return new(index.Spec.ActiveField()), nil
		}
	}
	return nil, err
}

var liveModes = map[string]query.Mode{BM25: query.Keyword, Splade: query.Sparse, SpladeQuery: query.Expand, Hybrid: query.Hybrid}

// Methods lists the methods that the index allows.
func (l *Live) Methods() []string {
	methods := slices.DeleteFunc([]string{BM25, Splade, SpladeQuery, Hybrid}, func(name string) bool {
		return l.field == nil && liveModes[name].NeedsWeights()
	})
	if l.Template != nil {
		methods = append(methods, Template)
	}
	return methods
}

func (l *Live) unavailable(name string) error {
	switch {
	case name == Template:
		return errors.New("the method template needs --query-template FILE")
	case liveModes[name].NeedsWeights():
		return fmt.Errorf("the method %s needs weights: run spladecar enable %s, then backfill", name, l.Index)
	case slices.Contains(localMethods, name):
		return fmt.Errorf("the method %s runs only in process, without --index", name)
	}
	return unknownMethod(name, l.Methods())
}

func (l *Live) describe(r *Result) {
	r.Index, r.Documents, r.Model, r.Notes = l.Index, l.documents, l.model, append(r.Notes, l.notes...)
}

func (l *Live) note(note string) {
	if !slices.Contains(l.notes, note) {
		l.notes = append(l.notes, note)
	}
}

func (l *Live) prepare(ctx context.Context, name string) (s *searcher, err error) {
	var encoders expand.Encoders
	if name != BM25 && (name != Template || l.field != nil || l.Template.mentions(mappings.DefaultName)) {
		if encoders, err = l.Encoders(ctx); err != nil {
			return nil, err
		}
	}
	engine := search.New(l.Catalog, encoders)
	s = &searcher{workers: 1, search: func(ctx context.Context, i, k int) ([]Hit, error) {
		if name == Template {
			return l.searchByTemplate(ctx, engine, l.collection.Queries[i].Text, k)
		}
		return l.searchByMode(ctx, engine, l.collection.Queries[i].Text, liveModes[name], k)
	}}
	if !liveModes[name].NeedsWeights() {
		return s, nil
	}
	encoder, err := encoders.For(l.field.Recipe)
	if err != nil {
		return nil, err
	}
	if l.model == nil {
		l.model = describeModel(encoder, l.field.Recipe)
		err = l.estimateCost(ctx, encoder)
	}
	if err == nil && name == Splade {
		s.cost = *l.cost
	}
	return s, err
}

func (l *Live) searchByMode(ctx context.Context, engine *search.Searcher, text string, mode query.Mode, k int) ([]Hit, error) {
	results, err := engine.Run(ctx, l.Catalog.Client(), l.Index, text, search.Options{Mode: mode, Fields: l.Fields, Size: k, NoSource: l.IDField == ""})
	if err != nil {
		return nil, err
	}
	for _, warning := range results.Warnings {
		l.note(warning)
	}
	hits := make([]Hit, len(results.Hits))
	for i, hit := range results.Hits {
		if hits[i], err = l.hit(hit.ID, hit.Source, hit.Score); err != nil {
			return nil, err
		}
	}
	return hits, nil
}

func (l *Live) hit(id string, source []byte, score float32) (Hit, error) {
	if l.IDField == "" {
		return Hit{id, score}, nil
	}
	judged, err := judgedID(source, l.IDField)
	if err != nil {
		return Hit{}, fmt.Errorf("hit %q: %w", id, err)
	}
	return Hit{judged, score}, nil
}

// searchByTemplate scores each hit by its place, since a body that sorts or rescores does not rank by score.
func (l *Live) searchByTemplate(ctx context.Context, engine *search.Searcher, text string, k int) ([]Hit, error) {
	source := jsontext.Value("false")
	if l.IDField != "" {
		source = jsonedit.AppendString(nil, l.IDField)
	}
	body, err := l.Template.body(text, k, source)
	if err != nil {
		return nil, err
	}
	rewritten, err := engine.Rewrite(ctx, search.Request{Endpoint: "_search", Index: l.Index, Body: body, Caller: l.Catalog.Client()})
	if err != nil {
		return nil, err
	}
	if rewritten != nil {
		body = rewritten.Body
	}
	found, err := fetch(ctx, l.Catalog.Client(), l.Index, body)
	hits := make([]Hit, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		hits[i], err = l.hit(found[i].ID, found[i].Source, float32(len(found)-i))
	}
	return hits, err
}
