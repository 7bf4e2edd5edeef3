package ingest

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"spladecar/internal/catalog"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// The bulk actions.
const (
	opIndex  = "index"
	opCreate = "create"
	opUpdate = "update"
	opDelete = "delete"
)

var conflictOptions = []string{"retry_on_conflict", "if_seq_no", "if_primary_term", "version", "version_type"}

// An item is one action of a request.
type item struct {
	op, name, id, pipeline string
	// In the body, the action line runs from start to source, and the document from source to end.
	start, source, end int

	// index is where the item goes, if that is known. encode is false if its weights are the follower's business.
	index  *catalog.Index
	encode bool
	// edits put our weights into the document; cleaning only takes out what the client sent in our fields.
	// Their offsets count from source.
	edits, cleaning []jsonedit.Edit
	weighted        bool

	// checked is true if the client has said how conflicts are to be handled. options is where the action's
	// options open, counted from start, and retry is true if retries are to be added there.
	checked, retry bool
	options        int
}

// splitRequest returns a request's items, or none if the engine will refuse it as a whole.
func splitRequest(request Request) []*item {
	defaults := item{op: opIndex, name: request.Index, pipeline: request.Query.Get("pipeline"), end: len(request.Body)}
	switch request.Kind {
	case Bulk:
		return splitBulk(request.Body, defaults)
	case Update:
		defaults.op = opUpdate
		defaults.checked = slices.ContainsFunc(conflictOptions, request.Query.Has)
	}
	return []*item{&defaults}
}

func splitBulk(body []byte, defaults item) []*item {
	var items []*item
	lineEnd := func(start int) int { return start + bytes.IndexByte(body[start:], '\n') + 1 }
	for start := 0; start < len(body); {
		end := lineEnd(start)
		if end == start {
			return nil // no final newline
		}
		if len(bytes.Trim(body[start:end], " \t\r\n")) == 0 {
			start = end
			continue
		}
		it := defaults
		it.start, it.source, it.end = start, end, end
		if !it.readAction(body[start:end]) {
			return nil
		}
		if it.op != opDelete {
			if it.end = lineEnd(end); it.end == end {
				return nil
			}
		}
		items, start = append(items, &it), it.end
	}
	return items
}

func (it *item) readAction(line []byte) bool {
	action, err := jsonedit.Parse(line)
	if err != nil || len(action.Members) != 1 {
		return false
	}
	it.op = action.Members[0].Name
	options, err := jsonedit.Parse(action.Members[0].Value)
	if err != nil || it.op != opIndex && it.op != opCreate && it.op != opUpdate && it.op != opDelete {
		return false
	}
	it.options = action.Members[0].ValueStart + len("{")
	for _, option := range options.Members {
		it.checked = it.checked || slices.Contains(conflictOptions, option.Name)
		if option.Value.Kind() == 'n' {
			continue
		}
		switch option.Name {
		case "_index":
			it.name = jsonedit.String(option.Value)
		case "_id":
			it.id = jsonedit.String(option.Value)
		case "pipeline":
			it.pipeline = jsonedit.String(option.Value)
		}
	}
	return true
}

// route finds each item's index, and reports whether the request may need a change.
func (w *Writer) route(ctx context.Context, request Request, items []*item) bool {
	type destination struct {
		index   *catalog.Index
		allowed bool
	}
	known := map[string]destination{}
	ours := false
	for _, it := range items {
		to, seen := known[it.name]
		if !seen && ctx.Err() == nil {
			// If the cluster will not say, the write goes as it is, and the follower sees to it.
			to.index, _ = w.catalog.WriteIndex(ctx, it.name)
			known[it.name] = to
			if to.index != nil && to.index.Spec != nil {
				to.allowed = request.MayWrite == nil || request.MayWrite(ctx, it.name)
				known[it.name], ours = to, true
			}
		}
		it.index, it.encode = to.index, to.allowed && it.textIsFinal(to.index)
		// The engine reads and then writes for an update. A rewrite by the follower in between would make it a 409
		// that the application has no cause to expect, and that shippers drop.
		it.retry = it.op == opUpdate && !it.checked && it.spec() != nil && (it.id != "" || request.Kind == Update) &&
			!checksItself(request.Body[it.source:it.end])
	}
	return ours || len(items) > 0 && mappings.MayHoldMap(request.Body)
}

// checksItself reports whether an update's body says how conflicts are to be handled, as its action line also can.
func checksItself(body []byte) bool {
	update, err := jsonedit.Parse(body)
	return err == nil && slices.ContainsFunc(update.Members, func(m jsonedit.Member) bool { return slices.Contains(conflictOptions, m.Name) })
}

// textIsFinal reports whether the document will be stored as sent, and is sure to be one that the index encodes.
func (it *item) textIsFinal(index *catalog.Index) bool {
	pipeline := cmp.Or(it.pipeline, index.Pipeline("default_pipeline"))
	return (pipeline == "" || pipeline == "_none") && index.Pipeline("final_pipeline") == "" && index.Spec.Where == nil
}

// A documentKey is the same for any two items that can touch one document.
type documentKey struct{ index, id string }

func (it *item) key() documentKey {
	if it.index != nil {
		return documentKey{it.index.Name, it.id}
	}
	return documentKey{it.name, it.id}
}

func repeatsDocument(items []*item) bool {
	seen := map[documentKey]bool{}
	for _, it := range items {
		if seen[it.key()] {
			return true
		}
		if it.encode && it.id != "" {
			seen[it.key()] = true
		}
	}
	return false
}
