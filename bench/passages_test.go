package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/corpus"
	"spladecar/internal/jsonedit"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
	"spladecar/mappings"
)

const passageCount = 100_000

// passageIndex returns an enabled one-shard index of 100,000 encoded passages, each in the field "text".
func passageIndex(b *testing.B, e *testenv.Engine) string {
	b.Helper()
	index, encoder := e.Index(b, "passages"), testmodel.Tiny(b)
	e.Do(b, http.MethodPut, "/"+index, `{"settings":{"number_of_replicas":0,"refresh_interval":-1},"mappings":{"properties":{"text":{"type":"text"}}}}`)
	if _, err := e.Catalog(b).Enable(b.Context(), index, catalog.Plan{From: []string{"text"}, Model: "tiny", Recipe: encoder.Recipe()}); err != nil {
		b.Fatal(err)
	}
	// Five segments of one size are too few to start a merge, which would run beside the measurement.
	for segment := range slices.Chunk(slices.Collect(bytes.Lines(passageBulk(b, encoder))), 2*passageCount/5) {
		for lines := range slices.Chunk(segment, 4000) {
			if reply := e.Do(b, http.MethodPost, "/"+index+"/_bulk?filter_path=errors", bytes.Join(lines, nil)); bytes.Contains(reply, []byte("true")) {
				b.Fatal("the engine refused a passage")
			}
		}
		e.Do(b, http.MethodPost, "/"+index+"/_refresh", nil)
	}
	return index
}

// passageBulk returns the passages as the body of a _bulk. They are encoded once, and kept in the user's cache.
func passageBulk(b *testing.B, encoder *expand.Encoder) []byte {
	b.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		b.Fatal(err)
	}
	recipe := encoder.Recipe()
	path := filepath.Join(cache, "spladecar", "bench", "passages-"+recipe.Hash()+".ndjson")
	if bulk, err := os.ReadFile(path); err == nil {
		return bulk
	}
	texts := passageTexts(b)
	vectors, err := encoder.Documents(b.Context(), recipe, texts)
	if err != nil {
		b.Fatal(err)
	}
	var bulk []byte
	for i, text := range texts {
		bulk = jsonedit.AppendString(fmt.Appendf(bulk, `{"index":{"_id":"%d"}}`+"\n"+`{"text":`, i), text)
		bulk = append(mappings.AppendMap(append(bulk, `,"splade":`...), vectors[i], mappings.NewStamp(recipe.Hash(), text)), "}\n"...)
	}
	if err := writeWhole(path, bulk); err != nil {
		b.Fatal(err)
	}
	return bulk
}

func writeWhole(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".part", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".part", path)
}

// passageTexts pairs sentences of SciFact's abstracts at random, which gives real words and few near-duplicates.
func passageTexts(b *testing.B) []string {
	b.Helper()
	var sentences []string
	for _, text := range sciFactTexts(b) {
		for sentence := range strings.SplitAfterSeq(text, ". ") {
			if len(sentence) >= 40 {
				sentences = append(sentences, strings.TrimSpace(sentence))
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	texts := make([]string, passageCount)
	for i := range texts {
		texts[i] = sentences[i%len(sentences)] + " " + sentences[random.IntN(len(sentences))]
	}
	return texts
}

func sciFactTexts(b *testing.B) []string {
	b.Helper()
	var texts []string
	for record, err := range corpus.Records(filepath.Join(testenv.Data(b, "scifact"), "corpus.jsonl.gz")) {
		if err != nil {
			b.Fatal(err)
		}
		text, err := record.Text()
		if err != nil {
			b.Fatal(err)
		}
		texts = append(texts, text)
	}
	return texts
}
