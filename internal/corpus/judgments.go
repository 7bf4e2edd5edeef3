package corpus

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Judgments holds the grade of each judged document, by query id and then document id. A grade above 0 is relevant.
type Judgments map[string]map[string]int

// The names of a judgment's columns, as plainName spells them.
var (
	queryColumns    = []string{"queryid", "qid", "topicid", "topic", "query"}
	documentColumns = []string{"corpusid", "docid", "documentid", "docno", "document", "pid", "id"}
	gradeColumns    = []string{"score", "relevance", "grade", "rating", "label", "rel", "judgment"}
)

// ReadJudgments reads a table with the columns query-id, corpus-id and score, or TREC qrels: query, iteration,
// document and grade, with no header. The iteration may be left out.
func ReadJudgments(path string) (Judgments, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.close()
	t, judgments := &table{file: f}, Judgments{}
	first, err := t.readRow()
	switch {
	case err != nil:
	case column(first, queryColumns...) >= 0:
		err = judgments.readTable(t, first)
	default:
		err = judgments.readQrels(t, first)
	}
	if err = unlessEOF(err); err != nil {
		return nil, err
	}
	if len(judgments) == 0 {
		return nil, fmt.Errorf("%s holds no judgments", f.name)
	}
	return judgments, nil
}

var errJudgmentShape = errors.New("want a first row that names the columns query-id, corpus-id and score, " +
	"or TREC's four values a line: query, 0, document, grade")

func (j Judgments) readTable(t *table, header []string) error {
	query, document, grade := column(header, queryColumns...), column(header, documentColumns...), column(header, gradeColumns...)
	if document < 0 || grade < 0 {
		return t.errorAt(t.rowLine, errJudgmentShape)
	}
	return t.eachRow(header, func(cells []string) error {
		if err := j.add(cells[query], cells[document], cells[grade]); err != nil {
			return t.errorAt(t.rowLine, err)
		}
		return nil
	})
}

func (j Judgments) readQrels(t *table, cells []string) (err error) {
	for ; err == nil; cells, err = t.readRow() {
		if cells = slices.DeleteFunc(cells, func(cell string) bool { return !filled(cell) }); len(cells) < 3 {
			cells = strings.Fields(strings.Join(cells, " "))
		}
		n := len(cells)
		if n != 3 && n != 4 {
			return t.errorAt(t.rowLine, errJudgmentShape)
		}
		if err := j.add(cells[0], cells[n-2], cells[n-1]); err != nil {
			if len(j) == 0 {
				err = fmt.Errorf("%w: %w", err, errJudgmentShape)
			}
			return t.errorAt(t.rowLine, err)
		}
	}
	return err
}

func (j Judgments) add(query, document, text string) error {
	query, document = strings.TrimSpace(query), strings.TrimSpace(document)
	if query == "" || document == "" {
		return errors.New("the row lacks a query id or a document id")
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || value != math.Trunc(value) || math.Abs(value) > math.MaxInt32 {
		return fmt.Errorf("the grade %q is not a whole number", text)
	}
	if j[query] == nil {
		j[query] = map[string]int{}
	}
	if earlier, ok := j[query][document]; ok && earlier != int(value) {
		return fmt.Errorf("document %q is graded both %d and %d for query %q", document, earlier, int(value), query)
	}
	j[query][document] = int(value)
	return nil
}
