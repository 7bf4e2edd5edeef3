package checkpoint

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// An Affine is a weight and a bias: a dense layer, whose weight is outputs by inputs, or a layer normalization.
type Affine struct{ Weight, Bias Tensor }

// A Layer is one transformer layer.
type Layer struct {
	Query, Key, Value, Mix, MixNorm Affine
	Up, Down, DownNorm              Affine
}

// Weights are a model's tensors under one set of names, each checked against the configured shape.
type Weights struct {
	Config           Config
	Words, Positions Tensor
	// TokenTypes is nil for DistilBERT.
	TokenTypes               *Tensor
	EmbeddingNorm            Affine
	Layers                   []Layer
	Transform, TransformNorm Affine
	// Decoder's weight is Words when the two are tied.
	Decoder Affine
}

// A family holds the names that one architecture gives its tensors.
type family struct {
	prefix, layer                                       string
	query, key, value, mix, mixNorm, up, down, downNorm string
	transform, transformNorm, decoder, decoderBias      string
}

var families = func() map[string]family {
	bert := family{
		prefix: "bert.", layer: "encoder.layer.%d.",
		query: "attention.self.query", key: "attention.self.key", value: "attention.self.value",
		mix: "attention.output.dense", mixNorm: "attention.output.LayerNorm",
		up: "intermediate.dense", down: "output.dense", downNorm: "output.LayerNorm",
		transform: "cls.predictions.transform.dense", transformNorm: "cls.predictions.transform.LayerNorm",
		decoder: "cls.predictions.decoder", decoderBias: "cls.predictions.bias",
	}
	roberta := bert
	roberta.prefix, roberta.transform, roberta.transformNorm = "roberta.", "lm_head.dense", "lm_head.layer_norm"
	roberta.decoder, roberta.decoderBias = "lm_head.decoder", "lm_head.bias"
	return map[string]family{"bert": bert, "roberta": roberta, "xlm-roberta": roberta, "distilbert": {
		prefix: "distilbert.", layer: "transformer.layer.%d.",
		query: "attention.q_lin", key: "attention.k_lin", value: "attention.v_lin",
		mix: "attention.out_lin", mixNorm: "sa_layer_norm",
		up: "ffn.lin1", down: "ffn.lin2", downNorm: "output_layer_norm",
		transform: "vocab_transform", transformNorm: "vocab_layer_norm",
		decoder: "vocab_projector", decoderBias: "vocab_projector.bias",
	}}
}()

// Weights opens the weights file. A safetensors file is read tensor by tensor, as values are asked for.
func (c *Checkpoint) Weights() (*Weights, error) {
	tensors, err := openTensors(c.weightsPath)
	if err != nil {
		return nil, err
	}
	f := finder{tensors: tensors, family: families[c.Config.Family], config: c.Config}
	w := f.weights()
	if f.err != nil {
		return nil, fmt.Errorf("%s %w", filepath.Base(c.weightsPath), f.err)
	}
	return w, nil
}

// A finder looks tensors up and keeps the first fault.
type finder struct {
	family
	tensors map[string]Tensor
	config  Config
	err     error
}

func (f *finder) weights() *Weights {
	c, embeddings := f.config, f.prefix+"embeddings."
	if !f.has(f.transform + ".weight") {
		f.err = fmt.Errorf("has no masked-language head (%s.weight), so it cannot give term weights", f.transform)
	}
	w := &Weights{
		Config:        c,
		Words:         f.tensor([]int{c.Vocabulary, c.Hidden}, embeddings+"word_embeddings.weight", f.decoder+".weight"),
		Positions:     f.table(embeddings+"position_embeddings.weight", c.FirstPosition+c.Window),
		EmbeddingNorm: f.norm(embeddings + "LayerNorm"),
		Transform:     f.dense(f.transform, c.Hidden, c.Hidden),
		TransformNorm: f.norm(f.transformNorm),
	}
	if c.Family != "distilbert" {
		w.TokenTypes = new(f.table(embeddings+"token_type_embeddings.weight", 1))
	}
	for i := 0; i < c.Layers && f.err == nil; i++ {
		at := f.prefix + fmt.Sprintf(f.layer, i)
		w.Layers = append(w.Layers, Layer{
			Query: f.dense(at+f.query, c.Hidden, c.Hidden), Key: f.dense(at+f.key, c.Hidden, c.Hidden),
			Value: f.dense(at+f.value, c.Hidden, c.Hidden), Mix: f.dense(at+f.mix, c.Hidden, c.Hidden),
			MixNorm: f.norm(at + f.mixNorm), Up: f.dense(at+f.up, c.Inner, c.Hidden),
			Down: f.dense(at+f.down, c.Hidden, c.Inner), DownNorm: f.norm(at + f.downNorm),
		})
	}
	if f.err == nil && f.has(f.prefix+fmt.Sprintf(f.layer, c.Layers)+f.query+".weight") {
		f.err = fmt.Errorf("has more than the %d layers of config.json", c.Layers)
	}
	w.Decoder = Affine{w.Words, f.tensor([]int{c.Vocabulary}, f.decoder+".bias", f.decoderBias)}
	if !c.tied || f.err == nil && f.has(f.decoder+".weight") && !sameValues(w.Words, f.tensors[f.decoder+".weight"]) {
		w.Decoder.Weight = f.tensor([]int{c.Vocabulary, c.Hidden}, f.decoder+".weight")
	}
	return w
}

// Tied reports whether the decoder is the table of word embeddings.
func (w *Weights) Tied() bool { return w.Decoder.Weight.Name == w.Words.Name }

// sameValues tells a saved copy of tied weights from a decoder that was trained apart, whatever config.json says.
func sameValues(a, b Tensor) bool {
	same := slices.Equal(a.Shape, b.Shape)
	for from := 0; from < a.Shape[0] && same; from += ChunkRows {
		x, errX := a.Rows(from, min(from+ChunkRows, a.Shape[0]))
		y, errY := b.Rows(from, min(from+ChunkRows, a.Shape[0]))
		same = errX == nil && errY == nil && slices.Equal(x, y) // a fault shows again when the tensor is used
	}
	return same
}

func (f *finder) has(name string) bool {
	_, ok := f.tensors[name]
	return ok
}

// tensor returns the first of the names that exists.
func (f *finder) tensor(shape []int, names ...string) Tensor {
	if f.err != nil {
		return Tensor{}
	}
	i := slices.IndexFunc(names, f.has)
	if i < 0 {
		f.err = fmt.Errorf("lacks the tensor %s", strings.Join(names, " or "))
		return Tensor{}
	}
	t := f.tensors[names[i]]
	if !slices.Equal(t.Shape, shape) {
		f.err = fmt.Errorf("has %s of shape %v, but config.json implies %v", t.Name, t.Shape, shape)
	}
	return t
}

// table returns an embedding table of at least the given number of rows.
func (f *finder) table(name string, rows int) Tensor {
	if shape := f.tensors[name].Shape; len(shape) > 0 {
		rows = max(rows, shape[0])
	}
	return f.tensor([]int{rows, f.config.Hidden}, name)
}

func (f *finder) dense(name string, outputs, inputs int) Affine {
	return Affine{f.tensor([]int{outputs, inputs}, name+".weight"), f.tensor([]int{outputs}, name+".bias")}
}

// norm also takes the names that checkpoints converted from TensorFlow use.
func (f *finder) norm(name string) Affine {
	shape := []int{f.config.Hidden}
	return Affine{f.tensor(shape, name+".weight", name+".gamma"), f.tensor(shape, name+".bias", name+".beta")}
}
