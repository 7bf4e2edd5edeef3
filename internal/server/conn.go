package server

import (
	"context"
	"net"
	"net/http"
	"time"
)

// net/http sends a reply's first 4 kB and its rest in two writes, and each wakes the client. A joiningConn makes one
// write of them.
type joiningConn struct {
	*net.TCPConn
	joining bool
	held    []byte
}

type joiningListener struct{ net.Listener }

func (l joiningListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if plain, ok := conn.(*net.TCPConn); ok {
		return &joiningConn{TCPConn: plain}, nil
	}
	return conn, err
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// join calls write, and holds back the first thing that it writes to go with the second.
func (c *joiningConn) join(write func() (int, error)) (int, error) {
	c.joining = true
	n, err := write()
	if c.joining = false; len(c.held) > 0 && err == nil {
		_, err = c.Write(nil)
	}
	return n, err
}

func (c *joiningConn) Write(data []byte) (int, error) {
	switch {
	case c.joining && len(c.held) == 0 && len(data) <= 4<<10:
		c.held = append(c.held, data...)
		return len(data), nil
	case len(c.held) == 0:
		return c.TCPConn.Write(data)
	}
	both, held := net.Buffers{c.held, data}, len(c.held)
	c.held = c.held[:0]
	n, err := both.WriteTo(c.TCPConn)
	return max(0, int(n)-held), err
}

// statusRecorder notes a reply's status, and gives a client that stops reading stallTime for each write.
type statusRecorder struct {
	http.ResponseWriter
	status int
	conn   *joiningConn // nil under TLS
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
	if r.conn != nil {
		return r.conn.join(func() (int, error) { return r.ResponseWriter.Write(data) })
	}
	return r.ResponseWriter.Write(data)
}

func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }
