package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/pflag"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/internal/eval"
	"spladecar/internal/tune"
)

// collectionFlags say where a collection is and how it is searched. eval and tune share them.
type collectionFlags struct {
	app        *App
	files      eval.Files
	index      string
	bm25       compare.BM25
	analyzer   string
	prune      float32
	maxWindows int
	cache      string
}

func (c *collectionFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&c.files.Corpus, "corpus", "", "the documents' `file`: JSON lines, a JSON array or CSV")
	flags.StringVar(&c.files.Queries, "queries", "", "the queries' `file`: as --corpus, TREC topics, or a query a line")
	flags.StringVar(&c.files.Judgments, "qrels", "", "the judgments' `file`: a table of query-id, corpus-id and score, or TREC qrels")
	flags.StringVar(&c.files.Split, "split", "", "which file under DIR/qrels to use (default \"test\")")
	flags.StringSliceVar(&c.files.From, "from", nil, "the `fields` that hold a document's text (default: title and text as one, or the index's own)")
	flags.StringVar(&c.files.IDField, "id-field", "", "the `field` that holds the judged document's id, where documents are chunks")
	flags.StringVar(&c.index, "index", "", "use the documents of this live index")
	flags.Float32Var(&c.bm25.K1, "k1", compare.DefaultK1, "BM25's saturation")
	flags.Float32Var(&c.bm25.B, "b", compare.DefaultB, "BM25's length normalisation")
	flags.StringVar(&c.analyzer, "analyzer", "standard", "the keyword side's analyser, as in your mapping")
	flags.Float32Var(&c.prune, "prune", 0.1, "drop a document's weights below this share of its largest")
	flags.IntVar(&c.maxWindows, "max-windows", 0, "read at most this many of the model's windows of a document; 1 cuts as published results do")
	if cache, err := os.UserCacheDir(); err == nil {
		c.cache = filepath.Join(cache, "spladecar", "encodings")
	}
	flags.StringVar(&c.cache, "encodings", c.cache, "the `folder` that keeps documents' encodings between runs; \"\" keeps none")
}

func (c *collectionFlags) localOptions() (options eval.LocalOptions, err error) {
	if !(c.prune >= 0 && c.prune <= 1) {
		return options, fmt.Errorf("prune is %g, want 0 to 1", c.prune)
	}
	if err := c.bm25.Validate(); err != nil {
		return options, err
	}
	options.BM25 = c.bm25
	options.Analyzer, err = analysis.Named(c.analyzer)
	return options, err
}

// newLocal returns a backend that loads the first model if a method needs it. The profile may be nil.
func (c *collectionFlags) newLocal(collection *eval.Collection, options eval.LocalOptions, profile *tune.Profile) *eval.Local {
	if profile != nil {
		options.Search = profile.Search
	}
	options.Sparse = func(ctx context.Context) (*eval.Sparse, error) {
		encodings, err := c.encodings(ctx)
		if err != nil {
			return nil, err
		}
		recipe := encodings.Unpruned()
		if recipe.Prune = c.prune; profile != nil {
			recipe, err = profile.Apply(recipe)
		}
		return &eval.Sparse{Encodings: encodings, Recipe: recipe, Collection: collection}, err
	}
	return eval.NewLocal(collection, options)
}

func (c *collectionFlags) encodings(ctx context.Context) (eval.Encodings, error) {
	encoders, err := c.app.Encoders(ctx)
	if err != nil {
		return eval.Encodings{}, err
	}
	var bar *progressbar.ProgressBar
	return eval.Encodings{Encoder: encoders[0], Folder: c.cache, MaxWindows: c.maxWindows, Log: c.app.Log, Progress: func(done, total int) {
		if done == 0 {
			bar = c.app.Progress(int64(total), "encoding")
		}
		_ = bar.Set(done) // a bar that cannot be drawn does no harm
	}}, nil
}
