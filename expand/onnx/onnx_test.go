package onnx

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
	"spladecar/internal/graph"
	"spladecar/internal/testenv"
)

func TestGoldenVectors(t *testing.T) {
	ownCache(t)
	var g golden
	check(t, json.Unmarshal(must(os.ReadFile(goldenPath)), &g))
	bare := openModel(t, testenv.Model(t, "tiny"), precisionFloat32)
	checkWeights(t, g.Texts, unpruned(t, bare, g.Texts), g.Bare, 1e-3)

	router := openModel(t, variant(t, routerFiles()), precisionFloat32)
	checkWeights(t, g.Texts, unpruned(t, router, g.Texts), g.Router, 1e-3)
	before := router.Stats()
	query := must(router.Query(t.Context(), "The heart, the HEART attack [CLS]"))
	if got := fmt.Sprint(query); got != "[{2540 heart 5.5} {2886 attack 4.25} {1996 the 0.125}]" || router.Stats() != before {
		t.Errorf("query = %s, stats %+v", got, router.Stats())
	}

	// The hash is stored in users' indices, and follows neither the folder nor the query side.
	want := expand.Recipe{Model: "718a7b7dd643394d", Activation: expand.SingleLog, Window: 512, Overlap: 64, MaxWindows: 256, Prune: 0.1}
	if !reflect.DeepEqual(bare.Recipe(), want) || router.Recipe().Model != want.Model {
		t.Errorf("recipes = %+v and %+v, want %+v", bare.Recipe(), router.Recipe(), want)
	}
}

func oddTexts(t *testing.T, seeded int) []string {
	texts := slices.Concat(collection(t, "scifact", 4), collection(t, "xquad-es", 4),
		[]string{"a", ".", strings.Repeat("heart ", 500), strings.Repeat("9", 900), strings.Repeat("心", 400)})
	for seed := range uint64(seeded) {
		r := rand.New(rand.NewPCG(seed, 2))
		texts = append(texts, "x"+oddText(r, r.IntN(1+r.IntN(40))))
	}
	return texts
}

// The plain head is the batched graph, so this also shows that padding changes nothing.
func TestScreenedHeadGivesThePlainHead(t *testing.T) {
	ownCache(t)
	tiny, texts := testenv.Model(t, "tiny"), oddTexts(t, 150)
	screened, plain := openModel(t, tiny, precisionFloat32), openModel(t, tiny, precisionFloat32, plainHead)
	checkWeights(t, texts, unpruned(t, screened, texts), byID(unpruned(t, plain, texts)), 1e-4)

	dense := func(r *expand.Recipe) { r.LogitOffset = -5 }
	checkWeights(t, texts[4:12], unpruned(t, screened, texts[4:12], dense), byID(unpruned(t, plain, texts[4:12], dense)), 1e-4)
}

func TestLowerPrecisionsStayClose(t *testing.T) {
	ownCache(t)
	tiny, texts := testenv.Model(t, "tiny"), slices.Concat(collection(t, "scifact", 10), collection(t, "xquad-en", 20))
	want := unpruned(t, openModel(t, tiny, precisionFloat32), texts)
	for name, change := range map[string]func(*target){
		"int8":    func(*target) {},
		"no VNNI": func(t *target) { t.pairLimit = graph.SafePair },
		"float16": func(t *target) { t.pooled, t.precision = true, precisionFloat16 },
	} {
		e := openModel(t, tiny, precisionAuto, change)
		cosine := meanCosine(unpruned(t, e, texts), want)
		if t.Logf("%s: %.5f", name, cosine); cosine < 0.999 || e.Info().Precision == precisionFloat32 {
			t.Errorf("%s: cosine %.5f in %s", name, cosine, e.Info().Precision)
		}
	}
}

