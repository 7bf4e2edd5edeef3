package search

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"spladecar/expand"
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
	// sparse is set if full is a plain dot product, which may have a faster form.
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
	return j.speedUp(ctx)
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
	if j.layout.highlight {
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
	if b.job.layout.highlight && c.main && !c.negated {
		if f.marks, err = b.marks(ctx); err != nil {
			return f, err
		}
	}
	if ratio := b.minRatio(); ratio > 0 && !isNone(f.full) {
		best, err := b.best(ctx, f.full)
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

func (b builder) best(ctx context.Context, q dsl) (float32, error) {
	if isNone(q) {
		return 0, nil
	}
	return b.job.bestScore(ctx, q, slices.Concat(b.target.only, b.clause.within.filters()))
}

func (b builder) scored(ctx context.Context) (f forms, err error) {
	mode, room := b.clause.mode, b.job.layout.room
	if mode.NeedsWeights() && b.target.field == nil {
		b.job.warn("an index of this search is not encoded, so it was searched in mode expand: run spladecar enable on it")
		mode = query.Expand
	}
	switch mode {
	case query.Keyword:
		f.full, err = b.keyword(ctx, room)
	case query.Expand:
		f.full, err = b.expanded(ctx, room)
	case query.Hybrid:
		f.full, err = b.hybrid(ctx, room)
	case query.Sparse:
		f, err = b.sparse(ctx, room)
	}
	return f, err
}

func (b builder) sparse(ctx context.Context, room int) (forms, error) {
	terms, err := b.sparseTerms(ctx, room)
	if err != nil || len(terms) == 0 {
		return forms{full: matchNone}, err
	}
	// A clause that is the whole search gets its guard at no cost, from speedUp.
	guarded := b.job.layout.alone && b.minRatio() == 0
	if !guarded {
		guarded, err = b.needsGuard(ctx)
	}
	return forms{full: dotProduct(b.target.field, terms, guarded), sparse: &sparseQuery{b.target.field, terms}}, err
}

// needsGuard reports whether a dot product has to check each document's stamp, so that two recipes never meet in
// a ranking. Beside other filters the check is cheap. Without any it doubles the engine's time, so we first ask
// whether there is a document that would fail it.
func (b builder) needsGuard(ctx context.Context) (bool, error) {
	if b.job.portable || len(b.target.only) > 0 || len(b.clause.within.filters()) > 0 {
		return true, nil
	}
	return b.job.exceeds(ctx, negate(stamped(b.target.field)), 0)
}

// sparseTerms returns the query's heaviest terms, as many as there is room for.
func (b builder) sparseTerms(ctx context.Context, room int) (expand.Vector, error) {
	encoder, err := b.job.sparseEncoder(b.target)
	if err != nil {
		return nil, err
	}
	terms, err := query.SparseTerms(ctx, encoder, b.clause.text, b.job.frequencies(b.target))
	terms = terms[:min(len(terms), room)]
	if b.job.listTerms {
		typed := query.TokenSet(encoder, b.clause.text)
		for _, term := range terms {
			b.job.terms = append(b.job.terms, Term{term.Token, term.Weight, !typed[term.Token]})
		}
	}
	return terms, err
}

// hybrid divides each side by its best score, so that neither side's scale decides.
func (b builder) hybrid(ctx context.Context, room int) (dsl, error) {
	terms, err := b.sparseTerms(ctx, room/2)
	if err != nil {
		return nil, err
	}
	keyword, err := b.keyword(ctx, room-len(terms))
	if err != nil {
		return nil, err
	}
	guarded, err := b.needsGuard(ctx)
	if err != nil {
		return nil, err
	}
	field, sparse := b.target.field, dotProduct(b.target.field, terms, guarded)
	var keywordBoost, sparseBoost float32
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		keywordBoost, err = b.balance(ctx, keyword, sideWeight(b.clause.keywordWeight, b.target.weights.KeywordWeight))
		return err
	})
	group.Go(func() (err error) {
		sparseBoost, err = b.balance(ctx, sparse, sideWeight(b.clause.sparseWeight, b.target.weights.SparseWeight))
		return err
	})
	err = group.Wait()
	var parts []dsl
	if keywordBoost > 0 {
		parts = append(parts, boosted(keyword, keywordBoost))
	}
	if sparseBoost > 0 && guarded {
		parts = append(parts, boosted(sparse, sparseBoost))
	} else if sparseBoost > 0 {
		parts = append(parts, features(field, terms, sparseBoost)...) // one flat disjunction takes half the time of two
	}
	return anyOf(parts...), err
}

// balance returns a side's boost, or 0 if it is to be left out.
func (b builder) balance(ctx context.Context, side dsl, weight float32) (float32, error) {
	if weight == 0 || isNone(side) {
		return 0, nil
	}
	best, err := b.best(ctx, side)
	return query.Balance(weight, best), err
}

// sideWeight takes the clause's weight, which may be zero, else the index's, else 1.
func sideWeight(ofClause *float32, ofIndex float32) float32 {
	if ofClause != nil {
		return *ofClause
	}
	return cmp.Or(ofIndex, 1)
}
