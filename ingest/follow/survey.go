package follow

import (
	"context"
	"slices"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
)

const (
	glanceLimit = 10_000
	// maxPasses bounds the chase of documents that are written while others are being read.
	maxPasses = 3
)

// A surveyor counts documents. The engine counts those without a searchable stamp. Whether a stamp matches its text
// takes a read of the document, which the checkpoint spares for all that a follower has seen.
type surveyor struct {
	client  *cluster.Client
	catalog *catalog.Catalog
	exact   bool
	// awaited holds the plan of a standing rule that covers an index, by the index's name.
	awaited map[string]catalog.Plan
}

func (s surveyor) survey(ctx context.Context, index *catalog.Index, report *IndexReport) error {
	if index.Spec == nil {
		return s.surveyUnready(ctx, index, report)
	}
	counted := index.Spec.ActiveField()
	if next, ok := index.Spec.NextField(); ok {
		counted, report.Replaces = next, counted.Field
	}
	report.Field = counted.Field
	// The checkpoint comes first: it vouches for a rewritten document from before the rewrite is searchable.
	c, _, err := newLedger(s.catalog, index).read(ctx)
	if cluster.StatusOf(err) != 0 {
		c = &checkpoint{} // without one, every document is read
	} else if err != nil {
		return err
	}
	t := newTarget(index, counted)
	shards, err := s.primaries(ctx, t)
	if err == nil && s.exact {
		shards, err = s.reveal(ctx, t, c, shards)
	}
	if err != nil {
		return err
	}
	for _, shard := range shards {
		r := reader{target: t, client: s.client, shard: shard}
		if err := s.surveyShard(ctx, r, c, report); err != nil {
			return err
		}
	}
	return s.explain(ctx, index, c, report)
}

// surveyUnready reports an index that should be enabled and is not.
func (s surveyor) surveyUnready(ctx context.Context, index *catalog.Index, report *IndexReport) error {
	report.Blocked, report.Uncounted = "a standing rule will enable it when `spladecar serve` or `backfill` next runs", true
	if plan, ruled := s.awaited[index.Name]; index.Problem != nil {
		report.Blocked = index.Problem.Error()
	} else if !ruled {
		report.Blocked = "it is not enabled: run `spladecar enable` on its alias or data stream, which also covers later indices"
	} else if _, err := s.catalog.PrepareIndex(ctx, index, plan); err != nil {
		report.Blocked = "a standing rule cannot enable it: " + err.Error()
	}
	documents, err := s.client.Count(ctx, index.Name, nil)
	report.Documents, report.Missing = documents, documents
	return err
}

func (s surveyor) primaries(ctx context.Context, t *target) ([]shardStats, error) {
	stats, err := readStats(ctx, s.catalog.Client(), t.index)
	shards := stats[t.index.UUID]
	if err == nil && int64(len(shards)) != t.number("index.number_of_shards", 1) {
		err = errChanged
	}
	return shards, err
}

// reveal refreshes the index unless a search shows every operation outside the checkpoint.
func (s surveyor) reveal(ctx context.Context, t *target, c *checkpoint, shards []shardStats) ([]shardStats, error) {
	for _, shard := range shards {
		open := upTo(shard.last).without(c.done(t.keys, shard))
		if len(open) == 0 {
			continue
		}
		// On a shrunk shard, documents that share a number could make up for one that is not searchable.
		if t.index.Settings["index.resize.source.name"] == "" {
			visible, _, err := reader{target: t, client: s.client, shard: shard}.count(ctx, open.query(), nil)
			if err != nil {
				return nil, err
			} else if visible == open.size() {
				continue
			}
		}
		if err := refresh(ctx, s.client, t.index.Name); err != nil && !lasting(err) {
			return nil, err
		}
		return s.primaries(ctx, t)
	}
	return shards, nil
}

