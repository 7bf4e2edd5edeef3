package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"spladecar/internal/corpus"
	"spladecar/internal/parity"
	"spladecar/internal/parity/report"
)

// ParityMain runs the parity command as a program of its own, with no model, and returns its exit status.
func ParityMain() int {
	return run(nil, func(app *App) *cobra.Command {
		command := newParityCommand(app)
		command.Use = "spladecar-" + command.Use
		return command
	})
}

type parityCommand struct {
	*App
	options                             parity.Options
	corpus, analyzer, queries, searches string
	sidecar, baseline, junit, markdown  string
	update, noModel                     bool
}

func newParityCommand(app *App) *cobra.Command {
	p := &parityCommand{App: app, options: parity.Defaults()}
	command := &cobra.Command{
		Use:   "parity {INDEX | --corpus FILE}",
		Short: "Check the engine's scores against an independent reference, bit for bit",
		Long: "Searches an index, scores the same documents with a reference written in Go, and names the cause of any difference.\n" +
			"INDEX is only read. --corpus loads a file into a temporary index, which is always removed.\n\n" +
			"Exit status: 0 all agrees, 1 something differs or nothing was compared, 2 an error.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := p.validate(command, args); err != nil {
				return err
			}
			return p.run(command.Context(), args)
		},
	}
	flags, o := command.Flags(), &p.options
	flags.StringVar(&p.corpus, "corpus", "", "check these documents in a temporary index (JSON lines, a JSON array or CSV)")
	flags.StringVar(&p.analyzer, "analyzer", "standard", "the analyser for --corpus")
	flags.StringVar(&p.queries, "queries", "", "a file of query texts (default: drawn from the documents)")
	flags.StringVar(&p.searches, "searches", "", "a file of search bodies in the engine's DSL, one a line")
	flags.StringSliceVar(&o.Fields, "fields", nil, "the text and sparse fields to search (default: the fullest)")
	flags.IntVar(&o.Draw, "draw", o.Draw, "queries to draw when none are given")
	flags.IntVar(&o.Seed, "seed", o.Seed, "seed for samples and drawn queries")
	flags.IntVar(&o.Top, "top", o.Top, "hits to compare for each query")
	flags.IntVar(&o.MaxDocs, "max-docs", o.MaxDocs, "sample an index that has more documents")
	flags.StringVar(&p.sidecar, "sidecar", "", "encode through the spladecar serve at this URL")
	flags.IntVar(&o.Reencode, "reencode", o.Reencode, "documents to encode again and compare with their stored weights")
	flags.Float32Var(&o.Tolerance, "tolerance", o.Tolerance, "how far such a vector may be off, as a share of its length")
	flags.DurationVar(&o.Grace, "grace", o.Grace, "how long the follower gets to repair stale weights")
	flags.StringVar(&p.baseline, "baseline", "", "fail if scoring has moved since this file was recorded")
	flags.BoolVar(&p.update, "update", false, "record the --baseline file, if the run passes")
	flags.StringVar(&p.junit, "junit", "", "also write the report to this file as JUnit XML")
	flags.StringVar(&p.markdown, "markdown", "", "also write the report to this file as Markdown")
	if app.HasModels() {
		flags.BoolVar(&p.noModel, "no-model", false, "load no model: draw sparse queries from stored keys, and encode nothing")
	}
	return command
}

func (p *parityCommand) validate(command *cobra.Command, args []string) error {
	const maxHits = 10_000 // the engines' default window
	o := p.options
	switch {
	case (len(args) == 1) == (p.corpus != ""), len(args) == 1 && args[0] == "":
		return fmt.Errorf("name an index or give --corpus, one of the two: %s", command.UseLine())
	case p.corpus == "" && command.Flags().Changed("analyzer"):
		return errors.New("--analyzer goes with --corpus: a live index has its own")
	case p.corpus != "" && len(o.Fields) > 0:
		return errors.New("--fields goes with an index: --corpus checks each record's title and text")
	case p.update && p.baseline == "":
		return errors.New("--update needs --baseline FILE")
	case o.Top < 1 || o.Top > maxHits || o.Draw < 1 || o.Draw > 10*maxHits || o.Reencode < 0 || o.Reencode > maxHits:
		return fmt.Errorf("want --top from 1 to %d, --draw from 1 to %d and --reencode from 0 to %[1]d", maxHits, 10*maxHits)
	case o.MaxDocs < 1 || !(o.Tolerance >= 0) || o.Grace < 0:
		return errors.New("want --max-docs of at least 1, and --tolerance and --grace of at least 0")
	}
	return nil
}

func (p *parityCommand) run(ctx context.Context, args []string) error {
	// Neither a closed terminal nor a closed pipe may end the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	if err := p.readInputs(); err != nil {
		return err
	}
	found, err := p.check(ctx, args)
	if err != nil {
		return err
	}
	if err := p.print(found); err != nil {
		return err
	}
	switch {
	case !found.OK && p.update:
		return fmt.Errorf("%w, so %s was not recorded", ErrCheckFailed, p.baseline)
	case !found.OK:
		return ErrCheckFailed
	case p.update:
		return p.options.Record.Write(p.baseline)
	}
	return nil
}

func (p *parityCommand) readInputs() (err error) {
	o := &p.options
	o.Log = p.Log
	if p.queries != "" {
		queries, err := corpus.Queries(p.queries)
		if err != nil {
			return err
		}
		for _, query := range queries {
			o.Texts = append(o.Texts, query.Text)
		}
	}
	if p.searches != "" {
		if o.Searches, err = parity.ReadSearches(p.searches); err != nil {
			return err
		}
	}
	if p.update {
		o.Record = new(parity.Baseline)
	} else if p.baseline != "" {
		o.Baseline, err = parity.ReadBaseline(p.baseline)
	}
	return err
}

func (p *parityCommand) check(ctx context.Context, args []string) (*report.Report, error) {
	client, err := p.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	if p.sidecar != "" {
		if p.options.Encoder, err = parity.NewSidecar(p.sidecar, p.Settings.Token, client.Header()); err != nil {
			return nil, err
		}
	} else if p.HasModels() && !p.noModel {
		p.options.Encoder = &localEncoder{app: p.App}
	}
	if p.corpus == "" {
		return parity.Check(ctx, client, args[0], p.options)
	}
	bar := p.Progress(-1, "loading")
	defer func() { _ = bar.Close() }()
	return parity.CheckCorpus(ctx, client, parity.Corpus{
		Name: filepath.Base(p.corpus), Records: corpus.Records(p.corpus), Analyzer: p.analyzer,
		Loaded: func(documents int) { _ = bar.Add(documents) },
	}, p.options)
}

func (p *parityCommand) print(found *report.Report) error {
	var err error
	if p.JSON {
		err = p.PrintJSON(found)
	} else {
		err = found.WriteTable(p.Stdout)
	}
	return errors.Join(err, writeParityFile(p.junit, found.WriteJUnit), writeParityFile(p.markdown, found.WriteMarkdown))
}

func writeParityFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
