package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

const (
	loadBatchDocuments = 500
	loadBatchBytes     = 4 << 20
	// loadPatience is how long one batch is offered to an overloaded cluster.
	loadPatience = 2 * time.Minute
)

// A Document is one JSON object to load. Without an ID the engine makes one.
type Document struct {
	ID     string
	Source []byte
	// Line is where a file has it, for messages.
	Line int
}

// A Refusal says why the engine did not take a document.
type Refusal struct {
	Document Document
	Reason   string
}

func (r Refusal) Error() string {
	name := fmt.Sprintf("document %q", r.Document.ID)
	if r.Document.Line > 0 {
		name = fmt.Sprintf("line %d", r.Document.Line)
	}
	return name + ": " + r.Reason
}

// A RefusedError ends a load in which the engine refused some documents. It took all the others.
type RefusedError struct {
	Count int
	// First holds the first hundred.
	First []Refusal
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the cluster refused %d of the documents; first, %v", e.Count, e.First[0])
}

type loader struct {
	writer  *Writer
	client  *cluster.Client
	index   string
	op      string
	loaded  int
	refused RefusedError
}

// A loadBatch is one bulk request, encoded. write is nil if body goes as it is.
type loadBatch struct {
	documents []Document
	body      []byte
	write     *Write
}

// Load indexes documents in order through the proxy's write path, refreshes, and returns how many went in.
// It encodes one batch while the engine takes the last. If documents yields an error, all before it are loaded.
func (w *Writer) Load(ctx context.Context, client *cluster.Client, index string, documents iter.Seq2[Document, error]) (int, error) {
	l := &loader{writer: w, client: client, index: index, op: opIndex}
	w.catalog.Forget()
	target, err := w.catalog.WriteIndex(ctx, index)
	if err != nil {
		return 0, err
	}
	if target != nil && target.DataStream != "" {
		l.op = opCreate
	}

	sending, stop := context.WithCancel(ctx)
	defer stop()
	batches := make(chan loadBatch, 1)
	var readErr error
	go func() {
		defer close(batches)
		readErr = cutBatches(documents, func(batch []Document) bool {
			batches <- l.prepare(sending, batch)
			return sending.Err() == nil
		})
	}()
	for batch := range batches {
		if err == nil {
			if err = l.send(sending, batch); err != nil {
				stop()
			}
		}
	}
	if l.loaded > 0 && err == nil {
		_, err = client.Do(ctx, http.MethodPost, cluster.Path(index, "_refresh"), nil)
	}
	if l.refused.Count > 0 {
		err = errors.Join(err, &l.refused)
	}
	return l.loaded, errors.Join(readErr, err)
}

// cutBatches also cuts where an id repeats, so that trying a part of a batch again cannot reorder two writes.
func cutBatches(documents iter.Seq2[Document, error], emit func([]Document) bool) (err error) {
	var batch []Document
	ids, size := map[string]bool{}, 0
	for document, readErr := range documents {
		if err = readErr; err != nil {
			break
		}
		if len(batch) == loadBatchDocuments || size > loadBatchBytes || ids[document.ID] {
			if !emit(batch) {
				return nil
			}
			batch, size = nil, 0
			clear(ids)
		}
		batch, size, ids[document.ID] = append(batch, document), size+len(document.Source), document.ID != ""
	}
	if len(batch) > 0 {
		emit(batch)
	}
	return err
}

func (l *loader) prepare(ctx context.Context, documents []Document) loadBatch {
	var body []byte
	for _, document := range documents {
		op := l.op
		if document.ID == "" {
			op = opCreate // the same to an index, and all that a data stream made by this very write takes
		}
		body = append(body, `{"`+op+`":{`...)
		if document.ID != "" {
			body = jsonedit.AppendString(append(body, `"_id":`...), document.ID)
		}
		body = append(append(append(body, "}}\n"...), jsonedit.OneLine(document.Source)...), '\n')
	}
	return loadBatch{documents, body, l.writer.Prepare(ctx, Request{Kind: Bulk, Index: l.index, Body: body})}
}

// send offers a batch until the engine has taken or refused each document. Only what got a 429 goes again.
func (l *loader) send(ctx context.Context, batch loadBatch) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		outcomes, err := l.offer(ctx, batch)
		if err != nil {
			if cluster.StatusOf(err) != http.StatusTooManyRequests {
				err = backoff.Permanent(err)
			}
			return struct{}{}, err
		}
		var again []Document
		for i, o := range outcomes {
			switch {
			case o.Error == nil:
				l.loaded++
			case o.Status == http.StatusTooManyRequests && o.Error.Type != "cluster_block_exception":
				again, err = append(again, batch.documents[i]), errors.New(o.Error.Message())
			default:
				if l.refused.Count++; len(l.refused.First) < 100 {
					l.refused.First = append(l.refused.First, Refusal{batch.documents[i], o.Error.Message()})
				}
			}
		}
		if len(again) > 0 {
			batch = l.prepare(ctx, again)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(loadPatience))
	return err
}

func (l *loader) offer(ctx context.Context, batch loadBatch) ([]outcome, error) {
	send := func(ctx context.Context, parts [][]byte) (*Reply, error) {
		body, err := l.client.Do(ctx, http.MethodPost, cluster.Path(l.index, "_bulk"), bytes.Join(parts, nil))
		if refusal, ok := errors.AsType[*cluster.Error](err); ok {
			return &Reply{Status: refusal.Status, Body: refusal.Body}, nil
		}
		return &Reply{Status: http.StatusOK, Body: body}, err
	}
	var reply *Reply
	var err error
	if batch.write != nil {
		reply, err = batch.write.Send(ctx, send)
	} else {
		reply, err = send(ctx, [][]byte{batch.body})
	}
	if err != nil {
		return nil, err
	}
	if reply.Status != http.StatusOK {
		return nil, fmt.Errorf("write to %q: %w", l.index, cluster.ParseError(reply.Status, nil, reply.Body))
	}
	outcomes := readOutcomes(reply.Body, len(batch.documents))
	if outcomes == nil {
		return nil, fmt.Errorf("write to %q: the reply does not list the %d documents sent", l.index, len(batch.documents))
	}
	return outcomes, nil
}
