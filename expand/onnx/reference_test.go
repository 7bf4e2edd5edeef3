//go:build all

package onnx

import (
	"bufio"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite "+goldenPath)

// A layoutCase is the Case of testdata/reference.py.
type layoutCase struct {
	Source     string   `json:"source"`
	Folder     string   `json:"folder"`
	Texts      []string `json:"texts"`
	Layout     string   `json:"layout"`
	Activation string   `json:"activation,omitzero"`
	Type       string   `json:"dtype,omitzero"`
	Pickle     string   `json:"pickle,omitzero"`
	Untied     bool     `json:"untied,omitzero"`
	Shift      float64  `json:"shift,omitzero"`
}

type reference struct {
	Documents []weights `json:"documents"`
	Queries   []weights `json:"queries"`
}

// sentenceTransformers starts the script once, since importing it takes longer than most cases.
func sentenceTransformers(t *testing.T) func(*testing.T, layoutCase) reference {
	cmd := exec.CommandContext(t.Context(), testenv.Python(t, "peers"), "testdata/reference.py")
	log := must(os.Create(filepath.Join(t.TempDir(), "stderr")))
	cmd.Stderr, cmd.Env = log, append(os.Environ(), "ORT_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_TELEMETRY=1")
	in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Wait(), log.Close() })
	return func(t *testing.T, c layoutCase) (r reference) {
		t.Helper()
		_, _ = fmt.Fprintf(in, "%s\n", must(json.Marshal(c)))
		line, err := out.ReadBytes('\n')
		if err != nil {
			t.Fatalf("reference.py: %v\n%s", err, must(os.ReadFile(log.Name())))
		}
		check(t, json.Unmarshal(line, &r))
		return r
	}
}

func TestSameWeightsAsSentenceTransformers(t *testing.T) {
	ask, tiny := sentenceTransformers(t), testenv.Model(t, "tiny")
	many := collection(t, "scifact", 200)
	few := slices.Concat(collection(t, "xquad-en", 1), collection(t, "xquad-es", 1), calibrationTexts[3:])
	for name, c := range map[string]layoutCase{
		"tiny":              {Source: tiny, Texts: many, Layout: "bare", Folder: tiny},
		"router":            {Source: tiny, Texts: many, Layout: "router", Activation: expand.DoubleLog},
		"flat":              {Source: tiny, Texts: oddTexts(t, 30), Layout: "flat"},
		"untied":            {Source: tiny, Texts: few, Layout: "flat", Untied: true},
		"float16":           {Source: tiny, Texts: few, Layout: "flat", Type: "float16"},
		"bfloat16":          {Source: tiny, Texts: few, Layout: "flat", Type: "bfloat16"},
		"pickle":            {Source: tiny, Texts: few, Layout: "flat", Pickle: "zip"},
		"old pickle":        {Source: tiny, Texts: few, Layout: "flat", Pickle: "legacy", Type: "float16"},
		"bfloat16 pickle":   {Source: tiny, Texts: few, Layout: "flat", Pickle: "zip", Type: "bfloat16", Untied: true},
		"DistilBERT":        {Source: "distilbert/distilbert-base-uncased", Texts: few, Layout: "router", Activation: expand.DoubleLog, Shift: 10},
		"cased BERT":        {Source: "google-bert/bert-base-cased", Texts: few, Layout: "flat", Pickle: "zip", Shift: 13},
		"multilingual BERT": {Source: "google-bert/bert-base-multilingual-cased", Texts: few, Layout: "router", Shift: 15},
		"RoBERTa":           {Source: "FacebookAI/roberta-base", Texts: append(few, strings.Join(many[:3], " ")), Layout: "flat", Type: "bfloat16", Shift: 20},
		"XLM-RoBERTa":       {Source: "FacebookAI/xlm-roberta-base", Texts: few, Layout: "flat", Shift: 60},
	} {
		t.Run(name, func(t *testing.T) {
			ownCache(t)
			if c.Folder == "" {
				c.Folder = t.TempDir()
			}
			want, e := ask(t, c), openModel(t, c.Folder, precisionFloat32)
			checkWeights(t, c.Texts, unpruned(t, e, c.Texts, oneWindow), want.Documents, 1e-3)
			if c.Layout == "router" {
				checkTableQueries(t, e, c.Texts, want.Queries)
			}
			if c.Source != tiny {
				checkWordByWord(t, c.Folder)
				heart := e.Tokens("a heart")
				if !slices.ContainsFunc(heart, func(term expand.Term) bool { w, whole := e.Word(term.Token); return w == "heart" && whole }) {
					t.Errorf("no whole word in %v", heart)
				}
			}
		})
	}
	t.Run("golden", func(t *testing.T) { checkGolden(t, ask) })
}

