package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
)

const (
	// A poll costs the cluster a little for each shard, so many shards are polled less often.
	pollInterval = 250 * time.Millisecond
	pollPerShard = 2 * time.Millisecond
	// stepTime ends a step of the loop that a stuck shard would hold up.
	stepTime = time.Minute
	// After failures an index waits, twice as long each time, up to maxBackoff.
	minBackoff = 250 * time.Millisecond
	maxBackoff = 8 * time.Second
	// maxFailures in a row end a run that someone is waiting for.
	maxFailures = 10
)

// A loop decides what to work on, and is the only one to touch its trackers. Batches run beside it, so that the
// model has work while the loop and other batches wait for the cluster.
type loop struct {
	f *Follower
	// targets lists what to follow now.
	targets func(context.Context) ([]*target, error)
	// finite makes the loop end once nothing is left that it can do.
	finite bool

	trackers map[string]*tracker // by uuid
	returned chan *batch
	running  int
	pollAt   time.Time
	// resumeAt keeps to Options.Rate.
	resumeAt time.Time
	failures int
}

func (l *loop) run(ctx context.Context) error {
	l.trackers, l.returned = map[string]*tracker{}, make(chan *batch)
	ctx, cancel := context.WithCancel(ctx)
	defer l.drain(ctx, cancel)
	for ctx.Err() == nil {
		if !time.Now().Before(l.pollAt) {
			if finished, err := l.poll(ctx); finished {
				return err
			}
		}
		wait := time.Until(l.pollAt)
		if t, s := l.pick(); s != nil && time.Now().Before(l.resumeAt) {
			wait = min(wait, time.Until(l.resumeAt))
		} else if s != nil {
			l.step(ctx, t, s)
			wait = 0
		}
		l.collect(ctx, wait)
	}
	return ctx.Err()
}

