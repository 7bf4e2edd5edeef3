package search_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/internal/query"
	"spladecar/internal/search"
	"spladecar/mappings"
)

// balanced adds up the sides of a hybrid search, each divided by its best score.
func balanced(keywordWeight, sparseWeight float32, keyword, sparse map[string]float32) map[string]float32 {
	sum := map[string]float32{}
	for i, side := range []map[string]float32{keyword, sparse} {
		best := slices.Max(slices.Collect(maps.Values(side)))
		for id, score := range side {
			sum[id] += []float32{keywordWeight, sparseWeight}[i] * score / best
		}
	}
	return sum
}

func (s *site) hybrid(t *testing.T) {
	sparse := s.dotProducts(t, "cancer cells")
	keyword := scoresOf(s.find(t, fmt.Sprintf(`{"multi_match":{"query":"cancer cells","fields":["title","text"],"tie_breaker":%v}}`, query.TieBreaker)))
	wantScores(t, s.find(t, `{"splade":{"query":"cancer cells","mode":"keyword"}}`), keyword, 1)
	wantScores(t, s.find(t, `{"splade":{"query":"cancer cells","boost":2}}`), balanced(1, 1, keyword, sparse), 2)

	filtered := `{"bool":{"must":{"splade":{"query":"cancer cells","keyword_weight":0.2,"sparse_weight":3,"boost":2}},"filter":{"term":{"year":2002}}}}`
	wantScores(t, s.find(t, filtered), balanced(0.2, 3, s.inYear(keyword, 2002), s.inYear(sparse, 2002)), 2)

	inTitle := scoresOf(s.find(t, `{"match":{"title":"cancer cells"}}`))
	wantScores(t, s.find(t, `{"splade":{"query":"cancer cells","fields":["title"],"boost":2}}`), balanced(1, 1, inTitle, sparse), 2)
	wantIDs(t, s.find(t, `{"splade":{"query":"cancer cells","fields":["title"],"sparse_weight":0}}`), slices.Collect(maps.Keys(inTitle)))
	wantIDs(t, s.find(t, `{"bool":{"filter":{"splade":"cancer cells"}}}`), relevant(balanced(1, 1, keyword, sparse)))
}

func (s *site) expand(t *testing.T) {
	plain := s.newIndex(t, "plain", s.papers[:20], nil)
	search := func(query string) reply { return s.post(t, "/"+plain+"/_search", `{"query":`+query+`}`) }
	if r := search(`{"splade":{"query":"heart attack","mode":"keyword"}}`); slices.Contains(r.ids(), "0") {
		t.Error("keywords alone find the paper on cardiac arrest")
	}
	expanded := search(`{"splade":{"query":"heart attack","mode":"expand"}}`)
	if !slices.Contains(expanded.ids(), "0") || expanded.warning != "" {
		t.Errorf("mode expand finds %v, with the warning %q", expanded.ids(), expanded.warning)
	}
	for _, query := range []string{heartAttack, `{"splade":"heart attack"}`} {
		r := search(query)
		if wantScores(t, r, scoresOf(expanded), 1); !strings.Contains(r.warning, "not encoded") {
			t.Errorf("%s gives the warning %q", query, r.warning)
		}
	}
}

func (s *site) highlighting(t *testing.T) {
	for _, query := range []string{heartAttack, `{"splade":"heart attack"}`, `{"bool":{"filter":` + heartAttack + `}}`} {
		r := s.find(t, `{"bool":{"must":`+query+`,"filter":{"term":{"n":0}}}}`, `"highlight":{"fields":{"*":{}}}`)
		if got := r.Hits.Hits[0].Highlight["title"]; len(got) != 1 || !strings.Contains(got[0], "<em>Cardiac</em>") {
			t.Errorf("%s highlights %v", query, r.Hits.Hits[0].Highlight)
		}
	}
	r := s.find(t, `{"term":{"n":0}}`, `"highlight":{"fields":{"title":{"highlight_query":`+heartAttack+`}}}`)
	if got := r.Hits.Hits[0].Highlight["title"]; len(got) != 1 || !strings.Contains(got[0], "<em>Cardiac</em>") {
		t.Errorf("a highlight_query by meaning marks %v", got)
	}
	const marked = `"highlight":{"fields":{"title":{}}}`
	for _, part := range []string{`"collapse":{"field":"year","inner_hits":{"name":"i",` + marked + `}}`, `"aggs":{"a":{"top_hits":{` + marked + `}}}`} {
		if r := s.find(t, `{"bool":{"must":`+heartAttack+`,"filter":{"term":{"n":0}}}}`, part); !strings.Contains(r.raw, "<em>Cardiac</em>") {
			t.Errorf("%s marks nothing", part)
		}
	}
	index := s.newIndex(t, "marks", []paper{{Title: "Sleep is scarce"}}, s.plan())
	r = s.post(t, "/"+index+"/_search", `{"query":{"splade":"sleeplessness"},"highlight":{"fields":{"title":{}}}}`)
	if got := r.Hits.Hits[0].Highlight["title"]; !slices.Equal(got, []string{"<em>Sleep</em> is scarce"}) {
		t.Errorf("want the word's first piece marked and no stop word, got %v", got)
	}
}

