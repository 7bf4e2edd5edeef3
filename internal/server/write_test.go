package server

import (
	"compress/flate"
	"compress/zlib"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"spladecar/internal/testenv"
)

func TestDocumentsAreStoredUnchangedButForOurField(t *testing.T) {
	documents := []struct{ source, text string }{
		{`{}`, ""},
		{`{"title":""}`, ""},
		{`{"title":null, "a":{}}`, ""},
		{`{"title":["heart",null,"attack"]}`, "heart attack"},
		{`{"title":1.10}`, "1.10"},
		{`{"a.b":"dotted path"}`, "dotted path"},
		{`{"a":[{"b":"one"},{"b":"two"}],"title":"first"}`, "first one two"},
		{`{"title":"before\u0000after 😀 \ud83d\ude00"}`, "before\x00after 😀 😀"},
		{`{ "big" : 12345678901234567890,	"title":"é \"q\" \/" /* note */ }`, `é "q" /`},
	}
	onEachEngine(t, func(r *rig) {
		var bulk []string
		for i, d := range documents {
			bulk = append(bulk, "index b"+strconv.Itoa(i), d.source+"\r")
			r.proxy("PUT", "/INDEX/_doc/d"+strconv.Itoa(i), d.source)
			r.proxy("POST", "/INDEX/_create/c"+strconv.Itoa(i), d.source)
		}
		r.proxy("PUT", "/INDEX/_bulk/", lines(bulk...), "Content-Type", "application/x-ndjson")
		for i, d := range documents {
			for _, id := range []string{"b" + strconv.Itoa(i), "c" + strconv.Itoa(i), "d" + strconv.Itoa(i)} {
				if got, _ := r.stored(r.index, id); got != d.source {
					r.Errorf("%s was stored as %s", d.source, got)
				}
				if got := r.proxy("GET", "/INDEX/_source/"+id, ""); strings.TrimSpace(got) != d.source {
					r.Errorf("%s was read back as %s", d.source, got)
				}
				r.wantWeights(id, d.text)
			}
		}
	})
}

func TestUpdatesLeaveNoOldKeys(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.proxy("POST", "/INDEX/_bulk", lines(
			"index 1", `{"title":"red shoes"}`, "update 1", `{"doc":{"title":"heart","a":{"b":"attack"}}}`,
			"index 2", `{"title":"red shoes"}`, "update 2", `{"doc":{"n":1}}`,
			"update 3", `{"upsert":{"title":"fresh"},"doc":{"title":"merged","a":null}}`,
			"update 4", `{"doc":{"title":"both","a":null},"doc_as_upsert":true}`,
			"update 5", `{"doc":{"title":"half"},"doc_as_upsert":true}`,
		))
		r.wantWeights("1", "heart attack")
		r.wantWeights("2", "red shoes")
		r.wantWeights("3", "fresh")
		r.wantWeights("4", "both")
		r.wantNoWeights(r.index, "5") // its text depends on what was there

		update := `{"doc":{"title":"blue car","a":null}}`
		if reply := r.proxy("POST", "/INDEX/_update/2?_source=true", update); strings.Contains(reply, "~") || !strings.Contains(reply, "blue car") {
			r.Errorf("reply: %s", reply)
		}
		r.wantWeights("2", "blue car")
		if reply := r.proxy("POST", "/INDEX/_update/2", update); !strings.Contains(reply, `"noop"`) {
			r.Errorf("the same update again: %s", reply)
		}
	})
}

