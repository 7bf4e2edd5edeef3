package search

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// dsl is JSON in the engine's query language. Text enters it only through quote.
type dsl = jsontext.Value

var matchAll, matchNone = dsl(`{"match_all":{}}`), dsl(`{"match_none":{}}`)

func quote(text string) dsl { return jsonedit.AppendString(nil, text) }

func number(n float32) dsl { return strconv.AppendFloat(nil, float64(n), 'g', -1, 32) }

func integer(n int) dsl { return strconv.AppendInt(nil, int64(n), 10) }

// unlessOne leaves out a boost that changes nothing.
func unlessOne(boost float32) dsl {
	if boost == 1 {
		return nil
	}
	return number(boost)
}

// A pair is a member of an object. It is left out if its value is nil.
type pair struct {
	name  string
	value dsl
}

func object(pairs ...pair) dsl {
	out := []byte{'{'}
	for _, p := range pairs {
		if p.value == nil {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(jsonedit.AppendString(out, p.name), ':'), p.value...)
	}
	return append(out, '}')
}

// typed returns {"kind": {pairs}}, the shape of every query.
func typed(kind string, pairs ...pair) dsl { return object(pair{kind, object(pairs...)}) }

// list returns nil for no items, so that object leaves the member out.
func list(items ...dsl) dsl {
	if len(items) == 0 {
		return nil
	}
	out := []byte{'['}
	for _, item := range items {
		out = append(append(out, item...), ',')
	}
	out[len(out)-1] = ']'
	return out
}

func quoteAll(texts []string) dsl {
	quoted := make([]dsl, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return list(quoted...)
}

// anyOf adds up the queries that match. With none it matches nothing, where an empty bool would match everything.
func anyOf(queries ...dsl) dsl {
	switch len(queries) {
	case 0:
		return matchNone
	case 1:
		return queries[0]
	}
	return typed("bool", pair{"should", list(queries...)})
}

func boosted(q dsl, boost float32) dsl {
	if boost == 1 {
		return q
	}
	return typed("bool", pair{"must", q}, pair{"boost", number(boost)})
}

func filtered(q dsl, filters ...dsl) dsl {
	if len(filters) == 0 {
		return q
	}
	return typed("bool", pair{"must", q}, pair{"filter", list(filters...)})
}

func negate(q dsl) dsl { return typed("bool", pair{"must_not", q}) }

func constantScore(q dsl, score float32) dsl {
	return typed("constant_score", pair{"filter", q}, pair{"boost", unlessOne(score)})
}

// atLeast keeps the documents that reach a score, in filter context too. The engines multiply outer boosts into a
// query before they compare its score with min_score; a boosting query, which here demotes nothing, holds them back.
func atLeast(q dsl, score float32) dsl {
	cut := typed("function_score", pair{"query", q}, pair{"min_score", number(score)})
	return typed("boosting", pair{"positive", cut}, pair{"negative", matchNone}, pair{"negative_boost", dsl("1")})
}

// feature scores weight times the document's weight for one key. The two field types give the same score,
// but each takes only its own query.
func feature(field *mappings.Field, key string, weight float32) dsl {
	if field.Type == mappings.SparseVector {
		return typed("term", pair{field.Field, object(pair{"value", quote(key)}, pair{"boost", unlessOne(weight)})})
	}
	return typed("rank_feature", pair{"field", quote(field.Field + "." + key)}, pair{"linear", dsl("{}")}, pair{"boost", unlessOne(weight)})
}

func features(field *mappings.Field, terms expand.Vector, boost float32) []dsl {
	clauses := make([]dsl, len(terms))
	for i, term := range terms {
		clauses[i] = feature(field, mappings.Key(term.Token), boost*term.Weight)
	}
	return clauses
}

// stamped matches the documents whose weights were made by the field's recipe.
func stamped(field *mappings.Field) dsl {
	return feature(field, mappings.Stamp{Recipe: field.Recipe.Hash()}.RecipeKey(), 1)
}

// dotProduct scores by the terms. If guarded, it matches only the documents of the field's recipe.
func dotProduct(field *mappings.Field, terms expand.Vector, guarded bool) dsl {
	if !guarded || len(terms) == 0 {
		return anyOf(features(field, terms, 1)...)
	}
	return typed("bool", pair{"should", list(features(field, terms, 1)...)}, pair{"minimum_should_match", dsl("1")}, pair{"filter", stamped(field)})
}

func isNone(q dsl) bool { return string(q) == string(matchNone) }
