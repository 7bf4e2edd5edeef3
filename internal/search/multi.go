package search

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// A multiItem is one search of an _msearch that holds clauses, and where its body's line starts.
type multiItem struct {
	*job
	start, end int
}

func (s *Searcher) rewriteMulti(ctx context.Context, r Request) (*Rewritten, error) {
	items, err := s.readMulti(ctx, r)
	if len(items) == 0 || err != nil {
		return nil, err
	}
	edits := make([]jsonedit.Edit, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for i, item := range items {
		group.Go(func() error {
			line, err := item.rewrite(ctx)
			edits[i] = jsonedit.Edit{Start: item.start, End: item.end, Text: line}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var warnings []string
	for _, item := range items {
		warnings = append(warnings, item.warnings...)
	}
	slices.Sort(warnings)
	return &Rewritten{RawQuery: r.RawQuery, Body: jsonedit.Apply(r.Body, edits), Warnings: slices.Compact(warnings)}, nil
}

// readMulti pairs the lines as the engines do: a header, which may be empty, then a body.
func (s *Searcher) readMulti(ctx context.Context, r Request) (items []multiItem, err error) {
	shared, _ := url.ParseQuery(r.RawQuery)
	rest, texts := r.Body, 0
	// OpenSearch and Elasticsearch 7 skip a first line that is empty. Elasticsearch 8 takes it as a header.
	if !r.Caller.Info().AtLeast(cluster.Elasticsearch, 8, 0) {
		rest = bytes.TrimPrefix(rest, []byte("\n"))
	}
	for {
		header, afterHeader, _ := bytes.Cut(rest, []byte("\n"))
		body, afterBody, complete := bytes.Cut(afterHeader, []byte("\n"))
		if !complete {
			return items, nil
		}
		one, params := r, maps.Clone(shared)
		one.Index, one.Body, rest = cmp.Or(readHeader(header, params), r.Index), body, afterBody
		j, err := s.read(ctx, one, params)
		if err != nil {
			return nil, err
		}
		if j == nil {
			continue
		}
		if texts += len(j.clauses); texts > MaxTexts {
			return nil, illegal("an _msearch may hold at most %d queries by meaning", MaxTexts)
		}
		start := len(r.Body) - len(afterHeader)
		items = append(items, multiItem{j, start, start + len(body)})
	}
}

// readHeader returns the index expression of a header, and adds to params what a probe must share with the search.
func readHeader(line []byte, params url.Values) string {
	header := newTree(line)
	for _, name := range sharedParams {
		if value := header.get(name); value != nil {
			params.Set(name, commaList(value))
		}
	}
	return cmp.Or(commaList(header.get("index")), commaList(header.get("indices")))
}

func commaList(value *node) string {
	var items []string
	for _, item := range value.each() {
		items = append(items, item.text())
	}
	return strings.Join(items, ",")
}

// rewrite lets a faulty search, or one on a forbidden or missing index, fail alone, as it would without us:
// it is sent with stand-ins for its clauses, and the engine gives its refusal in that search's place.
func (item multiItem) rewrite(ctx context.Context) ([]byte, error) {
	err := item.build(ctx)
	if status := cluster.StatusOf(err); status == http.StatusForbidden || status == http.StatusNotFound {
		item.warn(fmt.Sprintf("a query by meaning matches nothing, since the cluster answered its probe with HTTP %d", status))
		return item.body.render(nil, func(*clause) dsl { return matchNone }), nil
	}
	if refusal, ok := errors.AsType[*cluster.Error](err); ok && refusal.Status == http.StatusBadRequest && !refusal.Own {
		// No shard can read this as a number, so each fails and quotes it.
		failing := typed("term", pair{"_seq_no", quote("query by meaning: " + refusal.Reason)})
		return item.body.render(nil, func(*clause) dsl { return failing }), nil
	}
	if err != nil {
		return nil, err
	}
	return item.assemble(), nil
}

// rewriteReindex rewrites the query that picks the documents to copy. Their scores go unused, so it acts as a filter.
func (s *Searcher) rewriteReindex(ctx context.Context, r Request) (*Rewritten, error) {
	body := newTree(r.Body)
	source := body.get("source")
	if source.get("query") == nil || source.get("remote") != nil {
		return nil, nil
	}
	r.Index, r.Body = commaList(source.get("index")), source.raw
	j, err := s.read(ctx, r, nil)
	if j == nil || err != nil {
		return nil, err
	}
	if err := j.build(ctx); err != nil {
		return nil, err
	}
	source.replace(j.assemble())
	return &Rewritten{RawQuery: r.RawQuery, Body: body.render(nil, nil), Warnings: j.warnings}, nil
}