func TestOurFieldWrittenBack(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{})
	r.proxy("PUT", "/INDEX/_doc/1", `{"title":"red shoes"}`)
	_, old := r.stored(r.index, "1")
	r.proxy("POST", "/INDEX/_bulk", lines(
		"index 2", `{"splade":`+string(old)+`,"title":"heart"}`,
		"index 3", `{"splade":null,"title":"heart"}`,
		"update 3", `{"doc":{"n":1,"splade":`+string(old)+`}}`,
		`{"index":{"_index":"INDEX-plain","_id":"4"}}`, `{"title":"heart","splade":`+string(old)+`}`,
	))
	r.wantWeights("2", "heart")
	r.wantWeights("3", "heart")
	r.wantNoWeights(r.index+"-plain", "4")
	for _, own := range []string{`"the user's own note"`, `{"note":"mine","x":{"y":[1]}}`} {
		if status, reply := r.call(r.url, "PUT", "/INDEX/_doc/5", `{"title":"x","splade":`+own+`}`); status != 400 {
			t.Errorf("the client's own value was dropped silently: %s", reply)
		}
	}

	r.proxy("PUT", "/INDEX-own", `{"mappings":{"properties":{"vec":{"type":"rank_features"}}}}`)
	r.proxy("PUT", "/INDEX/_mapping", `{"properties":{"vec":{"type":"rank_features"}}}`)
	for _, index := range []string{"/INDEX", "/INDEX-own"} {
		r.proxy("PUT", index+"/_doc/6", `{"title":"x","vec":`+string(old)+`}`)
		if _, stored := r.call(r.engine.URL, "GET", index+"/_source/6", ""); !strings.Contains(stored, `"vec":`+string(old)) {
			t.Errorf("%s lost the map in a field of its own: %s", index, stored)
		}
	}
}

var varying = regexp.MustCompile(`"took":\d+|"index_uuid":"[^"]*"`)

// sameAsControl sends a request through the proxy, and straight to an index that is not enabled.
func (r *rig) sameAsControl(path, body string) {
	r.Helper()
	gotStatus, got := r.call(r.url, "POST", "/INDEX"+path, body)
	wantStatus, want := r.call(r.engine.URL, "POST", "/INDEX-control"+path, body)
	got, want = varying.ReplaceAllString(got, ""), varying.ReplaceAllString(strings.ReplaceAll(want, "-control", ""), "")
	if gotStatus != wantStatus || got != want {
		r.Errorf("%s %q:\n got %d %s\nwant %d %s", path, body, gotStatus, got, wantStatus, want)
	}
}

func TestBadWritesGetTheEnginesOwnAnswer(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create(r.index+"-control", "")
		good := lines("index 1", `{"title":"fine"}`)
		for _, body := range []string{
			"", "\n", good + "not json\n", good + `{"index":{}}` + "\n" + `{"title":"no newline"}`,
			good + lines(`{"upsert":{}}`, `{}`), good + lines(`{"index":{"nope":1}}`, `{}`), good + lines("index 2"),
			lines("index 3", `{"title":`, "index 4", `[1]`, "index 5", `{"title":"x","n":"one"}`) + "\n" + good,
			good + lines("update 1", `{"doc":`), good + lines("index 6", `{"title":"a","title":"b"}`), good + "\u00a0\n" + good,
		} {
			r.sameAsControl("/_bulk", body)
		}
		r.sameAsControl("/_doc/7", `{"title":"x"`)
		r.sameAsControl("/_create/1", `{"title":"taken"}`)
	})
}

func TestFilterPathIsTheEngines(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		r.create(r.index+"-control", "")
		body := lines("index 1", `{"title":"fine"}`, "index 2", `{"title":"x","n":"one"}`, "delete 3")
		for _, filter := range []string{
			"errors,items.*.error,items.*.status", "errors", "items.*.error.type", "-items", "nothing", "**.status,-items.delete",
			"it*.*._sh*", "-**._shards,-took", "items.**",
		} {
			r.sameAsControl("/_bulk?filter_path="+url.QueryEscape(filter), body)
		}
		r.sameAsControl("/_doc/4?filter_path=result", `{"title":"x"}`)
		r.sameAsControl("/_doc/4?filter_path=result", `{"title":"x","n":"one"}`)
		r.wantWeights("1", "fine")
	})
}

