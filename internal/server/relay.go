package server

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/internal/search"
)

// relay does for a request what its route asks, and sends it on to the cluster.
func (s *Server) relay(w http.ResponseWriter, r *http.Request, to route) error {
	if strings.HasPrefix(r.Header.Get("Authorization"), "AWS4-HMAC-SHA256") || strings.Contains(r.URL.RawQuery, "X-Amz-Signature=") {
		return cluster.Refuse(http.StatusForbidden, "security_exception",
			"a request signed with AWS SigV4 cannot pass through a proxy, as the signature covers its host and body: send it straight to the cluster, where spladecar's follower will encode it")
	}
	if to.kind == routeByQuery {
		resume, err := s.pauseFollower(r, to.index)
		if err != nil {
			return err
		}
		defer resume()
	}
	switch {
	case to.kind == routeSniff:
		return s.forward(w, r, func(reply []byte) []byte { return publishing(reply, r) })
	case to.kind == routeAdmin:
		return s.forward(w, r, func(reply []byte) []byte { s.catalog.Forget(); return reply })
	case to.kind == routeOther || !isJSON(r.Header.Get("Content-Type"), r.ContentLength):
		s.proxy.ServeHTTP(w, r)
		return nil
	}
	return s.relayJSON(w, r, to)
}

// relayJSON serves the routes whose body we read.
func (s *Server) relayJSON(w http.ResponseWriter, r *http.Request, to route) error {
	body, err := s.readBody(w, r)
	defer body.release()
	if err != nil {
		return err
	}
	out := withBody(r, body.raw)
	switch to.kind {
	case routeWrite:
		if handled, err := s.write(w, r, to, body.plain); handled {
			return err
		}
		// A reply streams unless an update may have asked for its document back.
		if !bytes.Contains(body.plain, []byte("_source")) && !strings.Contains(r.URL.RawQuery, "_source") {
			s.proxy.ServeHTTP(w, out)
			return nil
		}
	case routeSearch, routeByQuery, routeReindex:
		if out, err = s.rewriteQuery(w, out, to, body.plain); err != nil {
			return err
		}
	}
	return s.forward(w, out, s.hider(r, to, body.plain))
}

// rewriteQuery turns a request's queries by meaning into DSL. A request that has none is returned as it is.
func (s *Server) rewriteQuery(w http.ResponseWriter, r *http.Request, to route, body []byte) (*http.Request, error) {
	caller := s.caller(r)
	authorize := func(ctx context.Context, index string) error { return s.mayRead(ctx, caller, index) }
	rewritten, err := s.searcher.Rewrite(r.Context(), search.Request{
		Endpoint: to.endpoint, Index: to.index, RawQuery: r.URL.RawQuery, Body: body, Caller: caller, Authorize: authorize,
	})
	if err != nil {
		return nil, err
	}
	if rewritten != nil {
		body, r = rewritten.Body, withPlainBody(r, rewritten.Body)
		r.URL.RawQuery = rewritten.RawQuery
		for _, warning := range rewritten.Warnings {
			w.Header().Add("Warning", "299 spladecar "+string(jsonedit.AppendString(nil, warning)))
		}
	}
	if to.kind == routeReindex {
		changed, err := s.writer.Reindex(r.Context(), body, authorize)
		if err != nil {
			return nil, err
		}
		if changed != nil {
			r = withPlainBody(r, changed)
		}
	}
	return r, nil
}

// pauseFollower stops rewrites on an index for a caller who may use it. Any other is left for the cluster to refuse.
func (s *Server) pauseFollower(r *http.Request, index string) (resume func(), err error) {
	if s.options.Pauser == nil || s.mayRead(r.Context(), s.caller(r), index) != nil {
		return func() {}, nil
	}
	if resume, err = s.options.Pauser.Pause(r.Context(), index); err != nil {
		s.log.Warn("cannot pause the follower", "index", index, "error", err)
		// Going on could skip documents and still answer 200.
		return nil, cluster.Refuse(http.StatusServiceUnavailable, "unavailable_exception", "spladecar could not pause its follower, so the request was not sent: try again")
	}
	return resume, nil
}

// isJSON reports whether a body can be read as JSON. CBOR, SMILE and YAML pass through, and the follower encodes them.
func isJSON(contentType string, length int64) bool {
	return length == 0 || strings.Contains(strings.ToLower(contentType), "json")
}
