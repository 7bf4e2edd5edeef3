package server

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"

	"spladecar/ingest"
)

// hopByHop lists the headers that belong to one connection (RFC 9110, section 7.6.1).
var hopByHop = []string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

// newProxy returns what streams the requests that we have no need to read.
func (s *Server) newProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite: aim, Transport: s.client.Transport(), BufferPool: &copyBuffers{},
		ErrorLog:     slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) { s.writeError(w, r, connectionLost(err)) },
	}
}

// aim makes a request one for the cluster. The transport fills in the host; path and query stay as the client wrote them.
func aim(p *httputil.ProxyRequest) {
	p.Out.URL.Scheme, p.Out.URL.RawPath, p.Out.URL.RawQuery = "http", escapedPath(p.In.URL), p.In.URL.RawQuery
	p.Out.Header["X-Forwarded-For"] = p.In.Header["X-Forwarded-For"]
	p.SetXForwarded()
	p.Out.Header.Del("Expect")
}

func connectionLost(err error) error { return fmt.Errorf("%w: %w", errConnectionLost, err) }

// outbound returns the request to send for r, with a reply that we can read.
func outbound(r *http.Request) *http.Request {
	out, target := *r, *r.URL
	out.URL, out.Header, out.RequestURI, out.Close, out.Trailer = &target, endToEnd(maps.Clone(r.Header)), "", false, nil
	aim(&httputil.ProxyRequest{In: r, Out: &out})
	if out.ContentLength == 0 {
		out.Body = nil
	}
	if accepted := out.Header.Get("Accept-Encoding"); strings.Contains(accepted, "gzip") {
		out.Header.Set("Accept-Encoding", "gzip")
	} else {
		out.Header.Del("Accept-Encoding")
	}
	return &out
}

func endToEnd(header http.Header) http.Header {
	for name := range strings.SplitSeq(header.Get("Connection"), ",") {
		header.Del(strings.TrimSpace(name))
	}
	for _, name := range hopByHop {
		delete(header, name)
	}
	return header
}

// exchange sends an outbound request and reads the whole reply into buffer.
func (s *Server) exchange(out *http.Request, buffer *bytes.Buffer) (*ingest.Reply, error) {
	response, err := s.client.Transport().RoundTrip(out)
	if err != nil {
		return nil, connectionLost(err)
	}
	defer func() { _ = response.Body.Close() }()
	buffer.Grow(int(max(0, response.ContentLength)) + bytes.MinRead)
	if _, err := buffer.ReadFrom(response.Body); err != nil {
		return nil, connectionLost(err)
	}
	return &ingest.Reply{Status: response.StatusCode, Header: endToEnd(response.Header), Body: buffer.Bytes()}, nil
}

// forward sends r to the cluster, and answers with what edit makes of a successful JSON reply.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, edit func(reply []byte) []byte) error {
	buffer := replyBuffers.Get().(*bytes.Buffer)
	defer func() {
		if buffer.Reset(); buffer.Cap() <= 1<<20 {
			replyBuffers.Put(buffer)
		}
	}()
	reply, err := s.exchange(outbound(r), buffer)
	if err != nil {
		return err
	}
	if reply.Status/100 == 2 && isJSON(reply.Header.Get("Content-Type"), -1) {
		if err := editReply(reply, edit); err != nil {
			return connectionLost(err)
		}
	}
	writeReply(w, reply)
	return nil
}

var replyBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// editReply leaves a reply that edit does not change in the very bytes that the engine sent.
func editReply(reply *ingest.Reply, edit func([]byte) []byte) error {
	plain := reply.Body
	decoder, err := decompress(reply.Header.Get("Content-Encoding"), plain)
	if decoder != nil && err == nil {
		plain, err = io.ReadAll(decoder)
	}
	if err != nil {
		return err
	}
	if edited := edit(plain); !bytes.Equal(edited, plain) {
		if reply.Body = edited; decoder != nil {
			reply.Body = compress(edited)
			reply.Header.Set("Content-Encoding", "gzip")
		}
	}
	return nil
}

func writeReply(w http.ResponseWriter, reply *ingest.Reply) {
	header := w.Header()
	for name, values := range reply.Header {
		header[name] = append(values, header[name]...)
	}
	writeBody(w, reply.Status, reply.Body)
}

var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return compressor
}}

func compress(data []byte) []byte {
	var out bytes.Buffer
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&out)
	_, _ = compressor.Write(data) // a Buffer takes all
	_ = compressor.Close()
	return out.Bytes()
}

type copyBuffers struct{ pool sync.Pool }

func (p *copyBuffers) Get() []byte {
	if buffer, ok := p.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 64<<10)
}

func (p *copyBuffers) Put(buffer []byte) { p.pool.Put(&buffer) }
