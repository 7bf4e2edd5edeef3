package cli

import (
	"context"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"spladecar/ingest/follow"
	"spladecar/internal/catalog"
)

func newStatusCommand(app *App) *cobra.Command {
	var wait bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "status INDEX",
		Short: "Count the documents whose weights are current, missing or stale",
		Long: "Count the documents whose weights are current, missing or stale, in an index, alias, pattern or data stream.\n" +
			"The exit status is 1 unless all are current.",
		Args: exactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			indices, err := app.Catalog(command.Context())
			if err != nil {
				return err
			}
			report, err := follow.Status(command.Context(), indices.Client(), indices, args[0])
			if err == nil && (wait || timeout > 0) {
				report, err = app.awaitCurrent(command.Context(), indices, args[0], report, timeout)
			}
			if err != nil {
				return err
			}
			return app.printStatus(report)
		},
	}
	command.Flags().BoolVar(&wait, "wait", false, "wait until serve or backfill has made all documents current")
	command.Flags().DurationVar(&timeout, "timeout", 0, "wait, but no longer than this, as in 10m")
	return command
}

// stallNotice is how long nothing may change before the user is told what they are waiting for.
const stallNotice = 20 * time.Second

// awaitCurrent returns the first report that is complete, or the last one if the timeout passes.
func (a *App) awaitCurrent(ctx context.Context, indices *catalog.Catalog, name string, report follow.Report, timeout time.Duration) (follow.Report, error) {
	bar := a.Progress(report.Documents-report.Current, "waiting")
	defer func() { _ = bar.Exit() }()
	start, first, moved := time.Now(), report.Current, time.Now()
	for pause := 200 * time.Millisecond; !report.Complete() && (timeout == 0 || time.Since(start) < timeout); {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return report, ctx.Err()
		}
		began := time.Now()
		next, err := follow.Status(ctx, indices.Client(), indices, name)
		if err != nil {
			return report, err
		}
		// Asking less often as time goes on, and for at most half the time, keeps out of the follower's way.
		pause = max(time.Since(began), min(pause*5/4, 2*time.Second))
		if next.Counts != report.Counts {
			moved = time.Now()
		} else if !moved.IsZero() && time.Since(moved) > stallNotice {
			moved = time.Time{}
			a.Log.Warn("nothing is changing: is `spladecar serve` running?", "blocked", next.Blocked)
		}
		report = next
		_ = bar.Set64(max(0, report.Current-first)) // a bar that cannot be drawn is no reason to stop
	}
	return report, nil
}

// printStatus returns ErrCheckFailed unless the report is complete.
func (a *App) printStatus(report follow.Report) (err error) {
	if a.JSON {
		err = a.PrintJSON(report)
	} else {
		err = a.printStatusTable(report)
	}
	if err == nil && !report.Complete() {
		return ErrCheckFailed
	}
	return err
}

func (a *App) printStatusTable(report follow.Report) error {
	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	row := func(name string, c follow.Counts) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\n", name, c.Documents, c.Current, c.Missing, c.Stale, c.Lag)
	}
	fmt.Fprintln(table, "index\tdocuments\tcurrent\tmissing\tstale\tlag")
	for _, index := range report.Indices {
		row(index.Index, index.Counts)
	}
	if len(report.Indices) != 1 {
		row("total", report.Counts)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, index := range report.Indices {
		if index.Replaces != "" {
			a.Printf("%s: the counts are of the new field %s; searches use %s until it is complete\n", index.Index, index.Field, index.Replaces)
		}
		if index.Blocked != "" {
			a.Printf("%s is blocked: %s\n", index.Index, index.Blocked)
		}
		for _, rejected := range index.Rejected {
			a.Printf("%s: document %q was rejected: %s\n", index.Index, rejected.ID, rejected.Reason)
		}
	}
	return nil
}
