package checkpoint

import (
	"cmp"
	"fmt"
)

// A Config is a model's architecture.
type Config struct {
	// Family is the model_type: bert, distilbert, roberta or xlm-roberta.
	Family                                   string
	Layers, Heads, Hidden, Inner, Vocabulary int
	// Window is the most tokens that the model is given at once.
	Window int
	// FirstPosition is the row of the position table that the first token gets.
	FirstPosition int
	// Activation and HeadActivation are GELU, GELUTanh or ReLU.
	Activation, HeadActivation string
	Epsilon                    float32

	tied bool
}

// The activations between a model's layers.
const (
	GELU     = "gelu"
	GELUTanh = "gelu_tanh"
	ReLU     = "relu"
)

// longestWindow is the length that sparse encoders are trained and published for.
const longestWindow = 512

var activations = map[string]string{"gelu": GELU, "gelu_new": GELUTanh, "gelu_pytorch_tanh": GELUTanh, "relu": ReLU}

// configFile is config.json. DistilBERT has its own name for most things.
type configFile struct {
	ModelType    string         `json:"model_type"`
	Vocabulary   int            `json:"vocab_size"`
	Positions    int            `json:"max_position_embeddings"`
	PositionKind string         `json:"position_embedding_type"`
	Pad          *int           `json:"pad_token_id"`
	Epsilon      float32        `json:"layer_norm_eps"`
	Tied         *bool          `json:"tie_word_embeddings"`
	Decoder      bool           `json:"is_decoder"`
	Code         map[string]any `json:"auto_map"`

	Layers     int    `json:"num_hidden_layers"`
	Heads      int    `json:"num_attention_heads"`
	Hidden     int    `json:"hidden_size"`
	Inner      int    `json:"intermediate_size"`
	Activation string `json:"hidden_act"`

	DistilLayers     int    `json:"n_layers"`
	DistilHeads      int    `json:"n_heads"`
	DistilHidden     int    `json:"dim"`
	DistilInner      int    `json:"hidden_dim"`
	DistilActivation string `json:"activation"`
}

func readConfig(files source) (Config, error) {
	var f configFile
	if err := files.needJSON("config.json", &f); err != nil {
		return Config{}, err
	}
	if err := f.check(); err != nil {
		return Config{}, fmt.Errorf("config.json: %w", err)
	}
	c := Config{
		Family: f.ModelType, Vocabulary: f.Vocabulary,
		Layers: cmp.Or(f.DistilLayers, f.Layers), Heads: cmp.Or(f.DistilHeads, f.Heads),
		Hidden: cmp.Or(f.DistilHidden, f.Hidden), Inner: cmp.Or(f.DistilInner, f.Inner),
		Activation: activations[f.activation()], HeadActivation: activations[f.activation()],
		Epsilon: cmp.Or(f.Epsilon, 1e-12), tied: f.Tied == nil || *f.Tied,
	}
	if families[c.Family].prefix == "roberta." {
		// RoBERTa counts positions from after its padding id, and its head ignores hidden_act.
		c.FirstPosition, c.HeadActivation = *cmp.Or(f.Pad, new(1))+1, GELU
	}
	c.Window = min(f.Positions-c.FirstPosition, longestWindow)
	if min(c.Layers, c.Heads, c.Hidden, c.Inner, c.Vocabulary) < 1 || c.Window < 8 || c.FirstPosition < 0 || c.Hidden%c.Heads != 0 {
		return Config{}, fmt.Errorf("config.json gives impossible sizes: %d layers, %d heads, hidden %d, inner %d, vocabulary %d, %d positions",
			c.Layers, c.Heads, c.Hidden, c.Inner, c.Vocabulary, f.Positions)
	}
	return c, nil
}

func (f configFile) activation() string { return cmp.Or(f.DistilActivation, f.Activation, "gelu") }

func (f configFile) check() error {
	_, known := families[f.ModelType]
	switch {
	case !known:
		return fmt.Errorf("model type %q is not supported, only bert, distilbert, roberta and xlm-roberta", f.ModelType)
	case len(f.Code) > 0:
		return fmt.Errorf("this %s model brings its own code (auto_map), which is not supported", f.ModelType)
	case f.Decoder:
		return fmt.Errorf("this %s model is a decoder (is_decoder), want a masked-language model", f.ModelType)
	case cmp.Or(f.PositionKind, "absolute") != "absolute":
		return fmt.Errorf("position embedding type %q is not supported, only absolute", f.PositionKind)
	case activations[f.activation()] == "":
		return fmt.Errorf("activation %q is not supported, only gelu, gelu_new and relu", f.activation())
	}
	return nil
}
