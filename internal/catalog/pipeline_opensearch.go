package catalog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"spladecar/internal/cluster"
	"spladecar/mappings"
)

const (
	mlPath           = "/_plugins/_ml"
	trustedSetting   = "plugins.ml_commons.trusted_connector_endpoints_regex"
	privateIPSetting = "plugins.ml_commons.connector.private_ip_enabled"
	// pipelineBatch is how many documents of a bulk go to the sidecar in one call.
	pipelineBatch = 16
	// deployTimeout bounds the wait for a remote model, which has nothing to load.
	deployTimeout = time.Minute
)

// The sidecar is two models to OpenSearch, which does not tell a model whether a text is a document or a query.
var modelRoutes = []string{"embed", "embed_query"}

// setUpOpenSearch returns the processor that calls the sidecar.
func (p *pipelineSetup) setUpOpenSearch(ctx context.Context, field mappings.Field) (object, error) {
	if err := p.trustSidecar(ctx); err != nil {
		return nil, err
	}
	for i, id := range []*string{&p.report.DocumentModel, &p.report.QueryModel} {
		var err error
		if *id, err = p.ensureModel(ctx, modelRoutes[i], field); err != nil {
			return nil, err
		}
	}
	p.tryModel(ctx)
	// A failed call must not cost the document: it is stored without weights, and the follower adds them.
	// That takes on_failure, since OpenSearch 2.19 does not honour ignore_failure in a bulk.
	return object{"sparse_encoding": object{
		"model_id": p.report.DocumentModel, "field_map": object{textField: weightsField},
		"batch_size": pipelineBatch, "on_failure": []object{{"remove": object{"field": textField, "ignore_missing": true}}},
	}}, nil
}

// trustSidecar adds the sidecar to the addresses that connectors may call, and keeps the others.
func (p *pipelineSetup) trustSidecar(ctx context.Context) error {
	var layers map[string]object
	if err := p.client.JSON(ctx, http.MethodGet, "/_cluster/settings?include_defaults=true&flat_settings=true", nil, &layers); err != nil {
		return fmt.Errorf("read the cluster's settings: %w", err)
	}
	if _, layer := settingIn(layers, privateIPSetting); layer == "" || !p.client.Info().AtLeast(cluster.OpenSearch, 2, 16) {
		if !p.DryRun {
			return fmt.Errorf("an ingest pipeline needs OpenSearch 2.16 or later with the ml-commons and neural-search plugins, "+
				"and this %s lacks them: the proxy and the follower need neither", p.client.Info())
		}
		p.note("these calls need OpenSearch 2.16 or later with the ml-commons and neural-search plugins")
	}
	changes := map[string]object{"persistent": {}, "transient": {}}
	trusted, layer := settingIn(layers, trustedSetting)
	patterns, _ := trusted.([]any)
	if pattern := "^" + regexp.QuoteMeta(p.routesURL()) + ".*$"; !slices.Contains(patterns, any(pattern)) {
		changes[writableLayer(layer)][trustedSetting] = append(patterns, pattern)
	}
	if enabled, layer := settingIn(layers, privateIPSetting); enabled != "true" {
		changes[writableLayer(layer)][privateIPSetting] = true
		p.note("%s is turned on, so that trusted connectors may call private addresses", privateIPSetting)
	}
	if len(changes["persistent"])+len(changes["transient"]) == 0 {
		return nil
	}
	return p.change(ctx, http.MethodPut, "/_cluster/settings", changes, nil)
}

// settingIn returns the value that is in force and the layer that it comes from.
func settingIn(layers map[string]object, name string) (value any, layer string) {
	for _, layer := range []string{"transient", "persistent", "defaults"} {
		if value, ok := layers[layer][name]; ok {
			return value, layer
		}
	}
	return nil, ""
}

// writableLayer keeps a transient value from hiding our change.
func writableLayer(layer string) string {
	if layer == "transient" {
		return layer
	}
	return "persistent"
}

// A remoteModel is one of ml-commons' models that calls the sidecar.
type remoteModel struct {
	ID        string `json:"model_id"`
	Connector string `json:"connector_id"`
	State     string `json:"model_state"`
}

func (p *pipelineSetup) modelName(route string) string {
	return "spladecar " + route + " " + p.expression
}

