package follow

import (
	"errors"
	"fmt"

	"spladecar/internal/cluster"
)

// A blockedError says why an index cannot be worked on until someone changes something.
type blockedError struct{ reason string }

func (e *blockedError) Error() string { return e.reason }

func blocked(format string, args ...any) error { return &blockedError{fmt.Sprintf(format, args...)} }

// These end a batch whose work is simply taken up again.
var (
	errTaken   = errors.New("another process has taken these documents")
	errPaused  = errors.New("an update or delete by query is running")
	errChanged = errors.New("the index or its spec has changed")
)

// lasting reports whether trying again soon would meet the same error.
func lasting(err error) bool {
	_, isBlocked := errors.AsType[*blockedError](err)
	return isBlocked || cluster.Denied(err) || errorType(err) == "cluster_block_exception" && cluster.StatusOf(err) < 500
}

// unavailable reports whether the index has just been deleted or closed.
func unavailable(err error) bool {
	return errorType(err) == "index_not_found_exception" || errorType(err) == "index_closed_exception"
}

func errorType(err error) string {
	if refusal, ok := errors.AsType[*cluster.Error](err); ok {
		return refusal.Type
	}
	return ""
}