// collect takes back a batch that has ended or does so within wait.
func (l *loop) collect(ctx context.Context, wait time.Duration) {
	select {
	case b := <-l.returned:
		l.conclude(ctx, b)
		return
	default:
	}
	select {
	case b := <-l.returned:
		l.conclude(ctx, b)
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

// drain ends the batches and gives back their leases, so that no other process has to wait for them to expire.
func (l *loop) drain(ctx context.Context, cancel func()) {
	cancel()
	for l.running > 0 {
		l.conclude(ctx, <-l.returned)
	}
	ctx, cancel = outlive(ctx, leaseTime)
	defer cancel()
	for _, t := range l.trackers {
		_ = t.flush(ctx) // what is not saved is read again
	}
}

// poll finds out what has changed. A finite loop is finished when it has nothing more to do or cannot go on.
func (l *loop) poll(parent context.Context) (finished bool, err error) {
	ctx, cancel := context.WithTimeout(parent, stepTime)
	defer cancel()
	start := time.Now()
	trackers, stats, err := l.discover(ctx)
	if err != nil {
		l.failures++
		l.pollAt = time.Now().Add(backoff(l.failures))
		if l.finite && (lasting(err) || l.failures >= maxFailures) || parent.Err() != nil {
			return true, err
		}
		l.f.warn("poll", "the follower cannot see the cluster", err)
		return false, nil
	}
	l.failures = 0
	shards := 0
	for _, t := range trackers {
		shards += len(stats[t.index.UUID])
	}
	l.pollAt = start.Add(max(pollInterval, time.Duration(shards)*pollPerShard))
	// Each tracker is in one goroutine alone, and the loop waits for them all.
	_ = inParallel(ctx, trackers, func(ctx context.Context, t *tracker) error {
		t.rested = t.idle()
		if err := t.observe(ctx, stats[t.index.UUID]); err != nil || time.Now().Before(t.retryAt) {
			l.fail(parent, t, err)
		} else if len(t.shards) > 0 {
			l.fail(parent, t, t.upkeep(ctx))
		}
		return nil
	})
	if !l.finite {
		return false, nil
	}
	return l.finished(ctx, trackers)
}

// discover brings the trackers in line with the targets.
func (l *loop) discover(ctx context.Context) ([]*tracker, map[string][]shardStats, error) {
	targets, err := l.targets(ctx)
	if err != nil {
		return nil, nil, err
	}
	trackers, indices := map[string]*tracker{}, make([]*catalog.Index, len(targets))
	for i, target := range targets {
		t := l.trackers[target.index.UUID]
		if t == nil || !t.holds(target.index) {
			t = l.f.newTracker(target)
		}
		t.target, trackers[target.index.UUID], indices[i] = target, t, target.index
	}
	for uuid, t := range l.trackers {
		if trackers[uuid] == nil && t.deleted(ctx) {
			t.ledger.discard(ctx)
		}
	}
	l.trackers = trackers
	stats, err := readStats(ctx, l.f.client, indices...)
	return slices.Collect(maps.Values(trackers)), stats, err
}

// deleted tells an index that is gone from one that is only closed or disabled.
func (t *tracker) deleted(ctx context.Context) bool {
	indices, err := t.f.catalog.Resolve(ctx, t.index.Name)
	return err == nil && !slices.ContainsFunc(indices, func(i *catalog.Index) bool { return i.UUID == t.index.UUID })
}

// finished reports whether each index is either current after a refresh, or stuck. The stuck ones make the error.
func (l *loop) finished(ctx context.Context, trackers []*tracker) (bool, error) {
	finished, problems := l.running == 0, []error(nil)
	for _, t := range trackers {
		if !t.complete() && !time.Now().Before(t.retryAt) {
			l.fail(ctx, t, errors.New("it is closed, or a shard has no primary"))
		}
		_, building := t.building()
		switch {
		case t.problem != nil && (lasting(t.problem) || t.failures >= maxFailures):
			problems = append(problems, fmt.Errorf("index %q: %w", t.index.Name, t.problem))
		case !t.rested || !t.complete() || !t.clean && time.Since(t.refreshedAt) < time.Second:
			finished = false
		case t.holding && t.contest.left(time.Now()) < holdPatience:
			finished = false
		case !t.clean:
			err := t.refresh(ctx)
			l.fail(ctx, t, err)
			t.clean, finished, l.pollAt = err == nil, false, time.Now()
		case building && (!t.heldBack || t.weighedAt.Before(t.refreshedAt)):
			finished = false
		}
	}
	return finished, errors.Join(problems...)
}

// pick returns the shard to work on. Shards that have just changed go first, in turn, and may take one more batch
// than the others, so that a backlog never starves new writes. Of backlogs, the newest index's goes first.
func (l *loop) pick() (next *tracker, chosen *shard) {
	for _, t := range l.trackers {
		if !t.begun || time.Now().Before(t.retryAt) {
			continue
		}
		for _, s := range t.shards {
			room := l.running < l.f.slots() || s.fresh && l.running == l.f.slots()
			if room && (chosen == nil || goesBefore(t, s, next, chosen)) && len(s.open()) > 0 {
				next, chosen = t, s
			}
		}
	}
	return next, chosen
}

func goesBefore(t *tracker, s *shard, otherTracker *tracker, other *shard) bool {
	if s.fresh != other.fresh {
		return s.fresh
	}
	if age := cmp.Compare(created(t.index), created(otherTracker.index)); age != 0 && !s.fresh {
		return age > 0
	}
	return s.served.Before(other.served)
}

func created(index *catalog.Index) int64 {
	return (&target{index: index}).number("index.creation_date", 0)
}

func (l *loop) step(ctx context.Context, t *tracker, s *shard) {
	stepCtx, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	b, err := t.step(stepCtx, s)
	if err != nil || b == nil {
		l.fail(ctx, t, err)
		return
	}
	if rate := l.f.options.Rate; rate > 0 {
		l.resumeAt = time.Now().Add(time.Duration(float64(len(b.suspects)) / rate * float64(time.Second)))
	}
	l.running++
	go func() {
		b.err = l.f.work(ctx, b)
		l.returned <- b
	}()
}

func (l *loop) conclude(parent context.Context, b *batch) {
	ctx, cancel := outlive(parent, leaseTime)
	defer cancel()
	l.running--
	rewritten, err := b.tracker.conclude(ctx, b)
	l.f.metrics.rewritten.Add(float64(rewritten))
	if l.f.options.Progress != nil && rewritten > 0 {
		l.f.options.Progress(rewritten)
	}
	l.fail(parent, b.tracker, err)
}

// fail holds an index back after an error, if there is one.
func (l *loop) fail(ctx context.Context, t *tracker, err error) {
	switch {
	case err == nil || ctx.Err() != nil || errors.Is(err, errTaken):
		return
	case errors.Is(err, errPaused) || errors.Is(err, errChanged) || unavailable(err):
		t.problem, t.retryAt = err, time.Now().Add(minBackoff)
		return
	case overloaded(cluster.StatusOf(err)):
		t.batchSize = max(l.f.smallestBatch(), t.batchSize/2)
	}
	if time.Since(t.retryAt) > time.Minute {
		t.failures = 0
	}
	if time.Now().After(t.retryAt) { // batches that fail together count once
		t.failures++
	}
	t.problem, t.retryAt = err, time.Now().Add(backoff(t.failures))
	l.f.metrics.errors.Inc()
	if !l.finite {
		l.f.warn(t.index.Name, "the follower is held up", fmt.Errorf("index %q: %w", t.index.Name, err))
	}
	if lasting(err) {
		t.note(ctx, err)
	}
}

// note puts a lasting problem where status finds it.
func (t *tracker) note(ctx context.Context, problem error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTime)
	defer cancel()
	// The problem may be that this cannot be done, and it has been logged.
	_, _ = t.ledger.update(ctx, func(c *checkpoint) error {
		if c.Problem == problem.Error() {
			return errTaken
		}
		c.Problem = problem.Error()
		return nil
	})
}

func backoff(failures int) time.Duration { return min(maxBackoff, minBackoff<<min(failures, 10)/2) }