func TestAutoSparesANarrowModelsHead(t *testing.T) {
	tiny, texts := testenv.Model(t, "tiny"), collection(t, "xquad-en", 20)
	want := unpruned(t, openModel(t, tiny, precisionFloat32), texts)
	loss := func(precision string) float64 {
		return 1 - meanCosine(unpruned(t, openModel(t, tiny, precision), texts), want)
	}
	if auto, forced := loss(precisionAuto), loss(precisionInt8); auto > 0.7*forced {
		t.Errorf("auto loses %.5f of the cosine, and int8 throughout %.5f", auto, forced)
	}
}

// Fewer bits stand in for a model that quantizes badly.
func TestAutoPutsHarmfulProductsBack(t *testing.T) {
	ownCache(t)
	tiny, texts := testenv.Model(t, "tiny"), collection(t, "xquad-en", 20)
	want := unpruned(t, openModel(t, tiny, precisionFloat32), texts)
	bits := func(n int) func(*target) { return func(t *target) { t.pairLimit = 1<<n - 1 } }
	mixed, forced := openModel(t, tiny, precisionAuto, bits(5)), openModel(t, tiny, precisionInt8, bits(5))
	got, rough := meanCosine(unpruned(t, mixed, texts), want), meanCosine(unpruned(t, forced, texts), want)
	if mixed.Info().Precision != precisionInt8 || got < 0.9975 || got <= rough {
		t.Errorf("5 bits: %s at cosine %.4f, and %.4f when forced", mixed.Info().Precision, got, rough)
	}
	if got := openModel(t, tiny, precisionAuto, bits(3)).Info().Precision; got != precisionFloat32 {
		t.Errorf("3 bits: auto chose %s", got)
	}
}

func TestWeightsDoNotDependOnCompanyOrThreads(t *testing.T) {
	e, texts := openModel(t, testenv.Model(t, "tiny"), precisionAuto), oddTexts(t, 40)
	for i, together := range unpruned(t, e, texts) {
		if alone := unpruned(t, e, texts[i:i+1])[0]; !slices.Equal(alone, together) {
			t.Fatalf("%.60q differs when alone", texts[i])
		}
	}
}

func TestALongTextIsNotCut(t *testing.T) {
	e := openModel(t, testenv.Model(t, "tiny"), precisionAuto)
	text := strings.Join(collection(t, "scifact", 8), " ") + " The giraffe ate."
	has := func(v expand.Vector) bool {
		return slices.ContainsFunc(v, func(term expand.Term) bool { return term.Token == "##raf" })
	}
	if whole, cut := unpruned(t, e, []string{text}), unpruned(t, e, []string{text}, oneWindow); !has(whole[0]) || has(cut[0]) || e.Stats().Cut != 1 {
		t.Errorf("the last sentence is in the whole: %v, in one window: %v, %+v", has(whole[0]), has(cut[0]), e.Stats())
	}
}

func TestTokenizer(t *testing.T) {
	tiny := testenv.Model(t, "tiny")
	checkWordByWord(t, tiny)
	e := openModel(t, tiny, precisionAuto)
	text, words := "Café\x00 \xff\xfeheart\xc3 attacks😀 giraffe", ""
	for _, s := range e.Spans(text) {
		words += text[s.Start:s.End] + "|"
	}
	if words != "Café|heart|attacks😀|gi|raf|fe|" || !slices.Equal(e.Tokens(text), e.Tokens("cafe heart giraffe")) {
		t.Errorf("spans = %q, tokens = %v", words, e.Tokens(text))
	}
	for token, want := range map[string]string{"heart": "heart true", "##ing": "ing false", ",": ", false", "[SEP]": "[SEP] false"} {
		if word, whole := e.Word(token); fmt.Sprint(word, " ", whole) != want {
			t.Errorf("Word(%q) = %q, %v", token, word, whole)
		}
	}
}

