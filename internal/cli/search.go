package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"spladecar/expand"
	"spladecar/internal/query"
	"spladecar/internal/search"
)

type searchCommand struct {
	*App
	options                     search.Options
	mode, filter                string
	keywordWeight, sparseWeight float32
	dsl                         bool
}

func newSearchCommand(app *App) *cobra.Command {
	c := &searchCommand{App: app}
	command := &cobra.Command{
		Use:   "search INDEX TEXT",
		Short: "Search an index by meaning, by keyword or by both",
		Example: `  spladecar search articles "heart attack"
  spladecar search articles "heart attack" --mode sparse --explain
  spladecar search articles "heart attack" --dsl`,
		Args: exactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			if command.Flags().Changed("keyword-weight") {
				c.options.KeywordWeight = &c.keywordWeight
			}
			if command.Flags().Changed("sparse-weight") {
				c.options.SparseWeight = &c.sparseWeight
			}
			return c.run(command.Context(), args[0], args[1])
		},
	}
	flags := command.Flags()
	flags.StringVar(&c.mode, "mode", string(query.Hybrid), "sparse, hybrid, expand or keyword")
	flags.IntVar(&c.options.Size, "size", 10, "the number of hits")
	flags.BoolVar(&c.dsl, "dsl", false, "print the search in the engine's own DSL, and do not run it")
	flags.BoolVar(&c.options.Explain, "explain", false, "show each term's share of each score")
	flags.StringVar(&c.filter, "filter", "", "a query in JSON that every hit must match")
	flags.StringVar(&c.options.Field, "field", "", "the sparse field (default: the one that the index was enabled with)")
	flags.StringSliceVar(&c.options.Fields, "fields", nil, "the fields of the keyword side, such as title^2,body (default: the source fields)")
	flags.Float32Var(&c.keywordWeight, "keyword-weight", 0, "the keyword side's weight in mode hybrid (default: the index's, else 1)")
	flags.Float32Var(&c.sparseWeight, "sparse-weight", 0, "the sparse side's weight in mode hybrid (default: the index's, else 1)")
	flags.Float32Var(&c.options.MinRatio, "min-ratio", 0, "drop the hits that score below this share of the best")
	flags.BoolVar(&c.options.Exact, "exact", false, "score every document on every term, in one phase")
	return command
}

func (c *searchCommand) run(ctx context.Context, index, text string) (err error) {
	if c.options.Mode, err = query.ParseMode(c.mode); err != nil {
		return err
	}
	if c.options.Size < 1 {
		return fmt.Errorf("--size is %d, want 1 or more", c.options.Size)
	}
	if strings.TrimSpace(text) == "" {
		return errors.New("the text to search for is empty")
	}
	if c.filter != "" {
		c.options.Filter = jsontext.Value(c.filter)
	}
	indices, err := c.Catalog(ctx)
	if err != nil {
		return err
	}
	if found, err := indices.Resolve(ctx, index); err != nil {
		return err
	} else if len(found) == 0 {
		return fmt.Errorf("no index matches %q", index)
	}
	var encoders expand.Encoders
	if c.options.Mode != query.Keyword {
		if encoders, err = c.Encoders(ctx); err != nil {
			return err
		}
	}
	searcher := search.New(indices, encoders)
	if c.dsl {
		plan, err := searcher.DSL(ctx, indices.Client(), index, text, c.options)
		if err != nil {
			return err
		}
		return c.printPlan(plan)
	}
	results, err := searcher.Run(ctx, indices.Client(), index, text, c.options)
	if err != nil {
		return err
	}
	c.logWarnings(results.Warnings)
	if c.JSON {
		return c.PrintJSON(results)
	}
	c.printResults(results)
	return nil
}

func (c *searchCommand) logWarnings(warnings []string) {
	for _, warning := range warnings {
		c.Log.Warn(warning)
	}
}

// printPlan prints the body alone, so that it can be piped to curl as well as pasted into a console.
func (c *searchCommand) printPlan(plan *search.Plan) error {
	c.logWarnings(plan.Warnings)
	if c.JSON {
		return c.PrintJSON(plan.Body)
	}
	if err := plan.Body.Indent(jsontext.WithIndent("  ")); err != nil {
		return err
	}
	c.Printf("%s\n", plan.Body)
	return nil
}
