package follow

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// A ledger reads and changes one index's checkpoint: one document of the state index, written by compare-and-swap.
type ledger struct {
	catalog *catalog.Catalog
	index   string
	path    string
	mu      sync.Mutex // keeps a process from conflicting with itself
}

// newLedger names the document by the index's uuid, so that a recreated, split or shrunk index starts afresh.
func newLedger(c *catalog.Catalog, index *catalog.Index) *ledger {
	return &ledger{catalog: c, index: index.Name, path: cluster.Path(c.StateIndex(), "_doc", checkpointKind+"-"+index.UUID)}
}

// read returns the checkpoint without its expired leases, and the condition under which to replace it.
func (l *ledger) read(ctx context.Context) (c *checkpoint, condition string, err error) {
	var stored struct {
		SeqNo  int64          `json:"_seq_no"`
		Term   int64          `json:"_primary_term"`
		Source jsontext.Value `json:"_source"`
	}
	blank := &checkpoint{Format: mappings.Format, Kind: checkpointKind, Index: l.index}
	get := func() error { return l.catalog.Client().JSON(ctx, http.MethodGet, l.path, nil, &stored) }
	// A state index that another process has just created takes a moment to start.
	err = get()
	for wait := 50 * time.Millisecond; cluster.StatusOf(err) == http.StatusServiceUnavailable && wait < 3*time.Second && sleep(ctx, wait) == nil; wait *= 2 {
		err = get()
	}
	if cluster.StatusOf(err) == http.StatusNotFound {
		return blank, "", nil
	} else if err != nil {
		return nil, "", fmt.Errorf("read the checkpoint: %w", err)
	}
	if c, err = parseCheckpoint(stored.Source); errors.Is(err, errDamaged) {
		c = blank
	} else if err != nil {
		return nil, "", err
	}
	c.expire(time.Now())
	return c, fmt.Sprintf("if_seq_no=%d&if_primary_term=%d", stored.SeqNo, stored.Term), nil
}

// update stores what change makes of the checkpoint, and returns it. An error from change stores nothing.
func (l *ledger) update(ctx context.Context, change func(*checkpoint) error) (*checkpoint, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for attempt := 0; ; attempt++ {
		c, condition, err := l.read(ctx)
		if err == nil {
			err = change(c)
		}
		if err == nil && condition == "" {
			condition, err = "op_type=create", l.catalog.EnsureState(ctx)
		}
		if err != nil {
			return nil, err
		}
		if _, err = l.catalog.Client().Do(ctx, http.MethodPut, l.path+"?"+condition, c); err == nil {
			return c, nil
		} else if cluster.StatusOf(err) != http.StatusConflict {
			return nil, fmt.Errorf("store the checkpoint: %w", err)
		}
		if err := sleep(ctx, rand.N(4*time.Millisecond<<min(attempt, 6))); err != nil {
			return nil, err
		}
	}
}

// keep renews a lease or a pause until stop is called, whatever becomes of ctx.
func (l *ledger) keep(ctx context.Context, id string) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sleep(ctx, leaseTime/3) == nil {
			// After a failure there are two more tries, and a lost lease only repeats work.
			_, _ = l.update(ctx, func(c *checkpoint) error {
				c.Leases, c.Pauses = renew(c.Leases, id), renew(c.Pauses, id)
				return nil
			})
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

// awaitWriters returns once no process is in the middle of a rewrite.
func (l *ledger) awaitWriters(ctx context.Context) error {
	for {
		c, _, err := l.read(ctx)
		if err != nil {
			return err
		}
		writing := false
		for _, held := range c.Leases {
			writing = writing || held.Writing
		}
		if !writing {
			return nil
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// discard deletes the checkpoint, which is always safe: documents are only read again.
func (l *ledger) discard(ctx context.Context) {
	_, _ = l.catalog.Client().Do(ctx, http.MethodDelete, l.path, nil) // at worst a small document stays
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// outlive returns a context for finishing what was begun under ctx, even if that has ended.
func outlive(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}
