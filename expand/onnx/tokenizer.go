package onnx

import (
	"fmt"
	"iter"
	"runtime"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/daulet/tokenizers"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
)

const (
	// longestPiece bounds what the library is given at once, which keeps its time linear and its memory small.
	longestPiece = 16 << 10
	// Words up to longestKnown bytes are remembered, mostKnown of them at a time.
	longestKnown = 40
	mostKnown    = 1 << 16
	// A word with more digits than a year is an id or an amount. Those would fill the table and push real words out.
	mostDigits = 4
)

// A tokenizer gives the library a text word by word and remembers the answers. Most words recur, and looking one up
// is fifty times as fast as tokenizing it.
type tokenizer struct {
	library *tokenizers.Tokenizer
	kind    string
	byWord  bool

	mu    sync.RWMutex
	known map[string][]int32
}

func newTokenizer(file *checkpoint.Tokenizer) (*tokenizer, error) {
	library, err := tokenizers.FromBytes(file.JSON)
	if err != nil {
		return nil, fmt.Errorf("tokenizer.json is not valid: %w", oneLine(err))
	}
	t := &tokenizer{library: library, kind: file.Kind, byWord: file.WordsStandAlone, known: map[string][]int32{}}
	// Freed once unreachable, not on Close, since a caller may still be tokenizing then.
	runtime.AddCleanup(t, func(library *tokenizers.Tokenizer) { _ = library.Close() }, library)
	return t, nil
}

func (t *tokenizer) Tokenize(text string, limit int) []int32 {
	ids := make([]int32, 0, min(len(text)/4+4, limit))
	for _, piece := range t.pieces(text) {
		if ids = append(ids, t.lookUp(piece)...); len(ids) > limit {
			break
		}
	}
	return ids
}

func (t *tokenizer) lookUp(piece string) []int32 {
	t.mu.RLock()
	ids, ok := t.known[piece]
	t.mu.RUnlock()
	if ok {
		return ids
	}
	encoded := t.encode(piece).IDs
	ids = make([]int32, len(encoded))
	for i, id := range encoded {
		ids[i] = int32(id)
	}
	if likelyToRecur(piece) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.known) >= mostKnown {
			clear(t.known)
		}
		t.known[strings.Clone(piece)] = ids
	}
	return ids
}

func likelyToRecur(word string) bool {
	if len(word) > longestKnown {
		return false
	}
	digits := 0
	for _, c := range []byte(word) {
		if '0' <= c && c <= '9' {
			digits++
		}
	}
	return digits <= mostDigits
}

func (t *tokenizer) Spans(text string) []expand.Span {
	var spans []expand.Span
	for start, piece := range t.pieces(text) {
		encoded := t.encode(piece, tokenizers.WithReturnOffsets())
		for i, id := range encoded.IDs {
			from, to := int(encoded.Offsets[i][0]), int(encoded.Offsets[i][1])
			from = to - len(strings.TrimLeft(piece[from:to], " ")) // some tokenizers count the space before a word
			spans = append(spans, expand.Span{ID: int32(id), Start: start + from, End: start + to})
		}
	}
	return spans
}

func (t *tokenizer) encode(piece string, options ...tokenizers.EncodeOption) tokenizers.Encoding {
	defer runtime.KeepAlive(t)
	return t.library.EncodeWithOptions(asCString(piece), false, options...)
}

// asCString puts another control character in place of each NUL, which would end the text, and of each byte that is
// not UTF-8. BERT's tokenizers drop all of these alike, and offsets stay as they were.
func asCString(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text
	}
	clean := []byte(text)
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			clean[i] = 1
		}
	}
	return string(clean)
}

// pieces cuts a text where that cannot change its tokens, and yields each piece with its offset.
func (t *tokenizer) pieces(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for start := 0; start < len(text); {
			end := start + pieceLength(text[start:], t.byWord)
			if !yield(start, text[start:end]) {
				return
			}
			start = end
		}
	}
}

// pieceLength ends a piece before a space that follows a visible character. The space goes with the next word,
// where byte-level and SentencePiece tokenizers expect it.
func pieceLength(text string, byWord bool) int {
	for i := 1; byWord && i < min(len(text), longestPiece); i++ {
		if text[i] == ' ' && endsVisibly(text[:i]) {
			return i
		}
	}
	if len(text) <= longestPiece {
		return len(text)
	}
	// No such place in so long a stretch: a break at other white space or punctuation is as good for most tokenizers.
	end := longestPiece
	for back := 1; back < utf8.UTFMax && !utf8.RuneStart(text[end]); back++ {
		end--
	}
	for _, breaks := range []func(rune) bool{unicode.IsSpace, unicode.IsPunct} {
		if i := strings.LastIndexFunc(text[end/2:end], breaks); i >= 0 {
			return end/2 + i
		}
	}
	return end
}

func endsVisibly(text string) bool {
	if last := text[len(text)-1]; last < utf8.RuneSelf {
		return last > ' ' && last <= '~'
	}
	r, _ := utf8.DecodeLastRuneInString(text)
	return r != utf8.RuneError && unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark, unicode.Punct)
}

func (t *tokenizer) Word(token string) (word string, begins bool) {
	switch t.kind {
	case checkpoint.WordPiece:
		word, continues := strings.CutPrefix(token, "##")
		return word, !continues
	case checkpoint.BPE:
		word, begins = strings.CutPrefix(fromByteLevel(token), " ")
		return strings.ToValidUTF8(word, "\uFFFD"), begins
	}
	return strings.CutPrefix(token, "▁")
}

// hiddenBytes are those that a byte-level vocabulary spells as the characters from U+0100 on, in this order.
var hiddenBytes = func() (hidden []byte) {
	for b := range 256 {
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			hidden = append(hidden, byte(b))
		}
	}
	return hidden
}()

func fromByteLevel(token string) string {
	var text []byte
	for _, r := range token {
		switch {
		case r < 0x100:
			text = append(text, byte(r))
		case int(r-0x100) < len(hiddenBytes):
			text = append(text, hiddenBytes[r-0x100])
		default:
			text = utf8.AppendRune(text, r)
		}
	}
	return string(text)
}
