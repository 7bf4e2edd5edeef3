package follow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// batchTime is how long a batch should take to encode, its wait behind the others included.
	batchTime = 4 * time.Second
	maxBatch  = 512
	// saveInterval spaces the checkpoint's writes while no lease calls for one.
	saveInterval = time.Second
)

// A tracker follows one index. Only the loop's goroutine touches it.
type tracker struct {
	*target
	f      *Follower
	ledger *ledger
	shards map[int]*shard
	// begun means that the index has passed its checks.
	begun bool

	batchSize int
	running   int
	// aliases are those that the checkpoint remembers.
	aliases []string
	// contest is the checkpoint's.
	contest contest
	// holding means that some of the rejected documents only wait for the end of a hold.
	holding bool

	// problem is the last error, which holds the index back until retryAt.
	problem  error
	failures int
	retryAt  time.Time

	savedAt, reviewedAt, retriedAt, weighedAt, refreshedAt time.Time
	// rested means that all was dealt with before the last poll. After a poll, a busy index always has news.
	rested bool
	// clean means that nothing has needed work since we last refreshed the index.
	clean bool
	// heldBack means that, when last weighed, only rejected documents stood in the way of a model change.
	heldBack bool
}

func (f *Follower) newTracker(t *target) *tracker {
	return &tracker{target: t, f: f, ledger: newLedger(f.catalog, t.index), shards: map[int]*shard{}, batchSize: min(8, f.largestBatch()), retriedAt: time.Now()}
}

func (t *tracker) reader(s *shard) reader {
	return reader{target: t.target, client: t.f.client, shard: s.stats}
}

// observe takes in the shards' stats, and looks for a witness on those that have changed.
func (t *tracker) observe(ctx context.Context, stats []shardStats) error {
	shards := make(map[int]*shard, len(stats))
	var changed []*shard
	for _, one := range stats {
		s := t.shards[one.number]
		if s == nil || !s.continues(one) {
			s = newShard(one)
		} else if s.observe(one) {
			changed = append(changed, s)
		}
		shards[one.number] = s
	}
	t.shards = shards
	return inParallel(ctx, changed, func(ctx context.Context, s *shard) error { return s.witness(ctx, t.reader(s)) })
}

// complete reports whether every shard has a started primary.
func (t *tracker) complete() bool {
	return int64(len(t.shards)) == t.number("index.number_of_shards", 1)
}

func (t *tracker) load(ctx context.Context) error {
	c, _, err := t.ledger.read(ctx)
	if err == nil {
		t.learn(c)
	}
	return err
}

// learn takes in what the other processes have done and are doing.
func (t *tracker) learn(c *checkpoint) {
	t.aliases, t.contest = c.Aliases, c.Contest
	for number, s := range t.shards {
		s.leased = c.leased(number, t.f.owner)
		if !t.removing {
			s.saved = c.done(t.keys, s.stats)
		}
		t.clean = t.clean && len(s.leased) == 0
	}
}

// save writes our progress to the checkpoint, with one more change.
func (t *tracker) save(ctx context.Context, change func(*checkpoint) error) error {
	live := specKeys(t.index)
	c, err := t.ledger.update(ctx, func(c *checkpoint) error {
		c.Progress = slices.DeleteFunc(c.Progress, func(p progress) bool { return !slices.Contains(live, p.Field) })
		for _, s := range t.shards {
			if len(s.unsaved) > 0 {
				c.revise(t.keys, s.stats, s.unsaved.with)
			}
		}
		c.remember(aliasesOf(t.index))
		return change(c)
	})
	if err != nil {
		return err
	}
	for _, s := range t.shards {
		s.unsaved = nil
	}
	t.savedAt = time.Now()
	t.learn(c)
	return nil
}

// flush saves progress that no lease has carried to the checkpoint.
func (t *tracker) flush(ctx context.Context) error {
	news := slices.ContainsFunc(aliasesOf(t.index), func(alias string) bool { return !slices.Contains(t.aliases, alias) })
	for _, s := range t.shards {
		news = news || len(s.unsaved) > 0
	}
	if !news || !t.begun {
		return nil
	}
	return t.save(ctx, func(*checkpoint) error { return nil })
}

// step reads the top page of a shard's open work. It returns a leased batch if any document needs something.
func (t *tracker) step(ctx context.Context, s *shard) (*batch, error) {
	live := s.fresh
	s.fresh, s.served = false, time.Now()
	if errors.Is(t.problem, errPaused) {
		if err := t.f.checkTasks(ctx, t.index); err != nil {
			return nil, err
		}
	}
	if err := t.load(ctx); err != nil || len(s.open()) == 0 {
		return nil, err
	}
	b := &batch{reader: t.reader(s), tracker: t, state: s, view: s.view, sure: s.sure, ledger: t.ledger, live: live}
	b.held = t.contest.left(time.Now()) > 0
	if err := t.read(ctx, b); err != nil {
		return nil, err
	}
	if len(b.suspects) == 0 {
		s.finish(b)
		return nil, t.report(ctx, b, false)
	}
	t.clean = false
	if err := writeBlock(t.index); err != nil {
		return nil, err
	}
	return b, t.claim(ctx, b)
}

