package eval

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"spladecar/internal/corpus"
	"spladecar/mappings"
)

// Files say where a collection is. A named file overrides the one in the folder.
type Files struct {
	// Folder is in BEIR's layout: corpus.jsonl, queries.jsonl and qrels/test.tsv, or other forms of them.
	Folder string
	// Split picks the file under qrels/. Empty means "test", or no judgments where there is no qrels folder.
	Split                      string
	Corpus, Queries, Judgments string
	// From lists the fields that hold a document's text. Empty means title and text.
	From []string
	// IDField names the field that holds the id of the judged document that a record is a chunk of.
	IDField string
}

// A Collection holds documents, queries and, if there are any, judgments.
type Collection struct {
	Name string
	// Source is the path of the documents' file, which names their cache of encodings.
	Source string
	// IDs and Texts describe the documents in file order. Chunks of one judged document share an id.
	IDs, Texts []string
	// Fields holds the texts again by field, where several were named: keyword search then treats them apart.
	Fields [][]string
	// Queries holds only the judged queries, when there are judgments.
	Queries   []corpus.Query
	Judgments corpus.Judgments
	// Notes tell of what was left out.
	Notes []string
}

// Locate fills in the files that the folder holds.
func (f Files) Locate() (Files, error) {
	if f.Folder == "" {
		return f, nil
	}
	if _, err := os.ReadDir(f.Folder); err != nil {
		return f, fmt.Errorf("want a folder with a corpus and queries (name single files with --corpus and --queries): %w", err)
	}
	f.Corpus = cmp.Or(f.Corpus, findFile(f.Folder, "corpus", "collection", "documents"))
	f.Queries = cmp.Or(f.Queries, findFile(f.Folder, "queries", "topics"))
	splits := filepath.Join(f.Folder, "qrels")
	if f.Judgments = cmp.Or(f.Judgments, findFile(splits, cmp.Or(f.Split, "test"))); f.Judgments != "" {
		return f, nil
	}
	if entries, _ := os.ReadDir(splits); len(entries) > 0 || f.Split != "" { // a missing folder has no entries
		return f, fmt.Errorf("%s has no file for the split %q: choose one with --split", splits, cmp.Or(f.Split, "test"))
	}
	f.Judgments = findFile(f.Folder, "qrels", "judgments")
	return f, nil
}

// findFile returns the first file in folder whose name, without its extensions, is one of stems.
func findFile(folder string, stems ...string) string {
	entries, _ := os.ReadDir(folder) // a missing folder holds no file
	for _, stem := range stems {
		for _, extension := range []string{".jsonl", ".ndjson", ".json", ".tsv", ".csv", ".txt", ".xml", ""} {
			for _, entry := range entries {
				if name := strings.TrimSuffix(strings.ToLower(entry.Name()), ".gz"); !entry.IsDir() && name == strings.ToLower(stem)+extension {
					return filepath.Join(folder, entry.Name())
				}
			}
		}
	}
	return ""
}

// ReadQueries reads a collection but for its documents.
func ReadQueries(f Files) (*Collection, error) {
	f, err := f.Locate()
	if err != nil {
		return nil, err
	}
	if f.Queries == "" {
		return nil, errors.New("no queries: give a folder that holds queries.jsonl, or --queries FILE")
	}
	queries, err := corpus.Queries(f.Queries)
	if err != nil {
		return nil, err
	}
	for i := range queries {
		queries[i].Text = composed(queries[i].Text)
	}
	name, _ := filepath.Abs(cmp.Or(f.Folder, f.Corpus, f.Queries)) // only a label
	c := &Collection{Name: filepath.Base(name), Queries: queries}
	if f.Judgments == "" {
		return c, nil
	}
	if c.Judgments, err = corpus.ReadJudgments(f.Judgments); err != nil {
		return nil, err
	}
	c.Queries = slices.DeleteFunc(slices.Clone(queries), func(q corpus.Query) bool { return c.Judgments[q.ID] == nil })
	if len(c.Queries) == 0 {
		return nil, fmt.Errorf("no query is judged: %s has ids such as %q, and %s such as %q",
			f.Queries, queries[0].ID, f.Judgments, slices.Min(slices.Collect(maps.Keys(c.Judgments))))
	}
	if absent := len(c.Judgments) - len(c.Queries); absent > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("%d judged queries are not in %s and are left out", absent, filepath.Base(f.Queries)))
	}
	return c, nil
}

