package cluster

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

const (
	// inlineBody is the most that a socket takes without waiting for the other end to read.
	inlineBody = 32 << 10
	maxIdle    = 256
)

// inline sends small requests to one address on the caller's goroutine. http.Transport passes each through two more
// goroutines, and waking their threads is most of what a proxy adds to a search.
type inline struct {
	address *url.URL
	tls     *tls.Config

	mu   sync.Mutex
	idle []*connection // the longest idle first
}

// takes reports whether a request is small, in memory and needs no exchange beyond one reply.
func (in *inline) takes(r *http.Request) bool {
	held := r.Body == nil || r.Body == http.NoBody || r.GetBody != nil && r.ContentLength > 0 && r.ContentLength <= inlineBody
	return canPeek && held && r.Header.Get("Upgrade") == "" && r.Header.Get("Expect") == ""
}

type connection struct {
	net.Conn
	socket    net.Conn // beneath any TLS
	reader    *bufio.Reader
	writer    *bufio.Writer
	idleSince time.Time
}

func (in *inline) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	c, err := in.connection(ctx)
	if err != nil {
		return nil, err
	}
	body := &inlineReply{pool: in, connection: c, ctx: ctx, stop: context.AfterFunc(ctx, func() { _ = c.socket.Close() })}
	var response *http.Response
	if err = request.Write(c.writer); err == nil {
		err = c.writer.Flush()
	}
	for err == nil && (response == nil || response.StatusCode < http.StatusOK) {
		response, err = http.ReadResponse(c.reader, request)
	}
	if err != nil {
		body.finish(false)
		return nil, cmp.Or(ctx.Err(), err)
	}
	body.Reader, body.keep = response.Body, !response.Close && !request.Close
	if response.Body == http.NoBody {
		body.finish(true)
	} else {
		response.Body = body
	}
	return response, nil
}

// connection returns a kept one that the other end has not closed, or else a new one.
func (in *inline) connection(ctx context.Context) (*connection, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for c := in.take(); c != nil; c = in.take() {
		if time.Since(c.idleSince) < idleTime && c.reader.Buffered() == 0 && isQuiet(c.socket) {
			return c, nil
		}
		_ = c.socket.Close()
	}
	port := cmp.Or(in.address.Port(), in.address.Scheme)
	socket, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(in.address.Hostname(), port))
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: socket, socket: socket}
	if in.address.Scheme == "https" {
		config := in.tls.Clone()
		config.ServerName = in.address.Hostname()
		secure := tls.Client(socket, config)
		ctx, cancel := context.WithTimeout(ctx, handshakeTime)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, err
		}
		c.Conn = secure
	}
	c.reader, c.writer = bufio.NewReaderSize(c.Conn, bufferSize), bufio.NewWriterSize(c.Conn, bufferSize)
	return c, nil
}

func (in *inline) take() (c *connection) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if last := len(in.idle) - 1; last >= 0 {
		c, in.idle = in.idle[last], in.idle[:last]
	}
	return c
}

func (in *inline) put(c *connection) {
	c.idleSince = time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.idle) > 0 && (len(in.idle) == maxIdle || c.idleSince.Sub(in.idle[0].idleSince) > idleTime) {
		_ = in.idle[0].socket.Close()
		in.idle = in.idle[1:]
	}
	in.idle = append(in.idle, c)
}

// An inlineReply is a reply's body. Its connection is used again only if it was read to its end.
type inlineReply struct {
	io.Reader
	pool       *inline
	connection *connection
	ctx        context.Context
	stop       func() bool
	keep       bool
	finished   sync.Once
}

func (r *inlineReply) Read(data []byte) (int, error) {
	n, err := r.Reader.Read(data)
	if err == io.EOF {
		r.finish(true)
	} else if err != nil {
		err = cmp.Or(r.ctx.Err(), err)
	}
	return n, err
}

func (r *inlineReply) Close() error {
	r.finish(false)
	return nil
}

func (r *inlineReply) finish(whole bool) {
	r.finished.Do(func() {
		if r.stop() && whole && r.keep {
			r.pool.put(r.connection)
		} else {
			_ = r.connection.socket.Close()
		}
	})
}
