// Package ingest adds weights to write requests. It changes only the bytes it must, and leaves to the follower
// whatever it cannot be sure of or cannot encode in time.
package ingest

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// A Kind is the shape of a write request's body.
type Kind int

// The write APIs.
const (
	Bulk   Kind = iota // _bulk
	Whole              // _doc and _create
	Update             // _update
)

// Options are a Writer's limits. Zero means none.
type Options struct {
	// Budget is how long one request may be delayed for its weights.
	Budget time.Duration
	// MaxBody is the size past which no more weights are added to a body.
	MaxBody int
}

// A Writer adds weights to writes. It is safe for concurrent use.
type Writer struct {
	catalog  *catalog.Catalog
	encoders expand.Encoders
	options  Options

	encoded, deferred, resent atomic.Int64
}

// New returns a Writer that encodes with whichever of the encoders an index's recipe names.
func New(catalog *catalog.Catalog, encoders expand.Encoders, options Options) *Writer {
	return &Writer{catalog: catalog, encoders: encoders, options: options}
}

// Stats counts the documents written to enabled indices.
type Stats struct {
	// Encoded went with weights, and Deferred were left to the follower.
	Encoded, Deferred int64
	// Resent were refused because of our field and went again without it.
	Resent int64
}

// Stats returns the counts since New.
func (w *Writer) Stats() Stats {
	return Stats{Encoded: w.encoded.Load(), Deferred: w.deferred.Load(), Resent: w.resent.Load()}
}

// A Request is one write as the client sent it, decompressed.
type Request struct {
	Kind Kind
	// Index is the name in the path, if any.
	Index string
	Query url.Values
	Body  []byte
	// MayWrite is asked before model time is spent on an index. Nil allows all.
	MayWrite func(ctx context.Context, index string) bool
}

// A Reply is the engine's answer, decompressed and with no filter_path applied.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// Send forwards a body, given in parts, to where the request was going.
type Send func(ctx context.Context, body [][]byte) (*Reply, error)

// A Write is a request with our changes, ready to be sent.
type Write struct {
	writer *Writer
	kind   Kind
	body   []byte
	items  []*item
}

// Prepare encodes a request's documents within the budget. It returns nil if the request is to go unchanged, as a
// malformed one does: the engine has the words for that.
func (w *Writer) Prepare(ctx context.Context, request Request) *Write {
	if w.options.Budget > 0 {
		var cancel context.CancelFunc
		// Editing the body and the reply must fit in too.
		ctx, cancel = context.WithTimeout(ctx, w.options.Budget-w.options.Budget/20)
		defer cancel()
	}
	if w.isForOthers(ctx, request) {
		return nil
	}
	items := splitRequest(request)
	if !w.route(ctx, request, items) {
		return nil
	}
	// A refused item cannot always go again once a later one has changed its document, so here the
	// catalog's answer is not taken on trust.
	if repeatsDocument(items) {
		w.catalog.Forget()
		w.route(ctx, request, items)
	}
	w.enrich(ctx, request.Body, items)
	for _, it := range items {
		if len(it.edits) > 0 || it.retry {
			return &Write{writer: w, kind: request.Kind, body: request.Body, items: items}
		}
	}
	return nil
}

// isForOthers spares the parsing of a body that names no index of its own, on its way to one that is not enabled.
func (w *Writer) isForOthers(ctx context.Context, request Request) bool {
	if bytes.Contains(request.Body, []byte(`_index"`)) || mappings.MayHoldMap(request.Body) {
		return false
	}
	index, _ := w.catalog.WriteIndex(ctx, request.Index)
	return index == nil || index.Spec == nil
}

// updateRetries is how often an update may meet a rewrite by the follower and go again inside the engine.
const updateRetries = "3"

// Parameter returns what to add to the request's query string, or "".
func (w *Write) Parameter() string {
	if w.kind == Update && w.items[0].retry {
		return "retry_on_conflict=" + updateRetries
	}
	return ""
}

// parts returns the items' lines, with their weights or without. The body is not copied.
func (w *Write) parts(items []*item, weights bool) [][]byte {
	var parts [][]byte
	for _, it := range items {
		edits := it.cleaning
		if weights {
			edits = it.edits
		}
		var options []jsonedit.Edit
		if it.retry && w.kind == Bulk {
			options = []jsonedit.Edit{{Start: it.options, End: it.options, Text: []byte(`"retry_on_conflict":` + updateRetries + ",")}}
		}
		parts = append(parts, jsonedit.Parts(w.body[it.start:it.source], options)...)
		parts = append(parts, jsonedit.Parts(w.body[it.source:it.end], edits)...)
	}
	return parts
}