// findModel returns a zero model if there is none.
func (p *pipelineSetup) findModel(ctx context.Context, route string) (remoteModel, error) {
	var reply struct {
		Hits struct {
			Hits []struct {
				ID     string      `json:"_id"`
				Source remoteModel `json:"_source"`
			} `json:"hits"`
		} `json:"hits"`
	}
	search := object{"query": object{"term": object{"name.keyword": p.modelName(route)}}}
	err := unlessMissing(p.client.JSON(ctx, http.MethodPost, mlPath+"/models/_search", search, &reply))
	if refusal, ok := errors.AsType[*cluster.Error](err); ok && strings.Contains(refusal.Reason, "no handler found") {
		err = nil // without the plugin there is no model
	}
	if err != nil || len(reply.Hits.Hits) == 0 {
		return remoteModel{}, err
	}
	hit := reply.Hits.Hits[0]
	return remoteModel{ID: hit.ID, Connector: hit.Source.Connector}, nil
}

// ensureModel keeps the id of a model that an earlier run made, since applications name it in their queries.
func (p *pipelineSetup) ensureModel(ctx context.Context, route string, field mappings.Field) (string, error) {
	model, err := p.findModel(ctx, route)
	if err != nil {
		return "", fmt.Errorf("look for the model %q: %w", p.modelName(route), err)
	}
	connector := object{
		"name": p.modelName(route), "version": "1", "protocol": "http", "credential": object{"key": p.credential()},
		// Else a text that holds "${parameters.x}" fails.
		"parameters": object{"skip_validating_missing_parameters": "true"},
		"actions": []object{{
			"action_type": "predict", "method": http.MethodPost, "url": p.routeURL(route, field),
			"headers": object{"Authorization": "Bearer ${credential.key}"}, "request_body": `{"inputs":${parameters.input}}`,
		}},
	}
	if model.ID == "" {
		model, err = p.createModel(ctx, route, connector)
	} else {
		err = p.updateModel(ctx, model, connector)
	}
	if err != nil {
		return "", err
	}
	return model.ID, p.awaitDeployed(ctx, model.ID)
}

func (p *pipelineSetup) createModel(ctx context.Context, route string, connector object) (remoteModel, error) {
	model := remoteModel{ID: "<model_id of " + route + ">", Connector: "<connector_id of " + route + ">"}
	if err := p.change(ctx, http.MethodPost, mlPath+"/connectors/_create", connector, &model); err != nil {
		return model, err
	}
	register := object{"name": p.modelName(route), "function_name": "remote", "connector_id": model.Connector}
	return model, p.change(ctx, http.MethodPost, mlPath+"/models/_register?deploy=true", register, &model)
}

// updateModel undeploys the model first, since a connector that is in use cannot change.
func (p *pipelineSetup) updateModel(ctx context.Context, model remoteModel, connector object) error {
	if err := p.change(ctx, http.MethodPost, modelPath(model.ID, "_undeploy"), nil, nil); err != nil {
		return err
	}
	if err := p.change(ctx, http.MethodPut, mlPath+cluster.Path("connectors", model.Connector), connector, nil); err != nil {
		return err
	}
	return p.change(ctx, http.MethodPost, modelPath(model.ID, "_deploy"), nil, nil)
}

func modelPath(id, action string) string { return mlPath + cluster.Path("models", id, action) }

func (p *pipelineSetup) awaitDeployed(ctx context.Context, id string) error {
	if p.DryRun {
		return nil
	}
	_, err := backoff.Retry(ctx, func() (model remoteModel, err error) {
		if err = p.client.JSON(ctx, http.MethodGet, modelPath(id, ""), nil, &model); err == nil && model.State != "DEPLOYED" {
			err = fmt.Errorf("its state is %s", model.State)
		}
		return model, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(deployTimeout))
	if err != nil {
		return fmt.Errorf("deploy the model %s: %w", id, err)
	}
	return nil
}

// tryModel makes the engine call the sidecar once. The pipeline ignores failures, so nothing else would show a wrong address.
func (p *pipelineSetup) tryModel(ctx context.Context) {
	if p.DryRun {
		return
	}
	path := mlPath + cluster.Path("_predict", "sparse_encoding", p.report.DocumentModel)
	if _, err := p.client.Do(ctx, http.MethodPost, path, object{"text_docs": []string{"test"}}); err != nil {
		p.note("the engine cannot call the sidecar at %s yet, and stores documents without weights until it can: %v", p.Sidecar, err)
	}
}

func (p *pipelineSetup) removeModels(ctx context.Context) error {
	for _, route := range modelRoutes {
		model, err := p.findModel(ctx, route)
		if err != nil {
			return fmt.Errorf("look for the model %q: %w", p.modelName(route), err)
		}
		if model.ID == "" {
			continue
		}
		for _, call := range []Call{
			{Method: http.MethodPost, Path: modelPath(model.ID, "_undeploy")},
			{Method: http.MethodDelete, Path: modelPath(model.ID, "")},
			{Method: http.MethodDelete, Path: mlPath + cluster.Path("connectors", model.Connector)},
		} {
			if err := p.change(ctx, call.Method, call.Path, nil, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
