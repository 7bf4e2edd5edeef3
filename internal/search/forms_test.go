package search_test

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/internal/cluster"
)

func (s *site) spellings(t *testing.T) {
	want := s.dotProducts(t, "heart attack")
	if best := s.find(t, heartAttack).ids()[:5]; !slices.Contains(best, "0") {
		t.Errorf("the best hits are %v, want the paper on cardiac arrest among them", best)
	}
	for _, query := range []string{
		heartAttack,
		`{"match":{"splade":{"query":"heart attack"}}}`,
		`{"match":{"spl\u0061de":"heart attack"}}`,
		`{"match": /* a comment */ {"splade":"heart attack"}}`,
		`{"match":{"splade.analyzed":{"query":"heart attack","operator":"and","analyzer":"searchkick_search","fuzziness":1}}}`,
		`{"match_phrase":{"splade":"heart attack"}}`,
		`{"match_phrase_prefix":{"splade":"heart attack"}}`,
		`{"multi_match":{"query":"heart attack","fields":["splade"],"type":"phrase"}}`,
		`{"multi_match":{"query":"heart attack","fields":"splade^1.0"}}`,
		`{"simple_query_string":{"query":"heart attack","fields":["splade"]}}`,
		`{"query_string":{"query":"heart attack","default_field":"splade"}}`,
		`{"query_string":{"query":"splade: heart attack"}}`,
		`{"query_string":{"query":"splade:\"heart attack\""}}`,
		`{"query_string":{"query":"splade:(heart attack)","default_operator":"AND"}}`,
		`{"splade":{"query":"heart attack","mode":"sparse","field":"splade"}}`,
		`{"wrapper":{"query":"` + base64.StdEncoding.EncodeToString([]byte(heartAttack)) + `"}}`,
	} {
		t.Run(query, func(t *testing.T) { wantScores(t, s.find(t, query), want, 1) })
	}
	if got := s.find(t, `{"match":{"splade":{"query":"heart attack","_name":"meaning"}}}`).Hits.Hits[0].Matched; !slices.Equal(got, []string{"meaning"}) {
		t.Errorf("matched queries = %v", got)
	}
	for _, empty := range []string{`{"match":{"splade":" "}}`, `{"splade":""}`, `{"splade":{"query":"","mode":"expand"}}`, `{"bool":{"filter":{"match":{"splade":""}}}}`} {
		wantIDs(t, s.find(t, empty), nil)
	}
}

func (s *site) compounds(t *testing.T) {
	want := s.dotProducts(t, "heart attack")
	for query, factor := range map[string]float32{
		`{"bool":{"must":%s}}`:                                                          1,
		`{"bool":{"should":[{"match_none":{}},%s]}}`:                                    1,
		`{"dis_max":{"queries":[%s]}}`:                                                  1,
		`{"function_score":{"query":%s,"weight":3}}`:                                    3,
		`{"bool":{"must":[{"bool":{"must":%s}}],"boost":2}}`:                            2,
		`{"boosting":{"positive":%s,"negative":{"match_all":{}},"negative_boost":0.5}}`: 0.5,
	} {
		t.Run(query, func(t *testing.T) { wantScores(t, s.find(t, fmt.Sprintf(query, heartAttack)), want, factor) })
	}
	wantScores(t, s.find(t, `{"match":{"splade":{"query":"heart attack","boost":"2.5"}}}`), want, 2.5)

	rescored := s.find(t, `{"match_all":{}}`, `"rescore":{"window_size":1000,"query":{"query_weight":0,"rescore_query":`+heartAttack+`}}`)
	for _, h := range rescored.Hits.Hits {
		if h.Score != want[h.ID] {
			t.Fatalf("rescored %s to %v, want %v", h.ID, h.Score, want[h.ID])
		}
	}

	keywords := scoresOf(s.find(t, `{"match":{"text":"heart attack"}}`))
	best, sum := maps.Clone(keywords), maps.Clone(keywords)
	for id, score := range want {
		best[id], sum[id] = max(best[id], 2*score), sum[id]+2*score
	}
	wantScores(t, s.find(t, `{"multi_match":{"query":"heart attack","fields":["text","splade^2"],"boost":2}}`), best, 2)
	wantScores(t, s.find(t, `{"multi_match":{"query":"heart attack","fields":["text","splade^2"],"type":"most_fields","boost":2}}`), sum, 2)
}