func (s surveyor) surveyShard(ctx context.Context, r reader, c *checkpoint, report *IndexReport) error {
	f := r.fields[0]
	open := upTo(r.shard.last).without(c.done(r.keys, r.shard))
	stale, err := s.countStale(ctx, r, open)
	if err != nil {
		return err
	}
	// A document outside Where that still has weights counts too, or nothing would show them.
	marked := boolQuery("should", f.stampQueries()...)
	documents, counts, err := r.count(ctx, boolQuery("should", r.scope(), marked), object{"marked": marked, "stamped": f.stamped()})
	if err != nil {
		return err
	}
	shard := Counts{Documents: documents, Current: max(0, counts["stamped"]-stale), Missing: documents - counts["marked"]}
	if shard.Stale = documents - shard.Current - shard.Missing; shard.Current < documents {
		shard.Lag = open.size()
	}
	report.add(shard)
	if shard.Current == documents {
		return nil
	}
	return listRejected(ctx, r, c.Rejected, report)
}

// countStale returns how many documents among open have a searchable stamp and are not current.
func (s surveyor) countStale(ctx context.Context, r reader, open spans) (stale int64, err error) {
	if len(open) == 0 {
		return 0, nil
	}
	if !s.exact {
		unread, _, err := r.count(ctx, boolQuery("filter", r.fields[0].stamped(), open.query()), nil)
		if err != nil || unread == 0 || unread > glanceLimit {
			return unread, err
		}
	}
	// A stale document that is written again during a pass moves out of its reach.
	for range maxPasses {
		n, err := readStale(ctx, r, open)
		if stale += n; err != nil || stale > 0 {
			return stale, err
		}
		shards, err := s.primaries(ctx, r.target)
		if err != nil {
			return 0, err
		}
		last := shards[r.shard.number].last
		if open = upTo(last).without(upTo(r.shard.last)); len(open) == 0 {
			break
		}
		r.shard.last = last
	}
	return stale, nil
}

func readStale(ctx context.Context, r reader, open spans) (stale int64, err error) {
	pages := newPager()
	for len(open) > 0 {
		p, err := r.list(ctx, open, &pages, r.fields[0].stamped())
		if err != nil {
			return 0, err
		}
		for open = open.without(p.spans); len(p.numbers) > 0; {
			documents, taken, err := r.fetch(ctx, p.numbers, &pages, r.fields[0].stamped())
			if err != nil {
				return 0, err
			}
			for _, d := range documents {
				// The filter has shown it, and under document-level security hits carry no labels.
				d.Labels = append(d.Labels, r.fields[0].label())
				if v, err := r.judge(d); err != nil || !v.fine() {
					stale++
				}
			}
			p.numbers = p.numbers[taken:]
		}
	}
	return stale, nil
}

// listRejected adds the shard's rejections whose documents are still as they were.
func listRejected(ctx context.Context, r reader, rejections []Rejection, report *IndexReport) error {
	rejections = slices.DeleteFunc(slices.Clone(rejections), func(one Rejection) bool { return one.Shard != r.shard.number })
	if len(rejections) == 0 {
		return nil
	}
	present, err := r.highest(ctx, 2*maxRejections, numbersOf(rejections).query())
	report.Rejected = append(report.Rejected, slices.DeleteFunc(rejections, func(one Rejection) bool { return !slices.Contains(present, one.SeqNo) })...)
	return err
}

// explain adds who is working on the index, and what would stop them.
func (s surveyor) explain(ctx context.Context, index *catalog.Index, c *checkpoint, report *IndexReport) error {
	owners := map[string]bool{}
	for _, l := range c.Leases {
		owners[l.Owner] = true
	}
	report.Followers = len(owners)
	problem := writeBlock(index)
	if problem == nil && !report.Complete() {
		problem = checkDefinition(ctx, s.catalog, index)
	}
	switch {
	case problem != nil && !IsBlocked(problem):
		return problem
	case problem != nil:
		report.Blocked = problem.Error()
	case !report.Complete() && report.Followers == 0 && c.Problem != "":
		report.Blocked = "the last follower to try said: " + c.Problem
	}
	return nil
}
