package forecast

import (
	"slices"
	"strings"
	"unicode"

	"spladecar/expand"
)

// MultilingualModel is the model to take for text that is not English.
const MultilingualModel = "opensearch-project/opensearch-neural-sparse-encoding-multilingual-v1"

// About a fifth of the words of English prose are these, and few other languages have them.
var englishWords = strings.Fields("the of and to is that with for by from are this it be or have has were")

// notEnglish reports whether texts are plainly in another language. Titles and logs lack the small English words
// too, so the English model must also be failing on them: by cutting many words up, or by meeting another script.
func notEnglish(encoder *expand.Encoder, texts []string) bool {
	var words, english, strange int
	for _, text := range texts {
		text = text[:min(len(text), 1000)]
		for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(c rune) bool { return !unicode.IsLetter(c) }) {
			words++
			if slices.Contains(englishWords, word) {
				english++
			} else if len(encoder.Spans(word)) > 1 || strings.ContainsFunc(word, func(c rune) bool { return !unicode.Is(unicode.Latin, c) }) {
				strange++
			}
		}
	}
	return words >= 20 && english*25 < words && strange*10 > words*3
}
