package follow

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

const (
	// reuseClauses stays well below the engines' limit of 1,024 clauses in a query.
	reuseClauses = 256
	// reuseTime is how long a slow old index may hold up a batch.
	reuseTime = 5 * time.Second
	// maxCandidates bounds the checkpoints that are read in search of a predecessor.
	maxCandidates = 4
)

// borrow returns the weights that the index's predecessor has for any of the texts.
func (f *Follower) borrow(ctx context.Context, index *catalog.Index, field field, texts []string) map[string]expand.Vector {
	ctx, cancel := context.WithTimeout(ctx, reuseTime)
	defer cancel()
	if len(texts) > 0 {
		enabled, _ := f.catalog.Enabled(ctx) // without it there is only no one to borrow from
		for _, old := range candidates(enabled, index, field) {
			if f.precedes(ctx, old.index, index) {
				return reader{target: old, client: f.client}.lend(ctx, texts)
			}
		}
	}
	return map[string]expand.Vector{}
}

// candidates returns the earlier indices that have the same weights: those of the most similar name, latest first.
// Indices that share an alias stand beside each other, as the days of a log do, and are left out.
func candidates(enabled []*catalog.Index, index *catalog.Index, f field) (found []*target) {
	for _, old := range enabled {
		beside := slices.ContainsFunc(aliasesOf(old), func(alias string) bool { _, ok := index.Aliases[alias]; return ok })
		if old.Spec == nil || old.UUID == index.UUID || created(old) > created(index) || beside {
			continue
		}
		if i := slices.IndexFunc(old.Spec.Fields, f.spec.SameWeights); i >= 0 {
			found = append(found, newTarget(old, old.Spec.Fields[i]))
		}
	}
	likeness := func(t *target) (n int) {
		for n < min(len(t.index.Name), len(index.Name)) && t.index.Name[n] == index.Name[n] {
			n++
		}
		return n
	}
	slices.SortFunc(found, func(a, b *target) int {
		return cmp.Or(likeness(b)-likeness(a), cmp.Compare(created(b.index), created(a.index)))
	})
	return found[:min(len(found), maxCandidates)]
}

// precedes reports whether an alias has moved, or is about to move, from old to index. Whoever writes to an index
// can store any weights under a true stamp, so an index borrows only from its own application's.
func (f *Follower) precedes(ctx context.Context, old, index *catalog.Index) bool {
	namedAfter := func(i *catalog.Index) func(string) bool {
		return func(alias string) bool {
			rest, ok := strings.CutPrefix(i.Name, alias)
			return ok && strings.IndexAny(rest, "-_.") == 0
		}
	}
	aliases := aliasesOf(index)
	if slices.ContainsFunc(aliases, namedAfter(old)) || slices.ContainsFunc(aliasesOf(old), namedAfter(index)) {
		return true
	}
	if len(aliases) == 0 {
		return false
	}
	c, _, err := newLedger(f.catalog, old).read(ctx)
	return err == nil && slices.ContainsFunc(c.Aliases, func(alias string) bool { return slices.Contains(aliases, alias) })
}

// aliasesOf returns an index's first aliases. Some indices have one for each customer.
func aliasesOf(index *catalog.Index) []string {
	return slices.Sorted(maps.Keys(index.Aliases))[:min(len(index.Aliases), maxAliases)]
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
