package ingest

import (
	"bytes"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// enrichChunk bounds how much is parsed ahead of the model, so that a spent budget ends the parsing too.
const enrichChunk = 1024

// A document is a place in an item that can take weights: its whole source, or an update's doc or upsert.
type document struct {
	item   *item
	object *jsonedit.Object
	offset int // of the object in the item's source
	// partial is true if the engine will merge it into what is stored; scripted if a script will change it.
	partial, scripted bool
	weights           []jsonedit.Pair
}

// A batch is the texts that one field's recipe has to encode.
type batch struct {
	field     *mappings.Field
	documents []*document
	texts     []string
}

// enrich works out each item's edits.
func (w *Writer) enrich(ctx context.Context, body []byte, items []*item) {
	room := w.options.MaxBody - len(body)
	for chunk := range slices.Chunk(items, enrichChunk) {
		var documents []*document
		for _, it := range chunk {
			if source := body[it.source:it.end]; it.op != opDelete && (it.encode && ctx.Err() == nil || it.mayHoldOurField(source)) {
				documents = append(documents, it.documents(source)...)
			}
		}
		for _, b := range batches(documents) {
			w.encode(ctx, b)
		}
		for _, d := range documents {
			for _, pair := range d.weights {
				room -= len(pair.Name) + len(pair.Value) + len(`,"":`)
			}
			if w.options.MaxBody > 0 && room < 0 {
				d.weights = nil
			}
			d.edit(func(m jsonedit.Member) bool { return w.isEcho(ctx, d.item, m) })
		}
	}
	for _, it := range items {
		if it.weighted {
			w.encoded.Add(1)
		} else if it.op != opDelete && it.spec() != nil {
			w.deferred.Add(1)
		}
	}
}

func (it *item) spec() *mappings.Spec {
	if it.index == nil {
		return nil
	}
	return it.index.Spec
}

func (it *item) mayHoldOurField(source []byte) bool {
	return mappings.MayHoldMap(source) || it.spec() != nil && bytes.Contains(source, []byte(`"`+it.spec().Name))
}

// documents parses an item's source. One that is no object or repeats a name has none, and the engine will say so.
func (it *item) documents(source []byte) []*document {
	object, err := jsonedit.Parse(source)
	if err != nil || !jsontext.Value(jsonedit.Plain(source)).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return nil
	}
	if it.op != opUpdate {
		return []*document{{item: it, object: object}}
	}
	var documents []*document
	for _, member := range object.Members {
		if member.Name != "doc" && member.Name != "upsert" {
			continue
		}
		if inner, err := jsonedit.Parse(member.Value); err == nil {
			documents = append(documents, &document{
				item: it, object: inner, offset: member.ValueStart,
				partial: member.Name == "doc", scripted: jsonedit.String(object.Get("scripted_upsert")) == "true",
			})
		}
	}
	return documents
}

// batches groups the documents whose final text is known by the field that it goes into, active fields first.
func batches(documents []*document) []*batch {
	var active, next []*batch
	byField := map[*mappings.Field]*batch{}
	for _, d := range documents {
		if !d.item.encode || d.scripted || d.holdsForeignValue() {
			continue
		}
		spec := d.item.spec()
		for i := range spec.Fields {
			field := &spec.Fields[i]
			if d.partial && !mappings.Replaces(d.object, field.From) {
				continue
			}
			b := byField[field]
			if b == nil {
				b = &batch{field: field}
				if byField[field] = b; field.Field == spec.Active {
					active = append(active, b)
				} else {
					next = append(next, b)
				}
			}
			b.documents, b.texts = append(b.documents, d), append(b.texts, mappings.TextOf(d.object, field.From))
		}
	}
	return append(active, next...)
}

// encode gives weights to as many of a batch's documents as the model manages before ctx ends.
func (w *Writer) encode(ctx context.Context, b *batch) {
	encoder, err := w.encoders.For(b.field.Recipe)
	if err != nil {
		return // the follower reports the missing model
	}
	vectors, _ := encoder.Documents(ctx, b.field.Recipe, b.texts) // whatever fails goes without weights
	recipe := b.field.Recipe.Hash()
	for i, vector := range vectors {
		if d := b.documents[i]; vector != nil {
			d.weights = append(d.weights, jsonedit.Pair{Name: b.field.Field, Value: storedValue(vector, mappings.NewStamp(recipe, b.texts[i]), d.partial)})
		}
	}
}

// storedValue wraps a partial update's map in an array: an object would be merged with the old keys.
func storedValue(vector expand.Vector, stamp mappings.Stamp, partial bool) []byte {
	value := make([]byte, 0, 80+18*len(vector))
	if !partial {
		return mappings.AppendMap(value, vector, stamp)
	}
	return append(mappings.AppendMap(append(value, '['), vector, stamp), ']')
}

// holdsForeignValue reports whether the client has put data of its own under one of our fields' names.
// That goes to the engine as it is, to be refused, and is not silently replaced.
func (d *document) holdsForeignValue() bool {
	return slices.ContainsFunc(d.object.Members, func(m jsonedit.Member) bool {
		return d.item.spec().Lists(m.Name) && mappings.IsForeign(m.Value)
	})
}

// isEcho reports whether a member is our field as a client writes it back. It may be stale, so it is never kept.
// A map in a field of the client's own, as from the embed route, is no echo.
func (w *Writer) isEcho(ctx context.Context, it *item, m jsonedit.Member) bool {
	if spec := it.spec(); spec != nil && spec.Lists(m.Name) {
		return !mappings.IsForeign(m.Value)
	}
	return mappings.IsMap(m.Value) && (it.index == nil || !w.mayOwn(ctx, it.index, m.Name))
}

// mayOwn reports whether an index maps a field that is not ours under that name, or will not say.
func (w *Writer) mayOwn(ctx context.Context, index *catalog.Index, name string) bool {
	if slices.Contains(index.Owned, name) {
		return false
	}
	mapping, err := w.catalog.Mapping(ctx, index)
	if err != nil {
		return true
	}
	_, mapped := mapping.Properties[name]
	return mapped
}

func (d *document) edit(isEcho func(jsonedit.Member) bool) {
	it := d.item
	it.edits = append(it.edits, jsonedit.Shift(d.object.Edits(isEcho, d.weights...), d.offset)...)
	it.cleaning = append(it.cleaning, jsonedit.Shift(d.object.Edits(isEcho), d.offset)...)
	it.weighted = it.weighted || len(d.weights) > 0
}
