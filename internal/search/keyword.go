package search

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"spladecar/compare/analysis"
	"spladecar/internal/query"
)

// markRatio is the share of the heaviest term's weight that an added word needs to be highlighted.
const markRatio = 0.2

// minPieceBytes keeps pieces that are words only by chance, such as "in" and "my", from being highlighted.
const minPieceBytes = 4

// textFields are the fields of a keyword search, by the path of their nested object ("" for none).
type textFields map[string][]string

// textFields returns the clause's own fields, else those that index the source text, else all that hold text.
func (b builder) textFields(ctx context.Context) (textFields, error) {
	if len(b.clause.fields) > 0 {
		return textFields{"": b.clause.fields}, nil
	}
	var from []string
	if b.target.field != nil {
		from = b.target.field.From
	}
	all, err := b.job.mappingsOf(ctx, b.target.indices)
	if err != nil {
		return nil, err
	}
	fields := textFields{}
	for _, mapping := range all {
		for _, field := range mapping.TextFields(from...) {
			fields[field.Nested] = append(fields[field.Nested], field.Path)
		}
	}
	for path, names := range fields {
		slices.Sort(names)
		fields[path] = slices.Compact(names)
	}
	if len(fields) == 0 && from != nil {
		fields[""] = from // keyword fields, which match as a whole
	}
	return fields, nil
}

// wordsFor returns how many words can be searched for in all the fields with that many clauses.
func (fields textFields) wordsFor(room int) int {
	count := 0
	for _, names := range fields {
		count += len(names)
	}
	return max(1, room/max(1, count))
}

// match scores text by BM25.
func (fields textFields) match(text string, boost float32) dsl {
	if strings.TrimSpace(text) == "" {
		return matchNone
	}
	var queries []dsl
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		q := typed("multi_match", pair{"query", quote(text)}, pair{"fields", quoteAll(fields[path])},
			pair{"tie_breaker", number(query.TieBreaker)}, pair{"lenient", dsl("true")}, pair{"boost", unlessOne(boost)})
		if path != "" {
			q = typed("nested", pair{"path", quote(path)}, pair{"query", q}, pair{"score_mode", quote("max")}, pair{"ignore_unmapped", dsl("true")})
		}
		queries = append(queries, q)
	}
	return anyOf(queries...)
}

func (b builder) keyword(ctx context.Context, room int) (dsl, error) {
	fields, err := b.textFields(ctx)
	text, _ := b.typedWords(fields.wordsFor(room))
	return fields.match(text, 1), err
}

// expanded is the keyword search with the model's added words beside it.
func (b builder) expanded(ctx context.Context, room int) (dsl, error) {
	fields, text, added, err := b.words(ctx, room)
	if err != nil {
		return nil, err
	}
	queries := []dsl{fields.match(text, 1)}
	for _, word := range added {
		queries = append(queries, fields.match(word.Text, word.Weight))
		if b.job.listTerms {
			b.job.terms = append(b.job.terms, Term{word.Text, word.Weight, true})
		}
	}
	return anyOf(slices.DeleteFunc(queries, isNone)...), nil
}

// marks matches the typed words and the model's added ones, since a query on weights highlights nothing.
func (b builder) marks(ctx context.Context) (dsl, error) {
	if b.clause.mode == query.Keyword {
		return b.keyword(ctx, b.job.layout.room)
	}
	fields, text, added, err := b.words(ctx, b.job.layout.room)
	if err != nil {
		return nil, err
	}
	encoder, err := b.job.wordEncoder(b.target)
	if err != nil {
		return nil, err
	}
	var related []string
	// A long word's first piece may be a word too, as "sleep" is of "sleeplessness".
	typed := analysis.Standard.Terms(text)
	for _, term := range encoder.Tokens(text) {
		if word, whole := encoder.Word(term.Token); whole && len(word) >= minPieceBytes && !slices.Contains(typed, word) {
			related = append(related, word)
		}
	}
	for _, word := range added {
		if _, telling := analysis.English.Term(word.Text); telling && word.Weight >= markRatio*query.AddedWeight {
			related = append(related, word.Text)
		}
	}
	all, _ := firstWords(text+" "+strings.Join(related, " "), fields.wordsFor(b.job.layout.room))
	return fields.match(all, 1), nil
}

// words returns the typed text and the added words, as far as there is room for them. The typed ones come first.
func (b builder) words(ctx context.Context, room int) (textFields, string, []query.Word, error) {
	fields, err := b.textFields(ctx)
	if err != nil {
		return nil, "", nil, err
	}
	encoder, err := b.job.wordEncoder(b.target)
	if err != nil {
		return nil, "", nil, err
	}
	added, err := query.AddedWords(ctx, encoder, b.clause.text)
	most := fields.wordsFor(room)
	text, typed := b.typedWords(most)
	return fields, text, added[:min(len(added), most-typed)], err
}

// typedWords returns the clause's text up to its most-th word, and the number of words in that.
func (b builder) typedWords(most int) (string, int) {
	text, count := firstWords(b.clause.text, most)
	if len(text) < len(b.clause.text) {
		b.job.warn("the end of a long text was left out of the keyword search, to stay under the engine's limit on clauses")
	}
	return text, count
}

// firstWords counts no fewer words than the engines' standard tokenizer does, which makes a word of each ideograph.
func firstWords(text string, most int) (string, int) {
	count, inWord := 0, false
	for at, r := range text {
		alone := unicode.In(r, unicode.Han, unicode.Hiragana, unicode.So)
		part := unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
		if alone || part && !inWord {
			if count == most {
				return text[:at], count
			}
			count++
		}
		inWord = part && !alone
	}
	return text, count
}
