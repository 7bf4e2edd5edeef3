package search

import (
	"bytes"
	"slices"
	"strings"
)

const (
	// engineClauses is the lowest of the engines' default limits on the clauses of one query.
	engineClauses = 1024
	// spareClauses are left for the caller's own text queries, each of which may stand for many clauses.
	spareClauses = 128
	// clauseOverhead covers what we put around a clause's terms.
	clauseOverhead = 6
)

// A layout is what the search as a whole asks of its clauses.
type layout struct {
	// room is how many terms each clause may have.
	room int
	// lift is true if clauses that only filter must also give the scores.
	lift bool
	// highlighters are the highlight options that are to be given the words to mark.
	highlighters []*node
	// plain is true for a search for hits whose only clause decides them. alone is true if it is the whole query, too.
	plain, alone bool
}

func (l layout) marks() bool { return len(l.highlighters) > 0 }

func (j *job) plan() layout {
	main := j.body.get("query")
	var l layout
	if main != nil && main.holdsClause() {
		l.lift = j.sortKey() == "_score" && onlyFilters(main.get("bool"))
		l.highlighters = highlighters(j.body)
		l.plain = j.isPlain()
		l.alone = l.plain && main.clause != nil
	}
	copies := j.mostClausesTogether()
	if l.lift {
		copies *= 2
	}
	// Every query of the caller's takes at least two braces.
	free := engineClauses - spareClauses - bytes.Count(main.bytes(), []byte("{"))/2
	l.room = max(2, free/copies-clauseOverhead)
	return l
}

// mostClausesTogether returns how many of our clauses may meet in one query of the engine's, which can join the main
// query with an aggregation's filter, or two such filters.
func (j *job) mostClausesTogether() int {
	main, other, byPart := 0, 0, map[int]int{}
	for _, c := range j.clauses {
		if c.main {
			main++
		} else {
			byPart[c.part]++
			other = max(other, byPart[c.part])
		}
	}
	return min(len(j.clauses), main+2*other)
}

// highlighters returns those of a search's highlight options that go by its main query.
func highlighters(body *node) []*node {
	found := append(topHitsHighlighters(body, MaxDepth), body.get("highlight"))
	for _, inner := range body.get("collapse", "inner_hits").each() {
		found = append(found, inner.get("highlight"))
	}
	found = slices.DeleteFunc(found, func(n *node) bool { return n.kind() != '{' || n.get("highlight_query") != nil })
	return found[max(0, len(found)-MaxClauses):] // each takes a copy of the query
}

func topHitsHighlighters(parent *node, depth int) (found []*node) {
	if depth == 0 || !bytes.Contains(parent.raw, []byte(`"highlight"`)) {
		return nil
	}
	for _, aggregation := range slices.Concat(parent.get("aggs").fields(), parent.get("aggregations").fields()) {
		found = append(append(found, aggregation.get("top_hits", "highlight")), topHitsHighlighters(aggregation, depth-1)...)
	}
	return found
}

// sortKey returns the first key that the hits are sorted by, or "" if the search names none.
func (j *job) sortKey() string {
	if keys := j.body.get("sort").each(); len(keys) > 0 {
		if fields := keys[0].fields(); len(fields) > 0 {
			return fields[0].name
		}
		return keys[0].text()
	}
	key, _, _ := strings.Cut(j.params.Get("sort"), ",")
	key, _, _ = strings.Cut(key, ":")
	return key
}

// ranked reports whether the scores of the main query decide anything.
func (j *job) ranked() bool {
	key := j.sortKey()
	return j.Endpoint != "_reindex" && (key == "" || key == "_score" || j.body.get("min_score") != nil)
}

// fromSearchBar reports whether a clause that scores was typed into Kibana or Dashboards, where it must find the same
// documents under any sort. They put it among the scoring queries if it is in Lucene's syntax or the sort is by score,
// always inside a bool that has all four lists.
func (j *job) fromSearchBar(c *clause) bool {
	frame := j.body.get("query", "bool")
	for _, name := range []string{"must", "filter", "should", "must_not"} {
		if frame.get(name).kind() != '[' {
			return false
		}
	}
	// KQL wraps each match in a bool of its own, which an application has no need to.
	bare := slices.ContainsFunc(frame.get("must").each(), func(q *node) bool { return q.clause == c })
	return c.main && len(frame.get("should").each()) == 0 && (c.inQueryString || j.sortKey() == "_score" && !bare)
}

// onlyFilters reports whether a bool query gives every document the same score, as Dashboards' does under any sort.
func onlyFilters(boolean *node) bool {
	scores := func(q *node) bool { return q.get("match_all") == nil }
	return boolean != nil && len(boolean.get("should").each()) == 0 && !slices.ContainsFunc(boolean.get("must").each(), scores)
}

// assemble writes the body, once every clause has its forms.
func (j *job) assemble() []byte {
	main := j.body.get("query")
	if j.layout.marks() {
		marks := main.render(nil, func(c *clause) dsl {
			if c.negated {
				return matchNone
			}
			return c.marks
		})
		for _, highlighter := range j.layout.highlighters {
			highlighter.set("highlight_query", marks)
		}
	}
	if j.layout.lift {
		j.liftScores(main)
	}
	return j.body.render(nil, func(c *clause) dsl { return orElse(c.fast, c.full) })
}

func fullForm(c *clause) dsl { return c.full }

// liftScores ranks by the clauses that stand in the main query's filter.
func (j *job) liftScores(main *node) {
	var scores []dsl
	for _, c := range j.clauses {
		if c.main && !c.negated && !c.exists {
			scores = append(scores, c.uncut)
		}
	}
	if len(scores) > 0 {
		main.replace(typed("bool", pair{"filter", main.render(nil, fullForm)}, pair{"should", list(scores...)}))
	}
}
