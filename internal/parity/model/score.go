package model

import (
	"slices"

	"spladecar/compare"
	"spladecar/internal/parity/schema"
)

// A Shard holds the documents of one shard, or a sample of them, numbered from 0.
// The indices of a nested field number its children.
type Shard struct {
	Docs     int
	Text     map[string]*compare.Index
	Features map[string]*compare.SparseIndex
	// Parents gives, by nested path, the document that each child belongs to.
	Parents map[string][]int32
	// Filters gives the documents, in rising order, that match each of Query.Filters.
	Filters map[string][]int32
}

// A Statistics function returns what a term is to be scored with.
type Statistics func(*Leaf) compare.Stats

type evaluation struct {
	shard *Shard
	docs  int        // documents, or children inside a nested query
	stats Statistics // nil where only matching counts
}

func (e evaluation) unscored() evaluation {
	e.stats = nil
	return e
}

// Score calls visit for each matching document of a shard, in rising order.
func (q *Query) Score(shard *Shard, stats Statistics, visit func(doc int32, score float32)) {
	q.root.each(evaluation{shard, shard.Docs, stats}, 1, visit)
}

func (l *Leaf) each(e evaluation, boost float32, visit func(int32, float32)) {
	if l.Field.Kind == schema.Features {
		docs, weights := e.shard.Features[l.Field.Path].Postings(l.Terms[0])
		for i, doc := range docs {
			visit(doc, float32(boost*weights[i]))
		}
		return
	}
	index := e.shard.Text[l.Field.Path]
	postings := index.Postings(l.Terms[0], l.Terms[1:]...)
	scorer := func(_, _ int32) float32 { return boost }
	if l.Field.Similarity != nil && e.stats != nil && len(postings.Docs) > 0 {
		scorer = l.Field.Similarity.Scorer(boost, e.stats(l))
	}
	for i, doc := range postings.Docs {
		visit(doc, scorer(postings.Freqs[i], l.length(index, int(doc))))
	}
}

func (l *Leaf) length(index *compare.Index, doc int) int32 {
	if !l.Field.Norms {
		return 1
	}
	return index.Length(doc)
}

// each sums the required and the optional clauses apart, in float64, and adds the two rounded sums.
func (b boolean) each(e evaluation, boost float32, visit func(int32, float32)) {
	type tally struct {
		must, should       float64
		required, optional int32
	}
	tallies := make([]tally, e.docs)
	for _, n := range b.must {
		n.each(e, boost, func(doc int32, score float32) { tallies[doc].must += float64(score); tallies[doc].required++ })
	}
	for _, n := range b.should {
		n.each(e, boost, func(doc int32, score float32) { tallies[doc].should += float64(score); tallies[doc].optional++ })
	}
	for _, n := range b.filter {
		n.each(e.unscored(), 1, func(doc int32, _ float32) { tallies[doc].required++ })
	}
	for _, n := range b.mustNot {
		n.each(e.unscored(), 1, func(doc int32, _ float32) { tallies[doc].required = -1 })
	}
	required, optional := int32(len(b.must)+len(b.filter)), int32(b.minShould)
	if required == 0 {
		optional = max(optional, 1)
	}
	for doc, t := range tallies {
		if t.required == required && t.optional >= optional {
			visit(int32(doc), float32(t.must)+float32(t.should))
		}
	}
}

func (d disMax) each(e evaluation, boost float32, visit func(int32, float32)) {
	type tally struct {
		others  float64
		best    float32
		matched bool
	}
	tallies := make([]tally, e.docs)
	for _, n := range d.parts {
		n.each(e, boost, func(doc int32, score float32) {
			t := &tallies[doc]
			t.others, t.best, t.matched = t.others+float64(min(t.best, score)), max(t.best, score), true
		})
	}
	for doc, t := range tallies {
		if t.matched {
			visit(int32(doc), float32(float64(t.best)+float64(t.others*float64(d.tie))))
		}
	}
}

func (b boosted) each(e evaluation, boost float32, visit func(int32, float32)) {
	b.inner.each(e, boost*b.factor, visit)
}

func (c constant) each(e evaluation, boost float32, visit func(int32, float32)) {
	c.inner.each(e.unscored(), 1, func(doc int32, _ float32) { visit(doc, boost) })
}

func (n nested) each(e evaluation, boost float32, visit func(int32, float32)) {
	parents := e.shard.Parents[n.path]
	if e.docs = len(parents); n.mode == "none" {
		e = e.unscored()
	}
	var parent int32
	var children []float32
	finish := func() {
		if len(children) > 0 {
			visit(parent, n.join(children))
		}
		children = children[:0]
	}
	n.inner.each(e, boost, func(child int32, score float32) {
		if parents[child] != parent {
			finish()
		}
		parent, children = parents[child], append(children, score)
	})
	finish()
}

func (n nested) join(children []float32) float32 {
	var total float64
	for _, score := range children {
		total += float64(score)
	}
	switch n.mode {
	case "avg":
		return float32(total / float64(len(children)))
	case "sum":
		return float32(total)
	case "max":
		return slices.Max(children)
	case "min":
		return slices.Min(children)
	}
	return 0
}

func (f foreign) each(e evaluation, boost float32, visit func(int32, float32)) {
	for _, doc := range e.shard.Filters[string(f)] {
		visit(doc, boost)
	}
}

func (everything) each(e evaluation, boost float32, visit func(int32, float32)) {
	for doc := range int32(e.docs) {
		visit(doc, boost)
	}
}

func (nothing) each(evaluation, float32, func(int32, float32)) {}
