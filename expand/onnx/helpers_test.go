package onnx

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ownCache makes a test prepare its models afresh, and leave nothing in the user's cache.
func ownCache(t *testing.T) (prepared string) {
	testenv.Model(t, "tiny") // found in the real cache first
	dir := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", dir)
	return filepath.Join(dir, "spladecar", "prepared")
}

// openModel opens a model without the cache of vectors. The changes reach what options cannot.
func openModel(t *testing.T, model, precision string, changes ...func(*target)) *expand.Encoder {
	t.Helper()
	o := expand.Options{Model: model, Precision: precision, CacheBytes: -1, Workers: 2}
	target := must(newTarget(o))
	check(t, target.start())
	for _, change := range changes {
		change(&target)
	}
	e, err := open(t.Context(), o, target)
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	return e
}

func plainHead(t *target) { t.pooled = true }

// unpruned encodes documents. With oneWindow it cuts them, as sentence-transformers does.
func unpruned(t *testing.T, e *expand.Encoder, texts []string, changes ...func(*expand.Recipe)) []expand.Vector {
	t.Helper()
	r := e.Recipe()
	r.Prune = 0
	for _, change := range changes {
		change(&r)
	}
	vectors, err := e.Documents(t.Context(), r, texts)
	check(t, err)
	return vectors
}

func oneWindow(r *expand.Recipe) { r.MaxWindows = 1 }

type weights map[int32]float32

func byID(vectors []expand.Vector) []weights {
	all := make([]weights, len(vectors))
	for i, v := range vectors {
		all[i] = weights{}
		for _, term := range v {
			all[i][term.ID] = term.Weight
		}
	}
	return all
}

// checkWeights fails if any term's weight differs by more than the tolerance, a missing term weighing 0.
func checkWeights(t *testing.T, texts []string, vectors []expand.Vector, want []weights, tolerance float64) {
	t.Helper()
	if len(vectors) != len(texts) || len(want) != len(texts) {
		t.Fatalf("%d and %d vectors for %d texts", len(vectors), len(want), len(texts))
	}
	worst, terms := 0.0, 0
	for i, got := range byID(vectors) {
		terms += len(got)
		for _, side := range []weights{got, want[i]} {
			for id := range side {
				if worst = max(worst, math.Abs(float64(got[id]-want[i][id]))); !(worst <= tolerance) {
					t.Fatalf("%.60q: term %d weighs %v, want %v", texts[i], id, got[id], want[i][id])
				}
			}
		}
	}
	if terms < len(texts) {
		t.Fatalf("only %d terms in %d texts", terms, len(texts))
	}
	t.Logf("%d texts, %d terms, largest difference %.2g", len(texts), terms, worst)
}

func meanCosine(a, b []expand.Vector) (mean float64) {
	for i := range a {
		mean += a[i].Cosine(b[i]) / float64(len(a))
	}
	return mean
}

func collection(t *testing.T, name string, n int) (texts []string) {
	t.Helper()
	for record, err := range corpus.Records(filepath.Join(testenv.Data(t, name), "corpus.jsonl.gz")) {
		check(t, err)
		if texts = append(texts, must(record.Text())); len(texts) == n {
			break
		}
	}
	return texts
}

var oddWords = []string{
	"the", "Heart", "unbelievably", "naïve", "e\u0301", "\u0301", "don't", "'s", "ÉCOLE", "ǅ", "ß", "İ", "ﬁ", "Ａ", "¨",
	"сердце", "καρδιά", "心脏病", "こんにちは", "قلب", "हृदय", "심장", "😀", "👩‍👩‍👧", "\u200b", "\ufeff", "\ufffd", "\x07",
	"3.14159", "18446744073709551616", "0xDEADBEEF", "a_b->c[i]++;", "</div>", "https://example.com/a?b=c", "...", "##ing", "▁",
	"[SEP]", "[MASK]", "[PAD]", "<s>", "<mask>", strings.Repeat("x", 120),
}

