package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"spladecar/internal/corpus"
	"spladecar/internal/eval"
	"spladecar/internal/tune"
)

type tuneCommand struct {
	collectionFlags
	options tune.Options
	sample  int
	output  string
}

// A tuning is all that the command reports.
type tuning struct {
	*tune.Result
	Output string `json:"profile"`
	// Judged and Hybrid are nil without judgments.
	Judged *judgedTuning   `json:"judged,omitzero"`
	Hybrid *eval.HybridFit `json:"hybrid,omitzero"`
}

// judgedTuning is splade on the whole collection. Its quality is nDCG@10.
type judgedTuning struct {
	Unpruned eval.CurvePoint `json:"unpruned"`
	Tuned    eval.CurvePoint `json:"tuned"`
}

func newTuneCommand(app *App) *cobra.Command {
	t := &tuneCommand{collectionFlags: collectionFlags{app: app}}
	command := &cobra.Command{
		Use:   "tune [DIR | FILE]",
		Short: "Learn which weights your documents can do without, for a smaller and faster index",
		Long: "tune learns a shift for each term under the FLOPS loss, from a sample of your documents and no labels.\n" +
			"It writes a profile for `enable --tuned` and `eval --tuned`.\n" +
			"With judgments it also checks the profile on the whole collection, and fits the hybrid weights.",
		Example: "  spladecar tune products.jsonl --from name,description\n  spladecar tune --index products --target 0.3\n  spladecar tune data/scifact",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				if info, err := os.Stat(args[0]); err == nil && info.IsDir() || t.files.Corpus != "" {
					t.files.Folder = args[0]
				} else {
					t.files.Corpus = args[0]
				}
			}
			return t.run(command.Context())
		},
	}
	flags := command.Flags()
	t.addTo(flags)
	flags.StringVarP(&t.output, "output", "o", "tuned.json", "where to write the profile")
	flags.IntVar(&t.sample, "sample", tune.DefaultSample, "documents to learn from")
	flags.Float64Var(&t.options.Target, "target", tune.DefaultTarget, "the share of the unpruned vectors' FLOPS to keep")
	flags.Float64Var(&t.options.Lambda, "lambda", 0, "use this weight of the FLOPS loss, not the recommended one")
	command.MarkFlagsMutuallyExclusive("target", "lambda")
	return command
}

func (t *tuneCommand) run(ctx context.Context) (err error) {
	t.options.Prune = t.prune
	if t.files, err = t.files.Locate(); err != nil {
		return err
	}
	local, err := t.localOptions()
	if err = errors.Join(err, t.check()); err != nil {
		return err
	}
	collection, err := t.readCollection()
	if err != nil {
		return err
	}
	source, sample, err := t.drawSample(ctx, collection)
	if err != nil {
		return err
	}
	encodings, err := t.encodings(ctx)
	if err != nil {
		return err
	}
	t.options.Queries = collection.Queries
	outcome := tuning{Output: t.output}
	if outcome.Result, err = tune.Run(ctx, encodings, source, sample, t.options); err != nil {
		return err
	}
	if collection.Judgments != nil {
		if err := outcome.judge(ctx, t.newLocal(collection, local, outcome.Profile)); err != nil {
			return err
		}
	}
	if err := outcome.Profile.Write(t.output); err != nil {
		return err
	}
	return t.app.printTuning(outcome)
}

func (t *tuneCommand) check() error {
	switch {
	case (t.index == "") == (t.files.Corpus == ""):
		return errors.New("give the documents once: as a file, as a folder that holds corpus.jsonl, or with --index")
	case t.index != "" && t.files.Judgments != "":
		return errors.New("fitting to judgments needs the documents as a file, not --index")
	case t.sample < tune.MinSample || t.sample > tune.MaxSample:
		return fmt.Errorf("the sample is %d documents, want %d to %d", t.sample, tune.MinSample, tune.MaxSample)
	}
	return errors.Join(t.options.Check(), checkFolderOf(t.output))
}

// readCollection holds every document only where there are judgments to check against.
func (t *tuneCommand) readCollection() (*eval.Collection, error) {
	switch {
	case t.files.Judgments != "":
		return eval.Read(t.files)
	case t.files.Queries != "":
		return eval.ReadQueries(t.files)
	}
	return &eval.Collection{}, nil
}

func (t *tuneCommand) drawSample(ctx context.Context, collection *eval.Collection) (source string, texts []string, err error) {
	sample := tune.NewSample(t.sample)
	switch {
	case t.index != "":
		indices, err := t.app.Catalog(ctx)
		if err != nil {
			return "", nil, err
		}
		source = "the index " + t.index
		if texts, err = eval.SampleTexts(ctx, indices, t.index, t.files.From, t.sample); err != nil {
			return "", nil, err
		}
		sample.Offer(texts...)
	case collection.Texts != nil:
		source = t.files.Corpus
		sample.Offer(collection.Texts...)
	default:
		source = t.files.Corpus
		for record, err := range corpus.Records(source) {
			if err != nil {
				return "", nil, err
			}
			text, err := t.files.Text(record)
			if err != nil {
				return "", nil, fmt.Errorf("%s, %w", source, err)
			}
			sample.Offer(text)
		}
	}
	return source, sample.Texts, nil
}

// judge measures the profile against the judgments, and gives it the hybrid weights that fit them.
func (t *tuning) judge(ctx context.Context, local *eval.Local) error {
	unpruned := t.Profile.Recipe
	unpruned.Shifts, unpruned.Prune = nil, 0
	points, err := local.Compare(ctx, unpruned, t.Profile.Recipe)
	if err != nil {
		return err
	}
	if t.Hybrid, err = local.FitHybrid(ctx); err != nil {
		return err
	}
	t.Judged, t.Profile.Search = &judgedTuning{points[0], points[1]}, t.Hybrid.Search
	return nil
}

func (a *App) printTuning(t tuning) error {
	if a.JSON {
		return a.PrintJSON(t)
	}
	a.Printf("Learned from %d documents, up to one window of each. Agreement is the share of the unpruned top 10 that stays.\n\n", t.Documents)
	unpruned := t.Pruning[0].FLOPS
	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "lambda\tprune\tterms/doc\tFLOPS\tof unpruned\tagreement")
	for _, p := range append(t.Pruning, t.Tuned...) {
		mark := ""
		if p == t.Chosen {
			mark = "  <- chosen"
		}
		fmt.Fprintf(table, "%g\t%g\t%s\t%.0f%%\t%.3f%s\n", p.Lambda, p.Prune, costCells(p.Cost), 100*p.FLOPS/unpruned, p.Agreement, mark)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	a.Printf("\n")
	if t.Advice != "" {
		a.Printf("%s\n", t.Advice)
	}
	if j, h := t.Judged, t.Hybrid; j != nil {
		a.Printf("On the judged queries, FLOPS goes from %.2f to %.2f and nDCG@10 from %.4f to %.4f.\n",
			j.Unpruned.FLOPS, j.Tuned.FLOPS, j.Unpruned.Quality, j.Tuned.Quality)
		a.Printf("%s\n", h.Verdict())
	}
	a.Printf("Wrote %s, for spladecar eval --tuned and spladecar enable --tuned.\n", t.Output)
	return nil
}
