package search

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"spladecar/expand"
	"spladecar/internal/query"
	"spladecar/mappings"
)

// A sparseQuery is a dot product, with the keyword side beside it in mode hybrid.
type sparseQuery struct {
	field *mappings.Field
	terms expand.Vector
	// heavy is how many of the terms are in the first phase. It is all of them for a search in one phase.
	heavy int
	// guarded makes the dot product check each document's stamp.
	guarded bool
	boost   float32
	// keyword is nil if there is no keyword side.
	keyword dsl
}

// over writes the query with some of its terms.
func (q sparseQuery) over(terms expand.Vector) dsl {
	var parts []dsl
	if q.keyword != nil {
		parts = append(parts, q.keyword)
	}
	if q.guarded && len(terms) > 0 {
		return anyOf(append(parts, boosted(dotProduct(q.field, terms, true), q.boost))...)
	}
	return anyOf(append(parts, features(q.field, terms, q.boost)...)...) // one flat disjunction takes half the time of two
}

func (b builder) sparse(ctx context.Context, room int) (forms, error) {
	q, err := b.sparseQuery(ctx, room)
	return forms{full: q.over(q.terms), sparse: &q}, err
}

// sparseQuery has the text's heaviest terms, as many as there is room for.
func (b builder) sparseQuery(ctx context.Context, room int) (q sparseQuery, err error) {
	q = sparseQuery{field: b.target.field, boost: 1}
	encoder, err := b.job.sparseEncoder(b.target)
	if err != nil {
		return q, err
	}
	terms, err := query.SparseTerms(ctx, encoder, b.clause.text, b.job.frequencies(b.target))
	if q.terms = terms[:min(len(terms), room)]; len(terms) == 0 || err != nil {
		return q, err
	}
	if b.job.listTerms {
		typed := query.TokenSet(encoder, b.clause.text)
		for _, term := range q.terms {
			b.job.terms = append(b.job.terms, Term{term.Token, term.Weight, !typed[term.Token]})
		}
	}
	if q.guarded, err = b.needsGuard(ctx); err != nil {
		return q, err
	}
	q.heavy, err = b.heavyTerms(ctx, q.terms)
	return q, err
}

// needsGuard reports whether a dot product has to check each document's stamp, so that two recipes never meet in
// a ranking. The check is cheap beside other filters, and in a clause that is the whole search, where speedUp moves it.
// Elsewhere it doubles the engine's time, so we first ask whether there is a document that would fail it.
func (b builder) needsGuard(ctx context.Context) (bool, error) {
	moves := b.job.layout.alone && b.clause.mode == query.Sparse && b.minRatio() == 0
	if moves || b.job.portable || len(b.target.only) > 0 || len(b.clause.within.filters()) > 0 {
		return true, nil
	}
	return b.job.exceeds(ctx, negate(stamped(b.target.field)), 0)
}

// hybrid divides each side by its best score, so that neither side's scale decides.
func (b builder) hybrid(ctx context.Context, room int) (forms, error) {
	q, err := b.sparseQuery(ctx, room/2)
	if err != nil {
		return forms{}, err
	}
	keyword, err := b.keyword(ctx, room-len(q.terms))
	if err != nil {
		return forms{}, err
	}
	keywordBoost := sideWeight(b.clause.keywordWeight, b.target.weights.KeywordWeight)
	sparseBoost := sideWeight(b.clause.sparseWeight, b.target.weights.SparseWeight)
	if sparseBoost == 0 {
		q.terms, q.heavy = nil, 0
	}
	if keywordBoost == 0 {
		keyword = matchNone
	}
	group, ctx := errgroup.WithContext(ctx)
	balance := func(boost *float32, side, rescore dsl) {
		group.Go(func() error {
			best, err := b.best(ctx, side, rescore)
			*boost = query.Balance(*boost, best)
			return err
		})
	}
	balance(&keywordBoost, keyword, nil)
	balance(&sparseBoost, q.over(q.terms[:q.heavy]), q.secondPhase(1))
	err = group.Wait()
	if q.boost = sparseBoost; !isNone(keyword) {
		q.keyword = boosted(keyword, keywordBoost)
	}
	return forms{full: q.over(q.terms), sparse: &q}, err
}

// expandedBesideHybrid gives an index that is not encoded the scale of the others, which raw BM25 would outrank.
func (b builder) expandedBesideHybrid(ctx context.Context, room int) (forms, error) {
	q, err := b.expanded(ctx, room)
	if err != nil || isNone(q) {
		return forms{full: q}, err
	}
	best, err := b.best(ctx, q, nil)
	top := sideWeight(b.clause.keywordWeight, 0) + sideWeight(b.clause.sparseWeight, 0)
	return forms{full: boosted(q, query.Balance(top, best))}, err
}

// sideWeight takes the clause's weight, which may be zero, else the index's, else 1.
func sideWeight(ofClause *float32, ofIndex float32) float32 {
	if ofClause != nil {
		return *ofClause
	}
	return cmp.Or(ofIndex, 1)
}
