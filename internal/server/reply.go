package server

import (
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// statusClientGone is nginx's status for a request whose client left. Only our metrics see it.
const statusClientGone = 499

// writeError answers in the shape that the engine's clients parse. It is the one place where errors get a status.
func (s *Server) writeError(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() != nil && cluster.StatusOf(err) == 0 {
		w.WriteHeader(statusClientGone)
		return
	}
	refusal := s.refusal(err)
	header := w.Header()
	header.Set("Content-Type", "application/json")
	if s.client.Info().Distribution == cluster.Elasticsearch {
		header.Set(cluster.ProductHeader, "Elasticsearch")
	}
	if refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	if refusal.Body != nil {
		header["Content-Type"], header["Www-Authenticate"] = refusal.Header["Content-Type"], refusal.Header["Www-Authenticate"]
		writeBody(w, refusal.Status, refusal.Body)
		return
	}
	cause := cluster.Cause{Type: refusal.Type, Reason: refusal.Reason}
	cause.RootCause = []cluster.Cause{cause}
	body, _ := json.Marshal(struct {
		Error  cluster.Cause `json:"error"`
		Status int           `json:"status"`
	}{cause, refusal.Status}, jsonedit.Lenient) // plain data always encodes
	writeBody(w, refusal.Status, body)
}

// refusal decides what a caller is told. Addresses, and what the cluster said to our own credentials, go only to the log.
func (s *Server) refusal(err error) *cluster.Error {
	refusal, known := errors.AsType[*cluster.Error](err)
	_, network := errors.AsType[net.Error](err)
	switch {
	case known && !refusal.Own:
		return refusal
	case errors.Is(err, expand.ErrLongQuery):
		return cluster.Refuse(http.StatusBadRequest, "illegal_argument_exception", "%v", err)
	}
	// While the cluster is down every request fails alike. The metrics count them all.
	if now := time.Now().Unix(); s.lastWarning.Swap(now) != now {
		s.log.Warn("request failed", "error", err)
	}
	switch {
	case cluster.NeverSent(err):
		return cluster.Refuse(http.StatusServiceUnavailable, "unavailable_exception", "spladecar cannot reach the cluster, and nothing was sent")
	case known:
		return cluster.Refuse(http.StatusServiceUnavailable, "unavailable_exception", "the cluster refused a call of spladecar's own (HTTP %d): see its log", refusal.Status)
	case network || errors.Is(err, errConnectionLost):
		return cluster.Refuse(http.StatusBadGateway, "node_disconnected_exception", "spladecar lost its connection to the cluster; the request may have been carried out")
	}
	return cluster.Refuse(http.StatusInternalServerError, "exception", "spladecar could not serve the request: see its log")
}

// errConnectionLost marks a failure between sending a request on and having its whole reply.
var errConnectionLost = errors.New("forward to the cluster")

func writeBody(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // nobody is left to tell
}

// writeJSON answers an own route with 200.
func writeJSON(w http.ResponseWriter, value any) error {
	body, err := json.Marshal(value, json.Deterministic(true), jsonedit.Lenient)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(cluster.ProductHeader, "Elasticsearch") // Elastic's clients refuse a 200 without it
	writeBody(w, http.StatusOK, body)
	return nil
}

// readJSON decodes an own route's body, within the limits.
func (s *Server) readJSON(w http.ResponseWriter, r *http.Request, value any) error {
	body, err := s.readBody(w, r)
	defer body.release()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body.plain, value, jsonedit.Lenient); err != nil {
		return cluster.Refuse(http.StatusBadRequest, "parse_exception", "the request's body is not the JSON that this route takes: %v", err)
	}
	return nil
}
