package server

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"spladecar/ingest"
)

// askFirstAbove is the size from which a body that we enlarged waits for the engine's 100 Continue. A refusal then
// arrives as a 413, where it could otherwise break the connection and leave the outcome unknown.
const askFirstAbove = 1 << 20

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
		out := outbound(withPlainBody(r, parts...))
		// Each item's outcome is needed here, so the client's filter is applied afterwards.
		out.URL.RawQuery = withoutParameter(r.URL.RawQuery+"&"+write.Parameter(), "filter_path")
		out.Header.Del("Accept-Encoding")
		if out.ContentLength > askFirstAbove {
			out.Header.Set("Expect", "100-continue")
		}
		return s.exchange(out, new(bytes.Buffer))
	})
	if err != nil {
		return true, err
	}
	reply.Body = s.hider(r, to, body)(reply.Body)
	if filter := query.Get("filter_path"); filter != "" && reply.Status/100 == 2 {
		reply.Body = filterPaths(reply.Body, filter)
	}
	writeReply(w, reply)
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
