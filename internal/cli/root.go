package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// ErrCheckFailed makes the exit status 1. A command returns it bare after printing its result, or wraps it in the
// line to print.
var ErrCheckFailed = errors.New("check failed")

// Version is set by the linker in a release build.
var Version string

// Main runs spladecar with the process's arguments and returns its exit status.
func Main(open Opener) int {
	return run(open, func(app *App) *cobra.Command {
		root := &cobra.Command{
			Use:   "spladecar",
			Short: "Learned sparse retrieval (SPLADE) beside keyword search, for Elasticsearch and OpenSearch",
			Long: "spladecar gives an existing Elasticsearch or OpenSearch cluster search by meaning.\n\n" +
				"Each global flag overrides the variable of the same name: --ca-cert is SPLADECAR_CA_CERT.\n" +
				"Exit status: 0 fine, 1 a check failed, 2 an error.",
		}
		root.AddCommand(
			newEnableCommand(app), newDisableCommand(app), newServeCommand(app), newLoadCommand(app),
			newBackfillCommand(app), newStatusCommand(app), newPipelineCommand(app), newSearchCommand(app),
			newExpandCommand(app), newParityCommand(app), newEvalCommand(app), newTuneCommand(app),
		)
		return root
	})
}

// run executes one command tree. A signal cancels the command's context, and a second one ends the process.
func run(open Opener, build func(*App) *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	app := &App{Stdout: os.Stdout, Stderr: os.Stderr, open: open}
	defer app.close()
	err := app.Settings.read(ctx)
	if err == nil {
		err = app.prepare(build(app)).ExecuteContext(ctx)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled) && ctx.Err() != nil:
		err = errors.New("interrupted")
	}
	if err.Error() != ErrCheckFailed.Error() {
		_, _ = fmt.Fprintln(app.Stderr, "spladecar:", strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; "))
	}
	if errors.Is(err, ErrCheckFailed) {
		return 1
	}
	return 2
}

// prepare gives a root command the global flags and our way with errors.
func (a *App) prepare(root *cobra.Command) *cobra.Command {
	root.Version, root.SilenceErrors, root.SilenceUsage = version(), true, true
	flags := root.PersistentFlags()
	flags.BoolVar(&a.JSON, "json", false, "print the result as JSON")
	a.Settings.clusterFlags(flags)
	if a.HasModels() {
		a.Settings.modelFlags(flags)
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see `%s --help`)", err, command.CommandPath())
	})
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		var level slog.Level
		if level.UnmarshalText([]byte(a.Settings.LogLevel)) != nil {
			return fmt.Errorf("log level %q: want debug, info, warn or error", a.Settings.LogLevel)
		}
		a.Log = slog.New(slog.NewTextHandler(a.Stderr, &slog.HandlerOptions{Level: level}))
		return nil
	}
	return root
}

// exactArgs is cobra.ExactArgs with an error that shows the usage line.
func exactArgs(n int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("got %d arguments, want %d: %s", len(args), n, command.UseLine())
		}
		return nil
	}
}

func version() string {
	if Version != "" {
		return Version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}
