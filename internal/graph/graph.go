// Package graph answers: which ONNX graph runs these weights fastest?
//
// It writes one from stock ONNX Runtime operators, already in its final shape, so the runtime's optimizer has
// nothing to do. Most checkpoints ship no ONNX, and an export would not be shaped for this job.
package graph

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"spladecar/internal/checkpoint"
)

// The names of a graph's inputs and outputs.
const (
	Words    = "words"    // float32 [windows, tokens, hidden]: each token's row of the embedding table
	States   = "states"   // float32 [windows, tokens, hidden]: what the decoder multiplies
	Switches = "switches" // float32 [products]: 1 for 8 bits and 0 for float32, in the order of Products
	IDs      = "ids"      // int32 [windows, tokens], padded at the end
	Lengths  = "lengths"  // int32 [windows]
	Logits   = "logits"   // float32 [windows, vocabulary]: each term's largest logit
)

// A Plan says which graph to write. The zero value leads from Words to States in float32.
type Plan struct {
	// Pooled makes it lead from IDs and Lengths to Logits instead.
	Pooled bool
	// Half computes a pooled graph in float16.
	Half bool
	// Int8 lists the products to take in 8 bits, with what was seen of their inputs.
	// Such a graph takes one window at a time.
	Int8 map[string]Channels
	// PairLimit bounds the sum of two neighbouring integer weights: AnyPair or SafePair.
	PairLimit int
	// Switched takes each product of Int8 both ways, and lets the input Switches choose on every run.
	Switched bool
	// Watched adds for each product an output of its name: each input channel's largest magnitude, then each one's sum.
	Watched bool
}

// Channels describe a product's input on typical text.
type Channels struct{ Ranges, Means []float32 }

// InputWidth returns the number of channels that go into a product.
func InputWidth(c checkpoint.Config, product string) int {
	if strings.HasSuffix(product, feedOut) {
		return c.Inner
	}
	return c.Hidden
}

// The products of a layer, and the one in the head.
const (
	attentionIn  = "attention-in"
	attentionOut = "attention-out"
	feedIn       = "feed-in"
	feedOut      = "feed-out"
	transform    = "transform"
)

func productName(layer int, kind string) string { return fmt.Sprintf("%d.%s", layer, kind) }

// Products names the matrix products of a model's body.
func Products(c checkpoint.Config) []string {
	var names []string
	for layer := range c.Layers {
		for _, kind := range []string{attentionIn, attentionOut, feedIn, feedOut} {
			names = append(names, productName(layer, kind))
		}
	}
	return append(names, transform)
}

// Work returns a product's multiply-adds for one token.
func Work(c checkpoint.Config, product string) int {
	switch _, kind, _ := strings.Cut(product, "."); kind {
	case attentionIn:
		return 3 * c.Hidden * c.Hidden
	case feedIn, feedOut:
		return c.Hidden * c.Inner
	}
	return c.Hidden * c.Hidden
}

// Delicate names the products that are not worth taking in 8 bits. No residual dilutes the errors of the head's own
// product, so it does the most harm for its work; in a narrow model it is also a negligible part of the whole.
func Delicate(c checkpoint.Config) []string {
	const negligible = 200 // one part in this many
	whole := c.Hidden * c.Vocabulary
	for _, product := range Products(c) {
		whole += Work(c, product)
	}
	if negligible*Work(c, transform) > whole {
		return nil
	}
	return []string{transform}
}

// DataPath returns where the weights of the graph at path lie.
func DataPath(path string) string { return path + ".data" }

// Write writes a graph to path, and its weights to DataPath(path).
func Write(path string, w *checkpoint.Weights, plan Plan) error {
	data, err := os.Create(DataPath(path))
	if err != nil {
		return err
	}
	m := model{builder: builder{half: plan.Half, data: data, dataName: filepath.Base(data.Name())}, weights: w, config: w.Config, plan: plan}
	m.build()
	if err := cmp.Or(m.err, data.Close()); err != nil {
		return err
	}
	return os.WriteFile(path, modelProto(m.graph), 0o644)
}

type model struct {
	builder
	weights *checkpoint.Weights
	config  checkpoint.Config
	plan    Plan
}

func (m *model) build() {
	if m.plan.Switched {
		m.input(Switches, typeFloat32)
	}
	if !m.plan.Pooled {
		m.output(States, m.body(m.input(Words, typeFloat32)))
		return
	}
	m.input(IDs, typeInt32)
	m.input(Lengths, typeInt32)
	m.output(Logits, m.pool(m.body(m.op("Gather", in(m.tensor(m.weights.Words), IDs)))))
}

