package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spladecar/expand"
	"spladecar/ingest"
	"spladecar/internal/catalog"
	"spladecar/internal/corpus"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

func newLoadCommand(app *App) *cobra.Command {
	return &cobra.Command{
		Use:   "load INDEX FILE",
		Short: "Index a file of documents, with their weights",
		Long: "Indexes JSON lines (also .gz), a JSON array or CSV through the proxy's write path, then refreshes.\n" +
			"A record's _id is its id. FILE may be - for standard input.",
		Args: exactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			return load(command.Context(), app, args[0], args[1])
		},
	}
}

func load(ctx context.Context, app *App, index, file string) error {
	indices, err := app.Catalog(ctx)
	if err != nil {
		return err
	}
	target, err := indices.WriteIndex(ctx, index)
	if err != nil {
		return err
	}
	encoders, err := encodersToLoad(ctx, app, target, index)
	if err != nil {
		return err
	}
	var doubts loadDoubts
	if encoders != nil {
		doubts.from = target.Spec.ActiveField().From
	}
	writer, bar, start := ingest.New(indices, encoders, ingest.Options{}), app.Progress(-1, "loading"), time.Now()
	loaded, err := writer.Load(ctx, indices.Client(), index, func(yield func(ingest.Document, error) bool) {
		for record, err := range corpus.Records(file) {
			_ = bar.Add(1)
			doubts.see(record)
			if !yield(ingest.Document{ID: record.ID, Source: record.Source, Line: record.Line}, err) {
				return
			}
		}
	})
	_ = bar.Finish()
	if refused, ok := errors.AsType[*ingest.RefusedError](err); ok {
		for _, refusal := range refused.First[1:] {
			_, _ = fmt.Fprintln(app.Stderr, "refused:", refusal)
		}
	}
	switch {
	case err != nil && loaded > 0:
		return fmt.Errorf("%w (%d documents were loaded)", err, loaded)
	case err != nil:
		return err
	case loaded == 0:
		return fmt.Errorf("%s holds no documents", file)
	}
	doubts.warn(app.Log)
	if stats := writer.Stats(); stats.Deferred+stats.Resent > 0 {
		app.Log.Warn("some documents went in without weights, as a pipeline or --where decides what is encoded: run `spladecar backfill`", "documents", stats.Deferred+stats.Resent)
	}
	took := time.Since(start)
	if app.JSON {
		return app.PrintJSON(map[string]any{"index": index, "documents": loaded, "seconds": took.Seconds()})
	}
	app.Printf("Loaded %d documents into %s in %.1f s (%.0f a second).\n", loaded, index, took.Seconds(), float64(loaded)/took.Seconds())
	return nil
}

// encodersToLoad returns the models that an index needs, or an error if its active one is not in the settings.
func encodersToLoad(ctx context.Context, app *App, index *catalog.Index, name string) (expand.Encoders, error) {
	switch {
	case index != nil && index.Problem != nil:
		return nil, index.Problem
	case index == nil || index.Spec == nil:
		app.Log.Warn("the index is not enabled, so its documents get no weights: run `spladecar enable` first", "index", name)
		return nil, nil
	}
	encoders, err := app.Encoders(ctx)
	if err != nil {
		return nil, err
	}
	active := index.Spec.ActiveField()
	if _, err := encoders.For(active.Recipe); err != nil {
		return nil, fmt.Errorf("index %q was enabled with %s: %w", index.Name, active.Model, err)
	}
	return encoders, nil
}

// loadDoubts notices a file whose field names are probably not the ones that its owner meant.
type loadDoubts struct {
	from []string
	// names are the first record's fields, and idLike the one of them that looks meant as its id.
	names   []string
	idLike  string
	hasText bool
}

func (d *loadDoubts) see(record corpus.Record) {
	if d.names != nil && (d.hasText || d.from == nil) {
		return
	}
	object, err := jsonedit.Parse(record.Source)
	if err != nil {
		return
	}
	d.hasText = mappings.TextOf(object, d.from) != ""
	if d.names == nil {
		for _, member := range object.Members {
			if d.names = append(d.names, member.Name); record.ID == "" && strings.EqualFold(member.Name, "id") {
				d.idLike = member.Name
			}
		}
	}
}

func (d *loadDoubts) warn(log *slog.Logger) {
	if d.idLike != "" {
		log.Warn("the records have no _id, so the engine made up ids and a second load would add copies: rename this field to _id", "field", d.idLike)
	}
	if d.from != nil && !d.hasText {
		log.Warn("no record has text in the index's source fields, whose names are matched by case", "source_fields", d.from, "file_has", d.names)
	}
}
