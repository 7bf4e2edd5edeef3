package server

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"spladecar/ingest"
)

// write adds weights to a write request and answers it. If the request needs no change it does neither.
func (s *Server) write(w http.ResponseWriter, r *http.Request, to route, body []byte) (handled bool, err error) {
	query := parameters(r)
	if !wantsJSON(r, query) {
		return false, nil // we could not tell from the reply whether our field cost a document
	}
	write := s.writer.Prepare(r.Context(), ingest.Request{
		Kind: to.write, Index: to.index, Query: query, Body: body,
		MayWrite: func(ctx context.Context, index string) bool { return s.mayWrite(ctx, s.caller(r), index) == nil },
	})
	if write == nil {
		return false, nil
	}
	reply, err := write.Send(r.Context(), func(_ context.Context, parts [][]byte) (*ingest.Reply, error) {
		out := withPlainBody(r, parts...)
		// Each item's outcome is needed here, so the client's filter is applied afterwards.
		out.URL.RawQuery = withoutParameter(r.URL.RawQuery, "filter_path")
		out.Header.Del("Accept-Encoding")
		return s.exchange(out)
	})
	if err != nil {
		return true, err
	}
	answer := s.hider(r, to, body)(reply.Body)
	if filter := query.Get("filter_path"); filter != "" && reply.Status/100 == 2 {
		answer = filterPaths(answer, filter)
	}
	for name, values := range reply.Header {
		w.Header()[name] = values
	}
	writeBody(w, reply.Status, answer)
	return true, nil
}

func wantsJSON(r *http.Request, query url.Values) bool {
	asked := strings.ToLower(query.Get("format") + r.Header.Get("Accept"))
	return !slices.ContainsFunc([]string{"yaml", "cbor", "smile"}, func(format string) bool { return strings.Contains(asked, format) })
}

// pairs splits a query string as the engines do, which is also at a semicolon.
func pairs(rawQuery string) []string {
	return strings.FieldsFunc(rawQuery, func(c rune) bool { return c == '&' || c == ';' })
}

func parameters(r *http.Request) url.Values {
	query, _ := url.ParseQuery(strings.Join(pairs(r.URL.RawQuery), "&")) // the engine will refuse what is malformed
	return query
}

func withoutParameter(rawQuery, name string) string {
	return strings.Join(slices.DeleteFunc(pairs(rawQuery), func(pair string) bool { return strings.HasPrefix(pair, name+"=") }), "&")
}
