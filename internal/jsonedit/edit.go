// Package jsonedit changes JSON by byte offset, so that all it does not touch stays exactly as it was written.
package jsonedit

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// An Edit replaces the bytes from Start up to End with Text.
type Edit struct {
	Start, End int
	Text       []byte
}

// Apply returns data with the edits made. They must not overlap. With no edits it returns data itself.
func Apply(data []byte, edits []Edit) []byte {
	if len(edits) == 0 {
		return data
	}
	return bytes.Join(Parts(data, edits), nil)
}

// Parts returns what Apply does, in pieces that point into data and the edits.
func Parts(data []byte, edits []Edit) [][]byte {
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	parts, done := make([][]byte, 0, 2*len(edits)+1), 0
	for _, e := range edits {
		parts, done = append(parts, data[done:e.Start], e.Text), e.End
	}
	return append(parts, data[done:])
}

// Shift moves edits that were made for a part of some data, which starts at offset, to the whole.
func Shift(edits []Edit, offset int) []Edit {
	for i := range edits {
		edits[i].Start += offset
		edits[i].End += offset
	}
	return edits
}

// Plain returns data with its comments turned into spaces, so that offsets stay the same.
// The engines accept comments in a document and return them in replies. Without any, it returns data itself.
func Plain(data []byte) []byte {
	if !bytes.Contains(data, []byte("/*")) && !bytes.Contains(data, []byte("//")) {
		return data
	}
	plain, copied := data, false
	for start, end := range comments(data) {
		if !copied {
			plain, copied = bytes.Clone(data), true
		}
		for i := start; i < end; i++ {
			plain[i] = ' '
		}
	}
	return plain
}

// comments yields where each comment starts and ends, up to one that never closes.
func comments(data []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for i := 0; i < len(data); i++ {
			if data[i] == '"' {
				i = stringEnd(data, i)
			} else if n := commentLength(data[i:]); n < 0 || n > 0 && !yield(i, i+n) {
				return
			} else if n > 0 {
				i += n - 1
			}
		}
	}
}

// stringEnd returns the offset of the quote that closes the string opening at start.
func stringEnd(data []byte, start int) int {
	i := start + 1
	for ; i < len(data) && data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i
}

// commentLength returns the length of the comment that opens data: 0 for none, -1 for one that never closes.
func commentLength(data []byte) int {
	if len(data) < 2 || data[0] != '/' {
		return 0
	}
	switch data[1] {
	case '*':
		if end := bytes.Index(data[2:], []byte("*/")); end >= 0 {
			return end + 4
		}
		return -1
	case '/':
		if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
			return end
		}
		return len(data)
	}
	return 0
}

// OneLine returns a valid document on one line, as a bulk request needs it. Line breaks become spaces, and a comment
// that a line break ended gets an end of its own.
func OneLine(data []byte) []byte {
	if !bytes.ContainsAny(data, "\r\n") {
		return data
	}
	var edits []Edit
	for start, end := range comments(data) {
		if text, toLineEnd := bytes.CutPrefix(data[start:end], []byte("//")); toLineEnd {
			edits = append(edits, Edit{start, end, slices.Concat([]byte("/*"), bytes.ReplaceAll(text, []byte("*/"), []byte("* /")), []byte(" */"))})
		}
	}
	line := bytes.Clone(Apply(data, edits))
	for i, c := range line {
		if c == '\r' || c == '\n' {
			line[i] = ' '
		}
	}
	return line
}
