package corpus

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Record is one document of a file.
type Record struct {
	// ID is the record's _id, or "" when it has none.
	ID string
	// Source is a JSON object on one line, without _id. The caller may keep it.
	// A JSON record's other bytes are as in the file, but for the white space of one that spans lines.
	Source []byte
	// Line is where the record starts, and Number its place among the records, both from 1.
	Line, Number int
}

// The fields that hold a record's text and its name, in order of preference and as plainName spells them.
var (
	textFields = []string{"text", "contents", "content", "body", "query", "question"}
	nameFields = []string{"id", "docid", "corpusid", "documentid", "queryid", "qid"}
)

// Records streams the records of a file: JSON lines, a JSON array, a table (CSV or TSV, its cells as strings and
// empty ones left out, but for the text), or the lines of a .txt file as {"text": line}. It stops at the first error.
func Records(path string) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		f, err := open(path)
		if err != nil {
			yield(Record{}, err)
			return
		}
		defer f.close()
		read := f.tableRecords
		switch {
		case f.holdsJSON():
			read = f.jsonRecords
		case f.extension == ".txt":
			read = f.lineRecords
		}
		number := 0
		err = read(func(r Record) bool {
			number++
			r.Number = number
			return yield(r, nil)
		})
		if err != nil {
			yield(Record{}, err)
		}
	}
}

func (f *file) holdsJSON() bool {
	switch f.extension {
	case ".json", ".jsonl", ".ndjson":
		return true
	case ".csv", ".tsv":
		return false
	}
	first := f.firstByte()
	return first == '{' || first == '[' && f.extension != ".txt"
}

func (f *file) lineRecords(yield func(Record) bool) error {
	for {
		line, err := f.readText()
		if err != nil {
			return unlessEOF(err)
		}
		source := appendMember([]byte{'{'}, "text", strings.TrimSpace(line))
		if !yield(Record{Source: append(source, '}'), Line: f.line}) {
			return nil
		}
	}
}

// appendMember adds a string member to an open object.
func appendMember(object []byte, name, value string) []byte {
	if len(object) > 1 {
		object = append(object, ',')
	}
	object, _ = jsontext.AppendQuote(object, name) // fails only on invalid UTF-8, which readLine refuses
	object, _ = jsontext.AppendQuote(append(object, ':'), value)
	return object
}

// Text returns the record's title and text, joined by a space. The text is the first of the fields text, contents,
// content, body, query and question, in any letter case. A record with no such field and no title is an error.
func (r Record) Text() (string, error) {
	fields, err := r.fields()
	if err != nil {
		return "", err
	}
	title, text := pick(fields, "title"), pick(fields, textFields...)
	if title == nil && text == nil {
		return "", fmt.Errorf(`line %d: the record has no field "text" or "title", only %.30q (a table's first row must name its columns)`,
			r.Line, slices.Sorted(maps.Keys(fields))[:min(len(fields), 8)])
	}
	parts, err := appendScalars(nil, title)
	if err == nil {
		parts, err = appendScalars(parts, text)
	}
	if err != nil {
		return "", fmt.Errorf("line %d: %w", r.Line, err)
	}
	return strings.Join(parts, " "), nil
}

// Name returns what to call the record in results: its _id, else a field such as id or docid, else its number.
func (r Record) Name() string {
	if r.ID != "" {
		return r.ID
	}
	if fields, err := r.fields(); err == nil {
		if name, err := idOf(pick(fields, nameFields...)); err == nil {
			return name
		}
	}
	return strconv.Itoa(r.Number)
}

// fields returns the record's members by their plain names. Where two share one, a name that is plain already wins.
func (r Record) fields() (map[string]jsontext.Value, error) {
	fields := map[string]jsontext.Value{}
	err := eachMember(r.Source, func(name string, value jsontext.Value, _, _ int) {
		if plain := plainName(name); plain == name || fields[plain] == nil {
			fields[plain] = value
		}
	})
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", r.Line, err)
	}
	return fields, nil
}

func pick(fields map[string]jsontext.Value, names ...string) jsontext.Value {
	for _, name := range names {
		if value, ok := fields[name]; ok {
			return value
		}
	}
	return nil
}

var nameSeparators = strings.NewReplacer(" ", "", "_", "", "-", "")

// plainName makes "Query ID", "query-id" and "query_id" one name.
func plainName(name string) string { return nameSeparators.Replace(strings.ToLower(name)) }

// column returns the place in header of the first of the plain names that it has, or -1.
func column(header []string, names ...string) int {
	for _, name := range names {
		if i := slices.IndexFunc(header, func(cell string) bool { return plainName(cell) == name }); i >= 0 {
			return i
		}
	}
	return -1
}

// appendScalars adds the non-empty strings, numbers and booleans of a value or an array of them.
func appendScalars(parts []string, value jsontext.Value) ([]string, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return parts, unlessEOF(err)
		}
		switch token.Kind() {
		case '{':
			return nil, errors.New("the title or text is an object, want a string")
		case '"', '0', 't', 'f':
			if text := token.String(); text != "" {
				parts = append(parts, text)
			}
		}
	}
}
