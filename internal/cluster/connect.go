package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/elastic/go-elasticsearch/v8"
	"github.com/go-json-experiment/json"
	"github.com/opensearch-project/opensearch-go/v2"
	"github.com/opensearch-project/opensearch-go/v2/signer/awsv2"
)

// The values of Info.Distribution.
const (
	Elasticsearch = "elasticsearch"
	OpenSearch    = "opensearch"
)

// ProductHeader is how Elasticsearch 7.14 and later identify themselves. Their clients insist on it.
const ProductHeader = "X-Elastic-Product"

// PassthroughHeader asks a spladecar proxy to leave a request and its reply alone. The commands send it, so that they
// see what is really stored also when their URL is a sidecar's.
const PassthroughHeader = "X-Spladecar-Passthrough"

// Info says what a server is. The version is empty and 0.0 if our credentials may not ask for it.
type Info struct {
	Distribution, Version string
	Major, Minor          int
}

func (i Info) String() string {
	return strings.TrimSpace(map[string]string{Elasticsearch: "Elasticsearch", OpenSearch: "OpenSearch"}[i.Distribution] + " " + i.Version)
}

// AtLeast reports whether the server is that distribution, in that version or a later one.
func (i Info) AtLeast(distribution string, major, minor int) bool {
	return i.Distribution == distribution && cmp.Or(i.Major-major, i.Minor-minor) >= 0
}

// Connect asks the server what it is and returns a client on that engine's own library.
func Connect(ctx context.Context, config Config) (*Client, error) {
	addresses, err := config.addresses()
	if err != nil {
		return nil, err
	}
	ownTLS, callersTLS, err := config.tlsConfigs()
	if err != nil {
		return nil, err
	}
	own := newFailover(addresses, ownTLS)
	c := &Client{address: joinURLs(addresses), header: http.Header{}, transport: newFailover(addresses, callersTLS)}
	if authorization := config.authorization(); authorization != "" {
		c.header.Set("Authorization", authorization)
	}
	c.hasCredentials = len(c.header) > 0 || config.ClientCert != "" || config.AWSRegion != ""
	if config.Passthrough {
		c.header.Set(PassthroughHeader, "1")
	}

	// OpenSearch's client talks to any server, so it asks the first question.
	origin := []string{addresses[0].Scheme + "://" + addresses[0].Host}
	if c.performer, err = openSearchClient(ctx, origin, own, config); err != nil {
		return nil, err
	}
	isElastic, err := c.identify(ctx)
	if err != nil {
		return nil, c.advise(err)
	}
	if !isElastic || config.AWSRegion != "" {
		c.anonymous, err = openSearchClient(ctx, origin, c.transport, Config{})
		return c, err
	}
	if c.performer, err = elasticClient(origin, own); err != nil {
		return nil, err
	}
	c.anonymous, err = elasticClient(origin, c.transport)
	return c, err
}

func elasticClient(origin []string, transport http.RoundTripper) (performer, error) {
	return elasticsearch.NewBaseClient(elasticsearch.Config{Addresses: origin, Transport: transport, DisableRetry: true})
}

func openSearchClient(ctx context.Context, origin []string, transport http.RoundTripper, config Config) (performer, error) {
	options := opensearch.Config{Addresses: origin, Transport: transport, DisableRetry: true}
	if config.AWSRegion != "" {
		aws, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(config.AWSRegion))
		if err == nil {
			options.Signer, err = awsv2.NewSignerWithService(aws, cmp.Or(config.AWSService, "es"))
		}
		if err != nil {
			return nil, fmt.Errorf("set up AWS signing: %w", err)
		}
	}
	return opensearch.NewClient(options)
}

// identify fills in c.info, and reports whether Elastic's client would accept the server.
func (c *Client) identify(ctx context.Context) (isElastic bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	var reply struct {
		Version struct {
			Number       string `json:"number"`
			Distribution string `json:"distribution"`
		} `json:"version"`
		Tagline string `json:"tagline"`
		Nodes   map[string]struct {
			Version string `json:"version"`
		} `json:"nodes"`
	}
	header, body, err := c.call(ctx, http.MethodGet, "/", nil)
	if StatusOf(err) == http.StatusMethodNotAllowed { // builds without the root route
		header, body, err = c.call(ctx, http.MethodGet, "/_nodes/_local?filter_path=nodes.*.version", nil)
	}
	isElastic = header.Get(ProductHeader) != ""
	c.info.Distribution = OpenSearch
	if isElastic {
		c.info.Distribution = Elasticsearch
	}
	if StatusOf(err) == http.StatusForbidden { // a narrow role: all else works without the version
		return isElastic, nil
	}
	if err != nil {
		return false, err
	}
	_ = json.Unmarshal(body, &reply) // any other server shows below, as a missing version
	c.info.Version = reply.Version.Number
	for _, node := range reply.Nodes {
		c.info.Version = node.Version
	}
	if _, err := fmt.Sscanf(c.info.Version, "%d.%d", &c.info.Major, &c.info.Minor); err != nil {
		return false, fmt.Errorf("the server at %s is neither Elasticsearch nor OpenSearch", c.address)
	}
	if reply.Version.Distribution != OpenSearch && !strings.Contains(reply.Tagline, "OpenSearch") {
		c.info.Distribution = Elasticsearch
	}
	return isElastic, nil
}

// advise adds the way out to an error from the first call.
func (c *Client) advise(err error) error {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch status := StatusOf(err); {
	case status == http.StatusUnauthorized:
		return fmt.Errorf("the cluster at %s refused our credentials: set SPLADECAR_USERNAME and SPLADECAR_PASSWORD, or SPLADECAR_API_KEY: %w", c.address, err)
	case status != 0:
		return fmt.Errorf("the server at %s did not answer as a cluster does: %w", c.address, err)
	case unverified:
		return fmt.Errorf("%w; for a private CA set SPLADECAR_CA_CERT", err)
	case NeverSent(err):
		return fmt.Errorf("%w; check SPLADECAR_URL", err)
	case strings.HasPrefix(c.address, "http://") && strings.Contains(err.Error(), "EOF"):
		return fmt.Errorf("%w; a cluster with TLS needs an https:// address", err)
	}
	return err
}

func joinURLs(addresses []*url.URL) string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	return strings.Join(texts, ",")
}
