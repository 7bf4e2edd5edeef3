package search

import (
	"context"
	"slices"

	"spladecar/internal/query"
)

// FilterRatio is the share of the best score that a document needs where scores do not rank it.
// Without a cut, a query by meaning matches most of an index.
const FilterRatio = 0.5

// forms are the ways in which one clause is written.
type forms struct {
	// full takes the clause's place.
	full dsl
	// uncut is full without its cut by score.
	uncut dsl
	// sparse is set if full is made from it, uncut, and so may have a faster form.
	sparse *sparseQuery
	// marks matches the words to highlight.
	marks dsl
}

// build gives every clause its DSL.
func (j *job) build(ctx context.Context) error {
	if err := j.findIndices(ctx); err != nil {
		return err
	}
	j.layout, j.best = j.plan(), make(map[string]float32)
	for _, c := range j.clauses {
		if err := j.buildClause(ctx, c); err != nil {
			return err
		}
	}
	j.speedUp()
	return nil
}

func (j *job) buildClause(ctx context.Context, c *clause) error {
	targets, err := j.targets(ctx, c)
	if err != nil {
		return err
	}
	parts := make([]forms, len(targets))
	for i, t := range targets {
		b := builder{job: j, clause: c, target: t}
		if parts[i], err = b.forms(ctx); err != nil {
			return err
		}
	}
	join := func(form func(forms) dsl) dsl {
		queries := make([]dsl, len(parts))
		for i, part := range parts {
			queries[i] = filtered(orElse(form(part), part.full), targets[i].only...)
		}
		return boosted(anyOf(queries...), c.boost)
	}
	c.full = named(join(func(f forms) dsl { return f.full }), c.name)
	if j.layout.lift {
		c.uncut = join(func(f forms) dsl { return f.uncut })
	}
	if j.layout.marks() {
		c.marks = join(func(f forms) dsl { return f.marks })
	}
	if len(parts) == 1 {
		c.sparse = parts[0].sparse
	}
	return nil
}

func orElse(q, other dsl) dsl {
	if q == nil {
		return other
	}
	return q
}

func named(q, name dsl) dsl {
	if name == nil {
		return q
	}
	return typed("bool", pair{"must", q}, pair{"_name", name})
}

// A builder writes one clause for one target.
type builder struct {
	job    *job
	clause *clause
	target *target
}

func (b builder) forms(ctx context.Context) (f forms, err error) {
	c := b.clause
	switch {
	case b.target.foreign:
		return forms{full: c.sent}, nil
	case c.exists && b.target.field == nil:
		return forms{full: matchNone}, nil
	case c.exists:
		return forms{full: constantScore(stamped(b.target.field), 1)}, nil
	case c.marksOnly:
		f.full, err = b.marks(ctx)
		return f, err
	}
	if f, err = b.scored(ctx); err != nil {
		return f, err
	}
	if b.job.layout.marks() && c.main && !c.negated {
		if f.marks, err = b.marks(ctx); err != nil {
			return f, err
		}
	}
	if ratio := b.minRatio(); ratio > 0 && !isNone(f.full) {
		best, err := b.best(ctx, f.full, nil)
		return forms{full: atLeast(f.full, ratio*best), uncut: f.full, marks: f.marks}, err
	}
	return f, nil
}

func (b builder) minRatio() float32 {
	c := b.clause
	switch {
	case c.minRatio != nil:
		return *c.minRatio
	case c.mode != query.Keyword && (!c.scoring || b.job.fromSearchBar(c)):
		return FilterRatio
	}
	return 0
}

// best probes for the best score of q, which a rescorer may complete.
func (b builder) best(ctx context.Context, q, rescore dsl) (float32, error) {
	if isNone(q) {
		return 0, nil
	}
	return b.job.bestScore(ctx, filtered(q, slices.Concat(b.target.only, b.clause.within.filters())...), rescore)
}

func (b builder) scored(ctx context.Context) (f forms, err error) {
	mode, room := b.clause.mode, b.job.layout.room
	if mode.NeedsWeights() && b.target.field == nil {
		b.job.warn("an index of this search is not encoded, so it was searched in mode expand: run spladecar enable on it")
		if mode == query.Hybrid && len(b.target.only) > 0 {
			return b.expandedBesideHybrid(ctx, room)
		}
		mode = query.Expand
	}
	switch mode {
	case query.Keyword:
		f.full, err = b.keyword(ctx, room)
	case query.Expand:
		f.full, err = b.expanded(ctx, room)
	case query.Hybrid:
		f, err = b.hybrid(ctx, room)
	case query.Sparse:
		f, err = b.sparse(ctx, room)
	}
	return f, err
}
