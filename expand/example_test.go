package expand_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"spladecar/expand"
)

// toy is a tokenizer and a model of five tokens, in which "cardiac" also suggests "heart".
// Package spladecar/expand/onnx gives real ones.
type toy struct{}

var toyTokens = []string{"[CLS]", "[SEP]", "arrest", "cardiac", "heart"}

func (toy) Tokenize(text string, _ int) (ids []int32) {
	for _, word := range strings.Fields(text) {
		if id := slices.Index(toyTokens, word); id >= 0 {
			ids = append(ids, int32(id))
		}
	}
	return ids
}

func (toy) Run(b expand.Batch) (logits [][]expand.Logit, _ error) {
	for _, window := range b.Windows {
		var found []expand.Logit
		for id := int32(2); id <= 4; id++ {
			if slices.Contains(window, id) {
				found = append(found, expand.Logit{ID: id, Value: 6})
			} else if id == 4 && slices.Contains(window, 3) {
				found = append(found, expand.Logit{ID: id, Value: 2})
			}
		}
		logits = append(logits, found)
	}
	return logits, nil
}

func (toy) Spans(string) []expand.Span       { return nil }
func (toy) Word(token string) (string, bool) { return token, true }
func (toy) Close() error                     { return nil }

func Example() {
	encoder, err := expand.New(expand.Parts{
		Tokenizer: toy{}, Model: toy{}, Tokens: toyTokens, First: 0, Last: 1,
		Recipe: expand.Recipe{Activation: expand.SingleLog, Window: 512, Overlap: 64, MaxWindows: 256, Prune: 0.1},
	}, expand.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = encoder.Close() }()

	documents, err := encoder.Documents(context.Background(), encoder.Recipe(), []string{"cardiac arrest"})
	if err != nil {
		log.Fatal(err)
	}
	for _, term := range documents[0] {
		fmt.Printf("%s %.2f\n", term.Token, term.Weight)
	}
	query, err := encoder.Query(context.Background(), "heart")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("score %.2f\n", query.Dot(documents[0]))
	// Output:
	// arrest 1.95
	// cardiac 1.95
	// heart 1.10
	// score 2.14
}
