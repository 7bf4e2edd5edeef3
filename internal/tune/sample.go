package tune

import (
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"

	"spladecar/internal/corpus"
)

// The same input always gives the same profile.
func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 1)) }

// Sample draws up to size of the texts that are not blank, each as likely as any other, holding no more than that.
func Sample(texts iter.Seq2[string, error], size int) ([]string, error) {
	var sample []string
	random, seen := seeded(), 0
	for text, err := range texts {
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(text) == "" {
			continue
		}
		if seen++; len(sample) < size {
			sample = append(sample, text)
		} else if i := random.IntN(seen); i < size {
			sample[i] = text
		}
	}
	return sample, nil
}

const (
	spanWords = 8
	// maxSpanRunes cuts a span of a script that puts no spaces between words.
	maxSpanRunes = 100
)

// spans stands in for queries: it cuts n runs of words from the texts, which are not blank, taking them in turn.
func spans(texts []string, n int) []corpus.Query {
	random := seeded()
	order := random.Perm(len(texts))
	queries := make([]corpus.Query, n)
	for i := range queries {
		words := run(random, strings.Fields(texts[order[i%len(texts)]]), spanWords)
		text := string(run(random, []rune(strings.Join(words, " ")), maxSpanRunes))
		queries[i] = corpus.Query{ID: "span " + strconv.Itoa(i+1), Text: text}
	}
	return queries
}

// run returns up to n neighbouring items from a random place.
func run[T any](random *rand.Rand, items []T, n int) []T {
	n = min(n, len(items))
	return items[random.IntN(len(items)-n+1):][:n]
}
