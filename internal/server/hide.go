package server

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/maypok86/otter/v2"

	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// hider returns the editor that takes our fields out of the documents in a reply, unless the request names them.
// It works on the reply because a _source filter in the request would make the engine rewrite numbers, 1.10 as 1.1.
// A map is known by its guard key, so no index need be looked up.
func (s *Server) hider(r *http.Request, to route, body []byte) func(reply []byte) []byte {
	return func(reply []byte) []byte {
		// The first reply to an asynchronous search may hold no hit yet.
		if !mappings.MayHoldMap(reply) && to.endpoint != "_async_search" {
			return reply
		}
		plain := jsonedit.Plain(reply)
		asked := askedFields(r, body)
		if to.endpoint == "_search" || to.endpoint == "_async_search" {
			asked = s.cursors.carry(plain, asked)
		}
		if to.endpoint == "_source" {
			return jsonedit.Apply(reply, hideIn(plain, asked))
		}
		return jsonedit.Apply(reply, hideInHits(plain, asked))
	}
}

// hideInHits returns the edits for all the documents in a reply.
func hideInHits(reply []byte, asked []string) (edits []jsonedit.Edit) {
	eachMember(reply, func(name string) bool { return name == "_source" || name == "fields" }, func(name string, value jsontext.Value, offset int) {
		found := hideIn(value, asked)
		if len(found) == 0 && name == "fields" && mappings.MayHoldMap(value) { // it may be an aggregation's name
			found = hideInHits(value, asked)
		}
		edits = append(edits, jsonedit.Shift(found, offset)...)
	})
	return edits
}

// hideIn returns the edits for one "_source" or "fields" object.
func hideIn(document jsontext.Value, asked []string) []jsonedit.Edit {
	object, err := jsonedit.Parse(document)
	if err != nil {
		return nil
	}
	var hidden []string
	for _, member := range object.Members {
		// With include_unmapped, "fields" may list each key as a field of its own.
		field, flat := strings.CutSuffix(member.Name, "."+mappings.GuardKey)
		if (flat || mappings.IsMap(member.Value)) && !slices.Contains(asked, field) && !slices.Contains(asked, field+".*") {
			hidden = append(hidden, field)
		}
	}
	return object.Edits(func(member jsonedit.Member) bool {
		field, _, _ := strings.Cut(member.Name, ".")
		return slices.Contains(hidden, field)
	})
}

// eachMember calls visit for the members of the wanted names at any depth of some JSON values, without entering them.
// It stops where the JSON is broken.
func eachMember(data []byte, wanted func(name string) bool, visit func(name string, value jsontext.Value, offset int)) {
	_ = jsonedit.Decode(data, func(dec *jsontext.Decoder) error {
		for {
			token, err := dec.ReadToken()
			if err != nil {
				return err
			}
			if kind, read := dec.StackIndex(dec.StackDepth()); token.Kind() != '"' || kind != '{' || read%2 == 0 {
				continue
			}
			if name := token.String(); wanted(name) {
				value, err := dec.ReadValue()
				if err != nil {
					return err
				}
				end := int(dec.InputOffset())
				visit(name, data[end-len(value):end], end-len(value))
			}
		}
	})
}

// askedFields returns the names that a request lists among the fields to return.
func askedFields(r *http.Request, body []byte) []string {
	var asked []string
	if r.URL.RawQuery != "" {
		query := parameters(r)
		asked = strings.Split(query.Get("_source")+","+query.Get("_source_includes"), ",")
	}
	// A query's own "fields" say where to search, so those parts are passed over.
	parts := []string{"_source", "fields", "query", "post_filter", "filter", "filters", "rescore", "doc", "upsert"}
	eachMember(jsonedit.Plain(body), func(name string) bool { return slices.Contains(parts, name) }, func(name string, value jsontext.Value, _ int) {
		if name == "_source" || name == "fields" {
			asked = appendStrings(asked, value)
		}
	})
	return slices.DeleteFunc(asked, func(name string) bool { return name == "" })
}

func appendStrings(texts []string, value jsontext.Value) []string {
	_ = jsonedit.Decode(value, func(dec *jsontext.Decoder) error {
		for {
			token, err := dec.ReadToken()
			if err != nil {
				return err
			}
			if token.Kind() == '"' {
				texts = append(texts, token.String())
			}
		}
	})
	return texts
}

// cursors remembers which fields a scroll or an asynchronous search asked for, as later pages do not say.
type cursors struct {
	asked *otter.Cache[string, []string]
}

func newCursors() cursors {
	return cursors{otter.Must(&otter.Options[string, []string]{
		MaximumWeight: 4 << 20, ExpiryCalculator: otter.ExpiryAccessing[string, []string](time.Hour),
		Weigher: func(id string, asked []string) uint32 { return uint32(len(id) + len(strings.Join(asked, ","))) },
	})}
}

// Both kinds of id open their reply.
var cursorID = regexp.MustCompile(`^\s*\{\s*"(?:_scroll_id|id)"\s*:\s*"([^"]+)"`)

// carry returns the fields asked for by this request or by the one that opened the reply's cursor.
func (c cursors) carry(reply []byte, asked []string) []string {
	var id string
	if match := cursorID.FindSubmatch(reply); match != nil {
		id = string(match[1])
	}
	if id != "" && len(asked) > 0 {
		c.asked.Set(id, asked)
	} else if id != "" {
		asked, _ = c.asked.GetIfPresent(id)
	}
	return asked
}
