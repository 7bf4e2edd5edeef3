package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"spladecar/ingest/follow"
)

// backfillCacheMB is enough for repeated texts and retried batches. A backfill meets most texts once.
const backfillCacheMB = 4

func newBackfillCommand(app *App) *cobra.Command {
	var rate float64
	command := &cobra.Command{
		Use:   "backfill INDEX",
		Short: "Encode the documents whose weights are missing or stale, then exit",
		Long: "Encode the documents whose weights are missing or stale, in an index, alias, pattern or data stream.\n" +
			"It can be stopped and started again at any time, and shares the work with other backfill and serve processes.\n" +
			"The exit status is 1 if documents are left that it cannot make current.",
		Args: exactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if rate < 0 || math.IsNaN(rate) {
				return fmt.Errorf("--rate %v: want a number of documents a second, or 0 for no limit", rate)
			}
			if !command.Flags().Changed("cache-mb") {
				app.Settings.CacheMB = min(app.Settings.CacheMB, backfillCacheMB)
			}
			return app.backfill(command.Context(), args[0], rate)
		},
	}
	command.Flags().Float64Var(&rate, "rate", 0, "the most documents to rewrite a second (default: no limit)")
	return command
}

func (a *App) backfill(ctx context.Context, name string, rate float64) error {
	indices, err := a.Catalog(ctx)
	if err != nil {
		return err
	}
	// This comes before the model, so that a wrong name is refused at once.
	before, err := follow.Glance(ctx, indices.Client(), indices, name)
	if err != nil {
		return err
	}
	encoders, err := a.Encoders(ctx)
	if err != nil {
		return err
	}
	meter := a.newBackfillMeter(before.Documents - before.Current)
	err = follow.New(indices.Client(), indices, encoders, follow.Options{Log: a.Log, Rate: rate, Progress: meter.add}).Backfill(ctx, name)
	meter.finish()
	if err != nil && !follow.IsBlocked(err) {
		return err
	}
	indices.Forget()
	report, statusErr := follow.Status(ctx, indices.Client(), indices, name)
	if statusErr != nil {
		return statusErr
	}
	if printErr := a.printStatus(report); printErr == nil || err == nil {
		return printErr
	}
	return fmt.Errorf("%w: %w", ErrCheckFailed, err)
}

// A backfillMeter shows progress as a bar on a terminal, and as a log line now and then.
type backfillMeter struct {
	add    func(documents int)
	finish func()
}

func (a *App) newBackfillMeter(total int64) backfillMeter {
	bar := a.Progress(max(1, total), "encoding")
	done, start, logged := int64(0), time.Now(), time.Now()
	rate := func() float64 { return float64(done) / time.Since(start).Seconds() }
	return backfillMeter{
		add: func(documents int) {
			if done += int64(documents); done >= total {
				total = done + 1 // documents keep arriving
				bar.ChangeMax64(total)
			}
			_ = bar.Set64(done) // a bar that cannot be drawn is no reason to stop
			if time.Since(logged) > 30*time.Second {
				_ = bar.Clear()
				logged = time.Now()
				left := time.Duration(float64(total-done)/rate()) * time.Second
				a.Log.Info("backfill", "done", done, "of", total, "per_second", math.Round(rate()*10)/10, "left", left)
			}
		},
		finish: func() {
			_ = bar.Clear()
			a.Log.Info("backfill ended", "rewritten", done, "took", time.Since(start).Round(time.Millisecond), "per_second", math.Round(rate()*10)/10)
		},
	}
}
