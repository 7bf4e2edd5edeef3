package server

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// patterns are what is left of each filter_path entry at some depth, as segments.
type patterns [][]string

// filterPaths does to a reply what the engines' filter_path parameter does: it keeps the paths listed, less those
// listed with a minus. A segment may hold *, and ** stands for any depth.
func filterPaths(reply []byte, filter string) []byte {
	var include, exclude patterns
	for entry := range strings.SplitSeq(filter, ",") {
		if entry, excluded := strings.CutPrefix(strings.TrimSpace(entry), "-"); excluded {
			exclude = append(exclude, strings.Split(entry, "."))
		} else if entry != "" {
			include = append(include, strings.Split(entry, "."))
		}
	}
	if jsontext.Value(reply).Kind() != '{' {
		return reply
	}
	if filtered := filterValue(reply, include, exclude); filtered != nil {
		return filtered
	}
	return []byte("{}")
}

// filterValue returns what is left of a value, or nil. A nil include keeps everything.
func filterValue(value jsontext.Value, include, exclude patterns) []byte {
	kind := value.Kind()
	if include == nil && (exclude == nil || kind != '{' && kind != '[') {
		return value
	}
	var kept [][]byte
	closer := "]"
	switch kind {
	case '[':
		elements, _ := jsonedit.Elements(value) // the engine's reply is valid
		for _, element := range elements {
			if left := filterValue(element, include, exclude); left != nil {
				kept = append(kept, left)
			}
		}
	case '{':
		kept, closer = filterMembers(value, include, exclude), "}"
	}
	if kept == nil {
		return nil
	}
	return slices.Concat([]byte{byte(kind)}, bytes.Join(kept, []byte(",")), []byte(closer))
}

func filterMembers(value jsontext.Value, include, exclude patterns) [][]byte {
	object, err := jsonedit.Parse(value)
	if err != nil {
		return nil
	}
	var kept [][]byte
	for _, member := range object.Members {
		inside, whole := include.enter(member.Name)
		dropInside, dropped := exclude.enter(member.Name)
		if whole {
			inside = nil
		} else if include != nil && inside == nil {
			continue
		}
		if left := filterValue(member.Value, inside, dropInside); left != nil && !dropped {
			kept = append(kept, append(append(jsonedit.AppendString(nil, member.Name), ':'), left...))
		}
	}
	return kept
}

// enter returns the patterns that go on inside a member, and whether one ends on it.
func (p patterns) enter(name string) (inside patterns, whole bool) {
	for _, pattern := range p {
		if pattern[0] == "**" && len(pattern) > 1 {
			inside, pattern = append(inside, pattern), pattern[1:]
		}
		if matched, _ := path.Match(pattern[0], name); matched && len(pattern) == 1 {
			whole = true
		} else if matched {
			inside = append(inside, pattern[1:])
		}
	}
	return inside, whole
}