// inYear keeps the scores of one year's papers.
func (s *site) inYear(scores map[string]float32, year int) map[string]float32 {
	scores = maps.Clone(scores)
	maps.DeleteFunc(scores, func(id string, _ float32) bool {
		n, _ := strconv.Atoi(id)
		return s.papers[n].Year != year
	})
	return scores
}

func (s *site) filters(t *testing.T) {
	scores := s.dotProducts(t, "cancer cells")
	clause, want := `{"match":{"splade":"cancer cells"}}`, relevant(scores)
	if len(want) < 3 || len(want) > len(scores)/2 {
		t.Fatalf("%d of %d matches are relevant, which tests nothing", len(want), len(scores))
	}
	for _, query := range []string{
		`{"bool":{"filter":%s}}`,
		`{"bool":{"filter":[%s],"boost":10}}`,
		`{"constant_score":{"filter":%s,"boost":3}}`,
		`{"function_score":{"functions":[{"filter":%s,"weight":2}],"min_score":2}}`,
		`{"bool":{"must_not":{"bool":{"must_not":%s}}}}`,
	} {
		t.Run(query, func(t *testing.T) { wantIDs(t, s.find(t, fmt.Sprintf(query, clause)), want) })
	}
	wantIDs(t, s.find(t, `{"match_all":{}}`, `"post_filter":`+clause), want)
	wantIDs(t, s.find(t, clause, `"sort":[{"year":"desc"}]`), want)
	wantIDs(t, s.find(t, `{"bool":{"must":{"splade":{"query":"cancer cells","mode":"sparse","min_ratio":0.5,"boost":4}},"boost":3}}`), want)
	wantIDs(t, s.find(t, `{"bool":{"filter":{"splade":{"query":"cancer cells","mode":"sparse","min_ratio":0}}}}`), slices.Collect(maps.Keys(scores)))

	// The best score is that of the documents which the caller's filters leave.
	oneYear := s.inYear(s.dotProducts(t, "heart attack"), 2001)
	wantIDs(t, s.find(t, `{"bool":{"filter":[{"term":{"year":2001}},`+heartAttack+`]}}`), relevant(oneYear))
	wantIDs(t, s.find(t, `{"bool":{"should":{"term":{"year":2001}},"minimum_should_match":1,"filter":`+heartAttack+`}}`), relevant(oneYear))
	wantIDs(t, s.find(t, `{"bool":{"should":{"term":{"year":2001}},"minimum_should_match":"1%","filter":`+clause+`}}`), want)

	without := s.find(t, `{"bool":{"must":`+heartAttack+`,"must_not":{"match":{"splade":"cancer"}}}}`)
	wantScores(t, s.find(t, `{"simple_query_string":{"query":"heart -cancer attack","fields":["splade"]}}`), scoresOf(without), 1)
	wantIDs(t, s.find(t, `{"simple_query_string":{"query":"-(cancer cells)","fields":["splade"]}}`),
		s.find(t, `{"bool":{"must_not":{"match":{"splade":"(cancer cells)"}}}}`).ids())

	if got := s.find(t, `{"exists":{"field":"splade"}}`).Hits.Total.Value; got != paperCount {
		t.Errorf("exists finds %d, want %d", got, paperCount)
	}
}

func (s *site) aggregations(t *testing.T) {
	clause := `{"match":{"splade":"cancer cells"}}`
	r := s.post(t, "/"+s.index+"/_search?filter_path=aggregations", fmt.Sprintf(`{"size":0,"aggs":{"a":{"filter":%s},
		"b":{"filters":{"filters":{"x":%[1]s}}},"c":{"global":{},"aggregations":{"d":{"filters":{"filters":[%[1]s]}}}}}}`, clause))
	if count := fmt.Sprintf(`"doc_count":%d}`, len(relevant(s.dotProducts(t, "cancer cells")))); strings.Count(r.raw, count) != 3 {
		t.Errorf("want %s three times in %s", count, r.raw)
	}
	many := `"aggs":{"a":{"filters":{"filters":[` + strings.Repeat(clause+",", 59) + clause + `]}}}`
	wantScores(t, s.find(t, heartAttack, many), s.dotProducts(t, "heart attack"), 1)
}

