package server

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"

	"spladecar/ingest"
	"spladecar/internal/cluster"
)

// askFirstAbove is the size from which a body that we enlarged waits for the engine's 100 Continue. A refusal then
// arrives as a 413, where it could otherwise break the connection and leave the outcome unknown.
const askFirstAbove = 1 << 20

// A replyEditor returns what a client gets in place of a successful JSON reply. It may return the reply itself.
type replyEditor func(reply []byte) []byte

type editorKey struct{}

func (s *Server) newProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Transport: s.client.Transport(), BufferPool: &bufferPool{}, ModifyResponse: editReply,
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			s.writeError(w, r, fmt.Errorf("%w: %w", errConnectionLost, err))
		},
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			// The transport fills in the host. Path and query stay as the client wrote them.
			p.Out.URL.Scheme, p.Out.URL.RawPath, p.Out.URL.RawQuery = "http", escapedPath(p.In.URL), p.In.URL.RawQuery
			p.Out.Header["X-Forwarded-For"] = p.In.Header["X-Forwarded-For"]
			p.SetXForwarded()
			p.Out.Header.Del("Expect")
			if p.In.Context().Value(editorKey{}) != nil && p.In.Header.Get("Accept-Encoding") != "" {
				if p.Out.Header.Del("Accept-Encoding"); strings.Contains(p.In.Header.Get("Accept-Encoding"), "gzip") {
					p.Out.Header.Set("Accept-Encoding", "gzip")
				}
			}
		},
	}
}

// forward sends r to the cluster and the reply to w: streamed if edit is nil.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, edit replyEditor) {
	if edit != nil {
		r = r.WithContext(context.WithValue(r.Context(), editorKey{}, edit))
	}
	s.proxy.ServeHTTP(w, r)
}

func editReply(response *http.Response) error {
	edit, ok := response.Request.Context().Value(editorKey{}).(replyEditor)
	if !ok || response.StatusCode/100 != 2 || !isJSON(response.Header.Get("Content-Type"), -1) {
		return nil
	}
	raw, err := readReply(response)
	if err != nil {
		return err
	}
	plain := raw
	decoder, err := decompress(response.Header.Get("Content-Encoding"), raw)
	if decoder != nil && err == nil {
		plain, err = io.ReadAll(decoder)
	}
	if err != nil {
		return err
	}
	if edited := edit(plain); !bytes.Equal(edited, plain) {
		if raw = edited; decoder != nil {
			raw = compress(edited)
			response.Header.Set("Content-Encoding", "gzip")
		}
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(raw)), int64(len(raw))
	response.Header.Set("Content-Length", strconv.Itoa(len(raw)))
	return nil
}

func readReply(response *http.Response) ([]byte, error) {
	defer func() { _ = response.Body.Close() }()
	return cluster.ReadAll(response.Body, response.ContentLength)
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

// exchange sends r as forward would, and returns the reply in place of passing it on.
func (s *Server) exchange(r *http.Request) (reply *ingest.Reply, err error) {
	proxy := *s.proxy
	proxy.Rewrite = func(p *httputil.ProxyRequest) {
		if s.proxy.Rewrite(p); r.ContentLength > askFirstAbove {
			p.Out.Header.Set("Expect", "100-continue")
		}
	}
	proxy.ErrorHandler = func(_ http.ResponseWriter, _ *http.Request, failure error) {
		err = fmt.Errorf("%w: %w", errConnectionLost, failure)
	}
	proxy.ModifyResponse = func(response *http.Response) error {
		data, err := readReply(response)
		reply, response.Body = &ingest.Reply{Status: response.StatusCode, Header: response.Header, Body: data}, http.NoBody
		return err
	}
	proxy.ServeHTTP(discardWriter{}, r)
	return reply, err
}

type discardWriter struct{}

func (discardWriter) Header() http.Header            { return http.Header{} }
func (discardWriter) Write(data []byte) (int, error) { return len(data), nil }
func (discardWriter) WriteHeader(int)                {}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 64<<10)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put(&buffer) }
