package parity

import (
	"context"
	"maps"
	"slices"

	"spladecar/compare"
	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/model"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

const (
	// maxSourceBytes is the most source that is read in full, which bounds both time and memory.
	maxSourceBytes = 1 << 30
	// maxSampled is the size of the sample that is read from a larger index.
	maxSampled = 20_000
	// idsPerQuery is well under the engines' limit on terms in a query.
	idsPerQuery = 10_000
)

// A place is where the reference holds a document.
type place struct{ shard, doc int32 }

// A collection is the reference's copy of an index, or of a sample of it, shard by shard.
type collection struct {
	sampled    bool
	fields     []*schema.Field
	tokenizers map[string]*tokenizer
	shards     []*model.Shard
	keys       [][]snapshot.Key
	places     map[snapshot.Key]place
	freshness  *freshness
	// digests is nil unless a baseline is read or written.
	digests map[string]*digest
}

// readDocuments reads the whole index if that is affordable, and else a sample and every hit.
func (r *run) readDocuments(ctx context.Context) error {
	r.docs = r.newCollection()
	hits := make([]snapshot.Hit, len(r.sample))
	for i, doc := range r.sample {
		hits[i] = doc.Hit
	}
	selections := []any{snapshot.Everything()}
	if limit := min(r.MaxDocs, maxSourceBytes/snapshot.AverageBytes(hits)); r.documents > limit {
		r.docs.sampled = true
		selections = []any{snapshot.Share(float64(min(limit, maxSampled))/float64(r.documents), r.Seed)}
		for ids := range slices.Chunk(r.hitIDs(), idsPerQuery) {
			selections = append(selections, snapshot.IDs(ids...))
		}
	}
	r.Log.Info("reading documents", "index", r.index.label, "documents", r.documents, "sampled", r.docs.sampled)
	for shard := range r.index.Shards {
		for _, selection := range selections {
			err := r.snap.Scan(ctx, shard, selection, true, func(page []snapshot.Hit) error { return r.docs.add(ctx, shard, page) })
			if err != nil {
				return err
			}
		}
		if err := r.readFilters(ctx, shard, selections); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) newCollection() *collection {
	c := &collection{
		fields: r.usedFields(), tokenizers: map[string]*tokenizer{}, keys: make([][]snapshot.Key, r.index.Shards),
		places: map[snapshot.Key]place{}, freshness: r.newFreshness(),
	}
	if r.Baseline != nil || r.Record != nil {
		c.digests = map[string]*digest{}
	}
	for range r.index.Shards {
		c.shards = append(c.shards, &model.Shard{
			Text: map[string]*compare.Index{}, Features: map[string]*compare.SparseIndex{},
			Parents: map[string][]int32{}, Filters: map[string][]int32{},
		})
	}
	for _, field := range c.fields {
		if c.digests != nil {
			c.digests[field.Path] = new(digest)
		}
		if field.Kind != schema.Features {
			c.tokenizers[field.Path] = r.newTokenizer(field)
		}
		for _, shard := range c.shards {
			if field.Kind == schema.Features {
				shard.Features[field.Path] = compare.NewSparseIndex()
			} else {
				shard.Text[field.Path] = compare.NewIndex(field.Analyzer.Native)
			}
		}
	}
	for _, field := range r.index.Sorted(schema.Nested) {
		for _, shard := range c.shards {
			shard.Parents[field.Path] = nil
		}
	}
	return c
}

// usedFields returns the fields that a trial or the baseline searches.
func (r *run) usedFields() []*schema.Field {
	paths := slices.Collect(maps.Keys(r.Baseline.of(r.index).Fields))
	for _, t := range r.trials {
		paths = append(paths, t.fields()...)
	}
	slices.Sort(paths)
	var fields []*schema.Field
	for _, path := range slices.Compact(paths) {
		if field := r.index.Fields[path]; field != nil && field.Unmodelled == "" {
			fields = append(fields, field)
		}
	}
	return fields
}

func (r *run) hitIDs() []string {
	var ids []string
	for _, t := range r.trials {
		for _, hit := range t.hits {
			ids = append(ids, hit.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// add indexes the documents of a page that are not held yet.
func (c *collection) add(ctx context.Context, number int, page []snapshot.Hit) error {
	docs, err := parseHits(page)
	if err != nil {
		return err
	}
	shard := c.shards[number]
	units, owners := map[string][]*jsonedit.Object{}, map[string][]snapshot.Key{} // by nested path
	paths := append(slices.Collect(maps.Keys(shard.Parents)), "")
	for _, doc := range docs {
		if _, held := c.places[doc.Key]; held {
			continue
		}
		c.places[doc.Key], c.keys[number] = place{int32(number), int32(shard.Docs)}, append(c.keys[number], doc.Key)
		for _, path := range paths {
			for _, unit := range schema.Units(doc.source, path) {
				units[path], owners[path] = append(units[path], unit), append(owners[path], doc.Key)
				if path != "" {
					shard.Parents[path] = append(shard.Parents[path], int32(shard.Docs))
				}
			}
		}
		shard.Docs++
		c.freshness.inspect(doc)
	}
	for _, field := range c.fields {
		if err := c.addField(ctx, shard, field, units[field.Nested], owners[field.Nested]); err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) addField(ctx context.Context, shard *model.Shard, field *schema.Field, units []*jsonedit.Object, owners []snapshot.Key) error {
	if field.Kind == schema.Features {
		for i, unit := range units {
			weights := field.Weights(unit)
			shard.Features[field.Path].Add(weights)
			c.digests[field.Path].addWeights(owners[i], weights)
		}
		return nil
	}
	values := make([][]string, len(units))
	for i, unit := range units {
		values[i] = field.Texts(unit)
		c.digests[field.Path].addTexts(owners[i], values[i])
	}
	return c.tokenizers[field.Path].index(ctx, shard.Text[field.Path], values)
}

// readFilters asks the engine which of a shard's selected documents match the filters that are not modelled.
func (r *run) readFilters(ctx context.Context, number int, selections []any) error {
	filters := r.docs.shards[number].Filters
	for _, t := range r.trials {
		for _, filter := range t.filters() {
			if _, read := filters[string(filter)]; read {
				continue
			}
			var docs []int32
			query := object{"bool": object{"filter": filter, "should": selections, "minimum_should_match": 1}}
			err := r.snap.Scan(ctx, number, query, false, func(page []snapshot.Hit) error {
				for _, hit := range page {
					if at, held := r.docs.places[hit.Key]; held {
						docs = append(docs, at.doc)
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
			slices.Sort(docs)
			filters[string(filter)] = docs
		}
	}
	return nil
}
