package model

import (
	"slices"

	"spladecar/compare"
	"spladecar/internal/parity/schema"
)

// A Part is one leaf as it matches in one document, or in one of its nested children.
type Part struct {
	Leaf *Leaf
	// Explanation is named after the leaf. It has no details where the match is not scored by a formula.
	compare.Explanation
	// Boost, Stats, Freq and Length are the inputs of a text leaf. Length is not yet rounded.
	Boost        float32
	Stats        compare.Stats
	Freq, Length int32
}

// Parts returns the leaves that a document holds, whether or not the whole query matches it.
func (q *Query) Parts(shard *Shard, stats Statistics, doc int) []Part {
	var parts []Part
	walk(q.root, 1, true, func(n node, boost float32, scoring bool) {
		leaf, ok := n.(*Leaf)
		if !ok {
			return
		}
		first, end := doc, doc+1
		if parents, isNested := shard.Parents[leaf.Field.Nested]; isNested {
			first, _ = slices.BinarySearch(parents, int32(doc))
			end, _ = slices.BinarySearch(parents, int32(doc+1))
		}
		for unit := first; unit < end; unit++ {
			if part, held := leaf.part(shard, stats, boost, scoring, unit); held {
				part.Name = leaf.String()
				parts = append(parts, part)
			}
		}
	})
	return parts
}

func (l *Leaf) part(shard *Shard, stats Statistics, boost float32, scoring bool, unit int) (part Part, held bool) {
	part = Part{Leaf: l, Boost: boost}
	term := compare.Term{Weight: boost}
	if l.Field.Kind == schema.Features {
		weight := shard.Features[l.Field.Path].Weight(l.Terms[0], unit)
		if scoring {
			part.Explanation = compare.ExplainFeature(term, weight)
		}
		return part, weight > 0
	}
	index := shard.Text[l.Field.Path]
	for _, text := range l.Terms {
		part.Freq += index.Postings(text).Freq(unit)
	}
	if part.Freq > 0 && scoring && l.Field.Similarity != nil {
		part.Stats, part.Length = stats(l), l.length(index, unit)
		part.Explanation = compare.ExplainTerm(l.Field.Similarity, term, part.Stats, part.Freq, part.Length)
	}
	return part, part.Freq > 0
}