func (s *site) queryStrings(t *testing.T) {
	const year, meaning = `{"term":{"year":2001}}`, `{"match":{"splade":"cancer cells"}}`
	for input, equal := range map[string]string{
		`splade:"cancer cells" AND year:2001`:              `{"bool":{"must":[` + meaning + `,` + year + `]}}`,
		`+year:[2001 TO 2001] +splade:cancer cells`:        `{"bool":{"must":[` + meaning + `,` + year + `]}}`,
		`year:2001 AND NOT splade:(cancer cells)`:          `{"bool":{"must":` + year + `,"must_not":` + meaning + `}}`,
		`(splade:cancer cells OR title:"a:b") -year:2001`:  `{"bool":{"must":` + meaning + `,"must_not":` + year + `}}`,
		`year:2001 AND splade:*`:                           year,
		`year:2001 AND _exists_:splade`:                    year,
		`year:2001 OR title:"splade: is only a word here"`: year,
	} {
		t.Run(input, func(t *testing.T) {
			wantIDs(t, s.find(t, `{"query_string":{"query":`+strconv.Quote(input)+`}}`), s.find(t, equal).ids())
		})
	}
	queryString := func(options string) reply { return s.find(t, `{"query_string":{`+options+`}}`) }
	for options, equal := range map[string]string{
		`"query":"splade:cancer AND the","fields":["text"],"analyzer":"stop"`:                `"query":"splade:cancer"`,
		`"query":"(the) cells AND splade:cancer","default_operator":"AND","analyzer":"stop"`: `"query":"cells AND splade:cancer"`,
		`"query":"text:cells AND - AND splade:cancer","fields":["text"]`:                     `"query":"text:cells AND splade:cancer"`,
		`"query":"splade: cancer - cells"`:                                                   `"query":"splade:\"cancer - cells\""`,
		`"query":"cancer cells","fields":["splade"],"minimum_should_match":2`:                `"query":"splade:cancer cells"`,
	} {
		t.Run(options, func(t *testing.T) {
			want := queryString(equal)
			if wantScores(t, queryString(options), scoresOf(want), 1); len(want.ids()) == 0 {
				t.Error("no hits, which tests nothing")
			}
		})
	}
	fuzzy, beside := queryString(`"query":"cancr~1","fields":["text"]`), scoresOf(queryString(`"query":"cancr~1","fields":["text","splade^0"]`))
	if best := fuzzy.Hits.Hits[0]; !near(beside[best.ID], best.Score) {
		t.Errorf("a fuzzy word scores %v beside the sparse field, and %v alone", beside[best.ID], best.Score)
	}
	wantScores(t, s.find(t, `{"query_string":{"query":"splade:\"cancer cells\"^2"}}`), s.dotProducts(t, "cancer cells"), 2)
	wantScores(t, s.find(t, `{"query_string":{"query":"why (cancer","fields":["splade"]}}`), s.dotProducts(t, "why (cancer"), 1)
}

