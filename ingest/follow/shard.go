package follow

import (
	"context"
	"slices"
	"time"
)

// A shard is what one process knows about one shard. Only the loop's goroutine touches it.
//
// A search that finds nothing under a sequence number proves little: the operation may be a delete, may have been
// replaced, or may not be searchable yet. Only up to sure is the last case ruled out.
type shard struct {
	stats shardStats
	pager pager
	// samples are earlier stats that wait for a witness: a searchable operation above their last. The refresh that
	// showed it began after the sample, so it also showed all up to the sample's global.
	samples []shardStats
	sure    int64
	// view counts the changes in what is searchable or sure.
	view int64

	// saved is done according to the checkpoint, and leased is being done by others.
	saved, leased spans
	// settled needs no second look. passed needs none until the view changes. busy is in our own batches.
	settled, passed, busy spans
	// handled are the documents above sure that have had their turn.
	handled spans
	// unsaved is done and not yet in the checkpoint. rejected never goes there, so status keeps seeing it.
	unsaved, rejected spans
	// written are our own rewrites, until they have been read back.
	written spans

	// fresh means that the shard has changed since its last turn.
	fresh  bool
	served time.Time
	// goal is the last operation from before we came: the end of the backlog, and of a model change.
	goal int64
}

const (
	maxSamples = 32
	// witnessReach is how far below the last operation a witness is looked for.
	witnessReach = 100_000
)

func newShard(stats shardStats) *shard {
	return &shard{stats: stats, pager: newPager(), samples: []shardStats{stats}, sure: -1, goal: stats.last}
}

// continues reports whether stats are of the same copy with the same history. A new primary may have taken back
// operations above the global checkpoint, and has its own idea of what is searchable.
func (s *shard) continues(stats shardStats) bool {
	old := s.stats
	return stats.node == old.node && stats.history == old.history && stats.last >= old.last && stats.refreshes >= old.refreshes
}

// observe takes in new stats and reports whether they differ from the last.
func (s *shard) observe(stats shardStats) bool {
	if stats == s.stats {
		return false
	}
	if stats.refreshes != s.stats.refreshes {
		s.nextView()
	}
	if stats.global != s.stats.global || stats.last != s.stats.last {
		if len(s.samples) == maxSamples {
			s.samples = slices.Delete(s.samples, maxSamples/2, maxSamples/2+1)
		}
		s.samples = append(s.samples, stats)
	}
	s.stats, s.fresh = stats, true
	return true
}

func (s *shard) nextView() { s.view, s.passed = s.view+1, nil }

// witness looks for an operation that proves a sample searchable. The search also wakes a search-idle shard.
func (s *shard) witness(ctx context.Context, r reader) error {
	if len(s.samples) == 0 {
		return nil
	}
	top, err := r.highest(ctx, 1, spans{{max(s.samples[0].last+1, s.stats.last-witnessReach), maxSeqNo}}.query())
	for len(top) > 0 && len(s.samples) > 0 && s.samples[0].last < top[0] {
		s.assure(s.samples[0].global)
		s.samples = s.samples[1:]
	}
	return err
}

func (s *shard) assure(searchable int64) {
	if searchable > s.sure {
		s.sure = searchable
		s.nextView()
	}
}

// unfinished returns what no process is known to have dealt with, as far as can be seen now.
func (s *shard) unfinished() spans {
	return upTo(s.stats.last).without(s.saved).without(s.settled).without(s.passed)
}

// open returns what to work on next.
func (s *shard) open() spans { return s.unfinished().without(s.busy).without(s.leased) }

// news is open without the backlog, so that a new write does not wait for a batchful of that.
func (s *shard) news() spans {
	news := s.open().without(upTo(s.goal))
	if len(news) > 1 && news[:1].size() > listSize {
		return news[1:] // the rest of a large load
	}
	return news
}

// finish records that every document of a batch's page has had its turn.
func (s *shard) finish(b *batch) {
	s.rejected = s.rejected.with(numbersOf(b.rejected))
	seen, certain := spansOf(b.numbers...), b.spans.within(upTo(b.sure))
	s.settled = s.settled.with(certain)
	s.handled = s.handled.with(seen).without(s.settled).without(s.saved)
	s.written = s.written.without(seen).without(s.settled).without(s.saved)
	if b.view == s.view {
		s.passed = s.passed.with(b.spans)
	}
	// A number that a search has shown needs no witness, for no other document can have it.
	s.unsaved = s.unsaved.with(certain).with(seen.within(upTo(b.shard.global))).without(s.rejected)
}

// reopen has some sequence numbers looked at again.
func (s *shard) reopen(numbers spans) {
	for _, set := range []*spans{&s.saved, &s.settled, &s.passed, &s.handled, &s.unsaved, &s.rejected, &s.written} {
		*set = set.without(numbers)
	}
}
