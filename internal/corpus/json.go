package corpus

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const jsonSpace = " \t\r\n"

// jsonRecords reads objects one after another, or from arrays.
func (f *file) jsonRecords(yield func(Record) bool) error {
	counter := &lineCounter{source: f}
	decoder := jsontext.NewDecoder(counter)
	for {
		if kind := decoder.PeekKind(); kind == ']' || kind == '[' && decoder.StackDepth() == 0 {
			if _, err := decoder.ReadToken(); err != nil {
				return f.jsonError(decoder, counter, err)
			}
			continue
		}
		value, err := decoder.ReadValue()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return f.jsonError(decoder, counter, err)
		}
		line := counter.lineAt(decoder.InputOffset() - int64(len(value)))
		counter.recordEnd = decoder.InputOffset()
		record, err := newRecord(value)
		if err != nil {
			return f.errorAt(line, err)
		}
		if record.Line = line; !yield(record) {
			return nil
		}
	}
}

// jsonError names the line where the record starts: a line that is cut short shows its fault only on the next.
func (f *file) jsonError(decoder *jsontext.Decoder, counter *lineCounter, err error) error {
	unread := decoder.UnreadBuffer()
	start := counter.lineAt(decoder.InputOffset() + int64(len(unread)-len(bytes.TrimLeft(unread, jsonSpace+","))))
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return f.errorAt(start, errTooLarge)
	case !ok:
		return fmt.Errorf("%s: %w", f.name, err)
	case errors.Is(err, jsontext.ErrDuplicateName):
		err = fmt.Errorf("the field %q appears twice", syntax.JSONPointer.LastToken())
	case errors.Is(err, io.ErrUnexpectedEOF):
		return f.errorAt(start, errors.New("the file ends in the middle of a JSON value"))
	default:
		err = fmt.Errorf("not valid JSON, which allows no comment, code fence or trailing comma: %w", syntax.Err)
	}
	if line := counter.lineAt(syntax.ByteOffset); line != start {
		err = fmt.Errorf("%w on line %d", err, line)
	}
	return f.errorAt(start, err)
}

// newRecord copies an object, taking its _id out.
func newRecord(object jsontext.Value) (Record, error) {
	if object.Kind() != '{' {
		return Record{}, errors.New(`a record must be a JSON object, such as {"_id": "1", "text": "..."}`)
	}
	var id jsontext.Value
	var from, to int
	err := eachMember(object, func(name string, value jsontext.Value, start, end int) {
		if name == "_id" {
			id, from, to = value, start, end
		}
	})
	if err != nil {
		return Record{}, err
	}
	before, after := []byte(object[:from]), []byte(object[to:])
	if from == 1 { // the first member has no comma before it, so the one after it goes
		after = bytes.TrimLeft(bytes.TrimPrefix(bytes.TrimLeft(after, jsonSpace), []byte{','}), jsonSpace)
	}
	source := jsontext.Value(slices.Concat(before, after))
	if bytes.IndexByte(source, '\n') >= 0 || bytes.IndexByte(source, '\r') >= 0 {
		if err := source.Compact(); err != nil {
			return Record{}, err
		}
	}
	record := Record{Source: source}
	if id != nil {
		record.ID, err = idOf(id)
	}
	return record, err
}

func idOf(value jsontext.Value) (string, error) {
	switch value.Kind() {
	case '0':
		return string(value), nil
	case '"':
		if id, err := jsontext.AppendUnquote(nil, value); err != nil || len(id) > 0 {
			return string(id), err
		}
	}
	return "", errors.New("_id must be a number or a string that is not empty")
}

// eachMember visits the members of an object. A member spans start to end, with the comma before it.
func eachMember(object []byte, visit func(name string, value jsontext.Value, start, end int)) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true))
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != '}' {
		start := int(decoder.InputOffset())
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		end := int(decoder.InputOffset())
		visit(name, object[end-len(value):end], start, end)
	}
	return nil
}

// A lineCounter turns offsets in what it has read into line numbers, and refuses a record that is too large.
type lineCounter struct {
	source          io.Reader
	read, recordEnd int64
	// passed counts the line ends before the last offset asked about; ahead holds the offsets of the later ones.
	passed int
	ahead  []int64
}

func (c *lineCounter) Read(p []byte) (int, error) {
	if c.read-c.recordEnd > MaxRecordBytes {
		return 0, errTooLarge
	}
	n, err := c.source.Read(p)
	for line := range bytes.Lines(p[:n]) {
		if c.read += int64(len(line)); line[len(line)-1] == '\n' {
			c.ahead = append(c.ahead, c.read-1)
		}
	}
	return n, err
}

// lineAt must be asked about offsets in rising order.
func (c *lineCounter) lineAt(offset int64) int {
	n, _ := slices.BinarySearch(c.ahead, offset)
	c.passed, c.ahead = c.passed+n, c.ahead[n:]
	return c.passed + 1
}