func TestAnIndexReplacedBehindOurBackLosesNoWrite(t *testing.T) {
	onEachEngine(t, func(r *rig) {
		replace := func() {
			r.proxy("PUT", "/INDEX/_doc/0", `{"title":"seen as enabled"}`)
			r.engine.Do(r, "DELETE", "/"+r.index, nil)
		}
		replace()
		reply := r.proxy("POST", "/INDEX/_bulk?filter_path=errors,items.*.status", lines("index 1", `{"title":"a"}`, "delete 9", "create 2", `{"title":"b"}`))
		if want := `{"errors":false,"items":[{"index":{"status":201}},{"delete":{"status":404}},{"create":{"status":201}}]}`; reply != want {
			r.Errorf("got %s", reply)
		}
		r.wantNoWeights(r.index, "2")
		if mapping := string(r.engine.Do(r, "GET", "/"+r.index+"/_mapping", nil)); strings.Contains(mapping, `"splade"`) {
			r.Errorf("our keys became fields: %s", mapping)
		}

		r.engine.Do(r, "DELETE", "/"+r.index, nil)
		r.enable(r.index, "")
		replace()
		r.proxy("PUT", "/INDEX/_doc/1", `{"title":"a"}`)
		r.wantNoWeights(r.index, "1")
	})
}

func TestCompressedBodies(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{})
	deflate := func(wrap func(io.Writer) io.WriteCloser) func([]byte) []byte {
		return func(data []byte) []byte {
			var out strings.Builder
			w := wrap(&out)
			_, _ = w.Write(data)
			_ = w.Close()
			return []byte(out.String())
		}
	}
	for id, pack := range map[string]func([]byte) []byte{
		"gzip":         compress,
		"deflate":      deflate(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }),
		"deflate-bare": deflate(func(w io.Writer) io.WriteCloser { f, _ := flate.NewWriter(w, 1); return f }),
	} {
		r.proxy("POST", "/INDEX/_bulk", string(pack([]byte(lines("index "+id, `{"title":"packed"}`)))), "Content-Encoding", strings.TrimSuffix(id, "-bare"))
		r.wantWeights(id, "packed")
	}
}

func TestNamesAndIdsKeepTheirMeaning(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{})
	r.proxy("PUT", "/INDEX/_alias/INDEX-alias", "")
	r.proxy("PUT", "/INDEX-alias/_doc/a%2Fb%7Cc?routing=x;refresh", `{"title":"by alias"}`)
	r.wantWeights("a%2Fb%7Cc?routing=x", "by alias")
	if got := escapedPath(&url.URL{Path: "/i/_doc/a/b|c", RawPath: "/i/_doc/a%2Fb|c"}); got != "/i/_doc/a%2Fb%7Cc" {
		t.Errorf("got %s", got)
	}

	r.proxy("POST", "/INDEX/_doc/_search", `{"title":"saved","query":{"match":{"splade":"heart"}}}`)
	if source, _ := r.stored(r.index, "_search"); source != `{"title":"saved","query":{"match":{"splade":"heart"}}}` {
		t.Errorf("the document with the id _search is %s", source)
	}

	math := "<" + r.index + "-{now/y{yyyy}}>"
	r.index += time.Now().UTC().Format("-2006")
	r.enable(r.index, "")
	r.proxy("PUT", "/"+url.PathEscape(math)+"/_doc/1", `{"title":"dated"}`)
	r.proxy("POST", "/_bulk", lines(`{"index":{"_index":"`+math+`","_id":2}}`, `{"title":"dated"}`))
	r.wantWeights("1", "dated")
	r.wantWeights("2", "dated")
}

