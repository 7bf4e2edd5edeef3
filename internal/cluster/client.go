// Package cluster is one small client for Elasticsearch and OpenSearch, over each engine's own Go client.
package cluster

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// callTimeout ends a call whose context has no deadline, so that a hung node cannot stall a loop for ever.
const callTimeout = 5 * time.Minute

// A performer is the engines' clients' lowest layer.
type performer interface {
	Perform(*http.Request) (*http.Response, error)
}

// A Client calls one cluster under one identity. It never retries: its callers know what is safe to repeat.
type Client struct {
	info      Info
	address   string
	performer performer
	header    http.Header
	// anonymous and transport carry none of our credentials.
	anonymous      performer
	transport      http.RoundTripper
	hasCredentials bool
	forCaller      bool
}

// Info returns what the server is.
func (c *Client) Info() Info { return c.info }

// Address returns the cluster's URLs, without credentials.
func (c *Client) Address() string { return c.address }

// Transport returns a transport to the cluster that adds no credentials. It fills in each request's host.
func (c *Client) Transport() http.RoundTripper { return c.transport }

// HasCredentials reports whether the client's requests say who they are from.
func (c *Client) HasCredentials() bool { return c.hasCredentials }

// notIdentity lists the request headers that describe a message or a connection. Any other may be a credential:
// clusters behind a gateway or with JWT pick their own header names.
var notIdentity = []string{
	"Accept", "Accept-Encoding", "Connection", "Content-Encoding", "Content-Length", "Content-Type", "Expect",
	"Keep-Alive", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
	"User-Agent", "X-Elastic-Client-Meta", "X-Opaque-Id", "X-Request-Id", "Traceparent", "Tracestate",
}

// As returns a client that acts as the caller who sent header, with none of our own credentials.
func (c *Client) As(header http.Header) *Client {
	caller := *c
	caller.performer, caller.header, caller.forCaller = c.anonymous, header.Clone(), true
	for _, name := range notIdentity {
		delete(caller.header, name)
	}
	caller.hasCredentials = header.Get("Authorization") != ""
	return &caller
}

// Header returns the headers that identify the client. They must not be changed or logged.
func (c *Client) Header() http.Header { return c.header }

// Do makes one call and returns the reply's body. A status other than 2xx gives an *Error.
// path starts with a slash and is already escaped. A body of bytes or a string is sent as it is, any other as JSON.
func (c *Client) Do(ctx context.Context, method, path string, body any) ([]byte, error) {
	_, reply, err := c.call(ctx, method, path, body)
	return reply, err
}

// JSON is Do with the reply decoded into out, unless that is nil. Names are matched by case.
func (c *Client) JSON(ctx context.Context, method, path string, body, out any) error {
	reply, err := c.Do(ctx, method, path, body)
	if err != nil || out == nil {
		return err
	}
	// Comments in a document's _source come back as they were sent.
	if err := json.Unmarshal(jsonedit.Plain(reply), out, jsonedit.Lenient); err != nil {
		return fmt.Errorf("read the reply to %s %s: %w", method, path, err)
	}
	return nil
}

// Count returns how many searchable documents behind an expression match a query. A nil query matches all.
func (c *Client) Count(ctx context.Context, expression string, query jsontext.Value) (int64, error) {
	var reply struct {
		Count int64 `json:"count"`
	}
	body := struct {
		Query jsontext.Value `json:"query,omitzero"`
	}{query}
	err := c.JSON(ctx, http.MethodPost, Path(expression, "_count"), body, &reply)
	return reply.Count, err
}

func (c *Client) call(ctx context.Context, method, path string, body any) (http.Header, []byte, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	request, err := c.newRequest(ctx, method, path, body)
	if err != nil {
		return nil, nil, err
	}
	response, err := c.performer.Perform(request)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot reach the cluster at %s: %w", c.address, err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := readAll(response.Body, response.ContentLength)
	// opensearch-go hides a failed read, which then shows only as a short body.
	if err == nil && method != http.MethodHead && int64(len(reply)) < response.ContentLength {
		err = io.ErrUnexpectedEOF
	} else if wasCut(ctx, reply) {
		err = ErrLongReply
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read a reply from the cluster at %s: %w", c.address, err)
	}
	if response.StatusCode/100 != 2 {
		refusal := ParseError(response.StatusCode, response.Header, reply)
		refusal.Own = !c.forCaller
		return response.Header, nil, refusal
	}
	return response.Header, reply, nil
}

func (c *Client) newRequest(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var data []byte
	var err error
	switch body := body.(type) {
	case nil:
	case []byte:
		data = body
	case jsontext.Value:
		data = body
	case string:
		data = []byte(body)
	default:
		if data, err = json.Marshal(body, json.Deterministic(true), jsonedit.Lenient); err != nil {
			return nil, fmt.Errorf("encode the request to %s: %w", path, err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if c.header != nil {
		request.Header = c.header.Clone()
	}
	if len(data) > 0 {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

// readAll reads a body of the announced length, or of any length if that is negative, with few copies.
func readAll(body io.Reader, length int64) ([]byte, error) {
	if length < 0 {
		return io.ReadAll(body)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, min(length, 128<<20)+bytes.MinRead))
	_, err := buffer.ReadFrom(body)
	return buffer.Bytes(), err
}

// Path joins segments, such as an index expression and a document id, into an escaped path. Empty ones are left out.
func Path(segments ...string) string {
	var path strings.Builder
	for _, segment := range segments {
		if segment != "" {
			// Some engine versions read a plus in a path as a space.
			path.WriteString("/" + strings.ReplaceAll(url.PathEscape(segment), "+", "%2B"))
		}
	}
	return path.String()
}
