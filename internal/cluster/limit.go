package cluster

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// ErrLongReply is returned for a reply that is longer than its call's limit.
var ErrLongReply = errors.New("the reply is longer than the limit")

type replyLimitKey struct{}

// LimitReply makes the calls under ctx stop reading after that many bytes. The limit travels with the context
// because opensearch-go reads a whole reply before it returns.
func LimitReply(ctx context.Context, bytes int64) context.Context {
	return context.WithValue(ctx, replyLimitKey{}, bytes)
}

// limitBody refuses a reply that announces too great a length, and cuts any other one byte past the limit.
func limitBody(ctx context.Context, response *http.Response) (*http.Response, error) {
	limit, limited := ctx.Value(replyLimitKey{}).(int64)
	if !limited {
		return response, nil
	}
	if response.ContentLength > limit {
		_ = response.Body.Close()
		return nil, ErrLongReply
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.LimitReader(response.Body, limit+1), response.Body}
	return response, nil
}

// wasCut reports whether limitBody has cut this reply.
func wasCut(ctx context.Context, reply []byte) bool {
	limit, limited := ctx.Value(replyLimitKey{}).(int64)
	return limited && int64(len(reply)) > limit
}
