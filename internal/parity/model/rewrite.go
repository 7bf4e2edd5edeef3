package model

import "slices"

// The constructors in this file simplify a tree as Lucene's Query.rewrite does. That decides which
// boosts are merged and which sums are rounded together, and so the last bit of a score.

func (p *parser) boost(n node, factor float32) node {
	if factor == 1 || isNothing(n) {
		return n
	}
	inner, twice := n.(boosted)
	if !twice {
		return boosted{inner: n, factor: factor}
	}
	p.loose = p.loose || inner.product // three boosts are multiplied in the order in which the rewriting reaches them
	if factor *= inner.factor; factor == 1 {
		return inner.inner
	}
	return boosted{inner: inner.inner, factor: factor, product: true}
}

func isNothing(n node) bool { return n == node(nothing{}) }

func (p *parser) disMax(parts []node, tie float32) node {
	if tie == 1 {
		return p.boolean(boolean{should: parts})
	}
	if slices.ContainsFunc(parts, isNothing) {
		p.loose = true // only later releases drop these
		parts = slices.DeleteFunc(parts, isNothing)
	}
	switch len(parts) {
	case 0:
		return nothing{}
	case 1:
		return parts[0]
	}
	return disMax{parts, tie}
}

func (p *parser) boolean(b boolean) node {
	b.should, b.mustNot = slices.DeleteFunc(b.should, isNothing), slices.DeleteFunc(b.mustNot, isNothing)
	required := slices.Concat(b.must, b.filter)
	if slices.ContainsFunc(required, isNothing) || b.minShould > len(b.should) || len(required)+len(b.should) == 0 {
		return nothing{}
	}
	b.must = p.merged(b.must)
	if b.minShould <= 1 {
		b.should = p.merged(flattened(p.merged(b.should)))
	}
	p.loose = p.groupsLoosely(b) || p.loose
	if scored := slices.Concat(b.must, b.should); len(scored) == 1 && len(b.filter)+len(b.mustNot) == 0 {
		return scored[0]
	}
	return b
}

// merged turns equal clauses into one, with the sum of their boosts.
func (p *parser) merged(clauses []node) []node {
	var distinct []node
	var sums []float64
	place := make(map[string]int, len(clauses))
	for _, clause := range clauses {
		bare, factor := clause, 1.0
		if b, ok := clause.(boosted); ok {
			bare, factor = b.inner, float64(b.factor)
		}
		name := bare.String()
		i, seen := place[name]
		if !seen {
			place[name], distinct, sums = len(distinct), append(distinct, clause), append(sums, factor)
			continue
		}
		sums[i] += factor
		distinct[i] = p.boost(bare, float32(sums[i]))
		p.loose = p.loose || sums[i] != float64(float32(sums[i])) // where it is rounded depends on the rewriting too
	}
	return distinct
}

// flattened lifts the clauses of unboosted disjunctions into the disjunction around them.
func flattened(should []node) []node {
	var flat []node
	for _, clause := range should {
		if inner, ok := clause.(boolean); ok && inner.isDisjunction() {
			flat = append(flat, inner.should...)
		} else {
			flat = append(flat, clause)
		}
	}
	return flat
}

func (b boolean) isDisjunction() bool {
	return len(b.must)+len(b.filter)+len(b.mustNot) == 0 && b.minShould <= 1
}

// groupsLoosely is true where Lucene may turn optional clauses into required ones, or lift an inner conjunction.
func (p *parser) groupsLoosely(b boolean) bool {
	isConjunction := func(n node) bool {
		inner, ok := n.(boolean)
		return ok && !inner.isDisjunction()
	}
	isFilter := func(n node) bool {
		return slices.ContainsFunc(b.filter, func(filter node) bool { return filter.String() == n.String() })
	}
	return b.minShould > 0 && len(b.must) > 0 ||
		b.minShould > 1 && (len(p.merged(b.should)) < len(b.should) || slices.ContainsFunc(b.should, isConjunction)) ||
		len(b.must)+len(b.should) > 1 && slices.ContainsFunc(b.must, isConjunction) ||
		slices.ContainsFunc(b.should, isFilter)
}
