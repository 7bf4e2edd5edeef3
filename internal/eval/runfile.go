package eval

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"spladecar/internal/corpus"
)

// A runFile takes one method's rankings in TREC's form: query, Q0, document, rank, score, method.
type runFile struct {
	file   *os.File
	out    *bufio.Writer
	method string
}

func createRunFile(folder, method string) (*runFile, error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(folder, method+".run"))
	if err != nil {
		return nil, err
	}
	return &runFile{file: file, out: bufio.NewWriter(file), method: method}, nil
}

// write takes the rankings of the leading queries.
func (f *runFile) write(queries []corpus.Query, rankings [][]Hit) error {
	for i, hits := range rankings {
		for rank, hit := range hits {
			if strings.ContainsFunc(queries[i].ID+hit.ID, unicode.IsSpace) {
				return fmt.Errorf("a TREC run file cannot hold ids with white space: query %q, document %q", queries[i].ID, hit.ID)
			}
			if _, err := fmt.Fprintln(f.out, queries[i].ID, "Q0", hit.ID, rank+1, hit.Score, f.method); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *runFile) close() error { return errors.Join(f.out.Flush(), f.file.Close()) }
