package follow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

const (
	// pauseWait is how long a batch keeps its weights through a pause before it makes way for other indices.
	pauseWait = 3 * time.Second
	// writeTime is how long a rewrite that has begun may go on, also past a shutdown.
	writeTime = time.Minute
	// liveBatch is the most documents that are encoded ahead of a backlog, as a write through the proxy is.
	liveBatch = 8
)

// A batch is a page of one shard, on its way from being listed to being done.
// While it runs, its goroutine alone touches it, and never its tracker or shard.
type batch struct {
	reader
	page
	tracker *tracker
	state   *shard
	// view and sure are the shard's when the page was listed.
	view, sure int64
	// suspects are the page's documents that need something.
	suspects []*document
	bytes    int
	lease    lease
	ledger   *ledger
	// live means that the page holds a shard's latest changes, and no backlog.
	live bool
	// held means that the versioned form must wait. contested means that this batch has called for that.
	held, contested bool

	// weights holds each field's stored map, by text.
	weights  []map[string]weights
	encoding time.Duration
	rewrites []*rewrite
	rejected []Rejection
	err      error
}

type weights struct {
	stored []byte
	empty  bool
}

// work gives a batch's suspects what they need.
func (f *Follower) work(ctx context.Context, b *batch) (err error) {
	defer b.ledger.keep(ctx, b.lease.ID)()
	// Near the top of a shard, a search may not show yet that another process has done the work.
	if b.numbers[0] > b.sure {
		if b.suspects, err = b.reread(ctx, b.suspects); err != nil {
			return err
		}
		if err := f.watch(ctx, b, b.suspects); err != nil {
			return err
		}
	}
	if needed, err := f.encode(ctx, b); err != nil || !needed {
		return err
	}
	for deadline := time.Now().Add(pauseWait); ; {
		if err = f.enter(ctx, b); !errors.Is(err, errPaused) || time.Now().After(deadline) || sleep(ctx, 100*time.Millisecond) != nil {
			break
		}
	}
	if err != nil {
		return err
	}
	return f.rewrite(ctx, b)
}

// encode finds the weights that the suspects need, and reports whether any of them needs anything.
func (f *Follower) encode(ctx context.Context, b *batch) (needed bool, err error) {
	defer func(start time.Time) { b.encoding = time.Since(start) }(time.Now())
	texts := make([]map[string]bool, len(b.fields))
	for i := range texts {
		texts[i] = map[string]bool{}
	}
	for _, d := range b.suspects {
		v, err := b.judge(d)
		needed = needed || err != nil || !v.fine()
		for _, defect := range v.defects {
			texts[defect.field][defect.text] = true
		}
	}
	if !b.live || len(b.suspects) > liveBatch {
		ctx = expand.Background(ctx)
	}
	b.weights = make([]map[string]weights, len(b.fields))
	for i, field := range b.fields {
		vectors, err := f.vectors(ctx, b, field, slices.Collect(maps.Keys(texts[i])))
		if err != nil {
			return false, err
		}
		b.weights[i] = map[string]weights{}
		for text := range texts[i] {
			b.weights[i][text] = weights{mappings.AppendMap(nil, vectors[text], mappings.NewStamp(field.hash, text)), len(vectors[text]) == 0}
		}
	}
	return needed, nil
}

// vectors takes what it can from the index's predecessor, and the rest from the model.
func (f *Follower) vectors(ctx context.Context, b *batch, field field, texts []string) (map[string]expand.Vector, error) {
	vectors := f.borrow(ctx, b.index, field, texts)
	texts = slices.DeleteFunc(texts, func(text string) bool { return vectors[text] != nil })
	encoder, err := f.encoders.For(field.spec.Recipe)
	if err != nil {
		return nil, err
	}
	encoded, err := encoder.Documents(ctx, field.spec.Recipe, texts)
	if err != nil {
		return nil, err
	}
	for i, text := range texts {
		vectors[text] = encoded[i]
	}
	f.metrics.reused.Add(float64(len(vectors) - len(texts)))
	f.metrics.encoded.Add(float64(len(texts)))
	return vectors, nil
}

// enter marks the batch's lease as writing, unless the index is paused. Both are in one document, so of a pause
// and a rewrite that begin together, one sees the other.
func (f *Follower) enter(ctx context.Context, b *batch) error {
	writing := b.lease
	writing.Writing = true
	_, err := b.ledger.update(ctx, func(c *checkpoint) error {
		if len(c.Pauses) > 0 {
			return errPaused
		}
		c.Leases, b.held = hold(c.Leases, writing), b.held || c.Contest.left(time.Now()) > 0
		return nil
	})
	return err
}

// rewrite reads the suspects once more and writes those back that still need it.
func (f *Follower) rewrite(ctx context.Context, b *batch) error {
	pipes, err := f.prober.usable(ctx)
	if err != nil {
		return err
	}
	w := writer{reader: b.reader, pipes: pipes}
	if w.target, err = f.confirm(ctx, b.target); err != nil {
		return err
	}
	if err := f.checkTasks(ctx, b.index); err != nil {
		return err
	}
	documents, err := b.reread(ctx, b.suspects)
	if err != nil {
		return err
	}
	if err := f.watch(ctx, b, documents); err != nil {
		return err
	}
	for _, d := range documents {
		if r := b.splice(w, d); r != nil {
			b.rewrites = append(b.rewrites, r)
		}
	}
	ctx, cancel := outlive(ctx, writeTime)
	defer cancel()
	if err = w.write(ctx, b.rewrites); errors.Is(err, errPipelineGone) {
		f.prober.doubt()
	}
	return cmp.Or(err, f.watch(ctx, b, documents)) // the peeks may have shown more
}

// confirm returns the target with its index as the cluster describes it at this moment, if it may be rewritten.
// Encoding takes long enough for an index to be disabled, replaced or given a final pipeline.
func (f *Follower) confirm(ctx context.Context, t *target) (*target, error) {
	f.uncached.Forget()
	indices, err := f.uncached.Resolve(ctx, t.index.Name)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(indices, func(i *catalog.Index) bool { return t.holds(i) }) || len(indices) != 1 {
		return nil, errChanged
	}
	now := *t
	now.index = indices[0]
	if err := writeBlock(now.index); err != nil {
		return nil, err
	}
	return &now, check(ctx, f.client, f.catalog, now.index)
}

// splice returns a document's rewrite, or nil if it needs none that the batch can give. A text that has changed
// since it was encoded has a new sequence number, and so its own turn.
func (b *batch) splice(w writer, d *document) *rewrite {
	v, err := b.judge(d)
	if err != nil {
		return &rewrite{document: d, rejection: err.Error()}
	}
	var add []jsonedit.Pair
	for _, defect := range v.defects {
		if made, ok := b.weights[defect.field][defect.text]; ok && (!defect.hollow || !made.empty) {
			add = append(add, jsonedit.Pair{Name: b.fields[defect.field].name, Value: made.stored})
		}
	}
	if len(add)+len(v.unwanted) == 0 {
		return nil
	}
	// A retired field would go stale unnoticed, and dropping it now costs nothing.
	r := &rewrite{document: d, next: v.source.With(append(v.unwanted, b.retiredIn(v.source)...), add...)}
	if w.choose(r, v.source); r.form == versioned && b.held {
		if d.newer {
			return nil // it has its own turn
		}
		r.rejection = heldReason
	}
	return r
}