func (s *site) endpoints(t *testing.T) {
	want, body, path := s.dotProducts(t, "heart attack"), `{"query":`+heartAttack+`}`, "/"+s.index
	for _, params := range []url.Values{
		{"q": {"splade:heart attack"}},
		{"q": {"heart attack"}, "df": {"splade"}, "default_operator": {"AND"}},
		{"source": {body}, "source_content_type": {"application/json"}},
	} {
		wantScores(t, s.post(t, path+"/_search?size=1000&"+params.Encode(), ""), want, 1)
		if got := s.post(t, path+"/_count?"+params.Encode(), "").Count; got != len(want) {
			t.Errorf("_count?%s = %d, want %d", params.Encode(), got, len(want))
		}
	}
	if got := s.post(t, path+"/_count", body).Count; got != len(want) {
		t.Errorf("_count = %d, want %d", got, len(want))
	}

	var explained struct {
		Explanation struct {
			Value float32 `json:"value"`
		} `json:"explanation"`
	}
	r := s.post(t, path+"/_explain/0", body)
	if err := json.Unmarshal([]byte(r.raw), &explained); err != nil || !near(explained.Explanation.Value, want["0"]) {
		t.Errorf("_explain gives %v (%v), want %v", explained.Explanation.Value, err, want["0"])
	}

	if r := s.post(t, path+"/_validate/query?explain=true", body); !strings.Contains(r.raw, `"valid":true`) || !strings.Contains(r.raw, "~heart") {
		t.Errorf("_validate/query: %s", r.raw)
	}
	r = s.post(t, path+"/_validate/query", `{"query":{"splade":{"query":"x","mode":"dense"}}}`)
	if !strings.Contains(r.raw, `"valid":false`) || !strings.Contains(r.warning, "unknown mode") {
		t.Errorf("_validate/query of a faulty clause: %s, warning %q", r.raw, r.warning)
	}

	if s.Reindex {
		copied := s.Index(s.owner, "copied")
		s.post(t, "/_reindex?refresh=true", fmt.Sprintf(`{"source":{"index":%q,"query":%s},"dest":{"index":%q}}`, s.index, heartAttack, copied))
		wantIDs(t, s.post(t, "/"+copied+"/_search?size=1000", ""), relevant(want))
	}
}

func (s *site) msearch(t *testing.T) {
	lines := []string{
		`{}`, `{"size":1000,"query":` + heartAttack + `}`,
		`{"index":"` + s.index + `-absent"}`, `{"query":{"splade":"heart attack"}}`,
		``, `{"query":{"term":{"n":7}}}`,
		`{"index":["` + s.index + `"],"preference":"x"}`, `{"size":1,"query":{"splade":"cardiac arrest"}}`,
	}
	replies := s.post(t, "/"+s.index+"/_msearch", strings.Join(lines, "\n")+"\n").Responses
	if len(replies) != 4 {
		t.Fatalf("%d replies, want 4", len(replies))
	}
	wantScores(t, replies[0], s.dotProducts(t, "heart attack"), 1)
	if got := replies[1].Error.Type; got != "index_not_found_exception" {
		t.Errorf("the search of a missing index fails with %q", got)
	}
	wantIDs(t, replies[2], []string{"7"})
	wantIDs(t, replies[3], []string{"0"})
}

func (s *site) paging(t *testing.T) {
	const query, pageSize = `"query":{"splade":"cancer cells"},"_source":false,"size":15`, 15
	want := s.find(t, `{"splade":"cancer cells"}`).ids()
	collect := func(name string, page func(seen int) reply) {
		var got []string
		for ids := page(0).ids(); len(ids) > 0; ids = page(len(got)).ids() {
			got = append(got, ids...)
		}
		if !slices.Equal(got, want) || len(want) < 3*pageSize {
			t.Errorf("%s gives %v\nwant %v", name, got, want)
		}
	}
	collect("from", func(seen int) reply {
		return s.post(t, "/"+s.index+"/_search", fmt.Sprintf(`{%s,"from":%d,"track_total_hits":false}`, query, seen))
	})

	var last reply
	collect("scroll", func(seen int) reply {
		if seen == 0 {
			last = s.post(t, "/"+s.index+"/_search?scroll=1m", "{"+query+"}")
		} else {
			last = s.post(t, "/_search/scroll", fmt.Sprintf(`{"scroll":"1m","scroll_id":%q}`, last.ScrollID))
		}
		return last
	})

	pit := s.openPIT(t)
	collect("a point in time", func(seen int) reply {
		after := ""
		if seen > 0 {
			after = `,"search_after":` + string(last.Hits.Hits[len(last.Hits.Hits)-1].Sort)
		}
		last = s.post(t, "/_search", fmt.Sprintf(`{%s,"pit":{"id":%q},"sort":["_score","n"]%s}`, query, pit, after))
		return last
	})
}

func (s *site) openPIT(t *testing.T) string {
	path := "/" + s.index + "/_pit?keep_alive=1m"
	if s.Client.Info().Distribution == cluster.OpenSearch {
		path = "/" + s.index + "/_search/point_in_time?keep_alive=1m"
	}
	var opened struct {
		ID    string `json:"id"`
		PITID string `json:"pit_id"`
	}
	s.JSON(t, http.MethodPost, path, nil, &opened)
	return opened.ID + opened.PITID
}