// checkTableQueries leaves out what differs on purpose: we read past 512 tokens, and [UNK] is never a query term.
func checkTableQueries(t *testing.T, e *expand.Encoder, texts []string, want []weights) {
	got := make([]expand.Vector, len(texts))
	for i, text := range texts {
		if spans := e.Spans(text); len(spans) > 512 {
			text = text[:spans[511].End]
		}
		got[i] = must(e.Query(t.Context(), text))
		delete(want[i], e.Spans("[UNK]")[0].ID)
	}
	checkWeights(t, texts, got, want, 0)
}

func checkGolden(t *testing.T, ask func(*testing.T, layoutCase) reference) {
	g := golden{Texts: []string{"cardiac arrest", "Mars, known for its reddish appearance, is often called the Red Planet.", calibrationTexts[4], calibrationTexts[6], checkTexts[0]}}
	files := routerFiles()
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json"} {
		files["query_0_SparseStaticEmbedding/"+name] = tinyFile(t, name)
	}
	// sentence-transformers 5.7 cannot load a table from idf.json, so it gets one as a tensor.
	header := `{"weight":{"dtype":"F32","shape":[30522],"data_offsets":[0,122088]}}`
	files["query_0_SparseStaticEmbedding/config.json"] = `{"frozen":true}`
	files["query_0_SparseStaticEmbedding/model.safetensors"] = string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + string(make([]byte, 122088))
	g.Bare = ask(t, layoutCase{Folder: testenv.Model(t, "tiny"), Texts: g.Texts, Layout: "bare"}).Documents
	router := variant(t, files)
	g.Router = ask(t, layoutCase{Folder: router, Texts: g.Texts, Layout: "bare"}).Documents
	checkWeights(t, g.Texts, unpruned(t, openModel(t, router, precisionFloat32), g.Texts), g.Router, 1e-3)
	if *update {
		for _, w := range slices.Concat(g.Bare, g.Router) {
			for id := range w {
				w[id] = float32(math.Round(float64(w[id])*1e4) / 1e4)
			}
		}
		check(t, os.WriteFile(goldenPath, append(must(json.Marshal(g, json.Deterministic(true))), '\n'), 0o644))
	}
}

// The values are those of sentence-transformers' tests (tests/sparse_encoder/test_opensearch_models.py, Apache-2.0).
func TestPublishedWeights(t *testing.T) {
	const model = "opensearch-project/opensearch-neural-sparse-encoding-doc-v2-distill"
	e, texts := openModel(t, model, precisionFloat32), collection(t, "xquad-en", 20)
	query, document := must(e.Query(t.Context(), "What's the weather in ny now?")), unpruned(t, e, []string{"Currently New York is rainy."})[0]
	got := byID([]expand.Vector{query, document})
	for token, want := range map[string][2]float64{"ny": {5.7729, 1.4109}, "weather": {4.5684, 1.4673}, "now": {3.5895, 0.7473}} {
		for side, id := 0, e.Tokens(token)[0].ID; side < 2; side++ {
			if math.Abs(float64(got[side][id])-want[side]) > 1e-3 {
				t.Errorf("%s weighs %v, want %v", token, got[side][id], want[side])
			}
		}
	}
	if score := query.Dot(document); math.Abs(score-17.5307) > 1e-3 {
		t.Errorf("score = %v, want 17.5307", score)
	}
	auto := openModel(t, model, precisionAuto)
	cosine := meanCosine(unpruned(t, auto, texts), unpruned(t, e, texts))
	if t.Logf("%s: cosine %.4f", auto.Info().Precision, cosine); cosine < 0.998 || auto.Info().Precision != precisionInt8 {
		t.Error("want int8, at a cosine of 0.998 or more")
	}
}
