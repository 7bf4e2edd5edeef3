package parity

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/schema"
	"spladecar/internal/query"
	"spladecar/mappings"
)

const (
	// sidecarBatch keeps one call short, so that a sidecar in service goes on answering others.
	sidecarBatch   = 16
	sidecarTimeout = 5 * time.Minute
)

// A Sidecar is an Encoder that calls a running spladecar serve.
type Sidecar struct {
	base   *url.URL
	header http.Header
	client *http.Client
}

// NewSidecar returns a client of the sidecar at address. Like any client of it, this one shows its own credentials
// for the cluster, which are in header. The token guards the sidecar's own routes and may be empty.
func NewSidecar(address, token string, header http.Header) (*Sidecar, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("--sidecar wants a URL such as http://127.0.0.1:9280")
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // the secrets go nowhere else
	s := &Sidecar{base: base, header: http.Header{"Content-Type": {"application/json"}}, client: &http.Client{Timeout: sidecarTimeout, CheckRedirect: stay}}
	for name, value := range map[string]string{"Authorization": header.Get("Authorization"), "X-Spladecar-Token": token} {
		if value != "" {
			s.header.Set(name, value)
		}
	}
	return s, nil
}

// Documents implements Encoder.
func (s *Sidecar) Documents(ctx context.Context, index *schema.Index, texts []string) ([]expand.Vector, string, error) {
	parameters := url.Values{}
	if index != nil {
		parameters.Set("index", index.Name)
	}
	return s.embed(ctx, "embed", parameters, texts)
}

// Queries implements Encoder.
func (s *Sidecar) Queries(ctx context.Context, texts []string) ([]expand.Vector, error) {
	vectors, _, err := s.embed(ctx, "embed_query", nil, texts)
	return vectors, err
}

// Search implements Encoder.
func (s *Sidecar) Search(ctx context.Context, index, text string, mode query.Mode) (jsontext.Value, error) {
	var plan struct {
		Query jsontext.Value `json:"query"`
	}
	err := s.post(ctx, "query", nil, object{"index": index, "text": text, "mode": mode, "exact": true}, &plan)
	return plan.Query, err
}

func (s *Sidecar) embed(ctx context.Context, route string, parameters url.Values, texts []string) (vectors []expand.Vector, recipe string, err error) {
	for batch := range slices.Chunk(texts, sidecarBatch) {
		var maps []jsontext.Value
		if err := s.post(ctx, route, parameters, object{"inputs": batch}, &maps); err != nil {
			return nil, "", err
		}
		if len(maps) != len(batch) {
			return nil, "", fmt.Errorf("the sidecar returned %d vectors for %d texts", len(maps), len(batch))
		}
		for _, value := range maps {
			m, err := mappings.ReadMap(value)
			if err != nil {
				return nil, "", fmt.Errorf("read the sidecar's vector: %w", err)
			}
			if vectors = append(vectors, m.Terms); len(m.Recipes) > 0 {
				recipe = m.Recipes[0]
			}
		}
	}
	return vectors, recipe, nil
}

func (s *Sidecar) post(ctx context.Context, route string, parameters url.Values, body, out any) error {
	data, err := json.Marshal(body, jsonedit.Lenient)
	if err != nil {
		return err
	}
	target := s.base.JoinPath("_spladecar", route)
	target.RawQuery = parameters.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header = s.header.Clone()
	response, err := s.client.Do(request)
	if err != nil {
		return fmt.Errorf("cannot reach the sidecar: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = cluster.ParseError(response.StatusCode, response.Header, reply)
	}
	if err == nil {
		err = json.Unmarshal(reply, out, jsonedit.Lenient)
	}
	if err != nil {
		return fmt.Errorf("the sidecar at %s: %w", target.Redacted(), err)
	}
	return nil
}
