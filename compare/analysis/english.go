package analysis

import (
	"strings"

	porter "github.com/blevesearch/go-porterstemmer"
)

var englishStopWords = wordSet(`a an and are as at be but by for if in into is it no not of on or such
	that the their then there these they this to was will with`)

// wholeSuffixes holds the words that are nothing but a suffix, which Lucene's stemmer matches and the library does not.
var wholeSuffixes = map[string]string{"eed": "eed", "eeds": "eed", "ies": "i", "sses": "ss"}

func englishTerm(word string) (string, bool) {
	word = withoutPossessive(strings.ToLower(word))
	if englishStopWords[word] {
		return "", false
	}
	if stem, ok := wholeSuffixes[word]; ok {
		return stem, true
	}
	return string(porter.StemWithoutLowerCasing([]rune(word))), true
}

func withoutPossessive(word string) string {
	for _, ending := range [...]string{"'s", "’s", "＇s"} {
		if stem, ok := strings.CutSuffix(word, ending); ok {
			return stem
		}
	}
	return word
}
