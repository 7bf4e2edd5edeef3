package parity_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"spladecar/internal/parity"
	"spladecar/internal/parity/model"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/testenv"
)

// A randomIndex makes up a healthy index, its documents and searches on it, from a seed.
type randomIndex struct {
	*rand.Rand
	engine *testenv.Engine
	texts  [][]string
	routed bool
}

func oneOf[T any](r *randomIndex, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r *randomIndex) words(most int) string {
	words := oneOf(r, r.texts...)
	words = words[r.IntN(len(words)):]
	return strings.Join(words[:min(len(words), 1+r.IntN(most))], " ")
}

func (r *randomIndex) featureType() string {
	if r.engine.RankFeatures {
		return "rank_features"
	}
	return "sparse_vector"
}

func (r *randomIndex) textField() object {
	analyzers, similarities := []string{"standard", "simple", "whitespace", "stop", "plain"}, []string{"BM25", "BM25", "tuned", "tuned", "boolean"}
	if r.engine.Analyzers {
		analyzers = append(analyzers, "english", "spanish", "french", "stacked", "stacked")
	}
	if r.engine.Name == "os3" {
		similarities = append(similarities, "legacy")
	}
	field := object{
		"type": "text", "analyzer": oneOf(r, analyzers...), "similarity": oneOf(r, similarities...),
		"norms": r.IntN(5) > 0, "index_options": oneOf(r, "positions", "positions", "freqs", "docs"),
	}
	if r.engine.Analyzers && r.IntN(4) == 0 {
		field["search_analyzer"] = oneOf(r, "stacked", "standard")
	}
	return field
}

func (r *randomIndex) definition() object {
	analysis := object{"analyzer": object{"plain": object{"tokenizer": "standard", "filter": []string{"lowercase", "stop"}}}}
	if r.engine.Analyzers {
		analysis["filter"] = object{"synonyms": object{"type": "synonym", "synonyms": []string{"the, el, la", "city, town", "of => de, of"}}}
		analysis["analyzer"].(object)["stacked"] = object{"tokenizer": "standard", "filter": []string{"lowercase", "synonyms"}}
	}
	similarity := object{"tuned": object{"type": "BM25", "k1": float32(r.IntN(30)) / 10, "b": float32(r.IntN(11)) / 10, "discount_overlaps": r.IntN(3) > 0}}
	if r.engine.Name == "os3" {
		similarity["legacy"] = object{"type": "LegacyBM25"}
	}
	title, body := r.textField(), r.textField()
	title["copy_to"], body["copy_to"], body["fields"] = "all", "all", object{"other": r.textField()}
	return object{
		"settings": object{
			"number_of_shards": oneOf(r, 1, 1, 2, 3, 5), "number_of_replicas": r.IntN(2), "refresh_interval": "200ms",
			"analysis": analysis, "similarity": similarity,
		},
		"mappings": object{"properties": object{
			"title": title, "body": body, "all": r.textField(), "meta": object{"properties": object{"note": r.textField()}},
			"parts": object{"type": "nested", "properties": object{"text": r.textField()}},
			"tag":   object{"type": "keyword", "ignore_above": 4}, "year": object{"type": "integer"}, "weights": object{"type": r.featureType()},
		}},
	}
}

func (r *randomIndex) feature() string { return fmt.Sprintf("f%d", r.IntN(1+r.IntN(60))) }

func (r *randomIndex) tag() string { return oneOf(r, "red", "blue", "Red", "purple") }

func (r *randomIndex) document() object {
	weights := object{}
	for range r.IntN(20) {
		weights[r.feature()] = 0.01 + 3*r.Float32()
	}
	doc := object{"body": r.words(120), "year": 2000 + r.IntN(20), "tag": []string{r.tag(), r.tag()}, "weights": weights}
	doc["title"] = oneOf[any](r, r.words(6), r.words(6), []any{r.words(4), nil, r.words(4)}, "", nil, 1984, "… ½ 👍🏽 東京 𑼄 the ¸ ᲊ")
	if r.IntN(2) == 0 {
		doc["meta.note"] = r.words(10)
	} else {
		doc["meta"] = []object{{"note": r.words(10)}, {}}
	}
	if r.IntN(3) == 0 {
		doc["parts"] = oneOf[any](r, object{"text": r.words(20)}, []object{{"text": r.words(20)}, {}, {"text": r.words(20)}, {"text": r.words(9)}})
	}
	return doc
}

// write returns the bulk lines that index or, now and then, delete a document. With routing, an id can be on two shards.
func (r *randomIndex) write(id int, mayDelete bool) string {
	target := object{"_id": fmt.Sprint(id)}
	if r.routed {
		target["routing"] = fmt.Sprint("user", r.IntN(3))
	}
	if mayDelete && r.IntN(2) == 0 {
		return marshal(object{"delete": target}) + "\n"
	}
	return marshal(object{"index": target}) + "\n" + marshal(r.document()) + "\n"
}

func (r *randomIndex) boost() float32 { return oneOf[float32](r, 1, 1, 1, 2, 0.3, 1.7) }