// read fills in a batch's page and suspects. The page ends where the batch is full.
func (t *tracker) read(ctx context.Context, b *batch) (err error) {
	s := b.state
	open := s.open()
	if news := s.news(); b.live && len(news) > 0 {
		open = news
	}
	if b.page, err = b.list(ctx, open, &s.pager); err != nil {
		return err
	}
	w := writer{reader: b.reader}
	if b.held {
		if w.pipes, err = t.f.prober.usable(ctx); err != nil {
			return err
		}
	}
	// Our own rewrites are read back too: the checkpoint vouches only for what a search has shown.
	for unseen := slices.DeleteFunc(slices.Clone(b.numbers), s.handled.has); len(unseen) > 0; {
		documents, taken, err := b.fetch(ctx, unseen, &s.pager)
		if err != nil {
			return err
		}
		for i, d := range documents {
			t.sort(b, w, d)
			if len(b.suspects) >= t.batchSize && (i+1 == len(documents) || documents[i+1].SeqNo != d.SeqNo) {
				b.page, b.live, s.pager.fetch = b.above(d.SeqNo), false, min(s.pager.fetch, 2*t.batchSize)
				return nil
			}
		}
		if b.bytes > fetchBytes {
			b.page = b.above(unseen[taken-1])
			return nil
		}
		unseen = unseen[taken:]
	}
	return nil
}

// sort makes a document a suspect if it needs something that a rewrite could give it.
func (t *tracker) sort(b *batch, w writer, d *document) {
	v, err := t.judge(d)
	switch {
	case err == nil && v.fine():
	case b.state.written.has(d.SeqNo) && slices.ContainsFunc(v.defects, func(d defect) bool { return !d.hollow }):
		// Trying again would go on for ever.
		b.rejected = append(b.rejected, Rejection{d.ID, "it is still not current after our rewrite", b.shard.number, d.SeqNo})
	case err == nil && b.held && w.needsVersioned(d): // encoding it would be in vain
		b.rejected = append(b.rejected, Rejection{d.ID, heldReason, b.shard.number, d.SeqNo})
	default:
		b.suspects, b.bytes = append(b.suspects, d), b.bytes+len(d.Source)
	}
}

// claim leases a batch's page, unless another process has taken or done some of it since we looked.
func (t *tracker) claim(ctx context.Context, b *batch) error {
	b.lease = lease{ID: rand.Text(), Owner: t.f.owner, Shard: b.shard.number, Spans: b.spans}
	numbers := make([]int64, len(b.suspects))
	for i, d := range b.suspects {
		numbers[i] = d.SeqNo
	}
	wanted := spansOf(numbers...)
	err := t.save(ctx, func(c *checkpoint) error {
		if len(c.Pauses) > 0 {
			return errPaused
		}
		if len(wanted.within(c.leased(b.shard.number, t.f.owner))) > 0 || !t.removing && len(wanted.within(c.done(t.keys, b.shard))) > 0 {
			return errTaken
		}
		c.Leases = hold(c.Leases, b.lease)
		return nil
	})
	if err != nil {
		return err
	}
	b.state.busy = b.state.busy.with(b.spans)
	t.running++
	return nil
}

// conclude takes a batch back from its goroutine and returns how many documents it rewrote.
func (t *tracker) conclude(ctx context.Context, b *batch) (rewritten int, err error) {
	s := b.state
	t.running--
	s.busy = s.busy.without(b.spans)
	var written []int64
	for _, r := range b.rewrites {
		switch {
		case r.written != nil:
			if rewritten++; !r.newer { // for a newer version, we only guessed what it needed
				written = append(written, r.written.SeqNo)
			}
		case r.rejection != "":
			b.rejected = append(b.rejected, Rejection{r.ID, r.rejection, b.shard.number, r.SeqNo})
		}
	}
	s.written = s.written.with(spansOf(written...))
	if b.err == nil {
		s.finish(b)
		t.problem, t.failures = nil, 0
		t.adapt(b)
	}
	if err := t.report(ctx, b, true); b.err == nil {
		return rewritten, err
	}
	return rewritten, b.err
}

// report records a batch's rejections, and gives its lease back if it had one.
func (t *tracker) report(ctx context.Context, b *batch, leased bool) error {
	for _, r := range b.rejected {
		if t.f.metrics.rejected.Inc(); r.Reason == heldReason { // there may be millions
			t.holding = true
			t.f.warn(t.index.Name+" held", "documents are held back", fmt.Errorf("index %q: %s", t.index.Name, r.Reason))
		} else {
			t.f.log.Warn("a document was rejected", "index", t.index.Name, "id", r.ID, "reason", r.Reason)
		}
	}
	if !leased && len(b.rejected) == 0 {
		return nil
	}
	return t.save(ctx, func(c *checkpoint) error {
		c.Leases = release(c.Leases, b.lease.ID)
		c.reject(b.rejected)
		if b.err == nil {
			c.Problem = ""
		}
		return nil
	})
}

// adapt sizes the next batch by the time that this one took.
func (t *tracker) adapt(b *batch) {
	if n := len(b.suspects); n > 0 && (n >= t.batchSize || b.encoding > batchTime) {
		fitting := int(time.Duration(n) * batchTime / max(b.encoding, time.Millisecond))
		t.batchSize = max(t.f.smallestBatch(), min(fitting, 4*n, t.f.largestBatch()))
	}
}
