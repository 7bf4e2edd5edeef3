package analysis

import (
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// maxWordUnits is where Lucene's tokenizers cut a long word, in UTF-16 code units.
const maxWordUnits = 255

// splitRuns returns a splitter that yields each run of characters for which keep is true (Lucene's CharTokenizer).
func splitRuns(keep func(rune) bool) func(string, func(string) bool) {
	return func(text string, yield func(string) bool) {
		start, units := 0, 0
		for end := 0; end < len(text); {
			r, size := utf8.DecodeRuneInString(text[end:])
			if keep(r) {
				end += size
				if units += utf16.RuneLen(r); units < maxWordUnits {
					continue
				}
				size = 0
			}
			if end > start && !yield(text[start:end]) {
				return
			}
			end += size
			start, units = end, 0
		}
		if start < len(text) {
			yield(text[start:])
		}
	}
}

// isJavaSpace is Java's Character.isWhitespace, which leaves out the no-break spaces and takes in four separators.
func isJavaSpace(r rune) bool {
	switch r {
	case '\u0085', '\u00a0', '\u2007', '\u202f':
		return false
	case '\x1c', '\x1d', '\x1e', '\x1f':
		return true
	}
	return unicode.IsSpace(r)
}
