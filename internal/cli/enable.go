package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"spladecar/expand"
	"spladecar/ingest/follow"
	"spladecar/internal/catalog"
	"spladecar/internal/forecast"
	"spladecar/internal/tune"
	"spladecar/mappings"
)

const sideEffects = `Adding weights to a document rewrites it. Its other fields, routing and _version stay, but:
  - its _seq_no moves, so a pending if_seq_no write gets a 409 and must read again
  - the keys of its _source may come back in another order
  - keyword scores shift a little until the old copies are merged away
  - clients that read straight from the cluster see the new field
`

type enableFlags struct {
	from             []string
	field, fieldType string
	where, tuned     string
	prune            float32
	pruneSet, dryRun bool
}

// enableResult is what enable prints with --json.
type enableResult struct {
	Indices  []string `json:"indices"`
	Created  []string `json:"created"`
	Field    string   `json:"field"`
	Model    string   `json:"model"`
	Standing bool     `json:"standing_rule"`
	DryRun   bool     `json:"dry_run"`
	forecast.Forecast
}

func newEnableCommand(app *App) *cobra.Command {
	var f enableFlags
	command := &cobra.Command{
		Use:   "enable INDEX --from FIELD,...",
		Short: "Add the sparse field to an index, alias, pattern or data stream",
		Long: "Adds the sparse field and its spec to the mapping, creating an index that is missing. It changes no document.\n" +
			"An alias, pattern or data stream also enables the indices that it gains later.\n" +
			"With another model or recipe than the index has, a second field is built and searches move to it once it is complete.",
		Example: "  spladecar enable articles --from title,body\n  spladecar enable 'logs-*' --from message --where '{\"term\":{\"level\":\"error\"}}' --dry-run",
		Args:    exactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(f.from) == 0 {
				return errors.New("name the source fields, as in --from title,body")
			}
			f.pruneSet = command.Flags().Changed("prune")
			return enable(command.Context(), app, args[0], f)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&f.from, "from", nil, "the source fields whose text is encoded, in order")
	flags.StringVar(&f.field, "field", mappings.DefaultName, "the sparse field's name")
	flags.StringVar(&f.fieldType, "type", mappings.RankFeatures, "its type: rank_features, or sparse_vector on Elasticsearch 8.11+")
	flags.StringVar(&f.where, "where", "", "encode only the documents that match this query, as JSON or in Lucene syntax")
	flags.StringVar(&f.tuned, "tuned", "", "a profile written by the tune command")
	flags.Float32Var(&f.prune, "prune", 0.1, "drop weights below this share of a document's largest")
	flags.BoolVar(&f.dryRun, "dry-run", false, "say what it would do and cost, and change nothing")
	return command
}

func enable(ctx context.Context, app *App, name string, f enableFlags) error {
	indices, err := app.Catalog(ctx)
	if err != nil {
		return err
	}
	encoders, err := app.Encoders(ctx)
	if err != nil {
		return err
	}
	plan, err := f.plan(encoders[0])
	if err != nil {
		return err
	}
	change, err := indices.Prepare(ctx, name, plan)
	if err != nil {
		return err
	}
	change.CheckCreated = func(index *catalog.Index) error {
		if _, err := indices.Client().Count(ctx, index.Name, plan.Where); err != nil {
			return fmt.Errorf("try --where on %q: %w", index.Name, err)
		}
		return follow.Check(ctx, indices.Client(), indices, index)
	}
	for _, one := range change.Indices {
		if err := follow.Check(ctx, indices.Client(), indices, one.Index); err != nil {
			return err
		}
	}
	cost, err := forecast.Make(ctx, indices.Client(), encoders[0], change)
	if err != nil {
		return err
	}
	warnOfModel(app, encoders[0].Info(), cost)
	if !app.JSON {
		printChange(app, change, cost)
	}
	if !f.dryRun {
		if err := applyChange(ctx, indices, change); err != nil {
			return err
		}
	}
	if app.JSON {
		result := enableResult{Created: change.Create, Field: change.Plan.Name, Model: plan.Model, Standing: change.Standing, DryRun: f.dryRun, Forecast: cost}
		for _, one := range change.Indices {
			result.Indices = append(result.Indices, one.Index.Name)
		}
		return app.PrintJSON(result)
	}
	printNextStep(app, name, cost, f.dryRun)
	return nil
}

