package jsonedit

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Member is one name and value of an object. Offsets count from the start of the parsed data.
type Member struct {
	Name string
	// Value has its comments blanked out.
	Value jsontext.Value
	// Start is where the name opens; the value runs from ValueStart up to End.
	Start, ValueStart, End int
}

// An Object is a JSON object, split into its top-level members.
type Object struct {
	Members []Member
	data    []byte
	inside  int // the offset just past the opening brace
}

// A Pair is a member to add.
type Pair struct {
	Name  string
	Value []byte
}

// Lenient leaves duplicate names and broken UTF-8 for the engine to judge.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Decode calls read with a pooled, lenient decoder that works on data in place: its values stay valid afterwards
// only when cut from data by offset.
func Decode(data []byte, read func(*jsontext.Decoder) error) error {
	dec := decoders.Get().(*jsontext.Decoder)
	dec.Reset(bytes.NewBuffer(data), Lenient)
	err := read(dec)
	dec.Reset(new(bytes.Buffer))
	decoders.Put(dec)
	return err
}

// Parse validates data, which may hold comments, as one JSON object.
func Parse(data []byte) (*Object, error) {
	object, err := parse(data, data)
	if err != nil {
		if plain := Plain(data); len(plain) > 0 && &plain[0] != &data[0] {
			return parse(data, plain)
		}
	}
	return object, err
}

func parse(data, plain []byte) (*Object, error) {
	object := &Object{data: data}
	err := Decode(plain, func(dec *jsontext.Decoder) error {
		if token, err := dec.ReadToken(); err != nil {
			return err
		} else if token.Kind() != '{' {
			return errors.New("not a JSON object")
		}
		object.inside = int(dec.InputOffset())
		for dec.PeekKind() != '}' {
			member, err := readMember(dec, plain)
			if err != nil {
				return err
			}
			object.Members = append(object.Members, member)
		}
		if _, err := dec.ReadToken(); err != nil {
			return err
		}
		if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
			return errors.New("text after the end of the JSON object")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return object, nil
}

func readMember(dec *jsontext.Decoder, plain []byte) (Member, error) {
	name, err := dec.ReadValue()
	if err != nil {
		return Member{}, err
	}
	member := Member{Name: String(name), Start: int(dec.InputOffset()) - len(name)}
	value, err := dec.ReadValue()
	if err != nil {
		return Member{}, err
	}
	member.End = int(dec.InputOffset())
	member.ValueStart = member.End - len(value)
	member.Value = plain[member.ValueStart:member.End:member.End]
	return member, nil
}

// Elements splits a valid JSON array into its values, which point into array.
func Elements(array jsontext.Value) ([]jsontext.Value, error) {
	var values []jsontext.Value
	err := Decode(array, func(dec *jsontext.Decoder) error {
		if token, err := dec.ReadToken(); err != nil {
			return err
		} else if token.Kind() != '[' {
			return errors.New("not a JSON array")
		}
		for dec.PeekKind() != ']' {
			value, err := dec.ReadValue()
			if err != nil {
				return err
			}
			end := int(dec.InputOffset())
			values = append(values, array[end-len(value):end:end])
		}
		return nil
	})
	return values, err
}

// String returns a valid JSON string's text, and any other value as it is written.
func String(value jsontext.Value) string {
	if value.Kind() != '"' {
		return string(value)
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, value) // the only error left is broken Unicode, which is replaced
	return string(text)
}

// AppendString appends text as a JSON string.
func AppendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // broken UTF-8 is replaced
	return dst
}

// Find returns the first member of that name.
func (o *Object) Find(name string) (Member, bool) {
	for _, m := range o.Members {
		if m.Name == name {
			return m, true
		}
	}
	return Member{}, false
}

// Get returns a member's value, or nil.
func (o *Object) Get(name string) jsontext.Value {
	m, _ := o.Find(name)
	return m.Value
}

// With returns the object's bytes without the members named in remove and with add at its end.
// Removing what was added gives back the first bytes exactly.
func (o *Object) With(remove []string, add ...Pair) []byte {
	return Apply(o.data, o.Edits(func(m Member) bool {
		return slices.Contains(remove, m.Name) || slices.ContainsFunc(add, func(p Pair) bool { return p.Name == m.Name })
	}, add...))
}

// Edits returns the edits that take out the members for which drop is true and put add at the end.
func (o *Object) Edits(drop func(Member) bool, add ...Pair) []Edit {
	var edits []Edit
	kept, end := false, o.inside
	for i, m := range o.Members {
		switch {
		case !drop(m):
			kept = true
		case kept:
			edits = append(edits, Edit{Start: end, End: m.End})
		case i+1 < len(o.Members):
			edits = append(edits, Edit{Start: m.Start, End: o.Members[i+1].Start})
		default:
			edits = append(edits, Edit{Start: m.Start, End: m.End})
		}
		end = m.End
	}
	for _, pair := range add {
		text := make([]byte, 0, len(pair.Name)+len(pair.Value)+4)
		if kept {
			text = append(text, ',')
		}
		text = append(append(AppendString(text, pair.Name), ':'), pair.Value...)
		edits, kept = append(edits, Edit{Start: end, End: end, Text: text}), true
	}
	return edits
}
