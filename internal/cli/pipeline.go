package cli

import (
	"cmp"
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"spladecar/internal/catalog"
)

type pipelineCommand struct {
	*App
	options catalog.PipelineOptions
	remove  bool
}

func newPipelineCommand(app *App) *cobra.Command {
	c := &pipelineCommand{App: app}
	command := &cobra.Command{
		Use:   "pipeline INDEX",
		Short: "Make the engine's own ingest pipeline call the sidecar for weights",
		Long: "Sets up an enabled index so that the engine asks the sidecar for each document's weights as it is written.\n" +
			"OpenSearch needs the ml-commons and neural-search plugins; Elasticsearch an Enterprise or trial licence.\n" +
			"An existing default pipeline keeps running, ahead of this one.",
		Example: "  spladecar pipeline articles --sidecar http://spladecar:9280",
		Args:    exactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return c.run(command.Context(), args[0]) },
	}
	flags := command.Flags()
	flags.StringVar(&c.options.Sidecar, "sidecar", "", "the sidecar's URL as the engine's nodes see it (default: the address it listens on)")
	flags.StringVar(&app.Settings.Listen, "listen", app.Settings.Listen, "the address that the sidecar listens on")
	flags.BoolVar(&c.options.DryRun, "dry-run", false, "print the calls, and change nothing")
	flags.BoolVar(&c.remove, "remove", false, "undo the set-up")
	return command
}

func (c *pipelineCommand) run(ctx context.Context, index string) error {
	indices, err := c.Catalog(ctx)
	if err != nil {
		return err
	}
	scheme := "http://"
	if c.Settings.TLSCert != "" {
		scheme = "https://"
	}
	c.options.Sidecar, c.options.Token = cmp.Or(c.options.Sidecar, scheme+c.Settings.Listen), c.Settings.Token
	var report *catalog.PipelineReport
	if c.remove {
		report, err = indices.RemovePipeline(ctx, index, c.options.DryRun)
	} else {
		report, err = indices.SetUpPipeline(ctx, index, c.options)
	}
	if err != nil {
		return err
	}
	if c.JSON {
		return c.PrintJSON(report)
	}
	for _, note := range report.Notes {
		c.Log.Warn(note)
	}
	if c.options.DryRun {
		return c.printCalls(report.Calls)
	}
	c.printReport(report)
	return nil
}

// printCalls writes the calls as the consoles of Kibana and Dashboards take them.
func (c *pipelineCommand) printCalls(calls []catalog.Call) error {
	for _, call := range calls {
		c.Printf("%s %s\n", call.Method, call.Path)
		if call.Body != nil {
			body, err := json.Marshal(call.Body, json.Deterministic(true), jsontext.WithIndent("  "))
			if err != nil {
				return err
			}
			c.Printf("%s\n", body)
		}
		c.Printf("\n")
	}
	return nil
}

func (c *pipelineCommand) printReport(report *catalog.PipelineReport) {
	done := "set up"
	if c.remove {
		done = "removed"
	}
	for _, id := range report.Pipelines {
		c.Printf("pipeline %s: %s\n", id, done)
	}
	if len(report.Pipelines) == 0 {
		c.Printf("no index had the pipeline\n")
	}
	if report.DocumentModel != "" {
		c.Printf("model for documents: %s\n", report.DocumentModel)
	}
	if report.QueryModel != "" {
		c.Printf("model for neural_sparse queries: %s\n", report.QueryModel)
	}
}
