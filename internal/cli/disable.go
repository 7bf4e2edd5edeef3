package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spladecar/ingest/follow"
	"spladecar/internal/catalog"
)

func newDisableCommand(app *App) *cobra.Command {
	var remove bool
	command := &cobra.Command{
		Use:   "disable INDEX",
		Short: "Stop encoding an index, and optionally remove its weights",
		Long: "Takes the spec out of the mapping and ends a standing rule of that name.\n" +
			"The field stays mapped, as the engines cannot drop one, and the weights stay unless --remove is given.",
		Args: exactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return disable(command.Context(), app, args[0], remove)
		},
	}
	command.Flags().BoolVar(&remove, "remove", false, "also take the weights out of every document")
	return command
}

func disable(ctx context.Context, app *App, name string, remove bool) error {
	indices, err := app.Catalog(ctx)
	if err != nil {
		return err
	}
	disabled, err := indices.Disable(ctx, name)
	if err != nil {
		return err
	}
	if !remove {
		time.Sleep(catalog.MaxAge) // until running sidecars stop adding weights
	} else if err := follow.Remove(ctx, indices.Client(), indices, name); err != nil {
		return err
	}
	if closed, err := indices.Closed(ctx, name); err != nil {
		return err
	} else if len(closed) > 0 {
		return fmt.Errorf("the open indices are disabled, but not the closed %s: open those and run this again", strings.Join(closed, ", "))
	}
	names := []string{}
	for _, index := range disabled {
		names = append(names, index.Name)
	}
	if app.JSON {
		return app.PrintJSON(map[string]any{"indices": names, "removed": remove})
	}
	weights := "stay in its documents (--remove takes them out)"
	if remove {
		weights = "are removed"
	}
	for _, name := range names {
		app.Printf("%s: disabled; the weights %s\n", name, weights)
	}
	return nil
}