// Read reads a whole collection.
func Read(f Files) (*Collection, error) {
	f, err := f.Locate()
	if err != nil {
		return nil, err
	}
	if f.Corpus == "" {
		return nil, errors.New("no documents: give a folder that holds corpus.jsonl, or --corpus FILE, or --index NAME")
	}
	c, err := ReadQueries(f)
	if err != nil {
		return nil, err
	}
	if c.Source = f.Corpus; len(f.From) > 1 {
		c.Fields = make([][]string, len(f.From))
	}
	lines := map[string]int{}
	for record, err := range corpus.Records(f.Corpus) {
		if err != nil {
			return nil, err
		}
		id, text, err := f.describe(record)
		if err != nil {
			return nil, fmt.Errorf("%s, %w", f.Corpus, err)
		}
		if line := lines[id]; line > 0 && f.IDField == "" {
			return nil, fmt.Errorf("%s: lines %d and %d both have the id %q: for chunks of one document, name the field "+
				"that holds its id with --id-field", f.Corpus, line, record.Line, id)
		}
		lines[id] = record.Line
		c.IDs, c.Texts = append(c.IDs, id), append(c.Texts, text)
		for i := range c.Fields {
			text, _ := mappings.SourceText(record.Source, f.From[i:i+1]) // describe has read the record
			c.Fields[i] = append(c.Fields[i], composed(text))
		}
	}
	hasText := func(texts []string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return text != "" })
	}
	for i, texts := range c.Fields {
		if !hasText(texts) {
			return nil, fmt.Errorf("--from names %q, in which no document of %s has text", f.From[i], f.Corpus)
		}
	}
	if !hasText(c.Texts) {
		return nil, fmt.Errorf("%s holds no documents with text", f.Corpus)
	}
	return c, c.checkJudged(f, lines)
}

// Text returns the text of a record of the corpus.
func (f Files) Text(record corpus.Record) (string, error) {
	if len(f.From) == 0 {
		text, err := record.Text()
		if err != nil {
			return "", fmt.Errorf("%w: name its fields with --from", err)
		}
		return composed(text), nil
	}
	text, err := mappings.SourceText(record.Source, f.From)
	if err != nil {
		return "", fmt.Errorf("line %d: %w", record.Line, err)
	}
	return composed(text), nil
}

// composed spells each accented letter as one character, so that files saved on different systems match.
func composed(text string) string { return norm.NFC.String(text) }

func (f Files) describe(record corpus.Record) (id, text string, err error) {
	if text, err = f.Text(record); err != nil {
		return "", "", err
	}
	if f.IDField == "" || f.IDField == "_id" {
		return record.Name(), text, nil
	}
	if id, err = judgedID(record.Source, f.IDField); err != nil {
		return "", "", fmt.Errorf("line %d: %w", record.Line, err)
	}
	return id, text, nil
}

// judgedID returns the id that judgments know a chunk's document by.
func judgedID(source []byte, field string) (string, error) {
	id, err := mappings.SourceText(source, []string{field})
	if err == nil && id == "" {
		err = fmt.Errorf("the document has no value in %q, which --id-field names", field)
	}
	return id, err
}

// checkJudged refuses judgments about other documents than these, which would score 0 and look like a result.
func (c *Collection) checkJudged(f Files, lines map[string]int) error {
	var absent []string
	relevant := 0
	for _, query := range c.Queries {
		for id, grade := range c.Judgments[query.ID] {
			if grade <= 0 {
				continue
			}
			if relevant++; lines[id] == 0 {
				absent = append(absent, id)
			}
		}
	}
	switch {
	case len(absent) == 0:
	case len(absent) == relevant:
		return fmt.Errorf("no relevant document is in the corpus: %s has ids such as %q, and %s such as %q (--id-field names another field)",
			f.Judgments, slices.Min(absent), f.Corpus, c.IDs[0])
	default:
		c.Notes = append(c.Notes, fmt.Sprintf("%d of %d relevant documents, such as %q, are not in the corpus and count as missed",
			len(absent), relevant, slices.Min(absent)))
	}
	return nil
}