func (m *model) body(words string) string {
	x := m.norm(m.op("Add", in(words, m.positions(words))), m.weights.EmbeddingNorm)
	for i, l := range m.weights.Layers {
		context := m.attend(m.product(productName(i, attentionIn), x, l.Query, l.Key, l.Value))
		x = m.norm(m.op("Add", in(m.product(productName(i, attentionOut), context, l.Mix)[0], x)), l.MixNorm)
		inner := m.activate(m.product(productName(i, feedIn), x, l.Up)[0], m.config.Activation)
		x = m.norm(m.op("Add", in(m.product(productName(i, feedOut), inner, l.Down)[0], x)), l.DownNorm)
	}
	x = m.activate(m.product(transform, x, m.weights.Transform)[0], m.config.HeadActivation)
	return m.norm(x, m.weights.TransformNorm)
}

// leading returns as many of a table's first rows as x has tokens.
func (m *model) leading(table, x string) string {
	tokens := m.op("Shape", in(x), intAttribute("start", 1), intAttribute("end", 2))
	return m.op("Slice", in(table, m.ints(0), tokens))
}

// positions includes the first token type's embedding, which is the same for every token.
func (m *model) positions(words string) string {
	c := m.config
	table := m.read(m.weights.Positions)[c.FirstPosition*c.Hidden:][:c.Window*c.Hidden]
	if m.weights.TokenTypes != nil {
		types := m.read(*m.weights.TokenTypes)
		for i := range table {
			table[i] += types[i%c.Hidden]
		}
	}
	return m.leading(m.floats(table, c.Window, c.Hidden), words)
}

func (m *model) norm(x string, n checkpoint.Affine) string {
	return m.op("LayerNormalization", in(x, m.tensor(n.Weight), m.tensor(n.Bias)), floatAttribute("epsilon", m.config.Epsilon))
}

func (m *model) activate(x, activation string) string {
	switch activation {
	case checkpoint.ReLU:
		return m.op("Relu", in(x))
	case checkpoint.GELUTanh:
		return m.op("Gelu", in(x), textAttribute("approximate", "tanh"))
	}
	return m.op("Gelu", in(x))
}

// attend uses the operator that is faster on a CPU, or the one that takes lengths and has fused CUDA kernels.
func (m *model) attend(qkv []string) string {
	heads := m.config.Heads
	if m.plan.Pooled {
		return m.node(microsoft, "MultiHeadAttention", append(qkv, "", Lengths), 1, intAttribute("num_heads", heads))[0]
	}
	return m.op("Attention", qkv, intAttribute("q_num_heads", heads), intAttribute("kv_num_heads", heads))
}

// product multiplies x by each of the layers, as the plan says.
func (m *model) product(name, x string, layers ...checkpoint.Affine) []string {
	seen, inInt8 := m.plan.Int8[name]
	if inInt8 && !m.plan.Switched {
		return m.int8Product(name, x, seen, layers)
	}
	results := make([]string, len(layers))
	for i, l := range layers {
		results[i] = m.op("Add", in(m.multiply(x, l.Weight), m.tensor(l.Bias)))
	}
	if inInt8 {
		on := m.op("Gather", in(Switches, m.ints(int64(slices.Index(Products(m.config), name)))))
		for i, rough := range m.int8Product(name, x, seen, layers) {
			results[i] = m.op("Add", in(results[i], m.op("Mul", in(on, m.op("Sub", in(rough, results[i]))))))
		}
	}
	if m.plan.Watched {
		overTokens := func(op, x string) string { return m.op(op, in(x, m.ints(0, 1)), intAttribute("keepdims", 0)) }
		m.output(name, m.op("Concat", in(overTokens("ReduceMax", m.op("Abs", in(x))), overTokens("ReduceSum", x)), intAttribute("axis", 0)))
	}
	return results
}

func (m *model) multiply(x string, weight checkpoint.Tensor) string {
	outputs, inputs := weight.Shape[0], weight.Shape[1]
	return m.op("MatMul", in(x, m.floats(transpose(m.read(weight), outputs, inputs), inputs, outputs)))
}

// pool puts the first token's state in place of padding, which spares a pass of masking over the far larger logits.
func (m *model) pool(states string) string {
	places := make([]int32, m.config.Window)
	for i := range places {
		places[i] = int32(i)
	}
	inText := m.op("Less", in(
		m.leading(m.constant(typeInt32, Bytes(places), len(places), 1), states),
		m.op("Reshape", in(Lengths, m.ints(-1, 1, 1)))))
	states = m.op("Where", in(inText, states, m.op("Slice", in(states, m.ints(0), m.ints(1), m.ints(1)))))
	largest := m.op("ReduceMax", in(m.multiply(states, m.weights.Decoder.Weight), m.ints(1)), intAttribute("keepdims", 0))
	bias := m.constant(typeFloat32, Bytes(m.read(m.weights.Decoder.Bias)), m.config.Vocabulary)
	return m.op("Add", in(m.op("Cast", in(largest), intAttribute("to", typeFloat32)), bias))
}
