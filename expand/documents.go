package expand

import (
	"context"
	"fmt"
	"slices"
)

const (
	jobsInFlight = 512 // texts of one call that are tokenized and not yet finished
	// Windows of one call in flight, beyond those of its last text. With jobsInFlight it bounds a call's memory.
	windowsInFlight = 2048
	// Texts are queued this many at a time, so that a worker finds short ones that can share a run.
	jobsPerAdd = 16
)

// Documents returns one vector a text, in order. A blank text gives an empty vector.
//
// When ctx ends, Documents returns at once with ctx's error and the vectors finished so far, nil for the rest.
// The work that was still queued is dropped.
func (e *Encoder) Documents(ctx context.Context, r Recipe, texts []string) ([]Vector, error) {
	d := documents{
		Encoder: e, recipe: r, hash: r.Hash(), texts: texts,
		call:    &call{ctx: ctx, floor: r.LogitOffset, done: make(chan *job, min(len(texts), jobsInFlight))},
		vectors: make([]Vector, len(texts)),
		flights: map[cacheKey]*flight{},
	}
	if err := r.check(e.parts.Recipe); err != nil {
		return d.vectors, err
	}
	defer e.queue.drop(d.call)
	for d.next < len(texts) || len(d.flights) > 0 {
		if err := d.step(ctx); err != nil {
			for len(d.call.done) > 0 {
				_ = d.collect(<-d.call.done) // the first error is the one to report
			}
			return d.vectors, err
		}
	}
	return d.vectors, nil
}

// documents is the state of one call of Documents.
type documents struct {
	*Encoder
	recipe  Recipe
	hash    string
	texts   []string
	call    *call
	vectors []Vector
	next    int // the first text not yet looked at
	flights map[cacheKey]*flight
	windows int // in flight
}

// A flight is a distinct text that has been queued.
type flight struct {
	places  []int // where in the call the text stands
	windows int
}

func (d *documents) hasRoom() bool {
	return d.next < len(d.texts) && len(d.flights) < jobsInFlight && d.windows < windowsInFlight
}

// step queues more texts, or collects one.
func (d *documents) step(ctx context.Context) error {
	if d.hasRoom() && len(d.call.done) == 0 {
		return d.submit(ctx)
	}
	select {
	case j := <-d.call.done:
		return d.collect(j)
	case <-ctx.Done():
		return ctx.Err()
	case <-d.closed:
		return ErrClosed
	}
}

func (d *documents) submit(ctx context.Context) error {
	var jobs []*job
	for ; d.hasRoom() && len(jobs) < jobsPerAdd; d.next++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		if j := d.prepare(d.next); j != nil {
			jobs = append(jobs, j)
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	return d.queue.add(d.call, jobs)
}

// prepare returns the job for text i, or nil if the model need not see it.
func (d *documents) prepare(i int) *job {
	key := newCacheKey(d.hash, d.texts[i])
	if f := d.flights[key]; f != nil {
		f.places = append(f.places, i)
		return nil
	}
	if v, ok := d.cached(key); ok {
		d.vectors[i] = v
		return nil
	}
	windows, cut := d.split(d.recipe, d.texts[i])
	if cut {
		d.reportCut(d.recipe, len(d.texts[i]))
	}
	if len(windows) == 0 {
		d.vectors[i] = Vector{}
		return nil
	}
	d.flights[key] = &flight{places: []int{i}, windows: len(windows)}
	d.windows += len(windows)
	return &job{key: key, waiting: windows}
}

func (d *documents) collect(j *job) error {
	if j.err != nil {
		return fmt.Errorf("run model %s: %w", d.parts.Info.Name, j.err)
	}
	f := d.flights[j.key]
	delete(d.flights, j.key)
	d.windows -= f.windows
	v := slices.Clone(d.vector(d.recipe, j.logits).Prune(d.recipe.Prune)) // the copy lets the pruned terms go
	d.inferred(j.key, v, f.windows)
	for _, i := range f.places {
		d.vectors[i] = v
	}
	return nil
}
