package jsonedit

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
)

func TestWith(t *testing.T) {
	for _, c := range []struct {
		name, in, want string
		remove         []string
		add            []Pair
	}{
		{name: "empty", in: `{ }`, add: []Pair{{"s", []byte("1")}}, want: `{"s":1 }`},
		{name: "bytes stay", in: `{"p" : 1.10, "n":12345678901234567890 }`, add: []Pair{{"s", []byte("1")}}, want: `{"p" : 1.10, "n":12345678901234567890,"s":1 }`},
		{name: "replace the only one", in: `{"s":0}`, add: []Pair{{"s", []byte("1")}}, want: `{"s":1}`},
		{name: "first two", in: `{"a":1, "b":2, "c":3}`, remove: []string{"a", "b"}, want: `{"c":3}`},
		{name: "middle", in: `{"a":1, "b":2, "c":3}`, remove: []string{"b"}, want: `{"a":1, "c":3}`},
		{name: "all", in: `{"a":1, "b":2}`, remove: []string{"a", "b"}, want: `{}`},
		{name: "escaped name", in: `{"a":1,"\u0073":2}`, remove: []string{"s"}, want: `{"a":1}`},
		{name: "comments", in: "{/* } */\"u\":\"http://x/*\" // \"\n}", add: []Pair{{"s", []byte("1")}}, want: "{/* } */\"u\":\"http://x/*\",\"s\":1 // \"\n}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			object, err := Parse([]byte(c.in))
			if err != nil {
				t.Fatal(err)
			}
			if got := object.With(c.remove, c.add...); string(got) != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestParseRefusesAllButOneObject(t *testing.T) {
	for _, in := range []string{``, `[]`, `1`, `{"a":}`, `{"a":1`, `{"a":1}{}`, `{"a":1,}`, `{"a":1 /* open`} {
		if _, err := Parse([]byte(in)); err == nil {
			t.Errorf("Parse(%q) gave no error", in)
		}
	}
}

func TestOneLineKeepsALineCommentFromSwallowingTheRest(t *testing.T) {
	if got, want := string(OneLine([]byte("{\"a\":1.10, // x*/y\r\n\"b\":\"//\"/* 1\n2 */}"))), `{"a":1.10, /* x* /y */  "b":"//"/* 1 2 */}`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzAddThenRemove(f *testing.F) {
	for _, seed := range []string{`{}`, ` {"a" : [1,{"b":"\""}] , "c":null} `, "{/**/\"a\":1//\n}", `{"a":"\ud800"}`, `{"a":1,"b":2,"a":3}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		object, err := Parse(data)
		if err != nil || object.Get("ours") != nil {
			return
		}
		added, err := Parse(object.With(nil, Pair{"ours", []byte("[]")}))
		if err != nil {
			t.Fatalf("adding to %q: %v", data, err)
		}
		if back := added.With([]string{"ours"}); !bytes.Equal(back, data) {
			t.Fatalf("got %q back from %q", back, data)
		}
		var want, got map[string]json.RawMessage
		if json.Unmarshal(Plain(data), &want) != nil || !slices.ContainsFunc(object.Members, func(m Member) bool { return m.Name == "a" }) {
			return
		}
		delete(want, "a")
		if err := json.Unmarshal(Plain(object.With([]string{"a"})), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("removing a from %q left %v (%v)", data, got, err)
		}
	})
}
