package search

import (
	"net/url"
	"strings"
	"testing"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// FuzzReader holds the reader to its promises on any input: it ends, it refuses only with a 400,
// and a body that it rewrites stays JSON and has no clause of ours left in it.
func FuzzReader(f *testing.F) {
	for _, body := range []string{
		`{"query":{"match":{"splade":"a"}},"highlight":{"fields":[{"a":{"highlight_query":{"splade":"b"}}}]}}`,
		`{"query":{"bool":{"must":[],"filter":[{"splade":{"query":"a","mode":"expand"}}],"should":[],"must_not":[]}},"sort":["_score"]}`,
		`{"query":{"multi_match":{"query":"a","fields":["splade^2","b"]}},"aggs":{"a":{"filters":{"filters":[{"exists":{"field":"splade"}}]}}}}`,
		`{"query":{"query_string":{"query":"(a AND splade:(b -c)^2) OR _exists_:splade","fields":["splade","x"]}}} // end`,
		`{"query":{"wrapper":{"query":"eyJzcGxhZGUiOiJhIn0="}},"retriever":{"rrf":{"retrievers":[{"standard":{"query":{"splade":1}}}]}}}`,
		`{"query":{"function_score":{"functions":[{"filter":{"match":{"splade.x":{"query":true}}}}]}},"rescore":[{"query":null}]}`,
	} {
		f.Add(body, "")
	}
	f.Add("", `splade:"a \" b"~2 && !y:[1 TO 2} /x/`)
	names := fieldNames{"splade"}
	f.Fuzz(func(t *testing.T, body, q string) {
		params := url.Values{}
		if q != "" {
			params.Set("q", q)
		}
		j, err := new(Searcher).readAs(Request{Endpoint: "_search", Body: []byte(body)}, params, names)
		if err != nil && cluster.StatusOf(err) != 400 {
			t.Fatalf("refused with %v", err)
		}
		if j == nil || err != nil {
			return
		}
		j.layout = j.plan()
		for _, c := range j.clauses {
			c.forms = forms{full: filtered(matchNone, c.within.filters()...), uncut: matchNone, marks: matchNone}
		}
		rewritten := j.assemble()
		if _, err := jsonedit.Parse(rewritten); err != nil {
			t.Fatalf("%v in %s", err, rewritten)
		}
		// The filters that were copied in may take the second reading past a limit, which is no fault.
		if again, err := new(Searcher).readAs(Request{Endpoint: "_search", Body: rewritten}, nil, names); again != nil && err == nil {
			t.Fatalf("a clause is left in %s", rewritten)
		}
	})
}

// These places cannot be run on the engines that tests have, or would need an index of their own.
func TestClausesAreFoundWhereverAQueryMayStand(t *testing.T) {
	for body, scoring := range map[string]bool{
		`{"query":{"script_score":{"query":Q,"script":"1"}}}`:                                     true,
		`{"query":{"pinned":{"ids":["1"],"organic":Q}}}`:                                          true,
		`{"query":{"has_child":{"type":"a","query":Q}}}`:                                          true,
		`{"query":{"has_parent":{"parent_type":"a","query":Q}}}`:                                  true,
		`{"query":{"hybrid":{"queries":[{"match_all":{}},Q]}}}`:                                   true,
		`{"query":{"knn":{"vector":{"k":1,"filter":Q}}}}`:                                         false,
		`{"knn":[{"field":"vector","filter":[Q]}]}`:                                               false,
		`{"sub_searches":[{"query":Q}]}`:                                                          true,
		`{"retriever":{"rrf":{"retrievers":[{"standard":{"query":Q}}]}}}`:                         true,
		`{"retriever":{"linear":{"retrievers":[{"weight":2,"retriever":{"knn":{"filter":Q}}}]}}}`: false,
		`{"aggs":{"a":{"significant_terms":{"field":"b","background_filter":Q}}}}`:                false,
		`{"aggs":{"a":{"adjacency_matrix":{"filters":{"b":Q}}}}}`:                                 false,
	} {
		request := Request{Endpoint: "_search", Body: []byte(strings.Replace(body, "Q", `{"splade":"a"}`, 1))}
		j, err := new(Searcher).readAs(request, nil, fieldNames{"splade"})
		if err != nil || j == nil || len(j.clauses) != 1 || j.clauses[0].scoring != scoring {
			t.Errorf("%s: got %+v, %v", body, j, err)
		}
	}
}

func TestFirstWords(t *testing.T) {
	for _, c := range []struct {
		text, want  string
		most, count int
	}{
		{"one, two three", "one, two ", 2, 2},
		{"café 2", "café 2", 5, 2},
		{"心臓発作", "心臓発", 3, 3},
	} {
		if got, count := firstWords(c.text, c.most); got != c.want || count != c.count {
			t.Errorf("firstWords(%q, %d) = %q, %d", c.text, c.most, got, count)
		}
	}
}
