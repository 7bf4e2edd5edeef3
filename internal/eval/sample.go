package eval

import (
	"context"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// A document is a hit with its source.
type document struct {
	ID     string         `json:"_id"`
	Source jsontext.Value `json:"_source"`
}

func fetch(ctx context.Context, client *cluster.Client, index string, body any) ([]document, error) {
	var reply struct {
		Hits struct {
			Hits []document `json:"hits"`
		} `json:"hits"`
	}
	err := client.JSON(ctx, http.MethodPost, cluster.Path(index, "_search")+"?allow_partial_search_results=false", body, &reply)
	return reply.Hits.Hits, err
}

// sampleIndex returns the named fields of up to size documents, the same ones as long as the index does not change.
func sampleIndex(ctx context.Context, client *cluster.Client, index string, fields []string, size int) ([]document, error) {
	return fetch(ctx, client, index, map[string]any{
		"size": size, "_source": fields, "track_total_hits": false,
		"query": jsontext.Value(`{"function_score":{"random_score":{"seed":1,"field":"_seq_no"}}}`),
	})
}

// SampleTexts returns the texts of up to size documents of an index. Without from, they are those that it encodes.
func SampleTexts(ctx context.Context, c *catalog.Catalog, index string, from []string, size int) ([]string, error) {
	field, err := activeField(ctx, c, index)
	switch {
	case err != nil:
		return nil, err
	case len(from) == 0 && field == nil:
		return nil, fmt.Errorf("%s is not an enabled index: name its text fields with --from", index)
	case len(from) == 0:
		from = field.From
	}
	sample, err := sampleIndex(ctx, c.Client(), index, from, size)
	texts := make([]string, len(sample))
	for i := 0; i < len(sample) && err == nil; i++ {
		texts[i], err = mappings.SourceText(sample[i].Source, from)
	}
	return texts, err
}

// costSample is how many documents' stored weights stand for the index.
const costSample = 1000

// estimateCost also encodes every query, so that no method's latency holds the model's time.
func (l *Live) estimateCost(ctx context.Context, encoder *expand.Encoder) error {
	sample, err := sampleIndex(ctx, l.Catalog.Client(), l.Index, []string{l.field.Field}, costSample)
	if err != nil {
		return err
	}
	var vectors []expand.Vector
	for _, found := range sample {
		var source map[string]jsontext.Value
		if json.Unmarshal(found.Source, &source) != nil {
			continue // the index keeps no source
		}
		if stored, err := mappings.ReadMap(source[l.field.Field]); err == nil && !stored.Empty() {
			vectors = append(vectors, stored.Terms)
		}
	}
	if len(vectors) < len(sample) {
		l.note(fmt.Sprintf("%d of %d sampled documents show no weights: see spladecar status %s", len(sample)-len(vectors), len(sample), l.Index))
	}
	index := NewSparseIndex(vectors, 0)
	queries, millis, err := index.Queries(ctx, encoder, l.collection.Queries)
	l.cost, l.model.QueryMillis = new(index.Cost(queries)), millis
	return err
}