func (s *site) twoPhases(t *testing.T) {
	const text = "Does obesity raise the risk of death from cancer in women?"
	clause := fmt.Sprintf(`{"splade":{"query":%q,"mode":"sparse"}}`, text)
	hybrid := fmt.Sprintf(`{"splade":{"query":%q,"boost":3}}`, text)
	// Two phases are for large indices. The padding has the query's heaviest term, too lightly to rank high.
	index := s.newIndex(t, "large", s.papers, s.plan())
	terms, _ := s.encoder.Query(t.Context(), text)
	padding := mappings.AppendMap(nil, expand.Vector{{Token: terms[0].Token, Weight: 0.001}}, mappings.NewStamp(s.encoder.Recipe().Hash(), ""))
	s.Do(t, http.MethodPost, "/"+index+"/_bulk?refresh=true", strings.Repeat(`{"index":{}}`+"\n"+`{"year":2000,"splade":`+string(padding)+"}\n", 10_050))
	// The profile describes each query that ran, and in one phase one of them has both the first term and the last.
	first, last := "="+mappings.Key(terms[0].Token)+",", "="+mappings.Key(terms[len(terms)-1].Token)+","
	isWhole := func(description string) bool {
		return strings.Contains(description, first) && strings.Contains(description, last)
	}
	run := func(query, more string) (r reply, phased bool) {
		r = s.post(t, "/"+index+"/_search", `{"profile":true,"_source":false,"query":`+query+more+`}`)
		return r, !slices.ContainsFunc(strings.Split(r.raw, `"description":`), isWhole)
	}

	inYear := `{"bool":{"must":` + clause + `,"filter":{"term":{"year":2000}}}}`
	for _, c := range []struct {
		query, more string
		phased      bool
	}{
		{clause, `,"track_total_hits":false`, true},
		{clause, ``, true},
		{inYear, ``, true},
		{hybrid, ``, true},
		{strings.Replace(inYear, clause, hybrid, 1), ``, true},
		{strings.Replace(inYear, "2000", "2001", 1), `,"track_total_hits":false`, false},
		{`{"bool":{"must":` + clause + `,"boost":2}}`, ``, false},
		{clause, `,"size":50`, false},
		{clause, `,"track_total_hits":20000`, false},
		{clause, `,"aggs":{"a":{"value_count":{"field":"year"}}}`, false},
		{clause, `,"min_score":1`, false},
		{clause, `,"collapse":{"field":"year"}`, false},
		{clause, `,"sort":["_score","n"]`, false},
	} {
		got, phased := run(c.query, c.more)
		want, exactPhased := run(strings.Replace(c.query, `"query":`, `"exact":true,"query":`, 1), c.more)
		if phased != c.phased || exactPhased || !slices.Equal(got.ids(), want.ids()) || got.Hits.Total != want.Hits.Total {
			t.Errorf("%s%s: two phases %v, %v of %v, want %v, %v of %v", c.query, c.more, phased, got.ids(), got.Hits.Total, c.phased, want.ids(), want.Hits.Total)
		}
		for i, h := range got.Hits.Hits {
			if !near(h.Score, want.Hits.Hits[i].Score) {
				t.Errorf("%s%s: hit %d scores %v, want %v", c.query, c.more, i, h.Score, want.Hits.Hits[i].Score)
			}
		}
	}

	for _, query := range []string{clause, hybrid} {
		seen := map[string]bool{}
		for from := 0; from < 300; from += 20 {
			for _, id := range s.post(t, "/"+index+"/_search", fmt.Sprintf(`{"query":%s,"_source":false,"size":20,"from":%d}`, query, from)).ids() {
				seen[id] = true
			}
		}
		if len(seen) != 300 {
			t.Errorf("%s: 15 pages of 20, past the end of the second phase's window, hold %d different hits", query, len(seen))
		}
	}
}

