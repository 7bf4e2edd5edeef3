package server

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"spladecar/ingest/follow"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/query"
)

// A pageRequest is the body of every call from the page. Each route reads the members that it needs.
type pageRequest struct {
	Index string     `json:"index"`
	Text  string     `json:"text"`
	Mode  query.Mode `json:"mode"`
	// Form is "console" or "filter".
	Form string `json:"form"`
}

// A pageIndex is a name that the page can search: an enabled index or data stream, or an alias of one.
type pageIndex struct {
	Name string `json:"name"`

	aliases []string
	from    []string
}

// pageTargets lists the enabled indices and data streams, with the sidecar's own credentials.
func (s *Server) pageTargets(ctx context.Context) ([]pageIndex, error) {
	enabled, err := s.catalog.Enabled(ctx)
	var targets []pageIndex
	for _, index := range slices.DeleteFunc(slices.Clone(enabled), func(i *catalog.Index) bool { return i.Spec == nil }) {
		field := index.Spec.ActiveField()
		targets = append(targets, pageIndex{
			Name: cmp.Or(index.DataStream, index.Name), aliases: slices.Sorted(maps.Keys(index.Aliases)), from: field.From,
		})
	}
	return distinctNames(targets), err
}

func distinctNames(indices []pageIndex) []pageIndex {
	slices.SortStableFunc(indices, func(a, b pageIndex) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(indices, func(a, b pageIndex) bool { return a.Name == b.Name })
}

// canSearch wants a search that reaches a shard. Some clusters answer a forbidden one with 200 and no shards.
func canSearch(ctx context.Context, caller *cluster.Client, name string) (bool, error) {
	var reply struct {
		Shards struct {
			Total int `json:"total"`
		} `json:"_shards"`
	}
	err := caller.JSON(ctx, http.MethodPost, cluster.Path(name, "_search"), `{"size":0,"query":{"match_none":{}}}`, &reply)
	if status := cluster.StatusOf(err); status == 0 || status == http.StatusUnauthorized {
		return reply.Shards.Total > 0, err
	}
	return false, nil // any other refusal would name an index that the visitor may not know of
}

// pageIndices lists what the visitor can search: each index by its own name, or else by an alias.
func (s *Server) pageIndices(r *http.Request, _ pageRequest) (any, error) {
	const probesAtOnce = 8
	targets, err := s.pageTargets(r.Context())
	if err != nil {
		return nil, err
	}
	caller := s.caller(r)
	group, ctx := errgroup.WithContext(r.Context())
	group.SetLimit(probesAtOnce)
	for i, target := range targets {
		group.Go(func() error {
			for _, name := range append([]string{target.Name}, target.aliases...) {
				if allowed, err := canSearch(ctx, caller, name); allowed || err != nil {
					targets[i].Name = name
					return err
				}
			}
			targets[i].Name = ""
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	visible := slices.DeleteFunc(targets, func(i pageIndex) bool { return i.Name == "" })
	return map[string]any{"indices": distinctNames(visible)}, nil
}

// pageTarget answers alike for an index that does not exist, is not enabled, or is not the visitor's to read.
func (s *Server) pageTarget(r *http.Request, name string) (pageIndex, error) {
	allowed, err := canSearch(r.Context(), s.caller(r), name)
	if err != nil {
		return pageIndex{}, err
	}
	if allowed {
		targets, err := s.pageTargets(r.Context())
		for _, target := range targets {
			if target.Name == name || slices.Contains(target.aliases, name) {
				return target, nil
			}
		}
		if err != nil {
			return pageIndex{}, err
		}
	}
	return pageIndex{}, cluster.Refuse(http.StatusNotFound, "index_not_found_exception", "you can read no enabled index of that name")
}

func (s *Server) pageCoverage(r *http.Request, request pageRequest) (any, error) {
	if _, err := s.pageTarget(r, request.Index); err != nil {
		return nil, err
	}
	report, err := follow.Glance(r.Context(), s.caller(r), s.catalog, request.Index)
	if cluster.Denied(err) { // the reason would name the indices behind an alias
		return nil, cluster.Refuse(http.StatusForbidden, "security_exception", "counting needs the right to read the index by its own name")
	}
	if err != nil {
		return nil, err
	}
	coverage := struct {
		Documents int64  `json:"documents"`
		Current   int64  `json:"current"`
		Missing   int64  `json:"missing"`
		Stale     int64  `json:"stale"`
		Blocked   string `json:"blocked,omitempty"`
	}{Documents: report.Documents, Current: report.Current, Missing: report.Missing, Stale: report.Stale}
	if len(report.Blocked) > 0 { // the cause was read with the sidecar's credentials
		coverage.Blocked = "spladecar status tells why"
	}
	return coverage, nil
}
