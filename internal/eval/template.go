package eval

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/corpus"
	"spladecar/internal/jsonedit"
)

// A QueryTemplate is an application's own search body, with {{query}} inside its strings where the text goes.
type QueryTemplate struct{ members map[string]jsontext.Value }

var placeholder = regexp.MustCompile(`\{\{\s*query\s*\}\}`)

// ReadQueryTemplate reads a search body, or a query alone.
func ReadQueryTemplate(path string) (*QueryTemplate, error) {
	data, err := corpus.ReadAll(path)
	if err != nil {
		return nil, err
	}
	data = jsonedit.Plain(data) // a body copied from a console may have comments
	var t QueryTemplate
	if err := json.Unmarshal(data, &t.members); err != nil {
		return nil, fmt.Errorf(`%s must be a search body in JSON, with "{{query}}" in quotes: %w`, path, err)
	}
	if !placeholder.Match(data) {
		return nil, fmt.Errorf("%s has no {{query}} to put each query's text in", path)
	}
	if len(t.members) == 1 && t.members["query"] == nil && t.members["retriever"] == nil && t.members["knn"] == nil {
		t.members = map[string]jsontext.Value{"query": bytes.TrimSpace(data)}
	}
	return &t, nil
}

// body asks for the first size hits and the given source fields. The text is escaped, so it stays inside its string.
func (t *QueryTemplate) body(text string, size int, source jsontext.Value) ([]byte, error) {
	quoted, err := jsontext.AppendQuote(nil, text)
	if err != nil {
		return nil, err
	}
	members := map[string]jsontext.Value{}
	for name, value := range t.members {
		members[name] = placeholder.ReplaceAllLiteral(value, quoted[1:len(quoted)-1])
	}
	delete(members, "from")
	members["size"], members["_source"] = jsontext.Value(strconv.Itoa(size)), source
	return json.Marshal(members, json.Deterministic(true))
}

// mentions reports whether the template might hold a clause or a field of that name.
func (t *QueryTemplate) mentions(name string) bool {
	for _, value := range t.members {
		if bytes.Contains(value, []byte(name)) {
			return true
		}
	}
	return false
}
