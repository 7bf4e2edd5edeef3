package search

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"spladecar/expand"
	"spladecar/internal/query"
	"spladecar/mappings"
)

// A search in two phases finds candidates by the query's heavy terms, then scores those with every term.
const (
	// heavyRatio is the share of the largest weight that makes a term heavy.
	heavyRatio = 0.3
	// rescoreWindow is the number of candidates on each shard.
	rescoreWindow = 100
	// maxTwoPhaseHits keeps the hits well inside the window, where the candidates miss next to none.
	maxTwoPhaseHits = 20
	// minLightTerms is where a second phase starts to pay.
	minLightTerms = 4
)

// twoPhaseMembers are the members of a search that work the same with a rescorer and never see first-phase scores.
var twoPhaseMembers = []string{
	"query", "size", "from", "track_total_hits", "post_filter", "highlight", "pit", "timeout", "profile", "stats",
	"_source", "fields", "docvalue_fields", "stored_fields", "version", "seq_no_primary_term", "runtime_mappings",
}

func (j *job) allowsTwoPhases() bool {
	c := j.clauses[0]
	if len(j.clauses) > 1 || c.mode != query.Sparse || c.exact || !c.scoring || c.wrapped {
		return false
	}
	if !slices.Contains([]string{"_search", "_msearch", "_async_search"}, j.Endpoint) ||
		slices.ContainsFunc([]string{"scroll", "sort", "explain", "terminate_after", "search_pipeline"}, j.params.Has) ||
		len(j.body.without(twoPhaseMembers...)) > 0 ||
		bytes.Contains(j.body.get("query").raw, []byte(`"inner_hits"`)) { // which may not be asked for twice
		return false
	}
	size, err := strconv.Atoi(cmp.Or(j.option("size"), "10"))
	return j.option("track_total_hits") == "false" && cmp.Or(j.option("from"), "0") == "0" &&
		err == nil && size > 0 && size <= maxTwoPhaseHits
}

// option reads what may be given in the URL, which wins, or in the body.
func (j *job) option(name string) string { return cmp.Or(j.params.Get(name), j.body.get(name).text()) }

// firstPhase returns nil if one phase is as fast. The light terms stay in it without a score, so that a document
// which has no heavy term is still found where there are few others. The engine skips them once it has enough hits.
func firstPhase(field *mappings.Field, terms expand.Vector) dsl {
	heavy := slices.IndexFunc(terms, func(t expand.Term) bool { return t.Weight < heavyRatio*terms[0].Weight })
	if heavy < 0 || len(terms)-heavy < minLightTerms {
		return nil
	}
	light := constantScore(anyOf(features(field, terms[heavy:])...), 0)
	return dotProduct(field, append(features(field, terms[:heavy]), light))
}

// secondPhase replaces each candidate's score with that of the whole query, so that a hit scores the same, to the bit,
// in one phase and in two.
func secondPhase(whole dsl) dsl {
	return object(pair{"window_size", integer(rescoreWindow)}, pair{"query", object(pair{"rescore_query", whole}, pair{"score_mode", quote("max")})})
}
