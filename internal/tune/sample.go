package tune

import (
	"math/rand/v2"
	"strconv"
	"strings"

	"spladecar/internal/corpus"
)

// The same input always gives the same profile.
func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 1)) }

// A Sample keeps some of the texts offered to it, each as likely as any other. It leaves out blank ones.
type Sample struct {
	Texts      []string
	size, seen int
	random     *rand.Rand
}

// NewSample returns a sample of at most size texts.
func NewSample(size int) *Sample { return &Sample{size: size, random: seeded()} }

// Offer gives each text its chance.
func (s *Sample) Offer(texts ...string) {
	for _, text := range texts {
		if strings.TrimSpace(text) == "" {
			continue
		}
		if s.seen++; len(s.Texts) < s.size {
			s.Texts = append(s.Texts, text)
		} else if i := s.random.IntN(s.seen); i < s.size {
			s.Texts[i] = text
		}
	}
}

const (
	spanWords = 8
	// maxSpanRunes cuts a span of a script that puts no spaces between words.
	maxSpanRunes = 100
)

// spans stands in for queries: it cuts n runs of words from the texts, taking them in turn.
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
