package follow

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/mappings"
)

const (
	checkpointKind = "checkpoint"
	// leaseTime is how long a dead process holds up its work. A live one renews its leases three times as often.
	leaseTime = 9 * time.Second
	// maxSpans bounds one shard's record. A span that is dropped is only read again.
	maxSpans = 64
	// maxRejections bounds the rejections that are kept for status. The log has the others.
	maxRejections = 50
	maxAliases    = 16
	// maxSeqNo is far above any sequence number, and far enough below the largest int64 for arithmetic.
	maxSeqNo = 1 << 61
)

// A checkpoint is all that the processes share about one index. Its JSON form is stored and must not change.
type checkpoint struct {
	Format   int        `json:"format"`
	Kind     string     `json:"kind"`
	Index    string     `json:"index"`
	Progress []progress `json:"progress"`
	// Leases are held by those who encode and rewrite, Pauses by those who need the index left alone.
	Leases   []lease     `json:"leases"`
	Pauses   []lease     `json:"pauses"`
	Rejected []Rejection `json:"rejected"`
	// Aliases are those that the index has had, by which its successor knows it.
	Aliases []string `json:"aliases,omitempty"`
	// Problem is why a follower last gave up on the index, until one succeeds.
	Problem string  `json:"problem,omitempty"`
	Contest contest `json:"contest,omitzero"`
}

// progress lists the sequence numbers of one shard that need nothing for one field: each is a current document, or
// a later operation has replaced it.
type progress struct {
	Field string `json:"field"` // a field's key
	Shard int    `json:"shard"`
	// History changes when a shard is restored, after which the same numbers mean other documents.
	History string `json:"history"`
	Done    spans  `json:"done"`
}

type lease struct {
	ID    string `json:"id"`
	Owner string `json:"owner"`
	Until int64  `json:"until"` // Unix milliseconds
	Shard int    `json:"shard,omitzero"`
	Spans spans  `json:"spans,omitempty"`
	// Writing is set from just before a rewrite is sent. A pause waits for it.
	Writing bool `json:"writing,omitzero"`
}

// A Rejection is a document that could not be given its weights.
type Rejection struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
	Shard  int    `json:"shard"`
	SeqNo  int64  `json:"seq_no"`
}

func numbersOf(rejections []Rejection) spans {
	numbers := make([]int64, len(rejections))
	for i, r := range rejections {
		numbers[i] = r.SeqNo
	}
	return spansOf(numbers...)
}

var errDamaged = errors.New("the checkpoint is damaged")

// parseCheckpoint returns errDamaged for what no release wrote. Starting over is then safe.
func parseCheckpoint(data []byte) (*checkpoint, error) {
	var version struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(data, &version) == nil && version.Format > mappings.Format {
		return nil, blocked("its checkpoint has format %d and this release reads format %d: upgrade spladecar", version.Format, mappings.Format)
	}
	var c checkpoint
	if err := json.Unmarshal(data, &c); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if c.Format != mappings.Format || c.Kind != checkpointKind ||
		slices.ContainsFunc(c.Progress, func(p progress) bool { return !p.Done.valid() }) ||
		slices.ContainsFunc(c.Leases, func(l lease) bool { return !l.Spans.valid() }) {
		return nil, errDamaged
	}
	return &c, nil
}

func (s spans) valid() bool {
	next := int64(0)
	for _, one := range s {
		if one.From < next || one.To < one.From || one.To > maxSeqNo {
			return false
		}
		next = one.To + 2
	}
	return true
}

// expire drops the leases of dead processes, and those that a wrong clock has put far in the future.
func (c *checkpoint) expire(now time.Time) {
	over := func(l lease) bool { return l.Until <= now.UnixMilli() || l.Until > now.Add(10*leaseTime).UnixMilli() }
	c.Leases, c.Pauses = slices.DeleteFunc(c.Leases, over), slices.DeleteFunc(c.Pauses, over)
}

// done returns the sequence numbers of a shard that need nothing for any of the fields.
func (c *checkpoint) done(fields []string, shard shardStats) spans {
	done := upTo(maxSeqNo)
	for _, field := range fields {
		i := c.find(field, shard.number)
		if i < 0 || c.Progress[i].History != shard.history {
			return nil
		}
		done = done.within(c.Progress[i].Done)
	}
	return done
}

// revise replaces a shard's record for each of the fields with what change makes of it.
func (c *checkpoint) revise(fields []string, shard shardStats, change func(spans) spans) {
	for _, field := range fields {
		next := progress{Field: field, Shard: shard.number, History: shard.history}
		next.Done = change(c.done([]string{field}, shard)).longest(maxSpans)
		if i := c.find(field, shard.number); i >= 0 {
			c.Progress[i] = next
		} else {
			c.Progress = append(c.Progress, next)
		}
	}
}

func (c *checkpoint) find(field string, shard int) int {
	return slices.IndexFunc(c.Progress, func(p progress) bool { return p.Field == field && p.Shard == shard })
}

// leased returns the sequence numbers of a shard that others than owner are working on.
func (c *checkpoint) leased(shard int, owner string) (taken spans) {
	for _, l := range c.Leases {
		if l.Shard == shard && l.Owner != owner {
			taken = taken.with(l.Spans)
		}
	}
	return taken
}

func (c *checkpoint) reject(rejections []Rejection) {
	for _, r := range rejections[max(0, len(rejections)-maxRejections):] {
		c.Rejected = append(slices.DeleteFunc(c.Rejected, func(old Rejection) bool { return old.ID == r.ID && old.Shard == r.Shard }), r)
	}
	c.Rejected = c.Rejected[max(0, len(c.Rejected)-maxRejections):]
}

func (c *checkpoint) remember(aliases []string) {
	earlier := slices.DeleteFunc(c.Aliases, func(alias string) bool { return slices.Contains(aliases, alias) })
	c.Aliases = slices.Concat(aliases, earlier)
	c.Aliases = c.Aliases[:min(len(c.Aliases), maxAliases)]
}

// hold returns leases with l in it, for leaseTime from now.
func hold(leases []lease, l lease) []lease {
	l.Until = time.Now().Add(leaseTime).UnixMilli()
	return append(release(leases, l.ID), l)
}

// renew extends a lease, unless it is gone.
func renew(leases []lease, id string) []lease {
	if i := slices.IndexFunc(leases, func(l lease) bool { return l.ID == id }); i >= 0 {
		return hold(leases, leases[i])
	}
	return leases
}

func release(leases []lease, id string) []lease {
	return slices.DeleteFunc(leases, func(l lease) bool { return l.ID == id })
}