// oddText mixes scripts, code, digits and every kind of gap.
func oddText(r *rand.Rand, words int) string {
	gaps := []string{" ", " ", " ", " ", "", "  ", "\n", " \n ", "\t", "\u00a0", "\u3000", ", "}
	var text strings.Builder
	for range words {
		text.WriteString(gaps[r.IntN(len(gaps))] + oddWords[r.IntN(len(oddWords))])
	}
	return text.String() + gaps[r.IntN(len(gaps))]
}

// checkWordByWord holds the tokenizer's shortcuts against the library given the whole text.
func checkWordByWord(t *testing.T, model string) {
	t.Helper()
	tokenizer := must(newTokenizer(must(checkpoint.Open(t.Context(), model, nil)).Tokenizer))
	r := rand.New(rand.NewPCG(1, 1))
	texts := []string{strings.Join(collection(t, "xquad-es", 60), "\n")}
	for range 1000 {
		texts = append(texts, oddText(r, 1+r.IntN(12)))
	}
	for _, text := range texts {
		want, _ := tokenizer.library.Encode(text, false)
		same := func(id int32, want uint32) bool { return uint32(id) == want }
		if got := tokenizer.Tokenize(text, math.MaxInt); !slices.EqualFunc(got, want, same) {
			t.Fatalf("%.200q: got %.200s, want %.200s", text, must(json.Marshal(got)), must(json.Marshal(want)))
		}
		if !slices.EqualFunc(tokenizer.Spans(text), want, func(s expand.Span, want uint32) bool {
			return same(s.ID, want) && s.Start <= s.End && s.End <= len(text)
		}) {
			t.Fatalf("%.200q: its spans are not its tokens", text)
		}
	}
}

// variant returns a copy of the tiny model with files added, replaced or, for "", removed.
func variant(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(testenv.Model(t, "tiny"))))
	for name, content := range files {
		path := filepath.Join(dir, name)
		if content == "" {
			check(t, os.Remove(path))
			continue
		}
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o644))
	}
	return dir
}

func tinyFile(t *testing.T, name string) string {
	return string(must(os.ReadFile(filepath.Join(testenv.Model(t, "tiny"), name))))
}

// routerFiles give tiny the default model's layout: the encoder at the root, a double logarithm and an idf table.
func routerFiles() map[string]string {
	return map[string]string{
		"modules.json": `[{"idx":0,"name":"0","path":"","type":"sentence_transformers.models.Router"}]`,
		"router_config.json": `{"types":{
			"query_0_SparseStaticEmbedding":"sentence_transformers.sparse_encoder.models.SparseStaticEmbedding.SparseStaticEmbedding",
			"":"sentence_transformers.sparse_encoder.models.MLMTransformer.MLMTransformer",
			"document_1_SpladePooling":"sentence_transformers.sparse_encoder.models.SpladePooling.SpladePooling"},
			"structure":{"query":["query_0_SparseStaticEmbedding"],"document":["","document_1_SpladePooling"]},
			"parameters":{"default_route":"document","allow_empty_key":true}}`,
		"config_sentence_transformers.json":         `{"model_type":"SparseEncoder","prompts":{"query":"","document":""}}`,
		"document_1_SpladePooling/config.json":      `{"pooling_strategy":"max","activation_function":"log1p_relu"}`,
		"query_0_SparseStaticEmbedding/config.json": `{"frozen":true,"path":"idf.json"}`,
		"idf.json": `{"heart":5.5,"attack":4.25,"the":0.125,"[CLS]":1}`,
	}
}

// golden holds sentence-transformers' weights for tiny, bare and with routerFiles.
type golden struct {
	Texts  []string  `json:"texts"`
	Bare   []weights `json:"bare"`
	Router []weights `json:"router"`
}

const goldenPath = "testdata/golden.json"
