package expand

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// ErrClosed is returned for work given to a closed Encoder.
var ErrClosed = errors.New("the encoder is closed")

type backgroundKey struct{}

// Background marks work that yields to queries and live writes.
func Background(ctx context.Context) context.Context {
	return context.WithValue(ctx, backgroundKey{}, true)
}

// A job is one text on its way through the model.
type job struct {
	key     cacheKey
	waiting [][]int32 // windows that no worker has taken
	running int       // windows that workers hold
	logits  [][]Logit // of the windows that are done
	err     error
}

// A call is one caller's jobs. Calls take turns, and so do a call's jobs, one window at a time.
type call struct {
	ctx   context.Context
	floor float32
	jobs  []*job    // those with waiting windows
	done  chan *job // has room for every job in flight, so a worker never waits on it
}

// A piece is a window that a worker has taken.
type piece struct {
	call   *call
	job    *job
	window []int32
}

// A queue shares the model's workers. Documents wait for a worker. A query runs at once on its caller's goroutine,
// so it never waits for a long window to end, and keeps one worker from starting another meanwhile.
type queue struct {
	model       Model
	batchTokens int
	workers     int
	querySlots  chan struct{}
	active      sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	lanes   [2][]*call // live writes, then background work
	running int        // runs in progress, queries included
	closed  bool
}

func newQueue(model Model, batchTokens, workers int) *queue {
	q := &queue{model: model, batchTokens: batchTokens, workers: workers, querySlots: make(chan struct{}, workers)}
	q.changed.L = &q.mu
	for range workers {
		q.active.Go(q.work)
	}
	return q
}

func (q *queue) lane(c *call) *[]*call {
	if c.ctx.Value(backgroundKey{}) != nil {
		return &q.lanes[1]
	}
	return &q.lanes[0]
}

// add queues jobs, each of which arrives on c.done once, unless the call's context ends.
func (q *queue) add(c *call, jobs []*job) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	if len(c.jobs) == 0 {
		lane := q.lane(c)
		*lane = append(*lane, c)
	}
	c.jobs = append(c.jobs, jobs...)
	q.changed.Broadcast()
	return nil
}

// drop forgets a call's waiting windows.
func (q *queue) drop(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lane := q.lane(c)
	*lane = slices.DeleteFunc(*lane, func(other *call) bool { return other == c })
	c.jobs = nil
}

func (q *queue) work() {
	for {
		pieces, batch := q.next()
		if pieces == nil {
			return
		}
		logits, err := q.model.Run(batch)
		q.finish(pieces, logits, err)
	}
}

// next waits for the next run. It returns nil once the queue is closed.
func (q *queue) next() ([]piece, Batch) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; !q.closed; q.changed.Wait() {
		if q.running >= q.workers {
			continue
		}
		for i := range q.lanes {
			if pieces := q.take(&q.lanes[i]); pieces != nil {
				q.running++
				return pieces, newBatch(pieces, q.idleBesideOne())
			}
		}
	}
	return nil, Batch{}
}

func (q *queue) idleBesideOne() bool {
	return q.running == 1 && len(q.lanes[0])+len(q.lanes[1]) == 0
}

func newBatch(pieces []piece, alone bool) Batch {
	batch := Batch{Floor: pieces[0].call.floor, Alone: alone}
	for _, p := range pieces {
		batch.Windows = append(batch.Windows, p.window)
		batch.Floor = min(batch.Floor, p.call.floor)
	}
	return batch
}

// take removes from a lane the window whose turn it is, and any that may share its run.
func (q *queue) take(lane *[]*call) []piece {
	for len(*lane) > 0 && (*lane)[0].ctx.Err() != nil {
		(*lane)[0].jobs, *lane = nil, (*lane)[1:]
	}
	if len(*lane) == 0 {
		return nil
	}
	first := (*lane)[0]
	pieces := []piece{first.pop(first.jobs[0])}
	first.jobs = rotate(first.jobs, len(first.jobs[0].waiting) > 0)
	*lane = rotate(*lane, len(first.jobs) > 0)
	if length := len(pieces[0].window); 2*length <= q.batchTokens {
		pieces = q.fill(lane, pieces, length)
	}
	return pieces
}

// fill adds windows of about the given length to a run, up to the token budget.
func (q *queue) fill(lane *[]*call, pieces []piece, length int) []piece {
	slack := length/5 + 4 // keeps padding to about a fifth of the run
	shortest, longest := length-slack, min(length+slack, q.batchTokens/2)
	room := q.batchTokens / longest
	for _, c := range *lane {
		for _, j := range c.jobs {
			for len(pieces) < room && len(j.waiting) > 0 && shortest <= len(j.waiting[0]) && len(j.waiting[0]) <= longest {
				pieces = append(pieces, c.pop(j))
			}
		}
		c.jobs = slices.DeleteFunc(c.jobs, func(j *job) bool { return len(j.waiting) == 0 })
		if len(pieces) == room {
			break
		}
	}
	*lane = slices.DeleteFunc(*lane, func(c *call) bool { return len(c.jobs) == 0 })
	return pieces
}

func (c *call) pop(j *job) piece {
	p := piece{c, j, j.waiting[0]}
	j.waiting = j.waiting[1:]
	j.running++
	return p
}

// rotate removes the first item, and puts it last if it is to be kept.
func rotate[T any](items []T, keep bool) []T {
	if keep {
		return append(items[1:], items[0])
	}
	return items[1:]
}

func (q *queue) finish(pieces []piece, logits [][]Logit, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running--
	for i, p := range pieces {
		j := p.job
		if err != nil {
			j.err = err
		} else {
			j.logits = append(j.logits, logits[i])
		}
		if j.running--; j.running == 0 && len(j.waiting) == 0 {
			p.call.done <- j
		}
	}
}

// runQuery runs one window ahead of all documents.
func (q *queue) runQuery(ctx context.Context, window []int32, floor float32) ([]Logit, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case q.querySlots <- struct{}{}:
		defer func() { <-q.querySlots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	alone, err := q.beginQuery()
	if err != nil {
		return nil, err
	}
	defer q.endQuery()
	logits, err := q.model.Run(Batch{Windows: [][]int32{window}, Floor: floor, Alone: alone})
	if err != nil {
		return nil, err
	}
	return logits[0], nil
}

func (q *queue) beginQuery() (alone bool, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false, ErrClosed
	}
	q.active.Add(1)
	q.running++
	return q.idleBesideOne(), nil
}

func (q *queue) endQuery() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running--
	if len(q.lanes[0])+len(q.lanes[1]) > 0 {
		q.changed.Signal()
	}
	q.active.Done()
}

// close waits for the runs in progress and starts no more.
func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	q.changed.Broadcast()
	q.mu.Unlock()
	q.active.Wait()
}
