package server

import (
	"regexp"
	"strings"
	"testing"
)

func TestReadsHideTheWeightsUnlessAskedByName(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		const source = `{"title":"heart attack", "price":1.10,"own":{"splade":"mine"}}`
		r.proxy("POST", "/INDEX/_bulk?refresh", lines("index 1", source, "index 2", source))
		all := `{"field":"*","include_unmapped":true}`
		if strings.HasPrefix(r.engine.Name, "os") {
			all = `"*"`
		}
		for _, c := range []struct {
			method, path, body string
			shown              bool
		}{
			{"GET", "/INDEX/_doc/1", "", false},
			{"POST", "/INDEX/_mget", `{"ids":["1","2"]}`, false},
			{"GET", "/INDEX/_search", "", false},
			{"POST", "/INDEX/_search", `{"_source":true,"fields":[` + all + `]}`, false},
			{"POST", "/INDEX/_search", `{"size":0,"aggs":{"a":{"top_hits":{}},"fields":{"top_hits":{}}}}`, false},
			{"POST", "/INDEX/_search", `{"query":{"multi_match":{"query":"cardiac","fields":["splade"]}}}`, false},
			{"POST", "/_msearch", lines(`{"index":"INDEX"}`, `{}`), false},
			{"GET", "/INDEX/_doc/1?_source_includes=title,splade", "", true},
			{"POST", "/INDEX/_search", `{"_source":{"includes":["*","splade"]}}`, true},
			{"POST", "/INDEX/_search", `{"fields":["splade"]}`, true},
		} {
			for _, encoding := range []string{"", "identity"} { // the client asks for gzip unless told otherwise
				reply := r.proxy(c.method, c.path, c.body, "Accept-Encoding", encoding)
				if strings.Contains(reply, "~heart") != c.shown || !c.shown && (!strings.Contains(reply, source) || strings.Contains(reply, `\f`)) {
					r.Errorf("%s %s: %s", c.path, c.body, reply)
				}
			}
		}
		if reply := r.proxy("GET", "/INDEX/_search?pretty", ""); strings.Contains(reply, "~heart") {
			r.Errorf("pretty: %s", reply)
		}

		for filter, shown := range map[string]bool{"true": false, "splade": true} {
			first := r.proxy("GET", "/INDEX/_search?scroll=10s&size=1&_source="+filter, "")
			id := regexp.MustCompile(`"_scroll_id":("[^"]+")`).FindStringSubmatch(first)[1]
			if page := r.proxy("POST", "/_search/scroll", `{"scroll":"10s","scroll_id":`+id+`}`); strings.Contains(page, "~heart") != shown || !strings.Contains(page, `"_source"`) {
				r.Errorf("second page with _source=%s: %s", filter, page)
			}
		}
	})
}
