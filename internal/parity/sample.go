package parity

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"spladecar/compare"
	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
	"spladecar/mappings"
)

// sampleSize is the least number of documents that queries are drawn from.
const sampleSize = 200

// A sampled document is a hit with its source parsed.
type sampled struct {
	snapshot.Hit
	source *jsonedit.Object
}

func parseHits(hits []snapshot.Hit) ([]sampled, error) {
	docs := make([]sampled, len(hits))
	for i, hit := range hits {
		if hit.Source == nil { // the index keeps none
			hit.Source = []byte("{}")
		}
		source, err := jsonedit.Parse(hit.Source)
		if err != nil {
			return nil, fmt.Errorf("read document %q: %w", hit.ID, err)
		}
		docs[i] = sampled{hit, source}
	}
	return docs, nil
}

func (r *run) drawSample(ctx context.Context) (err error) {
	if r.documents, err = r.snap.Count(ctx); err != nil {
		return fmt.Errorf("count the documents: %w", err)
	}
	r.sample, err = r.fetch(ctx, snapshot.Everything(), max(sampleSize, r.Reencode))
	return err
}

func (r *run) fetch(ctx context.Context, query any, size int) ([]sampled, error) {
	hits, err := r.snap.Sample(ctx, query, size, r.Seed)
	if err != nil {
		return nil, err
	}
	return parseHits(hits)
}

// activeField returns the sparse field that spladecar searches, or nil if there is none that can be read.
func (r *run) activeField() *schema.Field {
	if r.index.Spec == nil {
		return nil
	}
	if field := r.index.Fields[r.index.Spec.Active]; field != nil && field.Unmodelled == "" {
		return field
	}
	return nil
}

// sampleWords returns the words of each sampled document or nested child that has some in the field.
func (r *run) sampleWords(field *schema.Field) [][]string {
	var texts [][]string
	for _, doc := range r.sample {
		for _, unit := range schema.Units(doc.source, field.Nested) {
			values := field.Texts(unit)
			if field.SearchAnalyzer.Definition != "keyword" {
				values = strings.Fields(strings.Join(values, " "))
			}
			const longestWord = 200 // keeps a query under the limit on clauses
			if words := slices.DeleteFunc(values, func(w string) bool { return len(w) > longestWord }); len(words) > 0 {
				texts = append(texts, words)
			}
		}
	}
	return texts
}

// drawText returns a run of up to eight words from one text, now and then with a word from another.
func drawText(random *rand.Rand, texts [][]string) string {
	words := pick(random, texts)
	words = words[random.IntN(len(words)):]
	text := strings.Join(words[:min(len(words), 1+random.IntN(8))], " ")
	if random.IntN(3) == 0 {
		text += " " + pick(random, pick(random, texts))
	}
	return text
}

// sampleVectors returns the features, but for our guard and stamp, of each sampled document that has some in the field.
func (r *run) sampleVectors(field *schema.Field) [][]compare.Term {
	var vectors [][]compare.Term
	for _, doc := range r.sample {
		for _, unit := range schema.Units(doc.source, field.Nested) {
			vector := slices.DeleteFunc(field.Weights(unit), func(term compare.Term) bool {
				// No rank_feature query finds a key with a dot.
				return strings.IndexAny(term.Text, mappings.GuardKey+"@#") == 0 || strings.Contains(term.Text, ".")
			})
			if len(vector) > 0 {
				vectors = append(vectors, vector)
			}
		}
	}
	return vectors
}

// drawVector returns up to 30 of one vector's features.
func drawVector(random *rand.Rand, vectors [][]compare.Term) []compare.Term {
	vector := slices.Clone(pick(random, vectors))
	random.Shuffle(len(vector), func(i, j int) { vector[i], vector[j] = vector[j], vector[i] })
	return vector[:min(len(vector), 1+random.IntN(30))]
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