// longTexts are searched for with far more terms and words than the engine takes clauses.
func (s *site) longTexts(t *testing.T) {
	var long string
	for _, p := range s.papers[1:8] {
		long += p.Text + " "
	}
	text, _ := json.Marshal(long)
	for _, mode := range []string{"sparse", "hybrid", "expand", "keyword"} {
		clause := fmt.Sprintf(`{"splade":{"query":%s,"mode":%q}}`, text, mode)
		for _, query := range []string{clause, `{"bool":{"must":[` + clause + `,` + clause + `],"filter":` + clause + `}}`} {
			if r := s.find(t, query); len(r.ids()) == 0 || !slices.Contains(strings.Fields("1 2 3 4 5 6 7"), r.ids()[0]) {
				t.Errorf("mode %s finds %v", mode, r.ids())
			}
		}
	}
}

func (s *site) severalIndices(t *testing.T) {
	pruned, renamed := s.plan(), s.plan()
	pruned.Recipe.Prune, renamed.Name = 0.5, "meaning"
	indices := []string{
		s.newIndex(t, "mixed-a", s.papers[:9], s.plan()), s.newIndex(t, "mixed-b", s.papers[:9], pruned),
		s.newIndex(t, "mixed-c", s.papers[:9], nil), s.newIndex(t, "mixed-d", s.papers[:9], renamed),
	}
	own := s.Index(s.owner, "mixed-e")
	s.Do(t, http.MethodPut, "/"+own+"/_doc/0?refresh=true", `{"splade":"a heart of its own"}`)

	for _, query := range []string{heartAttack, `{"splade":{"query":"heart attack","mode":"sparse"}}`, `{"splade":"heart attack"}`} {
		body := `{"size":100,"query":` + query + `}`
		together := s.post(t, "/"+strings.TrimSuffix(own, "e")+"*/_search", body)
		if !strings.Contains(together.warning, "not encoded") {
			t.Errorf("%s gives the warning %q", query, together.warning)
		}
		for _, index := range append(indices, own) {
			alone := index
			if index == indices[3] && query == heartAttack {
				alone, body = indices[2], `{"query":`+query+`}` // it has no field of that name, so it counts as not encoded
			}
			var part reply
			part.Hits.Hits = slices.DeleteFunc(slices.Clone(together.Hits.Hits), func(h hit) bool { return h.Index != index })
			if !slices.Contains(part.ids(), "0") {
				t.Errorf("%s finds %v in %s", query, part.ids(), index)
			}
			if index == own {
				continue
			}
			want, factor := s.post(t, "/"+alone+"/_search", body), float32(1)
			if index == indices[2] && query == `{"splade":"heart attack"}` {
				factor = 2 / want.Hits.Hits[0].Score // beside hybrid scores it takes their scale
			}
			wantScores(t, part, scoresOf(want), factor)
		}
	}
	if r := s.post(t, "/"+own+"/_search", `{"query":`+heartAttack+`}`); len(r.ids()) != 1 || r.warning != "" {
		t.Errorf("an index's own field: found %v, warning %q", r.ids(), r.warning)
	}
}

// foreignStamps has weights of another recipe copied into an index, as a _reindex around the proxy would leave them.
func (s *site) foreignStamps(t *testing.T) {
	other := s.plan()
	other.Recipe.Prune = 0.5
	index := s.newIndex(t, "stamps", s.papers[1:9], s.plan())
	s.write(t, index, s.papers[:1], other)
	found := func(query string) bool {
		return slices.Contains(s.post(t, "/"+index+"/_search", `{"query":`+query+`}`).ids(), "0")
	}
	for _, query := range []string{
		heartAttack, `{"dis_max":{"queries":[` + heartAttack + `]}}`, `{"bool":{"filter":[{"term":{"year":2000}},` + heartAttack + `]}}`,
		`{"splade":"heart attack"}`, `{"exists":{"field":"splade"}}`,
	} {
		if found(query) {
			t.Errorf("%s finds a document by weights of another recipe", query)
		}
	}
	if !found(`{"splade":"cardiac arrest"}`) {
		t.Error("a document of another recipe is not found by its keywords")
	}
}

