package mappings

import (
	"math"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/jsonedit"
)

// Users' indices hold these bytes. A release that changes one needs a new format and a migration.
const (
	format1Spec = `{"format":1,"name":"splade","active":"splade","fields":[{"field":"splade","type":"rank_features","from":["title","body"],"model":"a/b",` +
		`"recipe":{"model":"0123","activation":"relu","logit_offset":0,"window":512,"overlap":64,"max_windows":100,"prune":0.1,"shifts":"AAEC"}}],` +
		`"search":{"sparse_weight":0.5},"where":"{\"term\":{\"lang\":\"en\"}}"}`
	format1Map = `{"\f":1,"@35050a52101d":1,"#c7b594310c63dc01b6d40a7c":1,"~cardiac":2.22,"~##%2E":1.7,"~%252E\"":0.31}`
)

func TestFormat1(t *testing.T) {
	spec, err := ParseSpec([]byte(format1Spec))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := json.Marshal(spec); err != nil || string(again) != format1Spec {
		t.Errorf("the spec was written back as %s (%v)", again, err)
	}
	vector := expand.Vector{{ID: -1, Token: "cardiac", Weight: 2.22}, {ID: -1, Token: "##.", Weight: 1.7}, {ID: -1, Token: `%2E"`, Weight: 0.31}}
	stamp := NewStamp(spec.ActiveField().Recipe.Hash(), "Cardiac arrest")
	if got := AppendMap(nil, vector, stamp); string(got) != format1Map {
		t.Errorf("map = %s", got)
	}
	for _, stored := range []string{format1Map, "[" + format1Map + "]"} {
		m, err := ReadMap(jsontext.Value(stored))
		if err != nil || !m.Has(stamp) || !IsMap(jsontext.Value(stored)) || !reflect.DeepEqual(m.Terms, vector) {
			t.Errorf("ReadMap(%s) = %+v, %v", stored, m, err)
		}
	}
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	if _, err := ParseSpec([]byte(`{"format":2,"fields":7}`)); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestMergedMapsAreNotCurrent(t *testing.T) {
	m, err := ReadMap(jsontext.Value(`{"\f":1,"@r":1,"#old":1,"#new":1}`))
	if err != nil || m.Has(Stamp{"r", "new"}) {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestEveryWeightIsStoredAsItsFloat32WouldBe(t *testing.T) {
	for bits := math.Float32bits(smallestWeight); bits < math.Float32bits(1000); bits += 0x7FFF {
		w := math.Float32frombits(bits)
		text := string(AppendWeight(nil, w))
		if read, err := strconv.ParseFloat(text, 32); err != nil || Stored(float32(read)) != Stored(w) {
			t.Fatalf("%g was written as %s (%v)", w, text, err)
		}
		if w > 0.1 && w < 10 && len(text) > len("0.1234") {
			t.Fatalf("%g was written as %s, which is not short", w, text)
		}
	}
}

func TestWeightsThatTheEngineRefusesAreLeftOut(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	vector := expand.Vector{{Token: "a"}, {Token: "b", Weight: 1e-40}, {Token: "c", Weight: nan}, {Token: "d", Weight: inf}}
	if got := AppendMap(nil, vector, Stamp{"r", "t"}); string(got) != `{"\f":1,"@r":1,"#t":1}` {
		t.Errorf("got %s", got)
	}
}

func TestSourceText(t *testing.T) {
	for _, c := range []struct{ source, from, want string }{
		{`{"body":"b","title":"a"}`, "title,body", "a b"},
		{`{"title":"","body":null}`, "title,body,absent", ""},
		{`{"title":["a",null,["b",1.10,true]]}`, "title", "a b 1.10 true"},
		{`{"title":12345678901234567890}`, "title", "12345678901234567890"},
		{`{"a":{"b":"x","c":"no"},"a.b":"y","ab":"no"}`, "a.b", "x y"},
		{`{"a":[{"b":{"c":"x"}},{"b.c":"y"},"no"]}`, "a.b.c", "x y"},
		{`{"a":{"b":"x"},"a.c":"y"}`, "a", "x y"},
		{`{"title":"a\u0000b \ud83d\ude00" /* c */}`, "title", "a\x00b 😀"},
	} {
		if got, err := SourceText([]byte(c.source), strings.Split(c.from, ",")); err != nil || got != c.want {
			t.Errorf("SourceText(%s, %s) = %q, %v; want %q", c.source, c.from, got, err, c.want)
		}
	}
}

func TestReplaces(t *testing.T) {
	for update, want := range map[string]bool{
		`{"t":"x","a":{"b":"y"}}`: true, `{"t":null,"a":[{"c":1}]}`: true, `{"t":[],"a.b":"y"}`: true,
		`{"t":"x"}`: false, `{"t":"x","a":{"c":1}}`: false, `{"t":{"k":"x"},"a":null}`: false,
	} {
		object, err := jsonedit.Parse([]byte(update))
		if err != nil {
			t.Fatal(err)
		}
		if got := Replaces(object, []string{"t", "a.b"}); got != want {
			t.Errorf("Replaces(%s) = %v", update, got)
		}
	}
}

func TestCheckSource(t *testing.T) {
	var m Mapping
	if err := json.Unmarshal([]byte(`{"properties":{
		"name":{"type":"keyword","copy_to":["all"],"fields":{"analyzed":{"type":"text"}}},"all":{"type":"text"},
		"other":{"type":"alias","path":"name"},"raw":{"type":"object","enabled":false},
		"parts":{"type":"nested","properties":{"text":{"type":"text","fields":{"en":{"type":"text"}}}}}}}`), &m); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"name": "", "parts.text": "", "raw.note": "",
		"name.analyzed": `use "name"`, "other": `use "name"`, "all": "copy_to", "nope": `"nope" is not in the mapping`,
	} {
		if err := m.CheckSource(path); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("CheckSource(%s) = %v, want %q", path, err, want)
		}
	}
	fields := m.TextFields("name", "parts.text")
	if len(fields) != 2 || fields[0].Path != "name.analyzed" || fields[1].Path != "parts.text" || fields[1].Nested != "parts" {
		t.Errorf("TextFields = %+v", fields)
	}
}
