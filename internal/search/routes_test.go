package search_test

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/search"
	"spladecar/mappings"
)

func decode[T any](t *testing.T, r reply) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.raw), &value); err != nil {
		t.Fatalf("%v in %.300s", err, r.raw)
	}
	return value
}

func (s *site) modelRoutes(t *testing.T) {
	pruned, p := s.plan(), s.papers[0]
	pruned.Recipe.Prune = 0.5
	index, text := s.newIndex(t, "recipe", s.papers[:1], pruned), p.Title+" "+p.Text
	body := `{"inputs":["` + text + `",""]}`

	stored := decode[[]jsontext.Value](t, s.post(t, "/_spladecar/embed?index="+index, body))
	want := mappings.AppendMap(nil, s.vector(t, p, pruned.Recipe), mappings.NewStamp(pruned.Recipe.Hash(), text))
	if len(stored) != 2 || string(stored[0]) != string(want) || strings.Contains(string(stored[1]), "~") {
		t.Errorf("embed gives %s, want %s and a map without terms", stored, want)
	}
	if r := s.post(t, "/_spladecar/embed", body); !strings.Contains(r.raw, s.encoder.Recipe().Hash()) {
		t.Errorf("without an index, embed gives %s", r.raw)
	}

	terms, _ := s.encoder.Query(t.Context(), text)
	weights := decode[[]map[string]float32](t, s.post(t, "/_spladecar/embed_query", body))
	if len(weights[0]) != len(terms) || weights[0][mappings.Key(terms[0].Token)] != terms[0].Weight || len(weights[1]) != 0 {
		t.Errorf("embed_query gives %v, want %v", weights, terms)
	}

	type value struct {
		Index int32   `json:"index"`
		Value float32 `json:"value"`
	}
	var ascending []value
	for _, term := range terms {
		ascending = append(ascending, value{term.ID, term.Weight})
	}
	slices.SortFunc(ascending, func(a, b value) int { return cmp.Compare(a.Index, b.Index) })
	if got := decode[[][]value](t, s.post(t, "/_spladecar/embed_sparse", `{"inputs":"`+text+`","truncate":true}`)); len(got) != 1 || !slices.Equal(got[0], ascending) {
		t.Errorf("embed_sparse gives %v, want %v", got, ascending)
	}

	for _, c := range []struct{ route, body, reason string }{
		{"embed", `{}`, `must hold "inputs"`},
		{"embed", `{"inputs":[1]}`, "must be a text or a list of texts"},
		{"embed", `{"inputs":[` + strings.Repeat(`"",`, search.MaxTexts) + `""]}`, "at most 1024 texts"},
		{"embed_query", `{"inputs":"` + strings.Repeat("x", search.MaxTextBytes+1) + `"}`, "the limit is 16384"},
		{"embed?index=" + index + "-missing", body, "no enabled index"},
		{"embed?index=" + index + "&recipe=0123", body, "run spladecar pipeline again"},
		{"embed?index=" + index + "," + s.index, body, "different recipes"},
	} {
		if r := s.send(t, http.MethodPost, "/_spladecar/"+c.route, c.body); r.status/100 != 4 || !strings.Contains(r.Error.Reason, c.reason) {
			t.Errorf("%s %.50s: HTTP %d %.300s, want %q", c.route, c.body, r.status, r.raw, c.reason)
		}
	}
}

func (s *site) queryRoute(t *testing.T) {
	plan := decode[search.Plan](t, s.post(t, "/_spladecar/query", `{"index":"`+s.index+`","text":"cancer cells","mode":"sparse","min_ratio":0.5}`))
	var direct reply
	s.JSON(t, http.MethodPost, "/"+s.index+"/_search", `{"size":1000,"query":{"bool":{"filter":`+string(plan.Query)+`}}}`, &direct)
	wantIDs(t, direct, relevant(s.dotProducts(t, "cancer cells")))
	if !slices.ContainsFunc(plan.Terms, func(term search.Term) bool { return term.Added }) || plan.Terms[0].Added {
		t.Errorf("the terms are %v", plan.Terms)
	}
	for body, status := range map[string]int{
		`{"text":"x"}`: http.StatusBadRequest,
		`{"index":"` + s.index + `","text":"x","mode":"dense"}`: http.StatusBadRequest,
		`{"index":"` + s.index + `-absent","text":"x"}`:         http.StatusNotFound,
	} {
		if r := s.send(t, http.MethodPost, "/_spladecar/query", body); r.status != status {
			t.Errorf("%s: HTTP %d %s, want %d", body, r.status, r.raw, status)
		}
	}
}
