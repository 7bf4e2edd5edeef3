package follow

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
)

// Pause stops every process's rewrites of the indices behind an expression, until resume is called.
//
// An update or delete by query works from a search, and fails on or skips each document that has been rewritten
// since the last refresh. So Pause waits for the rewrites under way and then refreshes. It works without Run.
func (f *Follower) Pause(ctx context.Context, expression string) (resume func(), err error) {
	indices, err := f.catalog.Resolve(ctx, expression)
	if err != nil {
		return nil, err
	}
	indices = slices.DeleteFunc(slices.Clone(indices), func(i *catalog.Index) bool { return len(i.Owned) == 0 })
	var mu sync.Mutex
	var resumes []func()
	resume = sync.OnceFunc(func() {
		_ = inParallel(ctx, resumes, func(_ context.Context, resume func()) error { resume(); return nil })
	})
	err = inParallel(ctx, indices, func(ctx context.Context, index *catalog.Index) error {
		resumeOne, err := f.pause(ctx, index)
		mu.Lock()
		defer mu.Unlock()
		resumes = append(resumes, resumeOne)
		if err == nil {
			return nil
		}
		if err = fmt.Errorf("pause the follower on %q: %w", index.Name, err); !lasting(err) {
			return err
		}
		// Trying again would not help, and the followers still see the request as a task.
		f.warn("pause", "a request goes on without a pause", err)
		return nil
	})
	if err != nil {
		resume()
		return nil, err
	}
	return resume, nil
}

// pause always returns a resume to call: a failed write may still have happened.
func (f *Follower) pause(ctx context.Context, index *catalog.Index) (resume func(), err error) {
	book, pause := newLedger(f.catalog, index), lease{ID: rand.Text(), Owner: f.owner}
	stop := book.keep(ctx, pause.ID)
	resume = func() {
		stop()
		ctx, cancel := outlive(ctx, leaseTime)
		defer cancel()
		// A pause that cannot be taken back expires.
		_, _ = book.update(ctx, func(c *checkpoint) error { c.Pauses = release(c.Pauses, pause.ID); return nil })
	}
	if _, err := book.update(ctx, func(c *checkpoint) error { c.Pauses = hold(c.Pauses, pause); return nil }); err != nil {
		return resume, err
	}
	if err := book.awaitWriters(ctx); err != nil {
		return resume, err
	}
	if err := refresh(ctx, f.client, index.Name); !unavailable(err) {
		return resume, err
	}
	return resume, nil
}

// A task describes itself as "delete-by-query [logs, notes]".
var taskIndices = regexp.MustCompile(`^\w+-by-query \[([^\]]+)\]`)

// checkTasks returns errPaused while the cluster runs an update or delete by query on the index, whoever sent it.
func (f *Follower) checkTasks(ctx context.Context, index *catalog.Index) error {
	var reply struct {
		Tasks []struct {
			Description string `json:"description"`
		} `json:"tasks"`
	}
	err := f.client.JSON(ctx, http.MethodGet, "/_tasks?actions=*byquery&detailed=true&group_by=none&filter_path=tasks.description", nil, &reply)
	if status := cluster.StatusOf(err); status/100 == 4 && !overloaded(status) {
		f.warn("tasks", "updates and deletes by query that do not come through the proxy cannot be seen", err)
		return nil
	} else if err != nil {
		return fmt.Errorf("list the cluster's tasks: %w", err)
	}
	for _, task := range reply.Tasks {
		names := taskIndices.FindStringSubmatch(task.Description)
		if names == nil {
			return errPaused
		}
		touched, err := f.catalog.Resolve(ctx, strings.ReplaceAll(names[1], ", ", ","))
		if err != nil || slices.ContainsFunc(touched, func(i *catalog.Index) bool { return i.Name == index.Name }) {
			return errPaused
		}
	}
	return nil
}
