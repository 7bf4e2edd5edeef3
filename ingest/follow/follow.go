// Package follow keeps every document's weights current, whoever writes to the index and however.
//
// A [Follower] reads each shard's changes by sequence number, newest first, encodes what is missing or stale, and
// writes it back so that no other field, no _version and no newer write is touched. It keeps nothing of its own:
// processes share the work, and remember it, through one checkpoint document for each index.
package follow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// Options are a Follower's settings. The zero value works.
type Options struct {
	// Log takes rejections and problems, never a document's text. Nil discards them.
	Log *slog.Logger
	// Registerer takes the follower's counters and the figures of Status. Nil means no metrics.
	Registerer prometheus.Registerer
	// Rate is the most documents to rewrite a second. Zero means no limit.
	Rate float64
	// Progress, if set, is told of each few documents that have been rewritten.
	Progress func(documents int)
}

// A Follower encodes and rewrites documents. Any number may work on one cluster. It is safe for concurrent use.
type Follower struct {
	client   *cluster.Client
	catalog  *catalog.Catalog
	uncached *catalog.Catalog // forgetting the shared one's answers would slow the proxy
	encoders expand.Encoders
	options  Options
	log      *slog.Logger
	owner    string
	prober   *prober
	metrics  *metrics

	mu     sync.Mutex
	warned map[string]time.Time
}

// New returns a follower that works with the given models. It makes no call yet.
func New(client *cluster.Client, c *catalog.Catalog, encoders expand.Encoders, options Options) *Follower {
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	f := &Follower{
		client: client, catalog: c, uncached: catalog.New(client, catalog.Options{}), encoders: encoders,
		options: options, log: log, owner: rand.Text()[:10], prober: &prober{catalog: c, log: log},
		metrics: newMetrics(options.Registerer), warned: map[string]time.Time{},
	}
	if options.Registerer != nil {
		options.Registerer.MustRegister(statusCollector{f})
	}
	return f
}

// Run follows every enabled index and applies the standing rules, until ctx ends. It outlasts any fault of the
// cluster, so it returns nil, once its last rewrite is complete.
func (f *Follower) Run(ctx context.Context) error {
	var ruling sync.WaitGroup
	defer ruling.Wait()
	ruling.Go(func() {
		for f.applyRules(ctx); sleep(ctx, catalog.MaxAge) == nil; {
			f.applyRules(ctx)
		}
	})
	l := &loop{f: f, targets: func(ctx context.Context) ([]*target, error) {
		indices, err := f.catalog.Enabled(ctx)
		return f.targets(indices), err
	}}
	if err := l.run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// Backfill follows the indices behind an expression until each is current but for its rejected documents, and
// ends any model change. The error names the indices that it could not finish.
func (f *Follower) Backfill(ctx context.Context, expression string) error {
	f.applyRules(ctx)
	l := &loop{f: f, finite: true, targets: func(ctx context.Context) ([]*target, error) {
		indices, err := f.catalog.Resolve(ctx, expression)
		return f.targets(indices), err
	}}
	return l.run(ctx)
}

// IsBlocked reports whether an error of Backfill is one that Status reports too, as a blocked index.
func IsBlocked(err error) bool {
	_, ok := errors.AsType[*blockedError](err)
	return ok
}

// Remove takes the retired fields out of every document behind an expression, with the follower's safe rewrites.
// Disabling an index retires all its fields.
func Remove(ctx context.Context, client *cluster.Client, c *catalog.Catalog, expression string) error {
	// Until their catalogs expire, proxies may still add the field.
	if err := sleep(ctx, catalog.MaxAge); err != nil {
		return err
	}
	l := &loop{f: New(client, c, nil, Options{}), finite: true}
	l.targets = func(ctx context.Context) (targets []*target, err error) {
		indices, err := c.Resolve(ctx, expression)
		for _, index := range indices {
			if len(index.Retired) > 0 {
				targets = append(targets, &target{index: index, removing: true})
			}
		}
		return targets, err
	}
	if err := l.run(ctx); err != nil {
		return err
	}
	for _, t := range l.trackers {
		if err := t.leftBehind(ctx); err != nil {
			return err
		}
	}
	return nil
}

// leftBehind returns an error if any document was rejected.
func (t *tracker) leftBehind(ctx context.Context) error {
	rejected := int64(0)
	for _, s := range t.shards {
		rejected += s.rejected.size()
	}
	if rejected == 0 {
		return nil
	}
	err := fmt.Errorf("index %q: %d documents could not be rewritten and keep their weights", t.index.Name, rejected)
	if c, _, readErr := t.ledger.read(ctx); readErr == nil && len(c.Rejected) > 0 {
		last := c.Rejected[len(c.Rejected)-1]
		err = fmt.Errorf("%w, such as %q (%s)", err, last.ID, last.Reason)
	}
	return err
}

// targets returns each enabled index with the fields whose model is loaded. Other processes may have the rest.
func (f *Follower) targets(indices []*catalog.Index) (targets []*target) {
	for _, index := range indices {
		if index.Problem != nil {
			f.warn(index.Name, "an index cannot be followed", index.Problem)
		}
		if index.Spec == nil {
			continue
		}
		fields := slices.DeleteFunc(slices.Clone(index.Spec.Fields), func(field mappings.Field) bool {
			_, err := f.encoders.For(field.Recipe)
			if err != nil && len(index.Spec.Fields) > 1 {
				f.warn(index.Name+" "+field.Field, "a field is left to other processes", fmt.Errorf("index %q, field %q: %w", index.Name, field.Field, err))
			}
			return err != nil
		})
		targets = append(targets, newTarget(index, fields...))
	}
	return targets
}

func (f *Follower) applyRules(ctx context.Context) {
	enabled, err := f.catalog.ApplyRules(ctx)
	for _, name := range enabled {
		f.log.Info("a standing rule has enabled an index", "index", name)
	}
	if err != nil && ctx.Err() == nil {
		f.warn("rules", "a standing rule could not be applied", err)
	}
}

// slots is how many batches may run at once.
func (f *Follower) slots() int { return 3 + f.workers()/8 }

func (f *Follower) workers() (n int) {
	for _, e := range f.encoders {
		n = max(n, e.Info().Workers)
	}
	return n
}

func (f *Follower) smallestBatch() int { return min(max(2, f.workers()), f.largestBatch()) }

// largestBatch is half a second's worth under a rate, so that the load is even.
func (f *Follower) largestBatch() int {
	if f.options.Rate > 0 {
		return int(max(1, min(maxBatch, f.options.Rate/2)))
	}
	return maxBatch
}

const warnInterval = time.Minute

// warn logs a problem, unless one about the same subject has just been logged.
func (f *Follower) warn(subject, message string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.warned[subject]) < warnInterval {
		return
	}
	for old, at := range f.warned {
		if time.Since(at) >= warnInterval {
			delete(f.warned, old)
		}
	}
	f.warned[subject] = time.Now()
	f.log.Warn(message, "cause", err)
}
