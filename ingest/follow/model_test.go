package follow

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"spladecar/internal/jsonedit"
	"spladecar/internal/testenv"
)

// TestRandomWritesMatchAControlIndex sends the same seeded writes, of every kind, to an enabled index and to a plain
// one. The first gets them through a proxy or around it, while two followers work on it and are killed.
func TestRandomWritesMatchAControlIndex(t *testing.T) {
	const writes, kills = 3000, 4
	t.Parallel()
	for _, e := range testenv.Engines(t) {
		if !e.RankFeatures {
			continue
		}
		t.Run(e.Name, func(t *testing.T) {
			m := newModel(newFixture(t, e))
			serve := func(env ...string) *testenv.Sidecar { return e.Serve(t, append(env, "SPLADECAR_PRECISION=float32")...) }
			m.proxy = serve("SPLADECAR_FOLLOW=false").URL
			followers := []*testenv.Sidecar{serve(), serve()}
			for killed := 0; m.writes < writes; m.step() {
				if m.writes > (killed+1)*writes/(kills+2) && killed < kills {
					followers[killed%2].Kill()
					followers[killed%2], killed = serve(), killed+1
				}
			}
			e.MustRun(t, "status", m.subject+"*", "--timeout", "2m")
			m.compare()
		})
	}
}

// A model makes random requests. In them NAME stands for the stem of either side's index names.
type model struct {
	*fixture
	random           *rand.Rand
	subject, control string
	year             string
	proxy            string
	writes           int
	versions         map[string]int
}

var modelFrom = []string{"title", "body.text", "parts.text"}

func newModel(x *fixture) *model {
	m := &model{
		fixture: x, random: rand.New(rand.NewPCG(4, 4)), versions: map[string]int{},
		subject: x.index, control: x.engine.Index(x.T, "control"), year: time.Now().UTC().Format("2006"),
	}
	for _, name := range []string{m.subject, m.control} {
		// Versions can be compared only while both sides remember their deletes.
		x.engine.Do(x.T, http.MethodPut, "/_index_template/"+name, `{"index_patterns":["`+name+`*"],"template":{
			"settings":{"number_of_shards":2,"number_of_replicas":0,"refresh_interval":"200ms","gc_deletes":"1h"},
			"mappings":{"properties":{"title":{"type":"text"},"body":{"properties":{"text":{"type":"text"}}},"price":{"type":"keyword"},
				"mark":{"type":"long"},"parts":{"type":"nested","properties":{"text":{"type":"text"}}}}}}}`)
		x.engine.Do(x.T, http.MethodPut, "/"+name+"-"+m.year, `{"aliases":{"`+name+`-alias":{}}}`)
		x.engine.Do(x.T, http.MethodPut, "/"+name+"-copy", nil)
		if x.engine.Pipelines {
			x.engine.Do(x.T, http.MethodPut, "/_ingest/pipeline/"+name+"-edit", `{"processors":[{"set":{"field":"title","value":"edited {{n}}"}}]}`)
			x.engine.Do(x.T, http.MethodPut, "/_ingest/pipeline/"+name+"-move", `{"processors":[{"set":{"field":"_index","value":"`+name+`-moved"}}]}`)
		}
	}
	plan := x.plan()
	plan.From = modelFrom
	x.enable(m.subject+"*", plan)
	return m
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) text() string { return fmt.Sprintf("%q", sentence(m.random.IntN(5000))) }

