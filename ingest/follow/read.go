package follow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

const (
	listSize = 1000
	// A read aims at fetchBytes, by the size of the last. Where large documents follow small ones, maxFetch bounds
	// the engine's work, and a reply past fetchLimit is dropped for a smaller one.
	maxFetch   = 128
	fetchBytes = 8 << 20
	fetchLimit = 2 * fetchBytes
	// parallelCalls bounds the requests that one step makes side by side.
	parallelCalls = 8
)

var errUnreadable = errors.New("its _source is not a JSON object")

// A document is one version of a document, as a search hit or a get returns it.
type document struct {
	ID      string         `json:"_id"`
	Routing string         `json:"_routing"`
	Version int64          `json:"_version"`
	SeqNo   int64          `json:"_seq_no"`
	Term    int64          `json:"_primary_term"`
	Source  jsontext.Value `json:"_source"`
	Found   bool           `json:"found"`
	Error   *cluster.Cause `json:"error"`
	Labels  []string       `json:"matched_queries"`
	Sort    []int64        `json:"sort"`
	// newer means that this version came after the one that Labels describe.
	newer bool
	// contested means that someone has just changed it without raising its version.
	contested bool
}

type searchReply struct {
	Hits struct {
		Total struct {
			Value int64 `json:"value"`
		} `json:"total"`
		Hits []*document `json:"hits"`
	} `json:"hits"`
	Aggregations map[string]struct {
		Count int64 `json:"doc_count"`
	} `json:"aggregations"`
}

// A reader reads one shard's primary.
type reader struct {
	*target
	client *cluster.Client
	shard  shardStats
}

func (r reader) searchPath() string {
	preference := fmt.Sprintf("_shards:%d|_only_nodes:%s", r.shard.number, r.shard.node)
	// A partial answer would pass for "nothing there".
	return cluster.Path(r.index.Name, "_search") + "?allow_partial_search_results=false&preference=" + url.QueryEscape(preference)
}

func (r reader) search(ctx context.Context, body object) (reply searchReply, err error) {
	if err := r.client.JSON(ctx, http.MethodPost, r.searchPath(), body, &reply); err != nil {
		return reply, fmt.Errorf("search shard %d: %w", r.shard.number, err)
	}
	return reply, nil
}

func (s spans) query() object {
	if len(s) == 0 {
		return object{"match_none": object{}}
	}
	ranges := make([]any, len(s))
	for i, one := range s {
		ranges[i] = object{"range": object{"_seq_no": object{"gte": one.From, "lte": one.To}}}
	}
	return boolQuery("should", ranges...)
}

// highest returns the highest searchable sequence numbers that match the filters, from the top down.
func (r reader) highest(ctx context.Context, size int, filters ...any) ([]int64, error) {
	reply, err := r.search(ctx, object{
		"size": size, "track_total_hits": false, "stored_fields": "_none_",
		"sort": object{"_seq_no": "desc"}, "query": boolQuery("filter", filters...),
	})
	numbers := make([]int64, 0, len(reply.Hits.Hits))
	for _, hit := range reply.Hits.Hits {
		numbers = append(numbers, hit.Sort...)
	}
	return numbers, err
}

// A pager keeps the sizes of one shard's reads fit for its documents.
type pager struct {
	// width is how many sequence numbers a listing looks at. Sorting costs the engine every document among them.
	width int64
	// fetch is how many documents to read at once.
	fetch int
}

func newPager() pager { return pager{width: listSize, fetch: 8} }

// A page is every searchable document in some spans of a shard.
type page struct {
	spans spans
	// numbers go from the top down. A shrunk shard repeats numbers, and a page never divides their documents.
	numbers []int64
}

// list returns the top page of open.
func (r reader) list(ctx context.Context, open spans, p *pager, filters ...any) (page, error) {
	size := int(min(listSize, r.number("index.max_result_window", listSize)))
	pg := page{spans: open.highest(p.width, maxSpans)}
	var err error
	if pg.numbers, err = r.highest(ctx, size, append(filters, pg.spans.query())...); err != nil {
		return pg, err
	}
	if len(pg.numbers) < size/4 && pg.spans.size() == p.width {
		p.width = min(p.width*4, maxSeqNo/4)
	}
	if len(pg.numbers) == size {
		lowest := pg.numbers[size-1] // more documents may have it
		if lowest == pg.numbers[0] {
			return pg, blocked("index.max_result_window is too small to page through it")
		}
		pg = pg.above(lowest + 1)
		p.width = max(listSize, pg.spans.size())
	}
	return pg, nil
}

// above returns the part of the page from a sequence number up.
func (p page) above(lowest int64) page {
	p.spans = p.spans.without(upTo(lowest - 1))
	if i := slices.IndexFunc(p.numbers, func(n int64) bool { return n < lowest }); i >= 0 {
		p.numbers = p.numbers[:i]
	}
	return p
}