func (s *site) refusals(t *testing.T) {
	deep := strings.Repeat(`{"bool":{"must":`, 2000) + heartAttack + strings.Repeat(`}}`, 2000)
	for _, c := range []struct{ endpoint, query, reason string }{
		{"_delete_by_query", heartAttack, "cannot take a query by meaning"},
		{"_update_by_query", `{"bool":{"filter":{"splade":"x"}}}`, "cannot take a query by meaning"},
		{"_delete_by_query?q=splade:x", `{"match_all":{}}`, "cannot take a query by meaning"},
		{"_search", `{"splade":{"query":"x","mode":"dense"}}`, `unknown mode "dense"`},
		{"_search", `{"match":{"splade":{"query":"x","min_ratio":0}}}`, "does not support [min_ratio]"},
		{"_search", `{"splade":{"query":"x","feilds":[]}}`, "does not support [feilds]"},
		{"_search", `{"splade":{"query":"x","field":"splaed"}}`, "no sparse field [splaed]"},
		{"_search", `{"splade":{"query":"x","min_ratio":2}}`, "[min_ratio] must be a number from 0 to 1"},
		{"_search", `{"splade":{"query":"x","boost":-1}}`, "[boost] must be a number"},
		{"_search", `{"splade":{"mode":"sparse"}}`, "needs a text"},
		{"_search", `{"match":{"splade":["x"]}}`, "needs a text"},
		{"_search", `{"match":{"splade":"` + strings.Repeat("x ", 9000) + `"}}`, "the limit is 16384"},
		{"_search", `{"match":{"splade":"` + strings.Repeat("x ", 8000) + `"}}`, "too long"},
		{"_search", deep, "nest at most"},
		{"_search", `{"query_string":{"query":"` + strings.Repeat("(", 2000) + "splade:x" + strings.Repeat(")", 2000) + `"}}`, "nest at most"},
		{"_search", `{"bool":{"should":[` + strings.Repeat(heartAttack+",", 64) + heartAttack + `]}}`, "at most 64 queries by meaning"},
	} {
		r := s.send(t, http.MethodPost, "/"+s.index+"/"+c.endpoint, `{"query":`+c.query+`}`)
		if r.status != http.StatusBadRequest || !strings.Contains(r.Error.Reason, c.reason) {
			t.Errorf("%s %.80s: HTTP %d %.200s, want 400 and %q", c.endpoint, c.query, r.status, r.raw, c.reason)
		}
	}
	faulty := "{}\n" + `{"query":{"bool":{"must":{"splade":"x"},"filter":{"term":{"year":"abc"}}}}}` + "\n{}\n{}\n"
	if r := s.send(t, http.MethodPost, "/"+s.index+"/_msearch?filter_path=responses.status", faulty); r.raw != `{"responses":[{"status":400},{"status":200}]}` {
		t.Errorf("one faulty search in an _msearch: HTTP %d %.200s", r.status, r.raw)
	}
	many := strings.Repeat("{}\n"+`{"query":`+heartAttack+"}\n", 1025)
	if r := s.send(t, http.MethodPost, "/"+s.index+"/_msearch", many); !strings.Contains(r.Error.Reason, "at most 1024") {
		t.Errorf("an _msearch of 1,025 texts: HTTP %d %.200s", r.status, r.raw)
	}
	if r := s.send(t, http.MethodPost, "/"+s.index+"-missing/_search", `{"query":{"splade":"x"}}`); r.Error.Type != "index_not_found_exception" {
		t.Errorf("a missing index: HTTP %d %.200s", r.status, r.raw)
	}
	// The sidecar has just learnt that this index is missing.
	s.newIndex(t, "papers-missing", s.papers[:1], s.plan())
	wantIDs(t, s.post(t, "/"+s.index+"-missing/_search", `{"query":{"splade":"heart attack"}}`), []string{"0"})

	if got := s.post(t, "/"+s.index+"/_count", "").Count; got != paperCount {
		t.Errorf("%d papers are left, want %d", got, paperCount)
	}
}
