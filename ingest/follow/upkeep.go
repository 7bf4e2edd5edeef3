package follow

import (
	"context"
	"fmt"
	"time"
)

const (
	// longBacklog is the backlog for which one refresh at the start is worth it: without a witness, and on a quiet
	// shard none comes, the work could not be recorded.
	longBacklog = 10_000
	// reviewInterval spaces the searches for documents that have come to match Where without being written.
	reviewInterval = time.Minute
	// retryInterval is how long a rejected document is left alone.
	retryInterval = 10 * time.Minute
)

// upkeep does what an index needs besides batches. It runs after each poll.
func (t *tracker) upkeep(ctx context.Context) error {
	if !t.begun {
		if err := t.begin(ctx); err != nil {
			return err
		}
	}
	waiting, retry := t.holding, time.Since(t.retriedAt) > retryInterval
	if t.holding && t.contest.left(time.Now()) == 0 {
		retry, t.holding, t.rested = true, false, false
	}
	for _, s := range t.shards {
		if waiting = waiting || len(s.leased) > 0; retry {
			s.reopen(s.rejected)
			t.retriedAt = time.Now()
		}
	}
	var err error
	if waiting {
		err = t.load(ctx)
	}
	if err == nil && time.Since(t.savedAt) > saveInterval {
		err = t.flush(ctx)
	}
	if err == nil && t.where != nil && time.Since(t.reviewedAt) > reviewInterval {
		err = t.review(ctx)
	}
	if err == nil {
		err = t.switchField(ctx)
	}
	return err
}

// begin checks an index before its first page: credentials that see only a part would record the rest as done.
func (t *tracker) begin(ctx context.Context) error {
	if len(t.fields) == 0 && !t.removing {
		_, err := t.f.encoders.For(t.index.Spec.ActiveField().Recipe)
		return blocked("%v", err)
	}
	if err := check(ctx, t.f.client, t.f.catalog, t.index); err != nil {
		return err
	}
	if err := t.load(ctx); err != nil {
		return err
	}
	backlog := int64(0)
	for _, s := range t.shards {
		backlog += s.unfinished().size()
	}
	if backlog > longBacklog && t.index.Settings["index.refresh_interval"] != "-1" {
		if err := t.refreshIfAllowed(ctx); err != nil {
			return err
		}
	}
	t.begun = true
	return nil
}

// refresh makes sure of all that the last poll found complete.
func (t *tracker) refresh(ctx context.Context) error {
	if err := refresh(ctx, t.f.client, t.index.Name); err != nil {
		return err
	}
	t.refreshedAt = time.Now()
	for _, s := range t.shards {
		s.assure(s.stats.global)
		s.nextView()
	}
	return nil
}

func (t *tracker) refreshIfAllowed(ctx context.Context) error {
	if err := t.refresh(ctx); !lasting(err) {
		return err
	}
	return nil
}

// review reopens the documents that were passed over and now match Where, as happens with "now" in a range.
func (t *tracker) review(ctx context.Context) error {
	t.reviewedAt = time.Now()
	for _, s := range t.shards {
		var missed spans
		for _, f := range t.fields {
			pages := newPager()
			for open := s.saved.with(s.settled).without(s.rejected); len(open) > 0; {
				p, err := t.reader(s).list(ctx, open, &pages, t.lacking(f))
				if err != nil {
					return err
				}
				if open = open.without(p.spans); len(p.numbers) > 0 {
					missed = missed.with(p.spans.within(spans{{p.numbers[len(p.numbers)-1], p.numbers[0]}}))
				}
			}
		}
		if len(missed) == 0 {
			continue
		}
		s.reopen(missed)
		err := t.save(ctx, func(c *checkpoint) error {
			c.revise(t.keys, s.stats, func(done spans) spans { return done.without(missed) })
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// building returns the field that this process is building to replace the active one.
func (t *tracker) building() (field, bool) {
	for _, f := range t.fields {
		if f.name != t.index.Spec.Active {
			return f, true
		}
	}
	return field{}, false
}

// switchField ends a model change once every document from before it has had its turn, and no document would lose
// its weights. A busy index is never current as a whole, so that cannot be the test.
func (t *tracker) switchField(ctx context.Context) error {
	next, ok := t.building()
	if !ok || !t.complete() || time.Since(t.weighedAt) < time.Second {
		return nil
	}
	t.weighedAt, t.heldBack = time.Now(), false
	for _, s := range t.shards {
		if s.sure < s.goal && s.goal <= s.stats.global {
			return t.refreshIfAllowed(ctx)
		}
	}
	for _, s := range t.shards {
		if len(upTo(s.goal).without(s.saved).without(s.settled)) > 0 {
			return nil
		}
	}
	if losing, err := t.wouldLose(ctx, next); err != nil {
		return err
	} else if losing {
		return t.showOwnWrites(ctx)
	}
	if err := t.refreshIfAllowed(ctx); err != nil {
		return err
	}
	if losing, err := t.wouldLose(ctx, next); err != nil || losing {
		return err
	}
	if err := t.f.catalog.Activate(ctx, t.index.Name, next.spec); err != nil {
		return err
	}
	t.f.log.Info("searches now use the new field", "index", t.index.Name, "field", next.name, "model", next.spec.Model)
	return nil
}

// showOwnWrites refreshes an index that does not refresh itself, once nothing else is left to do.
func (t *tracker) showOwnWrites(ctx context.Context) error {
	if t.index.Settings["index.refresh_interval"] == "-1" && t.rested && (!t.heldBack || t.refreshedAt.Before(t.savedAt)) {
		return t.refreshIfAllowed(ctx)
	}
	return nil
}

// wouldLose reports whether a document has the active field and not the next. If only rejected ones are left, the
// change is held back until they are mended.
func (t *tracker) wouldLose(ctx context.Context, next field) (losing bool, err error) {
	active := newField(t.index.Spec.ActiveField())
	for _, s := range t.shards {
		n, _, err := t.reader(s).count(ctx, boolQuery("filter", active.stamped(), t.lacking(next)), nil)
		if err != nil || n > s.rejected.size() {
			return true, err
		}
		losing = losing || n > 0
	}
	if t.heldBack = losing; losing {
		t.f.warn(t.index.Name+" switch", "searches stay on the old field", fmt.Errorf("index %q: rejected documents would lose their weights", t.index.Name))
	}
	return losing, nil
}

// idle reports whether all that can be seen has been dealt with.
func (t *tracker) idle() bool {
	for _, s := range t.shards {
		if len(s.unfinished()) > 0 {
			return false
		}
	}
	return t.begun && t.running == 0
}
