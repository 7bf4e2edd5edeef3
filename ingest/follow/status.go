package follow

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
)

// Counts divide the documents that should have weights.
type Counts struct {
	Documents int64 `json:"documents"`
	// Current documents have one stamp, which is searchable and matches their text.
	Current int64 `json:"current"`
	// Missing documents have no searchable weights.
	Missing int64 `json:"missing"`
	// Stale documents have weights of another text or recipe.
	Stale int64 `json:"stale"`
	// Lag is how many operations no follower has dealt with, on the shards that are not current.
	Lag int64 `json:"lag"`
}

func (c *Counts) add(other Counts) {
	c.Documents, c.Current, c.Lag = c.Documents+other.Documents, c.Current+other.Current, c.Lag+other.Lag
	c.Missing, c.Stale = c.Missing+other.Missing, c.Stale+other.Stale
}

// A Report says how current some indices are.
type Report struct {
	Counts
	// Blocked names the indices whose IndexReport has a Blocked.
	Blocked []string      `json:"blocked"`
	Indices []IndexReport `json:"indices"`
}

// An IndexReport says how current one index is.
type IndexReport struct {
	Index string `json:"index"`
	// Field is the one that is counted. During a model change it is the new one, and searches still use Replaces.
	Field    string `json:"field"`
	Replaces string `json:"replaces,omitempty"`
	Counts
	// Followers is how many processes are encoding for the index at this moment.
	Followers int `json:"followers"`
	// Blocked is why documents cannot be rewritten.
	Blocked string `json:"blocked,omitempty"`
	// Uncounted means that the counts leave some documents out. Blocked says why.
	Uncounted bool `json:"uncounted,omitzero"`
	// Rejected lists the latest of the documents that are not current because a rewrite was refused.
	Rejected []Rejection `json:"rejected,omitempty"`
}

// Complete reports whether every document is current and no model change is under way.
func (r Report) Complete() bool {
	return !slices.ContainsFunc(r.Indices, func(i IndexReport) bool { return !i.Complete() })
}

// Complete is Report.Complete for one index.
func (r IndexReport) Complete() bool {
	return r.Current == r.Documents && r.Replaces == "" && !r.Uncounted
}

// Status counts the documents of the enabled indices behind an expression, as the client may see them.
//
// It needs no follower: it reads each document that no checkpoint vouches for. If acknowledged writes may not be
// searchable yet, it refreshes the index, since they would otherwise go uncounted.
func Status(ctx context.Context, client *cluster.Client, c *catalog.Catalog, expression string) (Report, error) {
	return surveyor{client: client, catalog: c, exact: true}.report(ctx, expression)
}

// Glance is a Status that is cheap enough to repeat. It refreshes nothing, and where more than 10,000 documents of
// a shard would have to be read, it counts them as stale.
func Glance(ctx context.Context, client *cluster.Client, c *catalog.Catalog, expression string) (Report, error) {
	return surveyor{client: client, catalog: c}.report(ctx, expression)
}

func (s surveyor) report(ctx context.Context, expression string) (Report, error) {
	indices, err := s.catalog.Resolve(ctx, expression)
	if err != nil {
		return Report{}, err
	}
	found := len(indices) > 0
	s.awaited = map[string]catalog.Plan{}
	indices, standing, err := s.followed(ctx, expression, indices)
	switch {
	case err != nil:
		return Report{}, err
	case !found && !standing:
		return Report{}, cluster.Refuse(http.StatusNotFound, "index_not_found_exception", "no such index [%s]", expression)
	case len(indices) == 0 && !standing:
		return Report{}, fmt.Errorf("%q is not enabled: run `spladecar enable %[1]s --from FIELDS`", expression)
	}
	return s.surveyAll(ctx, indices)
}

// followed keeps the indices that are enabled, and those that should be: by a standing rule, or as members of an alias
// whose other indices are. It also reports whether the expression is itself a standing rule.
func (s surveyor) followed(ctx context.Context, expression string, indices []*catalog.Index) ([]*catalog.Index, bool, error) {
	plain := func(i *catalog.Index) bool { return i.Spec == nil && i.Problem == nil }
	if len(indices) > 0 && !slices.ContainsFunc(indices, plain) {
		return indices, false, nil
	}
	rules, err := s.catalog.Rules(ctx)
	if err != nil && !cluster.Denied(err) {
		return nil, false, err
	}
	for name, plan := range rules {
		ruled, err := s.catalog.Resolve(ctx, name)
		if err != nil {
			return nil, false, err
		}
		for _, index := range ruled {
			s.awaited[index.Name] = plan
		}
	}
	_, standing := rules[expression]
	whole := !strings.Contains(expression, "*") && expression != "_all" && slices.ContainsFunc(indices, func(i *catalog.Index) bool { return !plain(i) })
	return slices.DeleteFunc(slices.Clone(indices), func(i *catalog.Index) bool {
		_, ruled := s.awaited[i.Name]
		return plain(i) && (!ruled && !whole || !i.Undecided() || i.Name == s.catalog.StateIndex())
	}), standing, nil
}

func (s surveyor) surveyAll(ctx context.Context, indices []*catalog.Index) (Report, error) {
	reports := make([]IndexReport, len(indices))
	err := inParallel(ctx, indices, func(ctx context.Context, index *catalog.Index) error {
		report := &reports[slices.Index(indices, index)]
		report.Index = index.Name
		err := s.survey(ctx, index, report)
		if unavailable(err) || errors.Is(err, errChanged) {
			report.Blocked, report.Uncounted = "it is closed, has just been deleted, or has a shard without a primary", true
		} else if err != nil {
			return fmt.Errorf("index %q: %w", index.Name, err)
		}
		return nil
	})
	report := Report{Indices: reports}
	for _, one := range reports {
		if report.add(one.Counts); one.Blocked != "" {
			report.Blocked = append(report.Blocked, one.Index)
		}
	}
	return report, err
}
