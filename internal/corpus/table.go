package corpus

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// A table splits a file into rows of cells.
//
// encoding/csv cannot do this: strict, it refuses the bare quotes that TSV collections are full of, and lazy, it lets
// one stray quote swallow the rows after it without a word.
type table struct {
	*file
	// separator is chosen from the first row.
	separator string
	// rowLine is where the last row started.
	rowLine int
}

// readRow returns the next row that has a value, or io.EOF.
func (t *table) readRow() ([]string, error) {
	for {
		line, err := t.readText()
		if err != nil {
			return nil, err
		}
		if t.separator == "" {
			if hint, ok := strings.CutPrefix(line, "sep="); ok && len(hint) == 1 { // Excel's own first line
				t.separator = hint
				continue
			}
			t.separator = chooseSeparator(line, t.extension)
		}
		t.rowLine = t.line
		cells, err := t.split(line)
		if err != nil || slices.ContainsFunc(cells, filled) {
			return cells, err
		}
	}
}

func filled(cell string) bool { return strings.TrimSpace(cell) != "" }

func chooseSeparator(line, extension string) string {
	var unquoted strings.Builder
	for i, part := range strings.Split(line, `"`) {
		if i%2 == 0 {
			unquoted.WriteString(part)
		}
	}
	count := func(separator string) int { return strings.Count(unquoted.String(), separator) }
	best := slices.MaxFunc([]string{",", ";", "|"}, func(a, b string) int { return count(a) - count(b) })
	if count("\t") > 0 || count(best) == 0 && extension == ".tsv" {
		return "\t"
	}
	return best
}

func (t *table) split(rest string) ([]string, error) {
	var cells []string
	for more := true; more; {
		var cell string
		if rest = strings.TrimLeft(rest, " "); t.opensQuote(rest) {
			var err error
			if cell, rest, err = t.readQuoted(rest[1:]); err != nil {
				return nil, err
			}
			rest, more = strings.CutPrefix(rest, t.separator)
		} else {
			cell, rest, more = strings.Cut(rest, t.separator)
			cell = strings.TrimSpace(cell)
		}
		cells = append(cells, cell)
	}
	return cells, nil
}

// opensQuote reports whether a cell is quoted. Between tabs, `"Help" she said` is plain text.
func (t *table) opensQuote(rest string) bool {
	inside, ok := strings.CutPrefix(rest, `"`)
	if !ok || t.separator != "\t" {
		return ok
	}
	end := closingQuote(inside)
	return end < 0 || t.endsCell(inside[end+1:])
}

func (t *table) endsCell(rest string) bool {
	rest = strings.TrimLeft(rest, " ")
	return rest == "" || strings.HasPrefix(rest, t.separator)
}

// closingQuote returns the place of the first quote that is not doubled, or -1.
func closingQuote(s string) int {
	for at := 0; ; at += 2 {
		i := strings.IndexByte(s[at:], '"')
		if i < 0 {
			return -1
		}
		if at += i; !strings.HasPrefix(s[at:], `""`) {
			return at
		}
	}
}

// swallowedRows matches a cell whose every further line starts as a row does. TSV is often written with no quoting,
// and then two stray quotes would join the rows between them.
var swallowedRows = regexp.MustCompile(`^[^\n]*(?:\n[^\t\n]+\t[^\n]*)+$`)

// readQuoted reads a cell from after its opening quote, over as many lines as it takes.
func (t *table) readQuoted(line string) (cell, rest string, err error) {
	var text strings.Builder
	end := closingQuote(line)
	for ; end < 0; end = closingQuote(line) {
		text.WriteString(line + t.lineEnd)
		line, err = t.readLine()
		if err == io.EOF || text.Len() > MaxRecordBytes {
			return "", "", t.errorAt(t.rowLine, errors.New("a cell opens a quote that is never closed"))
		}
		if err != nil {
			return "", "", err
		}
	}
	if !t.endsCell(line[end+1:]) {
		return "", "", t.errorAt(t.rowLine, errors.New(`text follows a cell's closing quote: write a quote inside a cell as ""`))
	}
	text.WriteString(line[:end])
	if t.separator == "\t" && t.line > t.rowLine && swallowedRows.MatchString(text.String()) {
		return "", "", t.errorAt(t.rowLine, errors.New(`a cell opens a quote that takes in the rows below: quote that cell and double its own quotes, `+
			"or save the file as CSV if the cell does span those lines"))
	}
	return strings.ReplaceAll(text.String(), `""`, `"`), strings.TrimLeft(line[end+1:], " "), nil
}

