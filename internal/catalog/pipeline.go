package catalog

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"spladecar/internal/cluster"
	"spladecar/mappings"
)

// PipelineOptions say how the engine reaches the sidecar.
type PipelineOptions struct {
	// Sidecar is the sidecar's URL as the engine's nodes see it.
	Sidecar string
	// Token is the sidecar's SPLADECAR_TOKEN, or "".
	Token string
	// DryRun lists the calls that would change the cluster, and makes none of them.
	DryRun bool
}

// A Call is one request that changes the cluster.
type Call struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Body   any    `json:"body,omitzero"`
}

// A PipelineReport says what was set up or removed.
type PipelineReport struct {
	Pipelines []string `json:"pipelines"`
	// DocumentModel and QueryModel are the engine's ids for the sidecar. Only OpenSearch has a QueryModel.
	DocumentModel string   `json:"document_model,omitzero"`
	QueryModel    string   `json:"query_model,omitzero"`
	Notes         []string `json:"notes,omitempty"`
	// Calls are listed only by a dry run. They hold a placeholder for the token.
	Calls []Call `json:"calls,omitempty"`
}

// object is a JSON object in a request.
type object = map[string]any

// A pipelineSetup is one run of SetUpPipeline or RemovePipeline.
type pipelineSetup struct {
	PipelineOptions
	client     *cluster.Client
	expression string
	report     PipelineReport
}

// SetUpPipeline makes the engine encode what is written to the enabled indices behind an expression, with the sidecar
// as its model server. An index's own default pipeline keeps running, ahead of ours. It is safe to run again.
func (c *Catalog) SetUpPipeline(ctx context.Context, expression string, o PipelineOptions) (*PipelineReport, error) {
	address, err := url.Parse(o.Sidecar)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.User != nil || address.RawQuery != "" {
		return nil, fmt.Errorf("the sidecar's address must be a plain URL such as http://spladecar:9280")
	}
	indices, field, err := c.pipelineIndices(ctx, expression)
	if err != nil {
		return nil, err
	}
	p := &pipelineSetup{PipelineOptions: o, client: c.client, expression: expression}
	setUp := p.setUpElasticsearch
	if p.onOpenSearch() {
		setUp = p.setUpOpenSearch
	}
	processor, err := setUp(ctx, field)
	if err != nil {
		return nil, err
	}
	for _, index := range indices {
		if err := p.attach(ctx, index, field, processor); err != nil {
			return nil, fmt.Errorf("set up the pipeline of %s: %w", index.Name, err)
		}
	}
	return &p.report, nil
}

// RemovePipeline gives each index behind an expression its former default pipeline back, and deletes what
// SetUpPipeline made for that expression. It leaves the cluster's settings, on which other connectors may rely.
func (c *Catalog) RemovePipeline(ctx context.Context, expression string, dryRun bool) (*PipelineReport, error) {
	c.Forget()
	indices, err := c.Resolve(ctx, expression)
	if err != nil {
		return nil, err
	}
	p := &pipelineSetup{PipelineOptions: PipelineOptions{DryRun: dryRun}, client: c.client, expression: expression}
	for _, index := range indices {
		if err := p.detach(ctx, index); err != nil {
			return nil, fmt.Errorf("remove the pipeline of %s: %w", index.Name, err)
		}
	}
	if p.onOpenSearch() {
		err = p.removeModels(ctx)
	} else {
		err = p.removeEndpoint(ctx)
	}
	return &p.report, err
}

// pipelineIndices returns the enabled indices behind an expression and the field that they share.
func (c *Catalog) pipelineIndices(ctx context.Context, expression string) (enabled []*Index, field mappings.Field, err error) {
	c.Forget()
	indices, err := c.Resolve(ctx, expression)
	if err != nil {
		return nil, field, err
	}
	for _, index := range indices {
		if index.Spec == nil {
			continue
		}
		active := index.Spec.ActiveField()
		if len(enabled) > 0 && (active.Field != field.Field || !active.SameWeights(field)) {
			return nil, field, fmt.Errorf("%s and %s are encoded differently: set up a pipeline for each", enabled[0].Name, index.Name)
		}
		enabled, field = append(enabled, index), active
	}
	if len(enabled) == 0 {
		return nil, field, fmt.Errorf("no enabled index matches %q: run spladecar enable first", expression)
	}
	return enabled, field, nil
}

