package follow

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// Check returns why rewriting a document of the index, with the client's credentials, would lose or alter data.
// A write block is no harm and no error. Check writes nothing.
func Check(ctx context.Context, client *cluster.Client, c *catalog.Catalog, index *catalog.Index) error {
	if err := check(ctx, client, c, index); err != nil {
		return fmt.Errorf("index %q: %w", index.Name, err)
	}
	return nil
}

func check(ctx context.Context, client *cluster.Client, c *catalog.Catalog, index *catalog.Index) error {
	if err := checkDefinition(ctx, c, index); err != nil {
		return err
	}
	return checkView(ctx, client, index)
}

// checkDefinition is the part of check that does not depend on who asks.
func checkDefinition(ctx context.Context, c *catalog.Catalog, index *catalog.Index) error {
	mapping, err := c.Mapping(ctx, index)
	if err != nil {
		return err
	}
	if err := checkSource(index, mapping.Source); err != nil {
		return err
	}
	return checkFinalPipeline(ctx, c.Client(), index.Pipeline("final_pipeline"))
}

func checkSource(index *catalog.Index, source mappings.SourceMapping) error {
	const remedy = "reindex into an index that stores its whole _source"
	mode := strings.ToLower(source.Mode + index.Settings["index.mapping.source.mode"])
	indexMode := index.Settings["index.mode"]
	switch {
	case source.Enabled != nil && !*source.Enabled || strings.Contains(mode, "disabled"):
		return blocked("its _source is off, so its documents cannot be read or rewritten: %s", remedy)
	case len(source.Includes)+len(source.Excludes) > 0:
		return blocked("its _source is filtered by includes or excludes, so a rewrite would drop fields: %s", remedy)
	case strings.Contains(mode, "synthetic") || index.Settings["index.derived_source.enabled"] == "true" || indexMode == "logsdb" && mode == "":
		return blocked("its _source is rebuilt from the index, so a rewrite would alter documents: %s", remedy)
	case indexMode == "time_series":
		return blocked("it is a time series index, whose documents cannot be rewritten")
	}
	return nil
}

// checkFinalPipeline refuses a pipeline that can change a document. No request can skip a final pipeline, and no
// sample can show that it would leave every document alone.
func checkFinalPipeline(ctx context.Context, client *cluster.Client, name string) error {
	if name == "" {
		return nil
	}
	var pipelines map[string]struct {
		Processors []object `json:"processors"`
		OnFailure  []object `json:"on_failure"`
	}
	err := client.JSON(ctx, http.MethodGet, cluster.Path("_ingest", "pipeline", name), nil, &pipelines)
	if cluster.StatusOf(err) == http.StatusNotFound || cluster.Denied(err) {
		return blocked("its final pipeline %q, which would run on every rewrite, cannot be read: %v", name, err)
	} else if err != nil {
		return fmt.Errorf("read the final pipeline %q: %w", name, err)
	}
	for _, processor := range append(pipelines[name].Processors, pipelines[name].OnFailure...) {
		for kind, options := range processor {
			settings, _ := options.(object)
			if kind != "fail" && kind != "drop" || settings["on_failure"] != nil {
				return blocked("its final pipeline %q changes documents (%s) and would run again on every rewrite: make it the default pipeline", name, kind)
			}
		}
	}
	return nil
}

// checkView refuses credentials that see only part of the index: a rewrite would drop the hidden fields. The engines
// forbid updates to such users, so an update of a document that does not exist finds them out.
func checkView(ctx context.Context, client *cluster.Client, index *catalog.Index) error {
	items, err := sendBulk(ctx, client, index.Name, appendPeek(nil, address{ID: "spladecar-probe-" + rand.Text(), Routing: "0"}), 1)
	if err == nil {
		err = items[0].err()
	}
	refusal, _ := errors.AsType[*cluster.Error](err)
	switch {
	case refusal == nil:
		return err
	case refusal.Type == "security_exception":
		return blocked("our credentials are under field- or document-level security, or may not update, so a rewrite could drop hidden fields: %s", refusal.Reason)
	case refusal.Type == "document_missing_exception" || refusal.Type == "cluster_block_exception" || writeBlock(index) != nil:
		return nil // under a block nothing can be rewritten, and each rewrite is checked anew
	}
	return fmt.Errorf("probe for field-level security: %w", err)
}

// writeBlock returns why the engine would refuse every rewrite.
func writeBlock(index *catalog.Index) error {
	for _, setting := range []string{"blocks.write", "blocks.read_only", "blocks.read_only_allow_delete", "append_only.enabled"} {
		if index.Settings["index."+setting] == "true" {
			return blocked("writes are blocked by index.%s", setting)
		}
	}
	return nil
}
