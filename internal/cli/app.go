// Package cli holds the commands: each parses its flags, calls a package and prints a table or JSON.
// Results go to stdout, progress and logs to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// An Opener loads a model. The main package supplies it, which keeps cgo out of this one.
type Opener func(context.Context, expand.Options) (*expand.Encoder, error)

// An App is what the commands share. It connects and loads models on first use.
type App struct {
	Settings       Settings
	Stdout, Stderr io.Writer
	Log            *slog.Logger
	// JSON is the --json flag, which every command takes.
	JSON bool

	open     Opener
	catalog  *catalog.Catalog
	encoders expand.Encoders
}

// Cluster returns the client with the sidecar's own credentials.
func (a *App) Cluster(ctx context.Context) (*cluster.Client, error) {
	indices, err := a.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	return indices.Client(), nil
}

// Catalog returns the cluster's catalog. Its Client method gives what Cluster does.
func (a *App) Catalog(ctx context.Context) (*catalog.Catalog, error) {
	if a.catalog == nil {
		client, err := cluster.Connect(ctx, a.Settings.clusterConfig())
		if err != nil {
			return nil, err
		}
		a.catalog = catalog.New(client, catalog.Options{Indices: a.Settings.Indices, StateIndex: a.Settings.StateIndex})
	}
	return a.catalog, nil
}

// HasModels reports whether this program can load a model at all.
func (a *App) HasModels() bool { return a.open != nil }

// Encoders returns the models of the settings, in their order. There is at least one.
func (a *App) Encoders(ctx context.Context) (expand.Encoders, error) {
	if !a.HasModels() || len(a.Settings.Models) == 0 {
		return nil, errors.New("no model can be loaded here: run spladecar with SPLADECAR_MODEL set")
	}
	s := a.Settings
	options := expand.Options{Precision: s.Precision, Device: s.Device, Workers: s.Workers, CacheBytes: s.CacheMB << 20, Log: a.Log, Progress: a.Stderr}
	if s.CacheMB == 0 {
		options.CacheBytes = -1
	}
	for _, options.Model = range s.Models[len(a.encoders):] {
		encoder, err := a.open(ctx, options)
		if err != nil {
			return nil, err
		}
		a.encoders = append(a.encoders, encoder)
	}
	return a.encoders, nil
}

func (a *App) close() {
	for _, encoder := range a.encoders {
		_ = encoder.Close() // the process is about to end
	}
}

// PrintJSON writes value to stdout as one line.
func (a *App) PrintJSON(value any) error {
	line, err := json.Marshal(value, json.Deterministic(true), jsonedit.Lenient)
	if err == nil {
		_, err = a.Stdout.Write(append(line, '\n'))
	}
	return err
}

// Printf writes to stdout.
func (a *App) Printf(format string, args ...any) { _, _ = fmt.Fprintf(a.Stdout, format, args...) }

// Progress returns a bar on stderr, with rate and time left, that shows only on a terminal. A total of -1 is unknown.
func (a *App) Progress(total int64, description string) *progressbar.ProgressBar {
	file, isFile := a.Stderr.(interface{ Fd() uintptr })
	return progressbar.NewOptions64(total,
		progressbar.OptionSetVisibility(isFile && term.IsTerminal(int(file.Fd()))),
		progressbar.OptionSetWriter(a.Stderr), progressbar.OptionSetDescription(description),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("docs"),
		progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionClearOnFinish())
}
