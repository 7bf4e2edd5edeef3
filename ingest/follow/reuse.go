package follow

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

const (
	// reuseClauses stays well below the engines' limit of 1,024 clauses in a query.
	reuseClauses = 256
	// After reusePatience batches that found nothing, only one batch in reuseRetry looks.
	reusePatience = 4
	reuseRetry    = 16
)

// predecessor returns the index that most likely holds the same texts with the same weights, as last night's build
// does. By then the alias has left it, so it is known by its name: the most alike, and of those the latest.
func predecessor(enabled []*catalog.Index, index *catalog.Index, f field) (best reader, ok bool) {
	likeness := func(t *target) (n int) {
		for n < min(len(t.index.Name), len(index.Name)) && t.index.Name[n] == index.Name[n] {
			n++
		}
		return n
	}
	var candidates []*target
	for _, other := range enabled {
		if other.Spec == nil || other.UUID == index.UUID || created(other) > created(index) {
			continue
		}
		if i := slices.IndexFunc(other.Spec.Fields, f.spec.SameWeights); i >= 0 {
			candidates = append(candidates, newTarget(other, other.Spec.Fields[i]))
		}
	}
	if len(candidates) == 0 {
		return reader{}, false
	}
	return reader{target: slices.MaxFunc(candidates, func(a, b *target) int {
		return cmp.Or(likeness(a)-likeness(b), cmp.Compare(created(a.index), created(b.index)))
	})}, true
}

// lend returns the weights that the reader's index holds for any of the texts. A map counts only if it is
// current for a text that equals ours, so a stamp that lies is not passed on.
func (r reader) lend(ctx context.Context, texts []string) map[string]expand.Vector {
	f, found := r.fields[0], map[string]expand.Vector{}
	for chunk := range slices.Chunk(texts, reuseClauses) {
		// Many copies of one text can fill a page, so the search is repeated for the rest.
		for wanted := slices.Clone(chunk); len(wanted) > 0; {
			hits := r.withTexts(ctx, wanted)
			for _, hit := range hits {
				source, err := jsonedit.Parse(hit.Source)
				if err != nil {
					continue
				}
				text := mappings.TextOf(source, f.spec.From)
				if m, err := mappings.ReadMap(source.Get(f.name)); err == nil && len(m.Terms) > 0 && m.Has(mappings.NewStamp(f.hash, text)) {
					found[text] = m.Terms
				}
			}
			asked := len(wanted)
			wanted = slices.DeleteFunc(wanted, func(text string) bool { return found[text] != nil })
			if len(hits) < asked || len(wanted) == asked {
				break
			}
		}
	}
	return found
}

// withTexts finds documents by their text's stamp. A failure finds none: the old index may go at any moment.
func (r reader) withTexts(ctx context.Context, texts []string) []*document {
	f := r.fields[0]
	stamps := make([]any, len(texts))
	for i, text := range texts {
		stamps[i] = f.hasKey(mappings.NewStamp(f.hash, text).TextKey())
	}
	source := object{"includes": append([]string{f.name}, f.spec.From...)}
	if r.hidesVectors() {
		source["exclude_vectors"] = false
	}
	body := object{"size": len(texts), "track_total_hits": false, "_source": source, "query": boolQuery("filter", boolQuery("should", stamps...))}
	var reply searchReply
	if r.client.JSON(ctx, http.MethodPost, cluster.Path(r.index.Name, "_search"), body, &reply) != nil {
		return nil
	}
	return reply.Hits.Hits
}
