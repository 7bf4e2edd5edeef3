package model

import "slices"

// The constructors in this file simplify a tree as Lucene's Query.rewrite does. That decides which
// boosts are merged and which sums are rounded together, and so the last bit of a score.

func boost(n node, factor float32) node {
	switch inner := n.(type) {
	case nothing:
		return n
	case boosted:
		n, factor = inner.inner, factor*inner.factor
	}
	if factor == 1 {
		return n
	}
	return boosted{n, factor}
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
	b.must = merged(b.must)
	if b.minShould <= 1 {
		b.should = merged(flattened(merged(b.should)))
	}
	p.loose = p.loose || b.groupsLoosely()
	if scored := slices.Concat(b.must, b.should); len(scored) == 1 && len(b.filter)+len(b.mustNot) == 0 {
		return scored[0]
	}
	return b
}

// merged turns equal clauses into one, with the sum of their boosts.
func merged(clauses []node) []node {
	var distinct []node
	var factors []float64
	place := make(map[string]int, len(clauses))
	for _, clause := range clauses {
		factor := 1.0
		if b, ok := clause.(boosted); ok {
			clause, factor = b.inner, float64(b.factor)
		}
		name := clause.String()
		if i, seen := place[name]; seen {
			factors[i] += factor
			continue
		}
		place[name] = len(distinct)
		distinct, factors = append(distinct, clause), append(factors, factor)
	}
	for i, clause := range distinct {
		distinct[i] = boost(clause, float32(factors[i]))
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
func (b boolean) groupsLoosely() bool {
	isConjunction := func(n node) bool {
		inner, ok := n.(boolean)
		return ok && !inner.isDisjunction()
	}
	isFilter := func(n node) bool {
		return slices.ContainsFunc(b.filter, func(filter node) bool { return filter.String() == n.String() })
	}
	return b.minShould > 0 && len(b.must) > 0 ||
		b.minShould > 1 && (len(merged(b.should)) < len(b.should) || slices.ContainsFunc(b.should, isConjunction)) ||
		len(b.must)+len(b.should) > 1 && slices.ContainsFunc(b.must, isConjunction) ||
		slices.ContainsFunc(b.should, isFilter)
}