func TestTokenizerStopsAtTheLimit(t *testing.T) {
	tokenizer := must(newTokenizer(must(checkpoint.Open(t.Context(), testenv.Model(t, "tiny"), nil)).Tokenizer))
	for _, unit := range []string{"heart ", "heart\n", "心脏", "a,"} {
		text := strings.Repeat(unit, 1<<20)
		if n := len(tokenizer.Tokenize(text, 1000)); n <= 1000 || n > 1000+longestPiece {
			t.Errorf("%q: %d tokens", unit, n)
		}
		text = text[:len(unit)*20000]
		if want, _ := tokenizer.library.Encode(text, false); len(tokenizer.Tokenize(text, math.MaxInt)) != len(want) {
			t.Errorf("%q: cutting it into pieces changed its tokens", unit)
		}
	}
}

func TestVocabularyFileStandsInForTokenizerJSON(t *testing.T) {
	whole := must(checkpoint.Open(t.Context(), testenv.Model(t, "tiny"), nil)).Tokenizer
	dir := variant(t, map[string]string{"tokenizer.json": "", "vocab.txt": strings.Join(whole.Tokens, "\r\n") + "\r\n"})
	got, want := must(newTokenizer(must(checkpoint.Open(t.Context(), dir, nil)).Tokenizer)), must(newTokenizer(whole))
	for _, text := range oddTexts(t, 100) {
		if !slices.Equal(got.Tokenize(text, math.MaxInt), want.Tokenize(text, math.MaxInt)) {
			t.Fatalf("%.60q differs", text)
		}
	}
}

// tinyWith returns tiny's weights file with each value of one tensor changed.
func tinyWith(t *testing.T, name string, change func(float32) float32) string {
	file := []byte(tinyFile(t, "model.safetensors"))
	w := must(must(checkpoint.Open(t.Context(), testenv.Model(t, "tiny"), nil)).Weights())
	values := must(map[string]checkpoint.Tensor{"bias": w.Decoder.Bias, "query": w.Layers[1].Query.Weight}[name].Floats())
	at := bytes.Index(file, graph.Bytes(values))
	for i, v := range values {
		values[i] = change(v)
	}
	copy(file[at:], graph.Bytes(values))
	return string(file)
}

func TestADenseModelIsUntrainedUnlessItSaysOtherwise(t *testing.T) {
	ownCache(t)
	files := map[string]string{"model.safetensors": tinyWith(t, "bias", func(b float32) float32 { return b + 12 })}
	e := openModel(t, variant(t, files), precisionAuto)
	terms := len(unpruned(t, e, collection(t, "xquad-en", 1))[0])
	if info := e.Info(); !info.Untrained || info.Queries != expand.IndexQueries || e.Recipe().LogitOffset < 10 || terms < 50 || terms > 800 {
		t.Errorf("%+v, offset %v, %d terms", info, e.Recipe().LogitOffset, terms)
	}
	maps.Copy(files, routerFiles())
	if e := openModel(t, variant(t, files), precisionAuto); e.Info().Untrained || e.Recipe().LogitOffset != 0 {
		t.Errorf("a declared encoder became %+v", e.Info())
	}
}

