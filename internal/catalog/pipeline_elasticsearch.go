package catalog

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"

	"spladecar/internal/cluster"
	"spladecar/mappings"
)

const licenceNeeded = "Elasticsearch's inference API needs version 8.12 or later and an Enterprise or trial licence"

// requestsPerMinute lifts Elasticsearch's limit of 3,000 calls, one for each document: the sidecar has its own queue.
const requestsPerMinute = 1_000_000

// endpointID must be lower-case letters, digits, hyphens and underscores, which an index expression need not be.
func (p *pipelineSetup) endpointID() string {
	digest := sha256.Sum256([]byte(p.expression))
	return fmt.Sprintf("spladecar-%x", digest[:6])
}

func (p *pipelineSetup) endpointPath() string {
	return cluster.Path("_inference", "sparse_embedding", p.endpointID())
}

// setUpElasticsearch returns the processor that calls the sidecar.
func (p *pipelineSetup) setUpElasticsearch(ctx context.Context, field mappings.Field) (object, error) {
	if p.DryRun {
		p.note("%s", licenceNeeded)
	} else if err := p.checkLicence(ctx); err != nil {
		return nil, err
	}
	// An endpoint's URL cannot be updated.
	if err := p.removeEndpoint(ctx); err != nil {
		return nil, err
	}
	// This service posts {"inputs": [...]} and reads a map for each, as the embed route has it.
	endpoint := object{"service": "hugging_face_elser", "service_settings": object{
		"url": p.routeURL("embed", field), "api_key": p.credential(), "rate_limit": object{"requests_per_minute": requestsPerMinute},
	}}
	if err := p.change(ctx, http.MethodPut, p.endpointPath(), endpoint, nil); err != nil {
		return nil, err
	}
	p.report.DocumentModel = p.endpointID()
	// The processor writes a model_id beside its output, so the output goes inside a temporary object.
	return object{"inference": object{
		"model_id":     p.endpointID(),
		"input_output": []object{{"input_field": textField, "output_field": weightsField + "." + inferenceOutput}},
		"if":           "ctx." + textField + " != null", "ignore_failure": true,
	}}, nil
}

func (p *pipelineSetup) checkLicence(ctx context.Context) error {
	var reply struct {
		License struct {
			Type string `json:"type"`
		} `json:"license"`
	}
	if err := p.client.JSON(ctx, http.MethodGet, "/_license", nil, &reply); err != nil {
		return fmt.Errorf("read the cluster's licence: %w", err)
	}
	licence := reply.License.Type
	if !p.client.Info().AtLeast(cluster.Elasticsearch, 8, 12) || licence != "enterprise" && licence != "trial" {
		return fmt.Errorf("%s, and this is %s with a %s licence: the proxy and the follower work with any", licenceNeeded, p.client.Info(), licence)
	}
	return nil
}

// removeEndpoint does nothing where there is no endpoint, or no inference API.
func (p *pipelineSetup) removeEndpoint(ctx context.Context) error {
	if _, err := p.client.Do(ctx, http.MethodGet, p.endpointPath(), nil); err != nil {
		if status := cluster.StatusOf(err); status == http.StatusNotFound || status == http.StatusBadRequest || status == http.StatusMethodNotAllowed {
			return nil
		}
		return fmt.Errorf("look for the inference endpoint: %w", err)
	}
	return p.change(ctx, http.MethodDelete, p.endpointPath()+"?force=true", nil, nil)
}
