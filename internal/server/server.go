// Package server is the sidecar's HTTP side: the proxy in front of the cluster, and its own routes under /_spladecar/.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"spladecar/expand"
	"spladecar/ingest"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/search"
)

const (
	ownPrefix = "/_spladecar"
	// drainTime is how long requests may take to finish after a signal. Kubernetes allows 30 s by default.
	drainTime = 25 * time.Second
)

// A Pauser holds back the follower's rewrites, which would make a by-query request skip documents.
type Pauser interface {
	Pause(ctx context.Context, expression string) (resume func(), err error)
}

// Options are a Server's settings. A zero limit means its default.
type Options struct {
	// Token guards the own routes. Without one they are served only when Exposed is false.
	Token string
	// Exposed says that the listener can be reached from beyond loopback.
	Exposed bool
	// EncodeBudget is how long one write may be delayed for its weights.
	EncodeBudget time.Duration
	// MaxBody bounds one request body, also once decompressed; MaxInFlight bounds all that are held at once.
	MaxBody, MaxInFlight int64
	// Pauser may be nil.
	Pauser Pauser
	// Registry takes the server's metrics and is served at /_spladecar/metrics. Nil makes a new one.
	Registry *prometheus.Registry
	Log      *slog.Logger
}

// A Server is the sidecar's http.Handler.
type Server struct {
	options  Options
	log      *slog.Logger
	client   *cluster.Client
	catalog  *catalog.Catalog
	encoders expand.Encoders
	searcher *search.Searcher
	writer   *ingest.Writer

	proxy    *httputil.ReverseProxy
	mux      *http.ServeMux
	verdicts verdicts
	cursors  cursors
	metrics  *metrics
	inFlight atomic.Int64
	// lastWarning is the second, in Unix time, in which a failed request was last logged.
	lastWarning atomic.Int64
}

// New returns a server in front of the catalog's cluster.
func New(indices *catalog.Catalog, encoders expand.Encoders, options Options) *Server {
	options.setDefaults()
	s := &Server{
		options: options, log: options.Log, client: indices.Client(), catalog: indices, encoders: encoders,
		searcher: search.New(indices, encoders),
		writer:   ingest.New(indices, encoders, ingest.Options{Budget: options.EncodeBudget, MaxBody: int(options.MaxBody)}),
		mux:      http.NewServeMux(), verdicts: newVerdicts(), cursors: newCursors(),
	}
	s.proxy, s.metrics = s.newProxy(), s.newMetrics()
	s.addOwnRoutes()
	return s
}

func (o *Options) setDefaults() {
	if o.EncodeBudget == 0 {
		o.EncodeBudget = 2 * time.Second
	}
	if o.MaxBody == 0 {
		o.MaxBody = 100 << 20
	}
	if o.MaxInFlight == 0 {
		o.MaxInFlight = 256 << 20
	}
	if o.Registry == nil {
		o.Registry = prometheus.NewRegistry()
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	recorder, start, kind := &statusRecorder{ResponseWriter: w}, time.Now(), routeOwn
	defer func() { s.metrics.observe(kind, recorder.status, time.Since(start)) }()
	if r.URL.Path == ownPrefix || strings.HasPrefix(r.URL.Path, ownPrefix+"/") {
		s.mux.ServeHTTP(recorder, r)
		return
	}
	to := classify(r, s.client.Info())
	kind = to.kind
	if err := s.relay(recorder, r, to); err != nil {
		s.writeError(recorder, r, err)
	}
}

// Serve answers on listener until ctx ends, then lets the requests in progress finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: stallTime, IdleTimeout: 10 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.log.Info("draining")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	if err := server.Shutdown(drain); errors.Is(err, context.DeadlineExceeded) {
		s.log.Warn("closing the connections that are still busy", "after", drainTime)
	}
	return server.Close()
}
