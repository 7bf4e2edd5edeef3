package corpus

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Query is a search text with the id that judgments know it by. Where the file gives no ids, they count from 1.
type Query struct{ ID, Text string }

// Queries reads a file of queries: any form that Records takes, TREC topics, or plain text with a query a line,
// each after an id and a tab if every line has one.
func Queries(path string) ([]Query, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.close()
	var queries []Query
	switch {
	case f.holdsJSON():
		queries, err = f.recordQueries(f.jsonRecords)
	case f.extension == ".csv" || f.extension == ".tsv":
		queries, err = f.tableQueries()
	case f.holdsTopics():
		queries, err = f.topicQueries()
	default:
		queries, err = f.lineQueries()
	}
	if err != nil {
		return nil, err
	}
	if len(queries) == 0 {
		return nil, fmt.Errorf("%s holds no queries", f.name)
	}
	seen := make(map[string]bool, len(queries))
	for _, query := range queries {
		if seen[query.ID] {
			return nil, fmt.Errorf("%s: two queries have the id %q", f.name, query.ID)
		}
		seen[query.ID] = true
	}
	return queries, nil
}

func (f *file) recordQueries(read func(yield func(Record) bool) error) ([]Query, error) {
	var queries []Query
	var textErr error
	err := read(func(r Record) bool {
		r.Number = len(queries) + 1
		text, err := r.Text()
		if err != nil {
			textErr = fmt.Errorf("%s, %w", f.name, err)
		}
		queries = append(queries, Query{ID: r.Name(), Text: strings.TrimSpace(text)})
		return err == nil
	})
	return queries, errors.Join(err, textErr)
}

// tableQueries also takes an id and a text with no header.
func (f *file) tableQueries() ([]Query, error) {
	bare := func(first []string, separator string) bool {
		return column(first, slices.Concat(textFields, nameFields, []string{"title"})...) < 0 &&
			len(strings.Fields(first[0])) == 1 && (separator == "\t" || strings.ContainsAny(first[0], "0123456789"))
	}
	return f.recordQueries(func(yield func(Record) bool) error { return f.readTable(bare, yield) })
}

func (f *file) lineQueries() ([]Query, error) {
	var plain, named []Query
	for {
		line, err := f.readText()
		if err != nil {
			if len(named) == len(plain) {
				return named, unlessEOF(err)
			}
			return plain, unlessEOF(err)
		}
		line = strings.TrimSpace(line)
		plain = append(plain, Query{ID: strconv.Itoa(len(plain) + 1), Text: line})
		if id, text, ok := strings.Cut(line, "\t"); ok && len(strings.Fields(id)) == 1 {
			named = append(named, Query{ID: strings.TrimSpace(id), Text: strings.TrimSpace(text)})
		}
	}
}

// TREC topics are SGML with unclosed tags (<top>, <num>, <title>) or XML (<topic number>, <query>).
var (
	topicStart  = regexp.MustCompile(`(?i)<top(?:ic)?(?:\s[^>]*)?>`)
	topicNumber = regexp.MustCompile(`(?i)(?:\snumber\s*=\s*["']|<num>\s*(?:Number:)?\s*)([^\s<"']+)`)
	topicTitle  = regexp.MustCompile(`(?i)<(?:title|query)>\s*(?:Topic:)?([^<]*)`)
)

func (f *file) holdsTopics() bool {
	if f.firstByte() != '<' {
		return false
	}
	start, _ := f.Peek(bufferBytes) // a shorter file is as good
	return topicStart.Match(start)
}

func (f *file) topicQueries() ([]Query, error) {
	text, err := f.readAll()
	if err != nil {
		return nil, err
	}
	starts := append(topicStart.FindAllIndex(text, -1), []int{len(text)})
	queries := make([]Query, len(starts)-1)
	for i := range queries {
		topic := text[starts[i][0]:starts[i+1][0]]
		number, title := topicNumber.FindSubmatch(topic), topicTitle.FindSubmatch(topic)
		if number == nil || title == nil {
			return nil, fmt.Errorf("%s: topic %d needs a <num> and a <title>", f.name, i+1)
		}
		id := string(number[1])
		if n, err := strconv.Atoi(id); err == nil { // early topics say 051 where their judgments say 51
			id = strconv.Itoa(n)
		}
		queries[i] = Query{ID: id, Text: strings.Join(strings.Fields(html.UnescapeString(string(title[1]))), " ")}
	}
	return queries, nil
}