// otherMappings have their source text in a keyword with a text sub-field, as searchkick does, and in nested objects.
func (s *site) otherMappings(t *testing.T) {
	index, plan := s.Index(s.owner, "shapes"), s.plan()
	s.Do(t, http.MethodPut, "/"+index, `{"mappings":{"properties":{"name":{"type":"keyword","fields":{"analyzed":{"type":"text"}}},
		"parts":{"type":"nested","properties":{"text":{"type":"text"}}}}}}`)
	plan.From = []string{"name", "parts.text"}
	if _, err := s.Catalog(s.owner).Enable(t.Context(), index, *plan); err != nil {
		t.Fatal(err)
	}
	s.Do(t, http.MethodPut, "/"+index+"/_doc/1?refresh=true", `{"name":"Red shoes","parts":[{"text":"leather sole"}]}`)
	for _, text := range []string{"shoes", "leather"} {
		wantIDs(t, s.post(t, "/"+index+"/_search", `{"query":{"splade":"`+text+`"}}`), []string{"1"})
	}
	// The probes carry the caller's other queries, whatever those ask for.
	inner := `{"nested":{"path":"parts","query":{"match":{"parts.text":"sole"}},"inner_hits":{}}}`
	wantIDs(t, s.post(t, "/"+index+"/_search", `{"query":{"bool":{"must":[{"splade":"shoes"},`+inner+`]}}}`), []string{"1"})
}

func (s *site) run(t *testing.T, text string, flags ...string) (results search.Results) {
	t.Helper()
	output := s.MustRun(s.owner, append([]string{"search", s.index, text, "--json", "--precision", "float32"}, flags...)...)
	if err := json.Unmarshal([]byte(output), &results); err != nil {
		t.Fatal(err)
	}
	return results
}

func (s *site) command(t *testing.T) {
	for _, mode := range []string{"sparse", "hybrid", "expand", "keyword"} {
		want := s.find(t, `{"splade":{"query":"cancer cells","mode":"`+mode+`"}}`).Hits.Hits
		for i, h := range s.run(t, "cancer cells", "--mode", mode, "--explain").Hits {
			var sum float32
			for _, share := range h.Shares {
				sum += share.Score
			}
			if h.ID != want[i].ID || h.Score != want[i].Score || !near(sum, h.Score) || strings.Contains(string(h.Source), "splade") {
				t.Fatalf("mode %s, hit %d: %s scores %v with shares of %v, want %s with %v", mode, i, h.ID, h.Score, sum, want[i].ID, want[i].Score)
			}
		}
	}
	for _, mode := range []string{"sparse", "expand"} {
		shares := s.run(t, "heart attack", "--mode", mode, "--explain", "--filter", `{"term":{"n":0}}`).Hits[0].Shares
		if !slices.ContainsFunc(shares, func(s search.Share) bool { return s.Term == "cardiac" && s.AddedToQuery && !s.AddedToDocument }) {
			t.Errorf("mode %s: no share for the added term in %+v", mode, shares)
		}
	}
	table := s.MustRun(s.owner, "search", s.index, "heart attack", "--explain", "--mode", "sparse", "--size", "5")
	for _, want := range []string{"Model added", "Cardiac arrest Myocardial", "added to the document by the model"} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in\n%s", want, table)
		}
	}

	// The DSL needs no sidecar.
	var direct reply
	s.JSON(t, http.MethodPost, "/"+s.index+"/_search", s.MustRun(s.owner, "search", s.index, "cancer cells", "--dsl", "--precision", "float32"), &direct)
	if want := s.find(t, `{"splade":"cancer cells"}`).ids()[:10]; !slices.Equal(direct.ids(), want) {
		t.Errorf("--dsl finds %v, want %v", direct.ids(), want)
	}
	if r := s.Run(s.owner, "search", s.index+"-absent", "x"); r.Code != 2 || !strings.Contains(r.Stderr, "no index matches") {
		t.Errorf("a missing index: %+v", r)
	}
}
