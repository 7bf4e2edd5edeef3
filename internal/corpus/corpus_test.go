package corpus

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func zipped(t *testing.T, content string) string {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	if _, err := w.Write([]byte(content)); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// listed returns each record as "line id source", joined by bars.
func listed(path string) (string, error) {
	var lines []string
	for r, err := range Records(path) {
		if err != nil {
			return "", err
		}
		lines = append(lines, fmt.Sprintf("%d %s %s", r.Line, r.ID, r.Source))
	}
	return strings.Join(lines, "|"), nil
}

func TestRecords(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"bytes.jsonl", `{"_id": "a", "n": 12345678901234567890.0,  "t":"\u00e9"}`, `1 a {"n": 12345678901234567890.0,  "t":"\u00e9"}`},
		{"places.jsonl", "{\"a\":1 , \"_id\":7,\"b\":{\"_id\":2}}\r\n \r\n{\"a\":1,\"_\\u0069d\":\"x\"}\n{\"_id\":\"y\"}\n{}", `1 7 {"a":1,"b":{"_id":2}}|3 x {"a":1}|4 y {}|5  {}`},
		{"array.json", "[\n {\n  \"_id\": 1,\n  \"t\": \"a  b\"\n },\n {\"t\": 1.50}\n]", `2 1 {"t":"a  b"}|6  {"t": 1.50}`},
		{"packed.jsonl.gz", zipped(t, `{"t":1}`), `1  {"t":1}`},
		{"mark", "\ufeff{\"t\":1}", `1  {"t":1}`},
		{"utf16.csv", "\xff\xfet\x00\n\x00\xe9\x00", `2  {"t":"é"}`},
		{"excel.CSV", "sep=;\r\n_ID ; Text;price;\r\n1; \"a;\r\n\"\"b\"\"\";007;\r\n;;;\r\n2;;;", `3 1 {"Text":"a;\r\n\"b\"","price":"007"}|6 2 {"Text":""}`},
		{"mac.csv", "a,b\r5\" nails,x\r", `2  {"a":"5\" nails","b":"x"}`},
		{"marco.tsv", "0\t\"Help\" she said, twice\n1\tb\n", `1 0 {"text":"\"Help\" she said, twice"}|2 1 {"text":"b"}`},
		{"lines.txt", "[one] \n\ntwo", `1  {"text":"[one]"}|3  {"text":"two"}`},
		{"empty.jsonl", "", ""},
	} {
		if got, err := listed(write(t, c.name, c.content)); got != c.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", c.name, got, err, c.want)
		}
	}
}

func TestRecordsNameTheCause(t *testing.T) {
	packed := zipped(t, strings.Repeat("{\"t\":1}\n", 100))
	for _, c := range []struct{ name, content, want string }{
		{"a.jsonl", "{}\n{\"a\":1,}\n", "line 2: not valid JSON"},
		{"a.jsonl", "{}\n\n{\"a\":1,\"a\":2}", `line 3: the field "a" appears twice`},
		{"a.jsonl", "{}\n{\"a\":\n", "line 2: the file ends"},
		{"a.jsonl", "{}\n\n{\"a\":1\n{}", "line 3: not valid JSON"},
		{"a.json", "[{},", "ends in the middle"},
		{"a.json", "[{}]]", "not valid JSON"},
		{"a.json", `["text"]`, "must be a JSON object"},
		{"a.jsonl", `{"_id":null}`, "_id must be"},
		{"a.jsonl", "{\"t\":\"caf\xe9\"}", "UTF-8"},
		{"a.jsonl.gz", packed[:len(packed)-8], "a.jsonl.gz"},
		{"a.csv", "t\ncaf\xe9", "line 2: the text is not UTF-8"},
		{"a.csv", "Export\n\n_id,text\n1,a", "line 3: column 2 has a value but no name on line 1"},
		{"a.csv", "a,b\n1,\"x\n2,y\n", "line 2: a cell opens a quote"},
		{"a.csv", "a,b\n1,\"x\n2,\"y\"\n", "line 2: text follows"},
		{"a.tsv", "_id\ttext\n1\t\"Help\n2\ta pipe of 12\"\n", "line 2: a cell opens a quote"},
		{"a.csv", "a,a\n", "two columns"},
		{"a.csv", "1,a\n2,b", "must name the columns"},
		{"a.csv", "_id,kg\n,kg\n", "no _id"},
		{"a.csv", "_id,kg\n1,2\nTotal,2\n", "a total"},
		{"a.xlsx", "PK\x03\x04", "save it as CSV"},
	} {
		if _, err := listed(write(t, c.name, c.content)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.content, err, c.want)
		}
	}
}

func TestTablesReadWhatEncodingCSVWrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.csv")
	cell := rapid.Custom(func(t *rapid.T) string {
		return rapid.StringOf(rapid.SampledFrom([]rune("aé\",;\t\n "))).Draw(t, "text") + "."
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.SliceOfN(cell, 2, 2), 1, 5).Draw(t, "rows")
		var out bytes.Buffer
		w := csv.NewWriter(&out)
		w.Comma = rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator")
		if err := w.WriteAll(append([][]string{{"A", "B"}}, want...)); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, out.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		var got [][]string
		for r, err := range Records(path) {
			var row struct{ A, B string }
			if err != nil && w.Comma == '\t' && slices.ContainsFunc(slices.Concat(want...), swallowedRows.MatchString) {
				return // it could as well be rows with stray quotes
			}
			if err != nil || json.Unmarshal(r.Source, &row) != nil {
				t.Fatalf("%q: %s, %v", out.String(), r.Source, err)
			}
			got = append(got, []string{row.A, row.B})
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTextAndName(t *testing.T) {
	for source, want := range map[string]Query{
		`{"text":"b","title":"a"}`:               {"9", "a b"},
		`{"title":"","Text":"b","Doc ID":"d"}`:   {"d", "b"},
		`{"id":4,"contents":["a",null,1.50]}`:    {"4", "a 1.50"},
		`{"text":null}`:                          {"9", ""},
		`{"TEXT":"no","text":"yes","body":"no"}`: {"9", "yes"},
	} {
		r := Record{Source: []byte(source), Number: 9}
		if text, err := r.Text(); err != nil || (Query{r.Name(), text}) != want {
			t.Errorf("%s: got %q, %q, %v; want %q", source, r.Name(), text, err, want)
		}
	}
	for _, source := range []string{`{"abstract":"a"}`, `{"text":{"en":"a"}}`} {
		if _, err := (Record{Source: []byte(source)}).Text(); err == nil {
			t.Errorf("%s: no error", source)
		}
	}
}

func TestQueries(t *testing.T) {
	want := []Query{{"1", "heart attack"}, {"2", "salt, & pepper"}}
	for name, content := range map[string]string{
		"a.jsonl":    `{"_id":"1","text":"heart attack"}{"_id":2,"text":"salt, & pepper"}`,
		"a.csv":      "Query,Query ID\nheart attack,1\n\"salt, & pepper\",2",
		"header.tsv": "qid\tquery\n1\theart attack\n2\tsalt, & pepper",
		"bare.tsv":   "1\theart attack\n2\tsalt, & pepper",
		"quoted.csv": "\"1\",\"heart attack\",\n\"2\",\"salt, & pepper\",",
		"a.txt":      "heart attack \r\rsalt, & pepper\r",
		"topics":     "<top>\n<num> Number: 001\n<title> Topic: heart\n attack\n<desc> x\n</top>\n<top><num>2</num><title>salt, & pepper</title></top>",
		"a.xml":      `<topics><topic number="1"><query>heart attack</query></topic><topic number="2"><query>salt, &amp; pepper</query></topic></topics>`,
	} {
		if got, err := Queries(write(t, name, content)); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for _, content := range []string{"", "q\ta\nq\tb", `{"other":1}`} {
		if _, err := Queries(write(t, "a.txt", content)); err == nil {
			t.Errorf("%q: no error", content)
		}
	}
}

func TestJudgments(t *testing.T) {
	want := Judgments{"q1": {"a": 2, "b": 0}, "q2": {"a": -1}}
	for _, content := range []string{
		"query-id\tcorpus-id\tscore\nq1\ta\t2\nq1\tb\t0\nq2\ta\t-1\n",
		"Score;Doc ID;Query ID;note\n2.0;a;q1;x\n0;b;q1\n-1;a;q2",
		"q1 0 a 2\nq1  Q0 b 0\nq2 0 a -1\nq2 0 a -1",
		"q1\ta\t2\t\nq1\tb\t0\t\nq2\ta\t-1\t",
	} {
		if got, err := ReadJudgments(write(t, "qrels", content)); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q: got %v, %v", content, got, err)
		}
	}
	for content, cause := range map[string]string{
		"":                          "no judgments",
		"q 0 a 1\nq 0 b 0.5":        `line 2: the grade "0.5"`,
		"q 0 a 1\nq 0 a 2":          "both 1 and 2",
		"Export\nqid,docid,score\n": "names the columns",
	} {
		if _, err := ReadJudgments(write(t, "qrels", content)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", content, err, cause)
		}
	}
}
