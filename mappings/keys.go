package mappings

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"strings"
)

// GuardKey is in every map. An index that lacks our mapping refuses it, and with it the document, instead of
// turning each token into a field. Being searchable, it also marks the documents that have weights.
const GuardKey = "\f"

const (
	termPrefix   = "~"
	recipePrefix = "@"
	textPrefix   = "#"
)

var (
	// The engines read a dot in a key as a path.
	escaper   = strings.NewReplacer("%", "%25", ".", "%2E")
	unescaper = strings.NewReplacer("%25", "%", "%2E", ".")
)

// Key returns the feature key of a token. The prefix keeps keyword searches from matching it by accident.
func Key(token string) string { return termPrefix + escaper.Replace(token) }

// Token returns the token of a feature key, and false for the guard and the stamp.
func Token(key string) (string, bool) {
	token, ok := strings.CutPrefix(key, termPrefix)
	if ok && strings.Contains(token, "%") {
		token = unescaper.Replace(token)
	}
	return token, ok
}

// A Stamp says which recipe and which text a map was made from.
type Stamp struct {
	Recipe, Text string
}

// NewStamp returns the stamp for a text encoded with the recipe of that expand.Recipe.Hash.
func NewStamp(recipeHash, text string) Stamp {
	h := sha256.New()
	_, _ = io.WriteString(h, text) // a hash never fails
	// 96 bits: weights are reused between indices by this hash alone.
	return Stamp{Recipe: recipeHash, Text: hex.EncodeToString(h.Sum(nil)[:12])}
}

// RecipeKey returns the feature key that holds the recipe's hash.
func (s Stamp) RecipeKey() string { return recipePrefix + s.Recipe }

// TextKey returns the feature key that holds the text's hash.
func (s Stamp) TextKey() string { return textPrefix + s.Text }
