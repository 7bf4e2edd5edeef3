package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// Config says where a cluster is and who we are to it.
type Config struct {
	// URL is one address or several, separated by commas. Later ones are tried when an earlier one is down.
	URL string
	// CloudID names an Elastic Cloud deployment and takes the place of URL.
	CloudID string

	Username, Password, APIKey string
	// CACert, ClientCert and ClientKey are paths of PEM files.
	CACert, ClientCert, ClientKey string
	// AWSRegion turns on SigV4 for our own calls, with the AWS SDK's usual credentials. AWSService defaults to "es".
	AWSRegion, AWSService string
	// Passthrough sends PassthroughHeader with our own calls.
	Passthrough bool
}

// addresses parses the cluster's URLs and moves any credentials in them into the config.
func (c *Config) addresses() ([]*url.URL, error) {
	if c.CloudID != "" {
		address, err := cloudAddress(c.CloudID)
		return []*url.URL{address}, err
	}
	var addresses []*url.URL
	for text := range strings.SplitSeq(c.URL, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = "http://" + text
		}
		address, err := url.Parse(strings.TrimRight(text, "/"))
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			// The text is not repeated, as it may hold a password.
			return nil, fmt.Errorf("cluster address %d is not of the form http[s]://host:port", len(addresses)+1)
		}
		if address.User != nil && c.Username == "" {
			c.Username = address.User.Username()
			c.Password, _ = address.User.Password()
		}
		address.User = nil
		addresses = append(addresses, address)
	}
	return addresses, nil
}

// cloudAddress decodes "name:base64(host[:port]$elasticsearch-id$kibana-id)".
func cloudAddress(id string) (*url.URL, error) {
	decoded, err := base64.StdEncoding.DecodeString(id[strings.LastIndex(id, ":")+1:])
	parts := strings.Split(string(decoded), "$")
	if err != nil || len(parts) < 2 {
		return nil, errors.New("the Cloud ID is not of the form name:base64: copy it from the deployment's page")
	}
	host := parts[0]
	deployment, port, ownPort := strings.Cut(parts[1], ":")
	if ownPort {
		host, _, _ = strings.Cut(host, ":")
		host += ":" + port
	}
	return &url.URL{Scheme: "https", Host: deployment + "." + host}, nil
}

// authorization returns the value of our own Authorization header, or "".
func (c *Config) authorization() string {
	switch {
	case strings.Contains(c.APIKey, ":"): // id:key, as the API that creates keys returns it
		return "ApiKey " + base64.StdEncoding.EncodeToString([]byte(c.APIKey))
	case c.APIKey != "":
		return "ApiKey " + c.APIKey
	case c.Username != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Password))
	}
	return ""
}

// tlsConfigs returns the TLS settings for our own calls and for callers'. A client certificate is a credential,
// so callers' requests never carry ours.
func (c *Config) tlsConfigs() (own, callers *tls.Config, err error) {
	callers = &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CACert != "" {
		pem, err := os.ReadFile(c.CACert)
		if err != nil {
			return nil, nil, fmt.Errorf("read CA certificate: %w", err)
		}
		if callers.RootCAs = x509.NewCertPool(); !callers.RootCAs.AppendCertsFromPEM(pem) {
			return nil, nil, fmt.Errorf("read CA certificate: %s holds no PEM certificate", c.CACert)
		}
	}
	own = callers.Clone()
	if c.ClientCert != "" || c.ClientKey != "" {
		pair, err := tls.LoadX509KeyPair(c.ClientCert, c.ClientKey)
		if err != nil {
			return nil, nil, fmt.Errorf("read client certificate and key: %w", err)
		}
		own.Certificates = []tls.Certificate{pair}
	}
	return own, callers, nil
}
