package analysis

import (
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/words"
)

// splitStandard follows Lucene's StandardTokenizer: the word boundaries of Unicode Standard Annex 29,
// keeping the segments that hold a letter, a digit or an emoji.
func splitStandard(text string, yield func(string) bool) {
	for text != "" {
		if c := text[0]; c < utf8.RuneSelf && !mayStartWord(c) {
			text = text[1:]
			continue
		}
		segment := plainWord(text)
		if segment == "" {
			segment = firstSegment(window(text))
			if !isWord(segment) {
				_, size := utf8.DecodeRuneInString(text)
				text = text[size:]
				continue
			}
		}
		if !yield(segment) {
			return
		}
		text = text[len(segment):]
	}
}

func isAlphanumeric(c byte) bool { return c|0x20-'a' < 26 || c-'0' < 10 }

// mayStartWord is true for the ASCII characters that can open a word; # and * open keycap emoji.
func mayStartWord(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '#' || c == '*' }

// plainWord returns the leading ASCII letters and digits if no rule could join them to what follows, else "".
// Most words are of this kind and so skip the segmenter.
func plainWord(text string) string {
	end := 0
	for end < len(text) && end < maxWordUnits && isAlphanumeric(text[end]) {
		end++
	}
	if end == len(text) {
		return text
	}
	switch c := text[end]; c {
	case '.', ',', ';', ':', '\'':
		if end+1 < len(text) && text[end+1] != ' ' {
			return ""
		}
	default:
		if c == '_' || c >= utf8.RuneSelf {
			return ""
		}
	}
	return text[:end]
}

// window returns as much of text as Lucene's scanner holds at once, which is what cuts a long word.
// It also stops at a space, where no word goes on, and at a lone cedilla, which is a letter only to a newer Unicode.
func window(text string) string {
	units := 0
	for i, r := range text {
		if units += utf16.RuneLen(r); units > maxWordUnits || r == ' ' || r == '¸' {
			return text[:i]
		}
	}
	return text
}

// firstSegment departs from the annex as Lucene does: scripts written without spaces are kept in runs.
func firstSegment(text string) string {
	if r, _ := utf8.DecodeRuneInString(text); !isUnspaced(r) {
		return words.FromString(text).First()
	}
	if end := strings.IndexFunc(text, func(r rune) bool { return !isUnspaced(r) && !joins("!", r) }); end >= 0 {
		return text[:end]
	}
	return text
}

// isUnspaced is true for the letters and marks of South-East Asian scripts (line-breaking class SA).
func isUnspaced(r rune) bool {
	return r >= 0x0e00 && unicode.In(r, unicode.L, unicode.M) && unicode.In(r,
		unicode.Thai, unicode.Lao, unicode.Myanmar, unicode.Khmer,
		unicode.Tai_Le, unicode.New_Tai_Lue, unicode.Tai_Tham, unicode.Tai_Viet, unicode.Ahom)
}

func isWord(segment string) bool {
	body := segment
	if r, _ := utf8.DecodeRuneInString(segment); isConnector(r) {
		body = strings.TrimLeftFunc(segment, func(r rune) bool { return isConnector(r) || joins("!", r) })
	}
	r, size := utf8.DecodeRuneInString(body)
	switch {
	case body == "":
		return false
	case r == '#' || r == '*':
		return strings.ContainsRune(body, '\u20e3')
	case r < utf8.RuneSelf:
		return isAlphanumeric(byte(r))
	case unicode.In(r, unicode.Han, unicode.Hiragana), isUnspaced(r), isSkinTone(r):
		return true
	case unicode.Is(unicode.Regional_Indicator, r):
		return len(body) > size
	case joins("!", r): // a mark with nothing to attach to
		return false
	}
	return joins("a", r) || joins("ア", r) || joins("!\u200d", r) // a letter or digit, katakana, a pictograph
}

// isConnector is true for the underscore and its kind, which join words and are none alone.
func isConnector(r rune) bool { return unicode.Is(unicode.Pc, r) || r == '\u202f' }

func isSkinTone(r rune) bool { return r >= 0x1f3fb && r <= 0x1f3ff }

// joins reports whether r continues a segment that begins with prefix.
// It is how we read a character's class from the segmenter, which does not export its tables.
func joins(prefix string, r rune) bool {
	text := prefix + string(r)
	return len(words.FromString(text).First()) == len(text)
}
