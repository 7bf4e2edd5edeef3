package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"golang.org/x/sync/semaphore"

	"spladecar/expand"
	"spladecar/internal/corpus"
)

func newExpandCommand(app *App) *cobra.Command {
	var input string
	var x expansion
	command := &cobra.Command{
		Use:   "expand [TEXT]",
		Short: "Print the weights that the model gives a text, or each text of a file",
		Long: "Prints one JSON line a text, in order, with the heaviest terms first. It needs no cluster.\n" +
			"A record's text is its title and text fields, joined by a space.",
		Example: "  spladecar expand 'heart attack'\n  spladecar expand --input corpus.jsonl.gz > vectors.jsonl",
		RunE: func(command *cobra.Command, args []string) error {
			texts, err := expandInput(input, args)
			if err != nil {
				return err
			}
			if !(x.prune >= 0 && x.prune <= 1) {
				return fmt.Errorf("--prune is %g, want 0 to 1", x.prune)
			}
			if err := x.open(command.Context(), app, command.Flags().Changed("prune")); err != nil {
				return err
			}
			return x.print(command.Context(), app, texts)
		},
	}
	flags := command.Flags()
	flags.StringVar(&input, "input", "", "a file of JSON lines (also .gz), a JSON array, CSV or .txt lines; - is stdin")
	flags.BoolVar(&x.query, "query", false, "weigh the texts as queries")
	flags.Float32Var(&x.prune, "prune", 0, "drop weights below this share of the largest (default 0.1, and 0 with --query)")
	return command
}

type namedText struct{ id, text string }

// expandInput finds the mistakes that need no model.
func expandInput(path string, args []string) (iter.Seq2[namedText, error], error) {
	if path == "" && len(args) == 1 {
		return func(yield func(namedText, error) bool) { yield(namedText{"1", args[0]}, nil) }, nil
	}
	if path == "" || len(args) > 0 {
		return nil, errors.New("give one TEXT, in quotes, or --input FILE")
	}
	if _, err := os.Stat(path); err != nil && path != "-" {
		return nil, err
	}
	return func(yield func(namedText, error) bool) {
		empty := true
		for record, err := range corpus.Records(path) {
			var text string
			if empty = false; err == nil {
				if text, err = record.Text(); err != nil {
					err = fmt.Errorf("%s: %w", path, err)
				}
			}
			if !yield(namedText{record.Name(), text}, err) || err != nil {
				return
			}
		}
		if empty {
			yield(namedText{}, fmt.Errorf("%s holds no texts", path))
		}
	}, nil
}

// An expansion is one run of the command.
type expansion struct {
	encoder *expand.Encoder
	query   bool
	prune   float32
}

func (x *expansion) open(ctx context.Context, app *App, pruneGiven bool) error {
	// One pass over a file gains little from a cache, and its memory should not grow with the file.
	app.Settings.CacheMB = min(app.Settings.CacheMB, 1)
	app.Settings.Models = app.Settings.Models[:min(len(app.Settings.Models), 1)]
	encoders, err := app.Encoders(ctx)
	if err != nil {
		return err
	}
	if x.encoder = encoders[0]; !pruneGiven && !x.query {
		x.prune = x.encoder.Recipe().Prune
	}
	return nil
}

// An expandedLine is a line of output on its way.
type expandedLine struct {
	ready chan struct{}
	cost  int64
	json  []byte
	err   error
}

// print reads ahead by a bounded number of texts and bytes, so that the workers never wait and memory stays flat.
// Each line is written as soon as it and those before it are ready, so the command also works in a live pipe.
func (x *expansion) print(ctx context.Context, app *App, texts iter.Seq2[namedText, error]) error {
	const aheadTexts, aheadBytes = 512, 16 << 20
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines, room := make(chan *expandedLine, aheadTexts), semaphore.NewWeighted(aheadBytes)
	go func() {
		defer close(lines)
		for t, err := range texts {
			line := &expandedLine{ready: make(chan struct{}), cost: int64(min(max(len(t.text), aheadBytes/aheadTexts), aheadBytes)), err: err}
			if room.Acquire(ctx, line.cost) != nil {
				return
			}
			lines <- line
			go x.fill(ctx, line, t)
		}
	}()
	for {
		var line *expandedLine
		select {
		case line = <-lines:
		case <-ctx.Done():
		}
		if line == nil {
			x.reportCuts(app)
			return ctx.Err()
		}
		if <-line.ready; line.err != nil {
			return line.err
		}
		if _, err := app.Stdout.Write(line.json); err != nil {
			return err
		}
		room.Release(line.cost)
	}
}

func (x *expansion) fill(ctx context.Context, line *expandedLine, t namedText) {
	defer close(line.ready)
	if line.err != nil {
		return
	}
	vector, err := x.vector(ctx, t.text)
	if err != nil {
		line.err = fmt.Errorf("text %s: %w", t.id, err)
		return
	}
	line.json = vectorLine(t.id, vector)
}

func (x *expansion) vector(ctx context.Context, text string) (expand.Vector, error) {
	if x.query {
		vector, err := x.encoder.Query(ctx, text)
		return vector.Prune(x.prune), err
	}
	recipe := x.encoder.Recipe()
	recipe.Prune = x.prune
	vectors, err := x.encoder.Documents(ctx, recipe, []string{text})
	return vectors[0], err
}

func (x *expansion) reportCuts(app *App) {
	if cut := x.encoder.Stats().Cut; cut > 0 {
		app.Log.Warn("some texts were cut at the window limit", "texts_cut", cut, "max_windows", x.encoder.Recipe().MaxWindows)
	}
}

func vectorLine(id string, vector expand.Vector) []byte {
	line := append(make([]byte, 0, 32+len(id)+24*len(vector)), `{"id":`...)
	line, _ = jsontext.AppendQuote(line, id) // invalid UTF-8 is replaced, and the JSON stays valid
	line = append(line, `,"vector":{`...)
	for i, term := range vector {
		if i > 0 {
			line = append(line, ',')
		}
		line, _ = jsontext.AppendQuote(line, term.Token)
		line = strconv.AppendFloat(append(line, ':'), float64(term.Weight), 'f', -1, 32)
	}
	return append(line, "}}\n"...)
}