func (f enableFlags) plan(encoder *expand.Encoder) (catalog.Plan, error) {
	plan := catalog.Plan{Name: f.field, Type: f.fieldType, Model: encoder.Info().Name, Recipe: encoder.Recipe()}
	for _, path := range f.from {
		plan.From = append(plan.From, strings.TrimSpace(path))
	}
	if where := strings.TrimSpace(f.where); strings.HasPrefix(where, "{") {
		plan.Where = jsontext.Value(where)
	} else if where != "" {
		quoted, _ := jsontext.AppendQuote(nil, where)
		plan.Where = jsontext.Value(`{"query_string":{"query":` + string(quoted) + `}}`)
	}
	if f.tuned != "" {
		profile, err := tune.ReadProfile(f.tuned)
		if err != nil {
			return plan, err
		}
		if plan.Recipe, err = profile.Apply(plan.Recipe); err != nil {
			return plan, err
		}
		plan.Search = profile.ApplySearch(plan.Search)
	}
	if f.pruneSet {
		if !(f.prune >= 0 && f.prune < 1) {
			return plan, fmt.Errorf("--prune %g: want 0 or more, and less than 1", f.prune)
		}
		plan.Recipe.Prune = f.prune
	}
	return plan, nil
}

// applyChange returns once every running sidecar must have seen the change, so that the next write gets weights.
// An index with no documents has nothing to build, and moves to a new recipe at once.
func applyChange(ctx context.Context, indices *catalog.Catalog, change *catalog.Change) error {
	if err := indices.Apply(ctx, change); err != nil {
		return err
	}
	changed := false
	for _, one := range change.Indices {
		changed = changed || one.Changed()
		next, building := one.Spec.NextField()
		if !building {
			continue
		}
		n, err := indices.Client().Count(ctx, one.Index.Name, nil) // the index itself, since an alias may filter it
		if err == nil && n == 0 {
			err = indices.Activate(ctx, one.Index.Name, next)
		}
		if err != nil {
			return err
		}
	}
	if changed {
		time.Sleep(catalog.MaxAge)
	}
	return nil
}

func warnOfModel(app *App, model expand.Info, cost forecast.Forecast) {
	if cost.NotEnglish {
		app.Log.Warn("the sampled text is not English, and this model is: take --model "+forecast.MultilingualModel, "model", model.Name)
	}
}

func printChange(app *App, change *catalog.Change, cost forecast.Forecast) {
	plan := change.Plan
	app.Printf("Field %q from %s, with %s\n", plan.Name, strings.Join(plan.From, ", "), plan.Model)
	for _, name := range change.Create {
		app.Printf("  %s: create and enable\n", name)
	}
	for _, one := range change.Indices {
		action := "enable"
		if next, ok := one.Spec.NextField(); ok {
			action = fmt.Sprintf("build the new weights in %q; searches use %q until that is complete", next.Field, one.Spec.Active)
			if active := one.Spec.ActiveField(); active.Recipe.Model != next.Recipe.Model {
				action += fmt.Sprintf(", so serve needs both models (--model %s,%s)", next.Model, active.Model)
			}
		} else if !one.Changed() {
			action = "already enabled"
		}
		app.Printf("  %s: %s\n", one.Index.Name, action)
	}
	if change.Standing {
		app.Printf("  indices that %s gains later: enable\n", change.Name)
	}
	if cost.Rate > 0 {
		app.Printf("Encoding all %d documents takes about %s at the %.0f a second measured here, and adds about %.1f MB to each copy (%.0f terms a document).\n%s",
			cost.Documents, time.Duration(cost.Seconds*float64(time.Second)).Round(time.Second), cost.Rate, float64(cost.DiskBytes)/1e6, cost.Terms, sideEffects)
	}
}

func printNextStep(app *App, name string, cost forecast.Forecast, dryRun bool) {
	switch {
	case dryRun:
		app.Printf("Dry run: nothing was changed.\n")
	case cost.Documents > 0:
		app.Printf("Enabled. `spladecar serve` or `spladecar backfill %s` encodes the existing documents.\n", name)
	default:
		app.Printf("Enabled. Write through `spladecar serve`, or run `spladecar load %s FILE`.\n", name)
	}
}
