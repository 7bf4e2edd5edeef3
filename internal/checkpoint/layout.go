package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"spladecar/expand"
)

// A Layout is what a checkpoint says about turning logits into weights.
type Layout struct {
	// Declared is true when the checkpoint says that it is a sparse encoder.
	Declared bool
	// Activation is expand.SingleLog or expand.DoubleLog.
	Activation string
	// QueryWeights is a document-only model's weight for each token id. Nil means that queries go through the model.
	QueryWeights []float32
	// Lexical keeps a query's model weights on its own tokens.
	Lexical bool

	modelDir string // where the masked-language model and its tokenizer lie
	tableDir string // where a Router's query table lies
}

// A module is one step of a sentence-transformers model.
type module struct {
	Path string `json:"path"`
	Type string `json:"type"`
}

func (m module) class() string { return m.Type[strings.LastIndex(m.Type, ".")+1:] }

// chain names modules by what they do, such as "model pooling".
func chain(modules []module) string {
	roles := map[string]string{
		"MLMTransformer": "model", "Transformer": "model", "SpladePooling": "pooling",
		"SparseStaticEmbedding": "table", "IDF": "table", "Router": "router", "Asym": "router",
	}
	steps := make([]string, len(modules))
	for i, m := range modules {
		steps[i] = cmp.Or(roles[m.class()], m.class())
	}
	return strings.Join(steps, " ")
}

func unsupportedChain(file string, modules []module) error {
	classes := make([]string, len(modules))
	for i, m := range modules {
		classes[i] = m.class()
	}
	return fmt.Errorf("%s lists the modules [%s], want a masked-language model followed by SpladePooling", file, strings.Join(classes, ", "))
}

func readLayout(files source) (Layout, error) {
	var modules []module
	found, err := files.json("modules.json", &modules)
	if err != nil || !found {
		return Layout{Activation: expand.SingleLog}, err
	}
	if err := checkPrompts(files); err != nil {
		return Layout{}, err
	}
	if chain(modules) == "router" {
		return readRouter(files, modules[0].Path)
	}
	return readDocumentSide(files, "modules.json", modules)
}

// readQuerySide finds the query weights of a document-only model.
func (l *Layout) readQuerySide(files source, name string, t *Tokenizer) (err error) {
	// Two models have a query side that their paper defines (arXiv 2403.06789, section 4) and older revisions omit.
	model, _, _ := strings.Cut(path.Base(name), "@")
	switch {
	case l.tableDir != "":
		l.QueryWeights, err = readTable(files, l.tableDir, t)
	case model == "splade-v3-lexical":
		l.Lexical = true
	case model == "splade-v3-doc":
		l.QueryWeights = slices.Repeat([]float32{1}, len(t.Tokens))
	case !l.Declared: // OpenSearch's models came with a bare idf.json before they took the Router layout
		l.QueryWeights, err = readIDF(files, "idf.json", t)
		l.Declared = l.QueryWeights != nil
	}
	return err
}

func checkPrompts(files source) error {
	var config struct {
		Prompts map[string]string `json:"prompts"`
	}
	if _, err := files.json("config_sentence_transformers.json", &config); err != nil {
		return err
	}
	for name, prompt := range config.Prompts {
		if prompt != "" {
			return fmt.Errorf("config_sentence_transformers.json sets a %s prompt, and prompts are not supported", name)
		}
	}
	return nil
}

// readDocumentSide reads a model followed by its pooling, as the given file lists them.
func readDocumentSide(files source, file string, modules []module) (Layout, error) {
	if chain(modules) != "model pooling" {
		return Layout{}, unsupportedChain(file, modules)
	}
	name := path.Join(modules[1].Path, "config.json")
	config := struct {
		Strategy   string `json:"pooling_strategy"`
		Activation string `json:"activation_function"`
	}{"max", expand.SingleLog}
	if err := files.needJSON(name, &config); err != nil {
		return Layout{}, err
	}
	if config.Strategy != "max" {
		return Layout{}, fmt.Errorf("%s: pooling strategy %q is not supported, only max", name, config.Strategy)
	}
	if config.Activation != expand.SingleLog && config.Activation != expand.DoubleLog {
		return Layout{}, fmt.Errorf("%s: activation %q is not supported, only relu and log1p_relu", name, config.Activation)
	}
	return Layout{Declared: true, Activation: config.Activation, modelDir: modules[0].Path}, nil
}

func readRouter(files source, dir string) (Layout, error) {
	name := path.Join(dir, "router_config.json")
	var config struct {
		Types  map[string]string   `json:"types"`
		Routes map[string][]string `json:"structure"`
	}
	if err := files.needJSON(name, &config); err != nil {
		return Layout{}, err
	}
	route := func(route string) (modules []module) {
		for _, id := range config.Routes[route] {
			modules = append(modules, module{Path: path.Join(dir, id), Type: config.Types[id]})
		}
		return modules
	}
	query := route("query")
	if chain(query) != "table" {
		return Layout{}, fmt.Errorf("%s: the query route is %q, and only a SparseStaticEmbedding is supported there", name, config.Routes["query"])
	}
	layout, err := readDocumentSide(files, name, route("document"))
	layout.tableDir = query[0].Path
	return layout, err
}

// readTable reads a SparseStaticEmbedding, whose weights are a tensor or the idf.json that its config points to.
func readTable(files source, dir string, t *Tokenizer) ([]float32, error) {
	var config struct {
		Path string `json:"path"`
	}
	if _, err := files.json(path.Join(dir, "config.json"), &config); err != nil {
		return nil, err
	}
	if strings.HasSuffix(config.Path, ".json") {
		table, err := readIDF(files, path.Base(config.Path), t)
		if err == nil && table == nil {
			err = fmt.Errorf("%s is missing", path.Base(config.Path))
		}
		return table, err
	}
	file, err := findWeights(files.under(dir))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	tensors, err := openTensors(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	weights, ok := tensors["weight"]
	if !ok || len(weights.Shape) != 1 || weights.Shape[0] > len(t.Tokens) {
		return nil, fmt.Errorf("%s holds no query weights for a vocabulary of %d", dir, len(t.Tokens))
	}
	values, err := weights.Floats()
	return append(values, make([]float32, len(t.Tokens)-len(values))...), err
}

// readIDF reads a map of tokens to weights. A missing file gives nil, and a missing token weighs 0.
func readIDF(files source, name string, t *Tokenizer) ([]float32, error) {
	var idf map[string]float32
	if found, err := files.json(name, &idf); !found || err != nil {
		return nil, err
	}
	table := make([]float32, len(t.Tokens))
	for id, token := range t.Tokens {
		table[id] = idf[token]
	}
	return table, nil
}

// under returns the files of a subfolder.
func (files source) under(dir string) source {
	return func(name string) (string, error) { return files(path.Join(dir, name)) }
}

// first returns the path of the first of the named files that exists, or "".
func (files source) first(names ...string) (string, error) {
	for _, name := range names {
		if file, err := files(name); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	}
	return "", nil
}
