package server

import (
	"net/http"
	"time"
)

// statusRecorder notes a reply's status, and gives a client that stops reading stallTime for each write.
type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *statusRecorder) Write(data []byte) (int, error) {
	if r.status == 0 {
		r.status = http.StatusOK
	}
	// A slow link needs longer for a large reply: 64 kB a second is allowed for.
	patience := stallTime + time.Duration(len(data)>>16)*time.Second
	_ = http.NewResponseController(r.ResponseWriter).SetWriteDeadline(time.Now().Add(patience)) // not every ResponseWriter has one
	return r.ResponseWriter.Write(data)
}

func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
