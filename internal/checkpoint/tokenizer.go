package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Tokenizer is a checkpoint's tokenizer, ready for the tokenizers library.
type Tokenizer struct {
	// JSON is tokenizer.json, without truncation or padding.
	JSON []byte
	// Kind is WordPiece, BPE (on bytes) or Unigram.
	Kind string
	// Tokens lists the model's vocabulary by id. Ids that the tokenizer lacks are empty.
	Tokens []string
	// First and Last stand around every input.
	First, Last int32
	Special     []int32
	// WordsStandAlone says that no token spans a space, so that a text can be tokenized word by word.
	WordsStandAlone bool

	digest []byte
}

// The kinds of tokenizer.
const (
	WordPiece = "WordPiece"
	BPE       = "BPE"
	Unigram   = "Unigram"
)

type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	StripLeft  bool   `json:"lstrip"`
	StripRight bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// tokenizerFile is tokenizer.json, less what only frames, cuts, pads or decodes.
type tokenizerFile struct {
	Added        []addedToken   `json:"added_tokens"`
	Normalizer   map[string]any `json:"normalizer,omitzero"`
	PreTokenizer map[string]any `json:"pre_tokenizer,omitzero"`
	Model        jsontext.Value `json:"model"`
}

// tokenizerSettings are the parts of tokenizer_config.json that transformers lays over tokenizer.json.
type tokenizerSettings struct {
	Lowercase    *bool `json:"do_lower_case"`
	StripAccents *bool `json:"strip_accents"`
	Chinese      *bool `json:"tokenize_chinese_chars"`
	PrefixSpace  *bool `json:"add_prefix_space"`
}

func readTokenizer(files source, c Config) (*Tokenizer, error) {
	var settings tokenizerSettings
	if _, err := files.json("tokenizer_config.json", &settings); err != nil {
		return nil, err
	}
	path, err := files.first("tokenizer.json", "vocab.txt")
	if err != nil || path == "" {
		return nil, cmp.Or(err, errors.New("tokenizer.json is missing"))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file tokenizerFile
	if filepath.Base(path) == "vocab.txt" {
		file, err = wordPieceFile(string(data))
	} else {
		err = decode("tokenizer.json", data, &file)
	}
	if err != nil {
		return nil, err
	}
	file.apply(settings)
	t, err := file.tokenizer(c.Vocabulary)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Base(path), err)
	}
	t.digest = fmt.Appendf(nil, "%x\n%v\n%v\n%v\n%v\n", sha256.Sum256(data), file.Normalizer["lowercase"],
		file.Normalizer["strip_accents"], file.Normalizer["handle_chinese_chars"], file.PreTokenizer["add_prefix_space"])
	return t, nil
}

// wordPieceFile builds BERT's tokenizer around a vocab.txt, which is all that older checkpoints have.
func wordPieceFile(text string) (tokenizerFile, error) {
	file := tokenizerFile{
		Normalizer:   map[string]any{"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true},
		PreTokenizer: map[string]any{"type": "BertPreTokenizer"},
	}
	vocabulary, id := map[string]int32{}, int32(0)
	for line := range strings.Lines(text) {
		token := strings.TrimRight(line, "\r\n")
		if slices.Contains([]string{"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}, token) {
			file.Added = append(file.Added, addedToken{ID: id, Content: token, Special: true})
		}
		vocabulary[token] = id
		id++
	}
	var err error
	file.Model, err = json.Marshal(map[string]any{
		"type": WordPiece, "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": vocabulary,
	})
	if err != nil {
		return file, fmt.Errorf("vocab.txt is not valid: %w", err)
	}
	return file, nil
}

func (f *tokenizerFile) apply(s tokenizerSettings) {
	set := func(in map[string]any, kind, key string, value *bool) {
		if value != nil && in["type"] == kind {
			in[key] = *value
		}
	}
	set(f.Normalizer, "BertNormalizer", "lowercase", s.Lowercase)
	set(f.Normalizer, "BertNormalizer", "strip_accents", s.StripAccents)
	set(f.Normalizer, "BertNormalizer", "handle_chinese_chars", s.Chinese)
	set(f.PreTokenizer, "ByteLevel", "add_prefix_space", s.PrefixSpace)
}

func (f *tokenizerFile) tokenizer(size int) (*Tokenizer, error) {
	t := &Tokenizer{Tokens: make([]string, size), WordsStandAlone: splitsAtSpaces(f.PreTokenizer)}
	ids, err := t.readVocabulary(f.Model)
	if err != nil {
		return nil, err
	}
	for _, added := range f.Added {
		ids[added.Content] = added.ID
		if added.Special {
			t.Special = append(t.Special, added.ID)
		}
		if added.StripRight || strings.Contains(added.Content, " ") {
			t.WordsStandAlone = false
		}
	}
	for token, id := range ids {
		if id < 0 || int(id) >= size {
			return nil, fmt.Errorf("it has token ids beyond the model's vocabulary of %d: the files are from different models", size)
		}
		t.Tokens[id] = max(t.Tokens[id], token) // the same choice on every run, should two tokens share an id
	}
	first, last := "<s>", "</s>"
	if t.Kind == WordPiece {
		first, last = "[CLS]", "[SEP]"
	}
	if t.First, t.Last = ids[first], ids[last]; t.Tokens[t.First] != first || t.Tokens[t.Last] != last {
		return nil, fmt.Errorf("it lacks the token %s or %s", first, last)
	}
	t.JSON, err = json.Marshal(f)
	return t, err
}

// readVocabulary sets Kind from the shape of the model, since older files do not name it.
func (t *Tokenizer) readVocabulary(raw jsontext.Value) (map[string]int32, error) {
	var model struct {
		Vocabulary jsontext.Value `json:"vocab"`
		Merges     jsontext.Value `json:"merges"`
		Prefix     string         `json:"continuing_subword_prefix"`
	}
	if err := json.Unmarshal(raw, &model); err != nil {
		return nil, fmt.Errorf("its model is missing or not valid: %w", err)
	}
	ids := map[string]int32{}
	switch {
	case model.Vocabulary.Kind() == '[':
		t.Kind = Unigram
		var pieces [][2]any
		err := json.Unmarshal(model.Vocabulary, &pieces)
		for id, piece := range pieces {
			token, _ := piece[0].(string)
			ids[token] = int32(id)
		}
		return ids, err
	case model.Vocabulary.Kind() == '{' && model.Merges != nil:
		t.Kind = BPE
	case model.Vocabulary.Kind() == '{' && model.Prefix == "##":
		t.Kind = WordPiece
	default:
		return nil, errors.New("its model is not WordPiece, BPE or Unigram")
	}
	return ids, json.Unmarshal(model.Vocabulary, &ids)
}

func splitsAtSpaces(preTokenizer map[string]any) bool {
	switch preTokenizer["type"] {
	case "BertPreTokenizer", "Whitespace", "WhitespaceSplit":
		return true
	case "ByteLevel":
		return preTokenizer["use_regex"] != false
	case "Metaspace":
		return preTokenizer["split"] != false
	case "Sequence":
		if steps, _ := preTokenizer["pretokenizers"].([]any); len(steps) > 0 {
			first, _ := steps[0].(map[string]any)
			return splitsAtSpaces(first)
		}
	}
	return false
}