func TestABrokenFolderGetsOneLineWithTheCause(t *testing.T) {
	prepared := ownCache(t)
	config := func(from, to string) map[string]string {
		return map[string]string{"config.json": strings.Replace(tinyFile(t, "config.json"), from, to, 1)}
	}
	router := func(name, content string) map[string]string {
		files := routerFiles()
		files[name] = content
		return files
	}
	weights := tinyFile(t, "model.safetensors")
	for want, files := range map[string]map[string]string{
		"config.json is missing":             {"config.json": ""},
		"config.json is not valid":           {"config.json": "{\n"},
		`model type "modernbert"`:            config(`"bert"`, `"modernbert"`),
		`"relative_key" is not supported`:    config("absolute", "relative_key"),
		`activation "silu"`:                  config("gelu", "silu"),
		"impossible sizes":                   config(`heads": 2`, `heads": 3`),
		"but config.json implies":            config(`"intermediate_size": 512`, `"intermediate_size": 256`),
		"more than the 1 layers":             config(`layers": 2`, `layers": 1`),
		"lacks the tensor bert.encoder":      config(`layers": 2`, `layers": 3`),
		"lacks the tensor cls.predictions":   config(`embeddings": true`, `embeddings": false`),
		"from different models":              config("30522", "1000"),
		"tokenizer.json is missing":          {"tokenizer.json": ""},
		"tokenizer.json is not valid":        {"tokenizer.json": "<html>"},
		"(or pytorch_model.bin) is missing":  {"model.safetensors": ""},
		"model.onnx is not supported":        {"model.safetensors": "", "model.onnx": "x"},
		"pytorch_model.bin is damaged":       {"model.safetensors": "", "pytorch_model.bin": "cos\nsystem\n(S'true'\ntR."},
		"cut short":                          {"model.safetensors": weights[:len(weights)/2]},
		"Git LFS pointer":                    {"model.safetensors": "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64)},
		"no masked-language head":            {"model.safetensors": strings.ReplaceAll(weights, "cls.predictions", "cls.xxxxxxxxxxx")},
		"holds NaN":                          {"model.safetensors": tinyWith(t, "query", func(float32) float32 { return float32(math.NaN()) })},
		"lists the modules [Model, Pooling]": {"modules.json": `[{"type":"a.Model"},{"type":"a.Pooling"}]`},
		"outside its own folder":             {"modules.json": `[{"type":"Router","path":"../x"}]`},
		`pooling strategy "sum"`:             router("document_1_SpladePooling/config.json", `{"pooling_strategy":"sum"}`),
		"prompts are not supported":          router("config_sentence_transformers.json", `{"prompts":{"query":"q: "}}`),
		"idf.json is not valid":              router("idf.json", "[]"),
	} {
		dir := variant(t, files)
		_, err := Open(t.Context(), expand.Options{Model: dir})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if left, _ := os.ReadDir(prepared); len(left) > 0 {
		t.Errorf("left in the cache: %v", left)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]expand.Options{
		"no such folder":      {Model: "./missing"},
		"it is a file":        {Model: goldenPath},
		`precision is "fp8"`:  {Precision: "fp8"},
		`device is "tpu"`:     {Device: "tpu"},
		"workers is -1":       {Workers: -1},
		"for the cpu device":  {Device: "cuda", Precision: "int8"},
		"needs an NVIDIA GPU": {Device: "cuda:999"},
	} {
		if _, err := Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}

func TestThePreparedModelIsKeptAndRepaired(t *testing.T) {
	prepared := ownCache(t)
	model := variant(t, map[string]string{"README.md": "---\nlicense: cc-by-nc-sa-4.0\n---\n"})
	var first expand.Vector
	start := func(wantPreparing bool) string {
		t.Helper()
		var log strings.Builder
		e, err := Open(t.Context(), expand.Options{Model: model, Log: slog.New(slog.NewTextHandler(&log, nil))})
		check(t, err)
		v := must(e.Query(t.Context(), "heart attack"))
		if check(t, e.Close()); first == nil {
			first = v
		}
		if strings.Contains(log.String(), "preparing") != wantPreparing || !slices.Equal(v, first) {
			t.Errorf("got %v, want %v and preparing = %v in:\n%s", v, first, wantPreparing, &log)
		}
		return log.String()
	}
	start(true)
	if log := start(false); !strings.Contains(log, "precision=int8") || !strings.Contains(log, "forbids commercial use") {
		t.Errorf("the log lacks the choice or the licence:\n%s", log)
	}
	dir := must(filepath.Glob(filepath.Join(prepared, "*")))[0]
	check(t, os.Truncate(filepath.Join(dir, decoderFile), 100))
	start(true)
	check(t, os.WriteFile(filepath.Join(dir, graphFile), make([]byte, must(os.Stat(filepath.Join(dir, graphFile))).Size()), 0o644))
	start(true)
	start(false)

	t.Setenv("XDG_CACHE_HOME", filepath.Join(model, "README.md")) // no folder can be made there
	if log := start(true); !strings.Contains(log, "cannot be kept") {
		t.Errorf("no warning in:\n%s", log)
	}
}