// eachRow calls use with the rest of the rows, each as wide as the header, until it returns an error.
func (t *table) eachRow(header []string, use func(cells []string) error) error {
	headerLine := t.rowLine
	for {
		cells, err := t.readRow()
		if err != nil {
			return unlessEOF(err)
		}
		for i, cell := range cells {
			if filled(cell) && (i >= len(header) || !filled(header[i])) {
				return t.errorAt(t.rowLine, fmt.Errorf("column %d has a value but no name on line %d: the first row must name "+
					"every column, with no title above it, and a cell that holds %q must be quoted", i+1, headerLine, t.separator))
			}
		}
		if strings.EqualFold(cells[0], "total") && t.firstByte() == 0 {
			return t.errorAt(t.rowLine, errors.New("the last row is a total, not a record: remove it"))
		}
		cells = append(cells, make([]string, max(0, len(header)-len(cells)))...)
		if err := use(cells[:len(header)]); err != nil {
			return err
		}
	}
}

// errStop ends a walk over rows early.
var errStop = errors.New("stopped")

func (f *file) tableRecords(yield func(Record) bool) error {
	// MS MARCO and TREC write a number, a tab and a text, with no header.
	return f.readTable(func(first []string, separator string) bool { return separator == "\t" && isNumber(first[0]) }, yield)
}

// readTable asks bare whether a first row of two cells is an id and a text, and not a header.
func (f *file) readTable(bare func(first []string, separator string) bool, yield func(Record) bool) error {
	t := &table{file: f}
	header, err := t.readRow()
	if err != nil {
		return unlessEOF(err)
	}
	use := func(cells []string) error {
		record, err := rowRecord(header, cells)
		if err != nil {
			return t.errorAt(t.rowLine, err)
		}
		if record.Line = t.rowLine; !yield(record) {
			return errStop
		}
		return nil
	}
	if first := header; len(first) >= 2 && !slices.ContainsFunc(first[2:], filled) && bare(first, t.separator) {
		header = []string{"_id", "text"}
		err = use(first[:2])
	} else if err = nameColumns(header); err != nil {
		return t.errorAt(t.rowLine, err)
	}
	if err == nil {
		err = t.eachRow(header, use)
	}
	if err == errStop {
		return nil
	}
	return err
}

func isNumber(cell string) bool { return cell != "" && strings.Trim(cell, "0123456789") == "" }

// nameColumns tidies a header in place and checks that it is one.
func nameColumns(header []string) error {
	if isNumber(header[0]) {
		return errors.New("the first row must name the columns, such as _id,title,text")
	}
	seen := map[string]bool{}
	for i, name := range header {
		if name = strings.TrimSpace(name); strings.EqualFold(name, "_id") {
			name = "_id"
		}
		if seen[name] && name != "" {
			return fmt.Errorf("two columns are named %q", name)
		}
		header[i], seen[name] = name, true
	}
	return nil
}

func rowRecord(header, cells []string) (Record, error) {
	record := Record{Source: []byte{'{'}}
	for i, cell := range cells {
		switch name := header[i]; {
		case name == "_id":
			if record.ID = strings.TrimSpace(cell); record.ID == "" {
				return Record{}, errors.New("the row has no _id: fill it in, or remove the row if it is not a record")
			}
		case cell != "" && name != "":
			record.Source = appendMember(record.Source, name, cell)
		case slices.Contains(textFields, plainName(name)): // an empty text is still a text
			record.Source = appendMember(record.Source, name, "")
		}
	}
	record.Source = append(record.Source, '}')
	return record, nil
}
