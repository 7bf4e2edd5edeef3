package mappings

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// SourceText returns the text that is encoded for a document: the values under each path of from, in order, joined
// by a space. A path reaches through objects, arrays and dotted names. Numbers and booleans count as they are
// written; null and "" do not count.
func SourceText(source []byte, from []string) (string, error) {
	object, err := jsonedit.Parse(source)
	if err != nil {
		return "", fmt.Errorf("read document: %w", err)
	}
	return TextOf(object, from), nil
}

// TextOf is SourceText for a document that is already parsed.
func TextOf(document *jsonedit.Object, from []string) string {
	var values []string
	for _, path := range from {
		for _, member := range document.Members {
			if rest, ok := follow(path, member.Name); ok {
				// The document has been validated, so reading a part of it cannot fail.
				_ = jsonedit.Decode(member.Value, func(dec *jsontext.Decoder) error { return collect(dec, rest, &values) })
			}
		}
	}
	return strings.Join(values, " ")
}

// follow returns what is left of path inside the member called name. An empty path takes all below it.
func follow(path, name string) (rest string, ok bool) {
	if path == "" || path == name || below(name, path) {
		return "", true
	}
	if below(path, name) {
		return path[len(name)+1:], true
	}
	return "", false
}

func below(path, parent string) bool {
	return len(path) > len(parent) && path[len(parent)] == '.' && strings.HasPrefix(path, parent)
}

// collect reads the decoder's next value and appends the scalars that lie under path.
func collect(dec *jsontext.Decoder, path string, values *[]string) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	kind := token.Kind()
	if kind != '{' && kind != '[' {
		if path == "" && kind != 'n' {
			if text := token.String(); text != "" {
				*values = append(*values, text)
			}
		}
		return nil
	}
	for next := dec.PeekKind(); next != '}' && next != ']'; next = dec.PeekKind() {
		rest, wanted := path, true
		if kind == '{' {
			name, err := dec.ReadToken()
			if err != nil {
				return err
			}
			rest, wanted = follow(path, name.String())
		}
		if wanted {
			err = collect(dec, rest, values)
		} else {
			err = dec.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}

// Replaces reports whether a partial update settles the whole source text, whatever the document held before.
// The engines merge objects and replace all else, so each path must end in, or pass through, a value that is no object.
func Replaces(update *jsonedit.Object, from []string) bool {
	for _, path := range from {
		if !replaces(update, path) {
			return false
		}
	}
	return true
}

func replaces(object *jsonedit.Object, path string) bool {
	for _, member := range object.Members {
		if member.Name != path && !below(path, member.Name) {
			continue
		}
		if member.Value.Kind() != '{' {
			return true
		}
		if member.Name != path {
			inner, err := jsonedit.Parse(member.Value)
			return err == nil && replaces(inner, path[len(member.Name)+1:])
		}
	}
	return false
}