// source returns a whole or partial document. Its "n" differs every time, so no update is a no-op.
func (m *model) source() string {
	m.writes++
	members := []string{fmt.Sprintf(`"n":%d,"group":%d`, m.writes, m.random.IntN(12))}
	for _, member := range []string{
		`"title":` + pick(m, m.text(), m.text(), m.text(), `""`, "null", "["+m.text()+","+m.text()+"]"),
		`"body":{"text":` + m.text() + `,"lang":"en"}`,
		`"parts":[{"text":` + m.text() + `},{"text":` + m.text() + `}]`,
		`"price":` + pick(m, "1.10", "2.5", "12345678901234567890"),
	} {
		if m.random.IntN(3) > 0 {
			members = append(members, member)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (m *model) update() string {
	bodies := []string{`{"doc":%s}`, `{"doc":%s}`, `{"doc":%s,"doc_as_upsert":true}`, `{"doc":%s,"upsert":{"title":"upserted","n":0}}`}
	if m.engine.Scripts {
		const script = `"script":{"source":"ctx._source.putAll(params.doc)","params":{"doc":%s}}`
		bodies = append(bodies, "{"+script+"}", "{"+script+`,"scripted_upsert":true,"upsert":{"title":"scripted"}}`)
	}
	return fmt.Sprintf(pick(m, bodies...), m.source())
}

// document returns an id and its routing. Few ids make for many races.
func (m *model) document() (id, routing string) {
	n := m.random.IntN(240)
	if n%4 == 0 {
		routing = fmt.Sprint("r", n%7)
	}
	return fmt.Sprint("d", n), routing
}

func (m *model) index() string {
	name := "NAME-" + m.year
	return pick(m, name, name, name, name, "NAME-alias", "<NAME-{now/y{yyyy}}>", fmt.Sprint("NAME-auto", m.writes/1500))
}

func (m *model) bulkItem() string {
	id, routing := m.document()
	to := fmt.Sprintf(`"_index":%q,"_id":%q`, m.index(), id)
	if routing != "" {
		to += fmt.Sprintf(`,"routing":%q`, routing)
	}
	switch kind := m.random.IntN(12); {
	case kind < 3:
		return `{"index":{` + to + "}}\n" + m.source() + "\n"
	case kind < 4:
		return `{"create":{` + to + "}}\n" + m.source() + "\n"
	case kind < 8:
		return `{"update":{` + to + `,"retry_on_conflict":9}}` + "\n" + m.update() + "\n"
	case kind < 9:
		m.writes++
		return `{"delete":{` + to + "}}\n"
	case kind < 10 && m.engine.Pipelines:
		return `{"index":{` + to + `,"pipeline":"NAME-` + pick(m, "edit", "edit", "move") + "\"}}\n" + m.source() + "\n"
	}
	id = fmt.Sprint("x", m.random.IntN(40))
	versionType, step := "external", 1
	if m.random.IntN(2) == 0 {
		versionType, step = "external_gte", m.random.IntN(2)
	}
	m.versions[id] += step
	to = fmt.Sprintf(`"_index":"NAME-%s","_id":%q,"version":%d,"version_type":%q`, m.year, id, m.versions[id], versionType)
	if m.random.IntN(6) == 0 {
		return `{"delete":{` + to + "}}\n"
	}
	return `{"index":{` + to + "}}\n" + m.source() + "\n"
}

func (m *model) step() {
	id, routing := m.document()
	path := func(api string, query ...string) string {
		if routing != "" {
			query = append(query, "routing="+routing)
		}
		return "/" + url.PathEscape(m.index()) + "/" + api + "/" + id + "?" + strings.Join(query, "&")
	}
	base := pick(m, m.proxy, m.engine.URL)
	switch kind := m.random.IntN(100); {
	case kind < 60:
		var bulk strings.Builder
		for range 1 + m.random.IntN(20) {
			bulk.WriteString(m.bulkItem())
		}
		m.both(base, http.MethodPost, "/_bulk"+pick(m, "", "?filter_path=errors,items.*.error,items.*.status"), bulk.String())
	case kind < 68:
		m.both(base, http.MethodPut, path(pick(m, "_doc", "_doc", "_create")), strings.ReplaceAll(m.source(), `,"`, pick(m, `,"`, ",\n  \"")))
	case kind < 78:
		m.both(base, http.MethodPost, path("_update", "retry_on_conflict=9"), m.update())
	case kind < 81:
		m.both(base, http.MethodDelete, path("_doc"), "")
	case kind < 94:
		m.writeBack(base, path("_doc"))
	case kind < 98:
		m.byQuery(base)
	default:
		m.reindex(base)
	}
}

func (m *model) reindex(base string) {
	m.writes++
	destination, query := "NAME-copy", fmt.Sprintf(`"filter":{"term":{"group":%d}}`, m.random.IntN(12))
	if base == m.proxy && m.random.IntN(2) == 0 {
		// To leave our field behind the engine writes each source anew, and then 1.10 is 1.1.
		destination, query = fmt.Sprint("NAME-new", m.writes/1500), query+`,"must_not":{"term":{"price":"1.10"}}`
	}
	m.refresh()
	m.both(base, http.MethodPost, "/_reindex", `{"source":{"index":"NAME-alias","query":{"bool":{`+query+`}}},"dest":{"index":"`+destination+`"}}`)
}

// writeBack changes a text as a client does that has read our field and sends it back.
func (m *model) writeBack(base, path string) {
	status, source := m.send(m.engine.URL, m.subject, http.MethodGet, strings.Replace(path, "/_doc/", "/_source/", 1), "")
	if status != http.StatusOK {
		return
	}
	m.writes++
	object, err := jsonedit.Parse(source)
	m.must(err)
	title := jsonedit.Pair{Name: "title", Value: []byte(m.text())}
	got, reply := m.send(base, m.subject, http.MethodPut, path, string(object.With(nil, title)))
	if want, _ := m.send(m.engine.URL, m.control, http.MethodPut, path, string(object.With([]string{"splade"}, title))); got != want {
		m.Fatalf("PUT %s%s: status %d, want %d: %s", base, path, got, want, reply)
	}
}

// byQuery goes through the proxy once. Around it, a conflict with the follower is possible, so it repeats.
func (m *model) byQuery(base string) {
	m.writes++
	query := fmt.Sprintf(`"query":{"bool":{"filter":{"term":{"group":%d}},"must_not":{"term":{"mark":%d}}}}`, m.random.IntN(12), m.writes)
	path, body := "/NAME-alias/_delete_by_query?conflicts=proceed", "{"+query+"}"
	if m.engine.Scripts && m.random.IntN(3) > 0 {
		path = "/NAME-alias/_update_by_query?conflicts=proceed"
		body = fmt.Sprintf(`{%s,"script":{"source":"ctx._source.putAll(params.doc)","params":{"doc":{"mark":%d,"title":%s}}}}`, query, m.writes, m.text())
	}
	for done := false; !done; {
		m.refresh()
		status, reply := m.send(base, m.subject, http.MethodPost, path, body)
		if done = bytes.Contains(reply, []byte(`"version_conflicts":0,`)); status != http.StatusOK || !done && base == m.proxy {
			m.Fatalf("POST %s%s: %s", base, path, reply)
		}
	}
	m.send(m.engine.URL, m.control, http.MethodPost, path, body)
}

func (m *model) refresh() {
	m.engine.Do(m.T, http.MethodPost, "/"+m.subject+"-alias,"+m.control+"-alias/_refresh", nil)
}

var outcome = regexp.MustCompile(`"(status|created|updated)":\d+`)

// both sends a request to each side, which must answer alike.
func (m *model) both(base, method, path, body string) {
	got, reply := m.send(base, m.subject, method, path, body)
	want, controlReply := m.send(m.engine.URL, m.control, method, path, body)
	if got != want || !slices.EqualFunc(outcome.FindAll(reply, -1), outcome.FindAll(controlReply, -1), bytes.Equal) {
		m.Fatalf("%s %s%s\n%s\ngot %d %s\nwant %d %s", method, base, path, body, got, reply, want, controlReply)
	}
}

func (m *model) send(base, name, method, path, body string) (status int, reply []byte) {
	data, compress := bytes.NewBufferString(strings.ReplaceAll(body, "NAME", name)), len(body)%5 == 1
	if compress {
		plain := data.Bytes()
		data = new(bytes.Buffer)
		zip := gzip.NewWriter(data)
		_, _ = zip.Write(plain)
		m.must(zip.Close())
	}
	request, err := http.NewRequestWithContext(m.Context(), method, base+strings.ReplaceAll(path, "NAME", name), data)
	m.must(err)
	if request.Header.Set("Content-Type", "application/json"); compress {
		request.Header.Set("Content-Encoding", "gzip")
	}
	response, err := http.DefaultClient.Do(request)
	m.must(err)
	defer func() { _ = response.Body.Close() }()
	reply, err = io.ReadAll(response.Body)
	m.must(err)
	return response.StatusCode, reply
}

func (m *model) compare() {
	var indices map[string]struct{}
	m.engine.JSON(m.T, http.MethodGet, "/"+m.control+"*/_alias", nil, &indices)
	field, compared := m.field(), 0
	field.From = modelFrom
	for control := range indices {
		name := strings.Replace(control, m.control, m.subject, 1)
		want := map[string]*document{}
		for _, d := range m.all(control) {
			want[d.ID+" "+d.Routing] = d
		}
		for _, got := range m.all(name) {
			key := got.ID + " " + got.Routing
			if w := want[key]; w == nil {
				m.Errorf("%s: %s was revived", name, key)
			} else if rest := m.wantFresh(got.Source, field); !sameJSON(rest, w.Source) || got.Version != w.Version {
				m.Errorf("%s: %s is version %d, %s; want version %d, %s", name, key, got.Version, rest, w.Version, w.Source)
			}
			delete(want, key)
			compared++
		}
		for key := range want {
			m.Errorf("%s: %s was lost", name, key)
		}
	}
	if _, reply := m.send(m.proxy, m.subject, http.MethodGet, "/NAME*/_search?size=1000", ""); bytes.Contains(reply, []byte("splade")) {
		m.Error("a read through the proxy shows the field")
	}
	if m.Logf("%d writes, %d documents in %d indices", m.writes, compared, len(indices)); compared < 200 {
		m.Error("too few documents are left to compare")
	}
}
