package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"spladecar/internal/eval"
	"spladecar/internal/eval/report"
	"spladecar/internal/tune"
)

type evalCommand struct {
	collectionFlags
	plan eval.Plan

	language, synonyms, tuned string
	template, html            string

	metric, baseline string
	floors           []string
	tolerance        float64
}

func newEvalCommand(app *App) *cobra.Command {
	e := &evalCommand{collectionFlags: collectionFlags{app: app}}
	command := &cobra.Command{
		Use:   "eval [DIR]",
		Short: "Compare keyword search, its classic fixes and SPLADE on your own queries",
		Long: "eval ranks a collection by each method and prints quality, significance against bm25, and cost.\n" +
			"DIR holds corpus.jsonl, queries.jsonl and, if there are judgments, qrels/test.tsv. No cluster is needed.\n\n" +
			"Methods: tfidf, bm25, bm25-textbook, bm25-stem, bm25-synonyms, bm25-rm3, splade, splade-doc, splade-query,\n" +
			"hybrid and hybrid-stem. With --index: bm25, splade, splade-query, hybrid and template.",
		Example: "  spladecar eval data/scifact --html report.html\n" +
			"  spladecar eval --corpus products.csv --from name,description --queries searches.txt\n" +
			"  spladecar eval data/scifact --index papers --query-template search.json --fail-under template=0.65",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				e.files.Folder = args[0]
			}
			return e.run(command.Context())
		},
	}
	flags := command.Flags()
	e.addTo(flags)
	flags.StringSliceVar(&e.plan.Methods, "methods", nil, "the methods to run (default: all that can)")
	flags.IntVar(&e.plan.Depth, "depth", eval.DefaultDepth, "hits ranked for each query")
	flags.StringVar(&e.plan.RunFolder, "runs", "", "write a TREC run file for each method into this `folder`")
	flags.StringVar(&e.html, "html", "", "write a report with charts to this `file`")
	flags.StringVar(&e.language, "language", "english", "the stemmer of bm25-stem and hybrid-stem: english or spanish")
	flags.StringVar(&e.synonyms, "synonyms", "", "a synonyms `file` in Solr's format, for bm25-synonyms")
	flags.StringVar(&e.tuned, "tuned", "", "apply this `profile` from spladecar tune")
	flags.StringVar(&e.template, "query-template", "", "with --index, judge the search body in this `file`; {{query}} stands for the text")
	flags.StringSliceVar(&e.floors, "fail-under", nil, "exit 1 if a method scores under this: 0.6 for all, or hybrid=0.7")
	flags.StringVar(&e.baseline, "baseline", "", "exit 1 if a method scores under its result in this `file` from --json")
	flags.Float64Var(&e.tolerance, "tolerance", 0.005, "how far a method may fall under the baseline")
	flags.StringVar(&e.metric, "metric", "ndcg@10", "what --fail-under and --baseline compare: ndcg@10, mrr, recall@100 or map")
	command.MarkFlagsMutuallyExclusive("tuned", "prune")
	for _, inProcess := range []string{"corpus", "k1", "b", "analyzer", "language", "synonyms", "prune", "max-windows", "tuned"} {
		command.MarkFlagsMutuallyExclusive("index", inProcess)
	}
	return command
}

func (e *evalCommand) run(ctx context.Context) error {
	gate, err := eval.NewGate(e.metric, e.floors, e.baseline, e.tolerance)
	if err == nil && e.html != "" {
		err = checkFolderOf(e.html)
	}
	if err != nil {
		return err
	}
	open := e.openLocal
	if e.index != "" {
		open = e.openLive
	}
	collection, backend, err := open(ctx)
	if err != nil {
		return err
	}
	if e.plan, err = e.plan.For(backend); err != nil {
		return err
	}
	if err := gate.Fits(collection, e.plan.Methods); err != nil {
		return err
	}
	result, err := eval.Run(ctx, collection, backend, e.plan)
	if err != nil {
		return err
	}
	if local, ok := backend.(*eval.Local); ok && e.html != "" {
		if result.Curve, err = local.Curve(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(e.app.printEvaluation(result), e.writeReport(result)); err != nil {
		return err
	}
	if failures := gate.Failures(result); len(failures) > 0 {
		return fmt.Errorf("%w: %s", ErrCheckFailed, strings.Join(failures, "; "))
	}
	return nil
}

// checkFolderOf finds a mistyped output path before the long work, not after it.
func checkFolderOf(path string) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func (e *evalCommand) writeReport(result *eval.Result) error {
	if e.html == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.Write(&page, result, e.bm25); err != nil {
		return err
	}
	return os.WriteFile(e.html, page.Bytes(), 0o644)
}

func (e *evalCommand) openLocal(context.Context) (*eval.Collection, eval.Backend, error) {
	if e.template != "" {
		return nil, nil, errors.New("--query-template needs --index")
	}
	options, err := e.localOptions()
	if err != nil {
		return nil, nil, err
	}
	if options.Stemmer, err = eval.Stemmer(e.language); err != nil {
		return nil, nil, err
	}
	if e.synonyms != "" {
		if options.Synonyms, err = eval.ReadSynonyms(e.synonyms); err != nil {
			return nil, nil, err
		}
	}
	var profile *tune.Profile
	if e.tuned != "" {
		if profile, err = tune.ReadProfile(e.tuned); err != nil {
			return nil, nil, err
		}
	}
	collection, err := eval.Read(e.files)
	if err != nil {
		return nil, nil, err
	}
	return collection, e.newLocal(collection, options, profile), nil
}

func (e *evalCommand) openLive(ctx context.Context) (*eval.Collection, eval.Backend, error) {
	collection, err := eval.ReadQueries(e.files)
	if err != nil {
		return nil, nil, err
	}
	options := eval.LiveOptions{Encoders: e.app.Encoders, Index: e.index, Fields: e.files.From, IDField: e.files.IDField}
	if e.template != "" {
		if options.Template, err = eval.ReadQueryTemplate(e.template); err != nil {
			return nil, nil, err
		}
	}
	if options.Catalog, err = e.app.Catalog(ctx); err != nil {
		return nil, nil, err
	}
	live, err := eval.NewLive(ctx, collection, options)
	return collection, live, err
}
