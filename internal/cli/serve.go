package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"spladecar/ingest/follow"
	"spladecar/internal/server"
)

func newServeCommand(app *App) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the proxy, the follower, the model routes and the web page",
		Args:  exactArgs(0),
		RunE:  func(command *cobra.Command, _ []string) error { return serve(command.Context(), app) },
	}
	s, flags := &app.Settings, command.Flags()
	flags.StringVar(&s.Listen, "listen", s.Listen, "the address to listen on; beyond loopback, the own routes need $SPLADECAR_TOKEN")
	flags.StringVar(&s.TLSCert, "tls-cert", s.TLSCert, "PEM file of the listener's certificate")
	flags.StringVar(&s.TLSKey, "tls-key", s.TLSKey, "PEM file of its key")
	flags.BoolVar(&s.Follow, "follow", s.Follow, "encode what is missing or stale in the enabled indices")
	flags.DurationVar(&s.EncodeBudget, "encode-budget", s.EncodeBudget, "how long one write may be delayed for its weights")
	flags.Int64Var(&s.MaxBodyMB, "max-body-mb", s.MaxBodyMB, "the largest request body, also once decompressed")
	flags.Int64Var(&s.MaxInFlightMB, "max-in-flight-mb", s.MaxInFlightMB, "the most request bytes held at once; past it, 429")
	return command
}

func serve(ctx context.Context, app *App) error {
	s := app.Settings
	if s.EncodeBudget < 0 || s.MaxBodyMB <= 0 || s.MaxInFlightMB <= 0 {
		return errors.New("the body and in-flight limits must be above 0, and the encode budget not below it")
	}
	indices, err := app.Catalog(ctx)
	if err != nil {
		return err
	}
	encoders, err := app.Encoders(ctx)
	if err != nil {
		return err
	}
	listener, scheme, err := listen(ctx, s)
	if err != nil {
		return err
	}
	limitMemory((s.MaxInFlightMB + s.CacheMB*int64(len(encoders))) << 20)

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	follower := follow.New(indices.Client(), indices, encoders, follow.Options{Log: app.Log, Registerer: registry})
	options := server.Options{
		Token: s.Token, Exposed: !listener.Addr().(*net.TCPAddr).IP.IsLoopback(),
		EncodeBudget: max(s.EncodeBudget, 1), MaxBody: s.MaxBodyMB << 20, MaxInFlight: s.MaxInFlightMB << 20,
		Pauser: follower, Registry: registry, Log: app.Log,
	}
	if options.Exposed && options.Token == "" {
		app.Log.Warn("the routes under /_spladecar/ are off, as the listener is beyond loopback and SPLADECAR_TOKEN is not set")
	}
	group, ctx := errgroup.WithContext(ctx)
	if s.Follow {
		group.Go(func() error { return follower.Run(ctx) })
	}
	app.Log.Info("listening", "url", scheme+"://"+listener.Addr().String(), "cluster", indices.Client().Address(), "engine", indices.Client().Info().String())
	group.Go(func() error { return server.New(indices, encoders, options).Serve(ctx, listener) })
	return group.Wait()
}

func listen(ctx context.Context, s Settings) (listener net.Listener, scheme string, err error) {
	var config *tls.Config
	if s.TLSCert != "" || s.TLSKey != "" {
		pair, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
		if err != nil {
			return nil, "", fmt.Errorf("read the listener's certificate and key: %w", err)
		}
		config = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", s.Listen); err != nil {
		return nil, "", fmt.Errorf("%w: set another address with --listen", err)
	}
	if config != nil {
		return tls.NewListener(listener, config), "https", nil
	}
	return listener, "http", nil
}

// limitMemory tells the collector what the heap should need, so that garbage cannot double a full load of requests.
func limitMemory(working int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	debug.SetMemoryLimit(int64(stats.HeapAlloc) + working + 160<<20)
}
