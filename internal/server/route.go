package server

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"spladecar/ingest"
	"spladecar/internal/cluster"
)

// A routeKind says what the proxy has to do for a request. It is also the label of its metrics.
type routeKind string

const (
	routeWrite   routeKind = "write"    // add weights
	routeSearch  routeKind = "search"   // rewrite queries by meaning, and hide weights
	routeRead    routeKind = "read"     // hide weights
	routeByQuery routeKind = "by_query" // keep the follower out of the way
	routeReindex routeKind = "reindex"  // leave weights behind
	routeAdmin   routeKind = "admin"    // forget what we know of indices
	routeSniff   routeKind = "sniff"    // give our own address
	routeOther   routeKind = "other"
	routeOwn     routeKind = "own"
)

// A route is what a request's method and path ask for.
type route struct {
	kind routeKind
	// index is the decoded expression that opens the path, if any; endpoint is the API's name.
	index, endpoint string
	write           ingest.Kind
}

var adminEndpoints = []string{
	"", "_mapping", "_mappings", "_settings", "_alias", "_aliases", "_rollover", "_data_stream",
	"_open", "_close", "_split", "_shrink", "_clone", "_snapshot",
}

// hasTypes reports whether the engine still takes a mapping type in a path, so that /INDEX/_doc/_search names no document.
func hasTypes(engine cluster.Info, r *http.Request) bool {
	return !engine.AtLeast(cluster.OpenSearch, 2, 0) && !engine.AtLeast(cluster.Elasticsearch, 8, 0) && engine.Version != "" ||
		strings.Contains(r.Header.Get("Accept"), "compatible-with=7")
}

func classify(r *http.Request, engine cluster.Info) route {
	to := route{kind: routeOther}
	if r.Header.Get(cluster.PassthroughHeader) != "" || r.Method == http.MethodHead || r.Method == http.MethodOptions {
		return to
	}
	var rest []string
	to.index, to.endpoint, rest = splitPath(escapedPath(r.URL))
	reads, writes := r.Method == http.MethodGet, r.Method == http.MethodPost || r.Method == http.MethodPut
	// Elasticsearch 7 also has /INDEX/_doc/_bulk and /INDEX/_doc/ID/_update, from the days of mapping types.
	if last := len(rest) - 1; to.endpoint == "_doc" && (last == 1 || last == 0 && (rest[0] == "_bulk" || rest[0] == "_search") && r.Method == http.MethodPost && hasTypes(engine, r)) {
		to.endpoint, rest = rest[last], rest[:last]
	}
	switch to.endpoint {
	case "_bulk":
		if writes && len(rest) == 0 {
			to.kind, to.write = routeWrite, ingest.Bulk
		}
	case "_doc", "_create":
		if writes {
			to.kind, to.write = routeWrite, ingest.Whole
		} else if reads {
			to.kind = routeRead
		}
	case "_update":
		to.kind, to.write = routeWrite, ingest.Update
	case "_search", "_msearch", "_async_search", "_count":
		if to.kind = routeSearch; len(rest) > 0 { // a scroll, a template or a search by its id
			to.kind = routeRead
		}
	case "_explain":
		to.kind = routeSearch
	case "_validate":
		to.kind, to.endpoint = routeSearch, "_validate/query"
	case "_mget", "_source", "_eql", "_knn_search", "_fleet":
		to.kind = routeRead
	case "_plugins", "_opendistro":
		if len(rest) > 0 && rest[0] == "_asynchronous_search" {
			to.kind = routeRead
		}
	case "_update_by_query", "_delete_by_query":
		if len(rest) == 0 {
			to.kind = routeByQuery
		}
	case "_reindex":
		if len(rest) == 0 {
			to.kind = routeReindex
		}
	case "_nodes":
		if reads && len(rest) > 0 && rest[len(rest)-1] == "http" && !slices.Contains(rest, "stats") {
			to.kind = routeSniff
		}
	default:
		if !reads && slices.Contains(adminEndpoints, to.endpoint) {
			to.kind = routeAdmin
		}
	}
	return to
}

// splitPath cuts a path into the index expression, the first name of an API and the segments after that.
func splitPath(escaped string) (index, endpoint string, rest []string) {
	segments := strings.FieldsFunc(escaped, func(c rune) bool { return c == '/' })
	for i, segment := range segments {
		if decoded, err := url.PathUnescape(segment); err == nil {
			segments[i] = decoded
		}
	}
	if len(segments) > 0 && (segments[0][0] != '_' || segments[0] == "_all") {
		index, segments = segments[0], segments[1:]
	}
	if len(segments) > 0 {
		endpoint, rest = segments[0], segments[1:]
	}
	return index, endpoint, rest
}

// escapedPath is u.EscapedPath, except that it keeps the %2F in a path that also has a character which should have
// been escaped, such as the id a%2Fb|c. Go would write that path anew and turn the %2F into a slash.
func escapedPath(u *url.URL) string {
	if u.RawPath == "" {
		return u.EscapedPath()
	}
	var path strings.Builder
	for _, c := range []byte(u.RawPath) {
		if c <= ' ' || c >= 0x7F || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&path, "%%%02X", c)
		} else {
			path.WriteByte(c)
		}
	}
	return path.String()
}
