// Package corpus reads users' files: documents, queries and relevance judgments.
//
// Every reader streams, takes "-" for standard input, unpacks gzip, and names the file and line in its errors.
package corpus

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxRecordBytes is the size of the largest record. It is the engines' default limit on a whole request.
const MaxRecordBytes = 100 << 20

const bufferBytes = 64 << 10

var (
	errTooLarge = fmt.Errorf("the record is larger than %d MB", MaxRecordBytes>>20)
	errNotUTF8  = errors.New("the text is not UTF-8: save the file as UTF-8")
)

// A file is an open text file that knows where it is being read.
type file struct {
	*bufio.Reader
	name string
	// extension is in lower case, without ".gz".
	extension string
	source    io.Closer
	// line is the number of the line that readLine returned last, and lineEnd is what ended it.
	line    int
	lineEnd string
}

func open(path string) (*file, error) {
	name, source := "standard input", io.NopCloser(os.Stdin)
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		name, source = path, opened
	}
	unpacked, err := unpack(bufio.NewReaderSize(source, bufferBytes))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), source.Close())
	}
	text := transform.NewReader(unpacked, unicode.BOMOverride(transform.Nop))
	return &file{
		Reader:    bufio.NewReaderSize(text, bufferBytes),
		name:      name,
		extension: filepath.Ext(strings.TrimSuffix(strings.ToLower(path), ".gz")),
		source:    source,
	}, nil
}

func unpack(r *bufio.Reader) (io.Reader, error) {
	magic, err := r.Peek(4)
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case string(magic) == "PK\x03\x04":
		return nil, errors.New("this is a zip archive or a workbook: unpack it, or save it as CSV")
	}
	return r, nil
}

func (f *file) close() { _ = f.source.Close() } // nothing was written, so nothing can be lost

// errorAt puts the file's name and a line number before err.
func (f *file) errorAt(line int, err error) error {
	return fmt.Errorf("%s, line %d: %w", f.name, line, err)
}

// firstByte returns the first byte that is not white space, or 0, and consumes nothing.
func (f *file) firstByte() byte {
	for n := 1; ; n++ {
		start, err := f.Peek(n)
		if err != nil {
			return 0
		}
		if b := start[n-1]; !strings.ContainsRune(jsonSpace, rune(b)) {
			return b
		}
	}
}

// readLine returns the next line without its end (LF, CR LF or CR), or io.EOF.
func (f *file) readLine() (string, error) {
	var line strings.Builder
	f.line++
	for {
		chunk, err := f.Peek(max(1, f.Buffered()))
		if err == io.EOF && line.Len() == 0 {
			return "", err
		}
		if err != nil && err != io.EOF {
			return "", f.errorAt(f.line, err)
		}
		end := bytes.IndexAny(chunk, "\r\n")
		if end < 0 {
			end = len(chunk)
		}
		line.Write(chunk[:end])
		_, _ = f.Discard(end) // the bytes are buffered
		if line.Len() > MaxRecordBytes {
			return "", f.errorAt(f.line, errTooLarge)
		}
		if end < len(chunk) || err == io.EOF {
			break
		}
	}
	f.lineEnd = f.take("\r") + f.take("\n")
	if !utf8.ValidString(line.String()) {
		return "", f.errorAt(f.line, errNotUTF8)
	}
	return line.String(), nil
}

// take consumes and returns s if it comes next.
func (f *file) take(s string) string {
	if next, _ := f.Peek(len(s)); string(next) != s {
		return ""
	}
	_, _ = f.Discard(len(s))
	return s
}

// readText returns the next line that is not blank, or io.EOF.
func (f *file) readText() (string, error) {
	for {
		line, err := f.readLine()
		if strings.HasPrefix(line, "```") {
			return "", f.errorAt(f.line, errors.New("this is a Markdown code fence: remove it"))
		}
		if err != nil || strings.TrimSpace(line) != "" {
			return line, err
		}
	}
}

// Lines calls use with each line of a text file that is not blank, trimmed.
func Lines(path string, use func(line string) error) error {
	f, err := open(path)
	if err != nil {
		return err
	}
	defer f.close()
	for {
		line, err := f.readText()
		if err != nil {
			return unlessEOF(err)
		}
		if err := use(strings.TrimSpace(line)); err != nil {
			return f.errorAt(f.line, err)
		}
	}
}

// ReadAll returns the whole of a small text file.
func ReadAll(path string) ([]byte, error) {
	f, err := open(path)
	if err != nil {
		return nil, err
	}
	defer f.close()
	return f.readAll()
}

func (f *file) readAll() ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(f, MaxRecordBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", f.name, err)
	case len(text) > MaxRecordBytes:
		return nil, fmt.Errorf("%s is larger than %d MB", f.name, MaxRecordBytes>>20)
	case !utf8.Valid(text):
		return nil, fmt.Errorf("%s: %w", f.name, errNotUTF8)
	}
	return text, nil
}

func unlessEOF(err error) error {
	if err == io.EOF {
		return nil
	}
	return err
}