func (r *randomIndex) leaf() any {
	match := func(field string) object {
		options := oneOf(r, object{}, object{}, object{}, object{"operator": "and"}, object{"minimum_should_match": oneOf[any](r, 2, "60%", "-1")})
		options["query"], options["boost"] = r.words(7), r.boost()
		return object{"match": object{field: options}}
	}
	switch r.IntN(8) {
	case 0:
		return object{"term": object{"tag": object{"value": r.tag(), "boost": r.boost()}}}
	case 1:
		return model.TermClause(&schema.Field{Path: "weights", Type: r.featureType()}, r.feature(), r.boost())
	case 2:
		return object{"nested": object{"path": "parts", "query": match("parts.text"), "score_mode": oneOf(r, "avg", "sum", "max", "min", "none"), "boost": r.boost()}}
	case 3:
		return object{"multi_match": object{
			"query": r.words(7), "fields": oneOf(r, []string{"title^3", "body*"}, []string{"all", "meta.note^0.4", "unmapped"}),
			"type": oneOf(r, "best_fields", "most_fields"), "boost": r.boost(),
		}}
	}
	return match(oneOf(r, "title", "body", "body.other", "all", "meta.note"))
}

func (r *randomIndex) query(depth int) any {
	some := func(most int) []any {
		queries := []any{}
		for range r.IntN(most + 1) {
			queries = append(queries, r.query(depth-1))
		}
		return queries
	}
	recent := object{"range": object{"year": object{"gte": oneOf(r, 2005, 2015)}}}
	switch kind := r.IntN(10); {
	case depth == 0 || kind < 3:
		return r.leaf()
	case kind == 3:
		return object{"dis_max": object{"queries": append(some(2), r.leaf()), "tie_breaker": oneOf(r, 0, 0.3, 1), "boost": r.boost()}}
	case kind == 4:
		return object{"constant_score": object{"filter": oneOf[any](r, recent, r.leaf()), "boost": r.boost()}}
	case kind < 8:
		return object{"bool": object{"should": append(some(3), r.leaf()), "boost": r.boost()}}
	}
	return object{"bool": object{
		"must": some(2), "should": some(3), "minimum_should_match": oneOf(r, 0, 0, 0, 1, 2), "boost": r.boost(),
		"filter": oneOf(r, []any{}, []any{recent}, some(1)), "must_not": oneOf(r, []any{}, []any{}, []any{object{"term": object{"tag": "red"}}}),
	}}
}

// checkRandomIndex checks one seed's index, which has deletions, while documents are written and deleted.
func checkRandomIndex(t *testing.T, e *testenv.Engine, seed uint64) (compared, skipped int) {
	const documents = 250
	r := &randomIndex{Rand: rand.New(rand.NewPCG(seed, 7)), engine: e}
	for _, text := range append(paragraphs(t, "xquad-en", 20), paragraphs(t, "xquad-es", 10)...) {
		r.texts = append(r.texts, strings.Fields(text))
	}
	r.routed = r.IntN(4) == 0
	index := e.Index(t, fmt.Sprint(seed))
	e.Do(t, "PUT", "/"+index, r.definition())
	defer e.Do(t, "DELETE", "/"+index, nil)
	var first, second strings.Builder
	for id := range documents {
		if first.WriteString(r.write(id, false)); r.IntN(8) == 0 {
			second.WriteString(r.write(id, true))
		}
	}
	bulk(t, e, index, first.String())
	bulk(t, e, index, second.String())

	options := quick()
	options.Seed, options.Draw, options.MaxDocs = int(seed), 8, oneOf(r, 100, 1000, 1000)
	drawn := options
	for i := range 40 {
		options.Searches = append(options.Searches, parity.Search{Name: fmt.Sprint(i), Query: []byte(marshal(r.query(3)))})
	}
	defer keepWriting(t, e, index, func() string { return r.write(r.IntN(2*documents), true) })()
	for _, found := range []*report.Report{check(t, e, index, drawn), check(t, e, index, options)} {
		for _, d := range found.Differences {
			for _, search := range options.Searches {
				if search.Name == d.Query {
					t.Logf("search %s is %s", search.Name, search.Query)
				}
			}
		}
		wantOK(t, found)
		for _, c := range found.Checks {
			if c.Name != report.Ranking {
				compared, skipped = compared+c.Compared, skipped+c.Skipped
			}
		}
	}
	return compared, skipped
}

// keepWriting sends bulk lines until the function that it returns is called.
func keepWriting(t *testing.T, e *testenv.Engine, index string, lines func() string) (stop func()) {
	done := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			if _, err := e.Client.Do(context.Background(), "POST", "/"+index+"/_bulk", lines()+lines()+lines()); err != nil {
				t.Error(err)
			}
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return func() { close(done); writer.Wait() }
}

func TestHealthyIndicesRaiseNoAlarm(t *testing.T) {
	engines := testenv.Engines(t)
	var compared, skipped int
	for seed := range uint64(4 * len(engines)) { // twenty, with every engine
		e := engines[int(seed)%len(engines)]
		t.Run(fmt.Sprint(e.Name, "/", seed), func(t *testing.T) {
			c, s := checkRandomIndex(t, e, seed+seedOffset())
			compared, skipped = compared+c, skipped+s
		})
	}
	if t.Logf("%d scores compared, %d not", compared, skipped); compared < 19*skipped || compared == 0 {
		t.Error("want at least 95% compared")
	}
}

// seedOffset lets a longer hunt try other seeds: PARITY_SEED=100 go test.
func seedOffset() uint64 {
	offset, _ := strconv.ParseUint(os.Getenv("PARITY_SEED"), 10, 64)
	return offset
}
