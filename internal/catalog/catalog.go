// Package catalog answers which indices a name stands for and how each is encoded, and changes that: it enables,
// disables and keeps the standing rules.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// MaxAge is how long an answer is reused, and so how long another process may take to see a change.
const MaxAge = time.Second

// DefaultStateIndex holds the standing rules and the follower's checkpoints and leases.
const DefaultStateIndex = "spladecar-state"

// Options are a Catalog's settings. The zero value covers the whole cluster.
type Options struct {
	// Indices limits Enabled and ApplyRules to these names and patterns, separated by commas.
	Indices    string
	StateIndex string
}

// A Catalog describes one cluster's indices, with the sidecar's own credentials. It is safe for concurrent use.
type Catalog struct {
	client  *cluster.Client
	options Options
	// generation is part of each cache key, so that Forget also outdates the calls in flight.
	generation atomic.Uint64
	answers    *otter.Cache[question, answer]
}

type question struct {
	generation uint64
	path       string
}

type answer struct {
	indices  []*Index
	mappings map[string]description
	err      error
}

// New returns a catalog of the client's cluster.
func New(client *cluster.Client, options Options) *Catalog {
	options.Indices = cmp.Or(options.Indices, "*")
	options.StateIndex = cmp.Or(options.StateIndex, DefaultStateIndex)
	return &Catalog{client: client, options: options, answers: otter.Must(&otter.Options[question, answer]{
		MaximumSize:      4096,
		ExpiryCalculator: otter.ExpiryWriting[question, answer](MaxAge),
	})}
}

// Client returns the client that has the sidecar's own credentials.
func (c *Catalog) Client() *cluster.Client { return c.client }

// Forget drops all cached answers.
func (c *Catalog) Forget() { c.generation.Add(1) }

// ask returns the cached reply to a GET that describes indices. Callers who ask at once share one call.
func (c *Catalog) ask(ctx context.Context, path string) answer {
	load := func(ctx context.Context, _ question) (answer, error) {
		// One caller's going must not fail the others.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
		defer cancel()
		var a answer
		if a.err = c.client.JSON(ctx, http.MethodGet, path, nil, &a.mappings); cluster.StatusOf(a.err) == http.StatusNotFound {
			return answer{}, nil
		}
		for _, name := range slices.Sorted(maps.Keys(a.mappings)) {
			a.indices = append(a.indices, newIndex(name, a.mappings[name]))
		}
		return a, nil
	}
	a, _ := c.answers.Get(ctx, question{c.generation.Load(), path}, otter.LoaderFunc[question, answer](load)) // errors travel in the answer
	return a
}

// Resolve returns the concrete indices, by name, behind an expression as a URL would give it: names, aliases, data
// streams, patterns and date math, separated by commas. Names that do not exist and remote clusters are left out.
func (c *Catalog) Resolve(ctx context.Context, expression string) ([]*Index, error) {
	return c.resolve(ctx, expression, "open")
}

func (c *Catalog) resolve(ctx context.Context, expression, wildcards string) ([]*Index, error) {
	local := localNames(cmp.Or(expression, "_all"))
	if len(local) == 0 {
		return nil, nil
	}
	a := c.ask(ctx, cluster.Path(strings.Join(local, ","))+"?flat_settings=true&ignore_unavailable=true&expand_wildcards="+wildcards+"&filter_path="+descriptionFilter)
	if a.err != nil {
		return nil, fmt.Errorf("describe %q: %w", expression, a.err)
	}
	return a.indices, nil
}

// localNames keeps the parts of an expression that can name an index here. A caller chooses these names and they go
// into a URL with our credentials, so none may be the name of an API.
func localNames(expression string) []string {
	return slices.DeleteFunc(strings.Split(expression, ","), func(name string) bool {
		remote := strings.Contains(name, ":") && !strings.HasPrefix(name, "<")
		return remote || strings.Trim(name, ".") == "" || name[0] == '_' && name != "_all"
	})
}

// Enabled returns the indices within Options.Indices that have a Spec, or a Problem in its place.
func (c *Catalog) Enabled(ctx context.Context) ([]*Index, error) {
	all, err := c.resolve(ctx, c.options.Indices, "open,hidden")
	return slices.DeleteFunc(slices.Clone(all), func(i *Index) bool { return i.Spec == nil && i.Problem == nil }), err
}

// covers reports whether an index is within Options.Indices, under any of its names.
func (c *Catalog) covers(index *Index) bool {
	names := append(slices.Collect(maps.Keys(index.Aliases)), index.Name, cmp.Or(index.DataStream, index.Name))
	covered := false
	for pattern := range strings.SplitSeq(c.options.Indices, ",") {
		pattern, excluded := strings.CutPrefix(pattern, "-")
		if slices.ContainsFunc(names, func(name string) bool { ok, _ := path.Match(pattern, name); return ok }) {
			covered = !excluded
		}
	}
	return covered
}

// WriteIndex returns the index that a write to name goes to, or nil if none exists yet or the engine would refuse.
func (c *Catalog) WriteIndex(ctx context.Context, name string) (*Index, error) {
	if name == "" || name == "_all" || strings.ContainsAny(name, "*,") {
		return nil, nil
	}
	indices, err := c.Resolve(ctx, name)
	if len(indices) == 0 {
		return nil, err
	}
	for _, index := range indices {
		if chosen := index.Aliases[name].IsWriteIndex; chosen != nil && *chosen {
			return index, nil
		}
	}
	if indices[0].DataStream != "" {
		return slices.MaxFunc(indices, func(a, b *Index) int { return strings.Compare(generation(a), generation(b)) }), nil
	}
	if len(indices) == 1 {
		return indices[0], nil
	}
	return nil, nil
}

// generation returns the zero-padded number that ends a backing index's name.
func generation(index *Index) string { return index.Name[strings.LastIndex(index.Name, "-")+1:] }

// Mapping returns an index's whole mapping. It is shared and must not be changed.
func (c *Catalog) Mapping(ctx context.Context, index *Index) (*mappings.Mapping, error) {
	a := c.ask(ctx, cluster.Path(index.Name, "_mapping"))
	if a.err != nil {
		return nil, fmt.Errorf("read the mapping of %q: %w", index.Name, a.err)
	}
	d, ok := a.mappings[index.Name]
	if !ok {
		return nil, cluster.Refuse(http.StatusNotFound, "index_not_found_exception", "no such index [%s]", index.Name)
	}
	return &d.Mappings, nil
}
