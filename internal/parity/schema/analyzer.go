package schema

import (
	"github.com/go-json-experiment/json"

	"spladecar/compare/analysis"
)

// An Analyzer is one of an index's analysers.
type Analyzer struct {
	// Name is what the index calls it.
	Name string
	// Native is nil if only the engine can run it.
	Native *analysis.Analyzer
	// Definition is a built-in analyser's name, or the settings of a custom one with those of its parts.
	// It does not change when the analyser or a part is renamed.
	Definition string
}

func (s settings) analyzer(name string) Analyzer {
	a := Analyzer{Name: name, Definition: name}
	var definition map[string]any
	if json.Unmarshal(s.Analysis["analyzer"][name], &definition) != nil { // not defined, so built in
		if name == "default" {
			a.Definition = "standard"
		}
	} else if builtIn, ok := definition["type"].(string); ok && len(definition) == 1 {
		a.Definition = builtIn
	} else {
		for _, part := range []string{"char_filter", "tokenizer", "filter"} {
			if names, ok := definition[part]; ok {
				definition[part] = s.expand(part, names)
			}
		}
		text, _ := json.Marshal(definition, json.Deterministic(true)) // it came from JSON
		a.Definition = string(text)
	}
	a.Native, _ = analysis.Named(a.Definition) // an unknown one stays nil
	return a
}

// expand replaces the names of the parts that the index defines with their settings.
func (s settings) expand(part string, names any) any {
	switch names := names.(type) {
	case []any:
		for i, name := range names {
			names[i] = s.expand(part, name)
		}
	case string:
		var definition any
		if json.Unmarshal(s.Analysis[part][names], &definition) == nil {
			return definition
		}
	}
	return names
}
