package analysis_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"spladecar/compare/analysis"
	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
)

// differing returns a line for each text of which the engine makes other terms than a does.
func differing(t *testing.T, e *testenv.Engine, a *analysis.Analyzer, texts []string) []string {
	t.Helper()
	var found []string
	for len(texts) > 0 {
		// One call takes many texts, and 10,000 tokens at most. Offsets run on, with a gap of one between texts.
		var ends []int
		for end := 0; len(ends) < len(texts) && end < 8000; {
			end += len(utf16.Encode([]rune(texts[len(ends)]))) + 1
			ends = append(ends, end)
		}
		var reply struct {
			Tokens []struct {
				Term  string `json:"token"`
				Start int    `json:"start_offset"`
			} `json:"tokens"`
		}
		e.JSON(t, "POST", "/_analyze", map[string]any{"analyzer": a.Name(), "text": texts[:len(ends)]}, &reply)
		want := make([][]string, len(ends))
		for _, token := range reply.Tokens {
			i, _ := slices.BinarySearch(ends, token.Start+1)
			want[i] = append(want[i], token.Term)
		}
		for i, text := range texts[:len(ends)] {
			if got := a.Terms(text); !slices.Equal(got, want[i]) {
				found = append(found, fmt.Sprintf("%+.80q gives %+.40q, and on the engine %+.40q", text, got, want[i]))
			}
		}
		texts = texts[len(ends):]
	}
	return found
}

func vocabulary(t *testing.T, collection string) []string {
	words := map[string]bool{}
	for record, err := range corpus.Records(filepath.Join(testenv.Data(t, collection), "corpus.jsonl.gz")) {
		if err != nil {
			t.Fatal(err)
		}
		text, _ := record.Text()
		for word := range strings.FieldsSeq(text) {
			words[word] = true
		}
	}
	return slices.Sorted(maps.Keys(words))
}

// randomTexts joins pieces at random, which finds the rules that depend on neighbours.
func randomTexts(count, longest int, pieces ...string) []string {
	random := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, count)
	for i := range texts {
		for range 1 + random.IntN(longest) {
			texts[i] += pieces[random.IntN(len(pieces))]
		}
	}
	return texts
}

func awkwardTexts() []string {
	texts := []string{
		"", "ＦＵＬＬ＇s İstanbul ΣΊΣΥΦΟΣ Привет, мир", "שלום צה\"ל مرحبا ١٢٣ नमस्ते", "東京タワーへ行く 한국어 ภาษาไทย",
		"👍🏽 👨‍👩‍👧 🇪🇸 1️⃣ #️⃣ ™ ❤️ ½ ²", "e\u0301 \u0301 a\u200db a\ufeffb", strings.Repeat("𝐚", 300),
	}
	for _, n := range []int{254, 255, 256, 600} {
		long := strings.Repeat("a", n)
		texts = append(texts, long, long+".b c", "é"+long, strings.Repeat("_", n)+"a", strings.Repeat("1,", n))
	}
	for r := rune(1); r <= 0x2027; r++ {
		if r < 0x250 || r >= 0x2010 { // parity relies on these without asking the engine
			texts = append(texts, strings.ReplaceAll("? a?b 1?2 ??s A? ?1 a.?", "?", string(r)))
		}
	}
	return append(texts, randomTexts(5000, 8, strings.Split("a|B|s|1|_|.|,|;|:|'|’|\"|-| |\n|é|·|\u00ad|\u00a0|#|*|©|ª", "|")...)...)
}

func suffixes() []string {
	return randomTexts(10000, 4, strings.Fields(`a e i o y s b l t z w c é ed eed ing ies sses ational tional enci anci izer bli
		alli entli eli ousli ization ation ator alism iveness fulness ousness aliti iviti biliti logi icate ative alize iciti ical ful ness
		al ance ence er ic able ible ant ement ment ent ion ou ism ate iti ous ive ize ll at bl iz es eses ces os as`)...)
}

func TestTermsEqualTheEngines(t *testing.T) {
	stemmed := map[string][]string{"english": append(suffixes(), vocabulary(t, "scifact")...), "spanish": append(suffixes(), vocabulary(t, "xquad-es")...)}
	for _, e := range testenv.Engines(t) {
		for _, name := range []string{"standard", "simple", "whitespace", "keyword", "english", "spanish"} {
			if !e.Analyzers && stemmed[name] != nil {
				continue
			}
			texts := append(awkwardTexts(), stemmed[name]...)
			a, err := analysis.Named(name)
			if err != nil {
				t.Fatal(err)
			}
			if found := differing(t, e, a, texts); len(found) > 0 {
				t.Errorf("%s, %s: %d of %d texts differ:\n%s", e.Name, name, len(found), len(texts), strings.Join(found[:min(len(found), 20)], "\n"))
			}
		}
	}
}

func TestUnknownNameListsTheKnownOnes(t *testing.T) {
	if _, err := analysis.Named("french"); err == nil || !strings.Contains(err.Error(), "standard, english") {
		t.Errorf("error = %v", err)
	}
}