func TestWhatWeCannotKnowIsLeftToTheFollower(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{})
	r.engine.Do(t, "PUT", "/_ingest/pipeline/"+r.index, `{"processors":[{"set":{"field":"title","value":"changed"}}]}`)
	r.enable(r.index+"-piped", `,"default_pipeline":"`+r.index+`"`)
	r.proxy("POST", "/INDEX/_bulk", lines(
		`{"index":{"_id":"1","pipeline":"INDEX"}}`, `{"title":"x"}`,
		`{"index":{"_id":"2","_index":"INDEX-piped"}}`, `{"title":"x"}`,
		"update 3", `{"scripted_upsert":true,"script":"ctx._source.title='y'","upsert":{"title":"x"}}`,
	))
	r.wantNoWeights(r.index, "1")
	r.wantNoWeights(r.index+"-piped", "2")
	r.wantNoWeights(r.index, "3")
	if stats := r.server.writer.Stats(); stats.Deferred != 3 || stats.Encoded != 0 {
		t.Errorf("got %+v", stats)
	}
}

func TestASpentBudgetStillWrites(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{EncodeBudget: time.Nanosecond})
	r.proxy("POST", "/INDEX/_bulk", lines("index 1", `{"title":"no time for this one"}`))
	r.wantNoWeights(r.index, "1")
}

func TestReindexWorksIntoAnyIndex(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{})
	r.proxy("PUT", "/INDEX/_doc/1?refresh", `{"title":"heart","n":1}`)
	r.enable(r.index+"-enabled", "")
	for dest, c := range map[string]struct{ filter, want string }{
		"plain":    {``, `"n":1`},
		"list":     {`,"_source":["title","s*"]`, `{"title":"heart"}`},
		"excludes": {`,"_source":{"excludes":"n"}`, `{"title":"heart"}`},
		"enabled":  {``, `"n":1`},
	} {
		r.proxy("POST", "/_reindex", `{"source":{"index":"INDEX"`+c.filter+`},"dest":{"index":"INDEX-`+dest+`"}}`)
		if source, weights := r.stored(r.index+"-"+dest, "1"); !strings.Contains(source, c.want) || (weights != nil) != (dest == "enabled") {
			t.Errorf("%s got %s with weights %s", dest, source, weights)
		}
	}
	r.proxy("PUT", "/INDEX-own/_doc/2?refresh", `{"splade":"the user's own"}`)
	if status, reply := r.call(r.url, "POST", "/_reindex", `{"source":{"index":["INDEX","INDEX-own"]},"dest":{"index":"INDEX-both"}}`); status != 400 {
		t.Errorf("another source's own field was left behind: %s", reply)
	}
}

func TestAPlainUpdateOutlastsARewriteAndACheckedOneDoesNot(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{})
	r.proxy("PUT", "/INDEX/_doc/1", `{"title":"counter","n":0}`)
	// The script is slow enough for a second writer, standing in for the follower, to get in between.
	const slow = `{"script":"for (int i = 0; i < 900000; i++) { ctx._source.big = 'x' + i } ctx._source.n++"}`
	for path, body := range map[string]string{"/INDEX/_update/1": slow, "/INDEX/_bulk": lines("update 1", slow)} {
		done := make(chan struct{})
		go func() {
			defer close(done)
			time.Sleep(10 * time.Millisecond)
			_, _ = r.engine.Client.Do(t.Context(), "POST", "/"+r.index+"/_update/1?retry_on_conflict=9", `{"doc":{"other":"`+path+`"}}`)
		}()
		r.proxy("POST", path, body)
		<-done
	}
	if source, _ := r.stored(r.index, "1"); !strings.Contains(source, `"n":2`) {
		t.Errorf("got %s", source)
	}
	// The engine refuses retries beside if_seq_no, so a 409 shows that none were added.
	if status, reply := r.call(r.url, "POST", "/INDEX/_update/1?if_seq_no=0&if_primary_term=1", `{"doc":{"n":9}}`); status != 409 {
		t.Errorf("got %d %s", status, reply)
	}
	const checked = `{"doc":{"n":9},"if_seq_no":0,"if_primary_term":1}`
	for path, body := range map[string]string{"/INDEX/_update/1": checked, "/INDEX/_bulk": lines("update 1", checked)} {
		if _, reply := r.call(r.url, "POST", path, body); !strings.Contains(reply, `"status":409`) {
			t.Errorf("a check in the body of %s: %s", path, reply)
		}
	}
}
