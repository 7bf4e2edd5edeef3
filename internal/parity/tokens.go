package parity

import (
	"context"
	"maps"
	"slices"
	"strings"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
)

// verifiedTexts is the number of texts in each field whose native tokens are always held against the engine's.
const verifiedTexts = 50

// isSettled is true for Latin letters and common punctuation, which every engine release splits as we do.
// Other characters depend on the Unicode version of the engine's Lucene and Java.
func isSettled(r rune) bool { return r < 0x250 || r >= 0x2010 && r <= 0x2027 }

// analyzeQuery returns the tokens of a query's text, natively where that is certain to be right.
func (r *run) analyzeQuery(ctx context.Context, a schema.Analyzer, text string) ([]snapshot.Token, error) {
	certain := !r.engineTokens && !strings.ContainsFunc(text, func(r rune) bool { return !isSettled(r) })
	if a.Native == nil || !certain && a.Native != analysis.Keyword {
		return r.snap.Analyze(ctx, a.Name, text)
	}
	var tokens []snapshot.Token
	for position, term := range a.Native.Terms(text) {
		tokens = append(tokens, snapshot.Token{Term: term, Position: position})
	}
	return tokens, nil
}

func countTokens(tokens []snapshot.Token) []compare.TermFreq {
	terms := make([]string, len(tokens))
	for i, token := range tokens {
		terms[i] = token.Term
	}
	return compare.Count(terms)
}

// A tokenizer puts one field's texts into the reference's index. It analyses them natively, and asks the engine
// about the first few and the first with each unsettled character. Where they disagree, the engine's tokens hold.
type tokenizer struct {
	field  *schema.Field
	snap   *snapshot.Snapshot
	native *analysis.Analyzer // nil if all tokens come from the engine
	// agreed tells, of each unsettled character seen, whether the text that it came in was analysed alike.
	agreed             map[rune]bool
	verified, replaced int
}

func (r *run) newTokenizer(field *schema.Field) *tokenizer {
	t := &tokenizer{field: field, snap: r.snap, native: field.Analyzer.Native, agreed: map[rune]bool{}}
	if r.engineTokens && t.native != analysis.Keyword {
		t.native = nil
	}
	return t
}

// index adds one document for each list of values.
func (t *tokenizer) index(ctx context.Context, ix *compare.Index, values [][]string) error {
	tokens, err := t.engineTokens(ctx, values)
	if err != nil {
		return err
	}
	for i, texts := range values {
		if own, fromEngine := tokens[i]; fromEngine {
			t.add(ix, countTokens(own), t.length(own))
		} else if t.field.Freqs || len(texts) == 0 {
			ix.Add(texts...)
		} else {
			t.add(ix, t.nativeTerms(texts), 0)
		}
	}
	return nil
}

func (t *tokenizer) add(ix *compare.Index, terms []compare.TermFreq, length int32) {
	if !t.field.Freqs { // then Lucene counts distinct terms
		for i := range terms {
			terms[i].Freq = 1
		}
		length = int32(len(terms))
	}
	ix.AddTerms(terms, length)
}

func (t *tokenizer) length(tokens []snapshot.Token) int32 {
	if !t.field.DiscountOverlaps {
		return int32(len(tokens))
	}
	positions := make([]int, len(tokens))
	for i, token := range tokens {
		positions[i] = token.Position
	}
	slices.Sort(positions)
	return int32(len(slices.Compact(positions)))
}

func (t *tokenizer) nativeTerms(texts []string) []compare.TermFreq {
	var terms []string
	for _, text := range texts {
		terms = append(terms, t.native.Terms(text)...)
	}
	return compare.Count(terms)
}

// engineTokens returns the engine's tokens for those lists of values, by number, that needed asking about.
func (t *tokenizer) engineTokens(ctx context.Context, values [][]string) (map[int][]snapshot.Token, error) {
	tokens := map[int][]snapshot.Token{}
	switch t.native {
	case analysis.Keyword:
		return tokens, nil
	case nil:
		return tokens, t.ask(ctx, values, tokens, func(int) bool { return true })
	}
	unsettled, firstSeen, planned := make([][]rune, len(values)), map[int][]rune{}, t.verified
	err := t.ask(ctx, values, tokens, func(i int) bool {
		unsettled[i] = unsettledRunes(values[i])
		for _, r := range unsettled[i] {
			if _, seen := t.agreed[r]; !seen {
				t.agreed[r], firstSeen[i] = true, append(firstSeen[i], r)
			}
		}
		planned++
		return planned <= verifiedTexts || firstSeen[i] != nil
	})
	if err != nil {
		return nil, err
	}
	for i, runes := range firstSeen {
		if !t.agrees(values[i], tokens[i]) {
			for _, r := range runes {
				t.agreed[r] = false
			}
		}
	}
	err = t.ask(ctx, values, tokens, func(i int) bool {
		return slices.ContainsFunc(unsettled[i], func(r rune) bool { return !t.agreed[r] })
	})
	for i, own := range tokens {
		if t.verified++; !t.agrees(values[i], own) {
			t.replaced++
		}
	}
	return tokens, err
}

// ask fills tokens for the wanted lists that hold a value and are not there yet.
func (t *tokenizer) ask(ctx context.Context, values [][]string, tokens map[int][]snapshot.Token, wanted func(i int) bool) error {
	var numbers []int
	var asked [][]string
	for i, texts := range values {
		if _, known := tokens[i]; !known && len(texts) > 0 && wanted(i) {
			numbers, asked = append(numbers, i), append(asked, texts)
		}
	}
	answers, err := t.snap.Tokens(ctx, t.field, asked)
	for i, answer := range answers {
		tokens[numbers[i]] = answer
	}
	return err
}

func (t *tokenizer) agrees(texts []string, tokens []snapshot.Token) bool {
	asMap := func(terms []compare.TermFreq) map[string]int32 {
		counts := make(map[string]int32, len(terms))
		for _, term := range terms {
			counts[term.Text] = term.Freq
		}
		return counts
	}
	return maps.Equal(asMap(t.nativeTerms(texts)), asMap(countTokens(tokens)))
}

func unsettledRunes(texts []string) []rune {
	var runes []rune
	for _, text := range texts {
		for _, r := range text {
			if !isSettled(r) {
				runes = append(runes, r)
			}
		}
	}
	return runes
}

func (t *tokenizer) summary() report.Field {
	f := report.Field{Name: t.field.Path, Analyzer: t.field.Analyzer.Name, Tokens: report.FromEngine, Verified: t.verified, Replaced: t.replaced}
	if built := t.field.Analyzer.Native; built != nil {
		f.Analyzer = built.Name()
	}
	if t.native != nil {
		f.Tokens = report.Native
	}
	return f
}