// fetch reads the documents of the first numbers, from the top down, and returns how many numbers it took.
// The filters must be those of the listing.
func (r reader) fetch(ctx context.Context, numbers []int64, p *pager, filters ...any) (documents []*document, taken int, err error) {
	for taken = min(p.fetch, len(numbers)); taken < len(numbers) && numbers[taken] == numbers[taken-1]; {
		taken++
	}
	body := object{
		"size": taken, "track_total_hits": false, "seq_no_primary_term": true, "version": true,
		"sort": object{"_seq_no": "desc"}, "_source": true,
		"query": object{"bool": object{"filter": append(filters, object{"terms": object{"_seq_no": numbers[:taken]}}), "should": r.labels()}},
	}
	if r.hidesVectors() {
		body["_source"] = object{"exclude_vectors": false}
	}
	limited := ctx
	if p.fetch > 1 {
		limited = cluster.LimitReply(ctx, fetchLimit)
	}
	data, err := r.client.Do(limited, http.MethodPost, r.searchPath(), body)
	if errors.Is(err, cluster.ErrLongReply) {
		p.fetch = max(1, min(p.fetch, taken)/4)
		return r.fetch(ctx, numbers, p, filters...)
	}
	if err != nil {
		p.fetch = max(1, p.fetch/2)
		return nil, 0, fmt.Errorf("read shard %d: %w", r.shard.number, err)
	}
	p.fetch = max(1, min(maxFetch, max(p.fetch, 2*taken), fetchBytes*taken/max(1, len(data))))
	var reply searchReply
	if json.Unmarshal(data, &reply, jsonedit.Lenient) == nil {
		return reply.Hits.Hits, taken, nil
	}
	// The engines copy each source into the reply, and one comment there makes all of it unreadable.
	body["_source"] = false
	if reply, err = r.search(ctx, body); err != nil {
		return nil, 0, err
	}
	return reply.Hits.Hits, taken, inParallel(ctx, reply.Hits.Hits, r.readSource)
}

// hidesVectors reports whether reads leave vector fields out unless asked, as from Elasticsearch 9.2 on.
func (r reader) hidesVectors() bool {
	if info := r.client.Info(); info.Version != "" || info.Distribution != cluster.Elasticsearch {
		return info.AtLeast(cluster.Elasticsearch, 9, 2)
	}
	return r.number("index.version.created", 0) >= 9_000_000
}

func (r reader) getQuery(routing string) url.Values {
	query := url.Values{"preference": {"_only_nodes:" + r.shard.node}}
	if routing != "" {
		query.Set("routing", routing)
	}
	if r.hidesVectors() {
		query.Set("_source_exclude_vectors", "false")
	}
	return query
}

// reread returns the documents as they are now, searchable or not, without those that have been deleted.
func (r reader) reread(ctx context.Context, listed []*document) ([]*document, error) {
	if len(listed) == 0 {
		return nil, nil
	}
	now, readable, err := r.mget(ctx, listed, r.getQuery(""))
	if err == nil && !readable {
		query := r.getQuery("")
		query.Set("_source", "false")
		query.Set("stored_fields", "_routing") // a get without the source leaves the routing out unless asked
		query.Del("_source_exclude_vectors")
		if now, _, err = r.mget(ctx, listed, query); err == nil {
			err = inParallel(ctx, now, r.readSource)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read documents again: %w", err)
	}
	if len(now) != len(listed) {
		return nil, fmt.Errorf("read documents again: got %d, want %d", len(now), len(listed))
	}
	for i, d := range now {
		switch old := listed[i]; {
		case d.Error != nil:
			return nil, fmt.Errorf("read documents again: %w", cluster.Refuse(http.StatusServiceUnavailable, d.Error.Type, "%s", d.Error.Message()))
		case d.Found && d.SeqNo < old.SeqNo:
			return nil, errChanged
		default:
			d.Labels, d.newer = old.Labels, old.newer || d.SeqNo != old.SeqNo
			d.contested = old.contested || d.Found && d.SeqNo != old.SeqNo && d.Version == old.Version && !r.sameContent(old.Source, d.Source)
		}
	}
	return slices.DeleteFunc(now, func(d *document) bool { return !d.Found }), nil
}

func (r reader) mget(ctx context.Context, listed []*document, query url.Values) (now []*document, readable bool, err error) {
	addresses := make([]address, len(listed))
	for i, d := range listed {
		addresses[i] = address{ID: d.ID, Routing: d.Routing}
	}
	data, err := r.client.Do(ctx, http.MethodPost, cluster.Path(r.index.Name, "_mget")+"?"+query.Encode(), object{"docs": addresses})
	if err != nil {
		return nil, false, err
	}
	var reply struct {
		Docs []*document `json:"docs"`
	}
	readable = json.Unmarshal(data, &reply, jsonedit.Lenient) == nil
	return reply.Docs, readable, nil
}

// readSource reads a document's bytes with nothing around them. They may be of a later version than d, which is
// safe: that version has its own turn, and a rewrite is refused or undone.
func (r reader) readSource(ctx context.Context, d *document) error {
	data, err := r.client.Do(ctx, http.MethodGet, cluster.Path(r.index.Name, "_source", d.ID)+"?"+r.getQuery(d.Routing).Encode(), nil)
	if cluster.StatusOf(err) == http.StatusNotFound && !unavailable(err) {
		d.Found, d.Source = false, jsontext.Value("{}")
		return nil
	}
	d.Source = bytes.TrimPrefix(data, []byte("\uFEFF"))
	return err
}

// count returns how many searchable documents match query, and how many of those match each of parts.
func (r reader) count(ctx context.Context, query any, parts map[string]any) (total int64, counts map[string]int64, err error) {
	filters := object{}
	for name, part := range parts {
		filters[name] = object{"filter": part}
	}
	reply, err := r.search(ctx, object{"size": 0, "track_total_hits": true, "query": query, "aggs": filters})
	counts = map[string]int64{}
	for name, bucket := range reply.Aggregations {
		counts[name] = bucket.Count
	}
	return reply.Hits.Total.Value, counts, err
}

func inParallel[T any](ctx context.Context, items []T, call func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for _, item := range items {
		group.Go(func() error { return call(ctx, item) })
	}
	return group.Wait()
}
