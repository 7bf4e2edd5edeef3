package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// An Error is a refusal with an HTTP status: the engine's, or ours in the engine's shape.
type Error struct {
	Status       int
	Type, Reason string
	// Header and Body are the engine's own answer. Both are nil for a refusal of ours.
	Header http.Header
	Body   []byte
	// Own is true if the engine refused a call made with the sidecar's credentials. Such an answer is not for callers.
	Own bool
}

func (e *Error) Error() string {
	if e.Type == "" {
		return fmt.Sprintf("%s (HTTP %d)", e.Reason, e.Status)
	}
	return fmt.Sprintf("%s (%s, HTTP %d)", e.Reason, e.Type, e.Status)
}

// Refuse makes a refusal of our own. errorType is one of the engine's, such as "illegal_argument_exception".
func Refuse(status int, errorType, format string, args ...any) *Error {
	return &Error{Status: status, Type: errorType, Reason: fmt.Sprintf(format, args...)}
}

// StatusOf returns the HTTP status in err, or 0 if it has none.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return 0
}

// Denied reports whether err is a refusal of the credentials or of their rights.
func Denied(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden && refusal.Type != "cluster_block_exception")
}

// A Cause is the "error" object of a reply or of one bulk item.
type Cause struct {
	Type      string  `json:"type"`
	Reason    string  `json:"reason"`
	CausedBy  *Cause  `json:"caused_by,omitzero"`
	RootCause []Cause `json:"root_cause,omitempty"`
}

// Message joins the reason with the deepest reason behind it, on one line.
func (c Cause) Message() string {
	deepest := c
	if c.CausedBy == nil && len(c.RootCause) > 0 {
		deepest = c.RootCause[0]
	}
	for deepest.CausedBy != nil {
		deepest = *deepest.CausedBy
	}
	message := c.Reason
	if !strings.Contains(message, deepest.Reason) {
		message = strings.TrimPrefix(message+": "+deepest.Reason, ": ")
	}
	return strings.Join(strings.Fields(message), " ")
}

// ParseError reads a reply that is not a success.
func ParseError(status int, header http.Header, body []byte) *Error {
	var reply struct {
		Error jsontext.Value `json:"error"`
	}
	var cause Cause
	if json.Unmarshal(body, &reply, jsonedit.Lenient) != nil {
		cause.Reason = string(body[:min(len(body), 200)])
	} else if json.Unmarshal(reply.Error, &cause, jsonedit.Lenient) != nil {
		cause.Reason = jsonedit.String(reply.Error)
	}
	return &Error{Status: status, Type: cause.Type, Reason: cmp.Or(cause.Message(), http.StatusText(status)), Header: header, Body: body}
}