func (p *pipelineSetup) onOpenSearch() bool {
	return p.client.Info().Distribution == cluster.OpenSearch
}

// change makes a call that changes the cluster, or in a dry run notes it and leaves reply as it is.
func (p *pipelineSetup) change(ctx context.Context, method, path string, body, reply any) error {
	if p.DryRun {
		p.report.Calls = append(p.report.Calls, Call{method, path, body})
		return nil
	}
	if err := p.client.JSON(ctx, method, path, body, reply); err != nil {
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	return nil
}

func (p *pipelineSetup) note(format string, args ...any) {
	p.report.Notes = append(p.report.Notes, fmt.Sprintf(format, args...))
}

// credential is never empty, which both engines refuse.
func (p *pipelineSetup) credential() string {
	switch {
	case p.Token == "":
		return "unused"
	case p.DryRun:
		return "<SPLADECAR_TOKEN>"
	}
	return p.Token
}

// routeURL names the recipe, so that after a model change the old pipeline gets a refusal and not the new model's weights.
func (p *pipelineSetup) routeURL(route string, field mappings.Field) string {
	params := url.Values{"index": {p.expression}, "recipe": {field.Recipe.Hash()}}
	return p.routesURL() + route + "?" + params.Encode()
}

func (p *pipelineSetup) routesURL() string { return strings.TrimRight(p.Sidecar, "/") + "/_spladecar/" }

func pipelineID(index *Index) string { return index.Name + "-spladecar" }

func pipelinePath(index *Index) string { return cluster.Path("_ingest", "pipeline", pipelineID(index)) }

// ownPipeline returns the default pipeline that the index has or had without us, or "", and whether ours has its place.
func (p *pipelineSetup) ownPipeline(ctx context.Context, index *Index) (own string, attached bool, err error) {
	if current := index.Pipeline("default_pipeline"); current != pipelineID(index) {
		return current, false, nil
	}
	var ours map[string]struct {
		Processors []struct {
			Pipeline struct {
				Name string `json:"name"`
			} `json:"pipeline"`
		} `json:"processors"`
	}
	if err := p.client.JSON(ctx, http.MethodGet, pipelinePath(index), nil, &ours); err != nil && cluster.StatusOf(err) != http.StatusNotFound {
		return "", false, err
	}
	for _, processor := range ours[pipelineID(index)].Processors {
		if processor.Pipeline.Name != "" {
			own = processor.Pipeline.Name
		}
	}
	return own, true, nil
}

func (p *pipelineSetup) attach(ctx context.Context, index *Index, field mappings.Field, encode object) error {
	own, _, err := p.ownPipeline(ctx, index)
	if err != nil {
		return err
	}
	pipeline := object{"description": "Adds spladecar's weights to " + index.Name, "processors": processors(own, field, encode)}
	if err := p.change(ctx, http.MethodPut, pipelinePath(index), pipeline, nil); err != nil {
		return err
	}
	p.report.Pipelines = append(p.report.Pipelines, pipelineID(index))
	return p.setDefaultPipeline(ctx, index, pipelineID(index))
}

func (p *pipelineSetup) detach(ctx context.Context, index *Index) error {
	own, attached, err := p.ownPipeline(ctx, index)
	if err != nil || !attached {
		return err
	}
	if err := p.setDefaultPipeline(ctx, index, own); err != nil {
		return err
	}
	p.report.Pipelines = append(p.report.Pipelines, pipelineID(index))
	return unlessMissing(p.change(ctx, http.MethodDelete, pipelinePath(index), nil, nil))
}

// setDefaultPipeline clears the setting for an empty id.
func (p *pipelineSetup) setDefaultPipeline(ctx context.Context, index *Index, id string) error {
	settings := object{"index.default_pipeline": id}
	if id == "" {
		settings["index.default_pipeline"] = nil
	}
	return p.change(ctx, http.MethodPut, cluster.Path(index.Name, "_settings"), settings, nil)
}

func unlessMissing(err error) error {
	if cluster.StatusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}
