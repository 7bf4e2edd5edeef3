package server

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"spladecar/internal/cluster"
)

const (
	// smallBody is the size up to which a body is not counted as in flight, so that bulks cannot shut out searches.
	smallBody = 256 << 10
	// stallTime is how long a client may send or take nothing while we hold memory for it.
	stallTime = 60 * time.Second
)

// A body is a request's body, held in memory and counted against the limit on bytes in flight.
type body struct {
	server *Server
	// raw is as sent. plain is decompressed, or nil if that cannot be done: the engine will then say why.
	raw, plain []byte
	held       int64
}

// readBody reads a request's body within the limits. The caller releases it, also after an error.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request) (*body, error) {
	b := &body{server: s}
	if r.ContentLength == 0 {
		return b, nil
	}
	if r.ContentLength > s.options.MaxBody {
		return b, s.tooLarge()
	}
	source := patientReader{r.Body, http.NewResponseController(w)}
	var err error
	b.raw, err = b.fill(source, r.ContentLength)
	if cluster.StatusOf(err) == http.StatusTooManyRequests {
		// A client that is still sending would see a broken connection and not our answer.
		b.release()
		_, _ = io.CopyN(io.Discard, source, s.options.MaxBody)
	}
	if err != nil {
		if cluster.StatusOf(err) == 0 {
			err = cluster.Refuse(http.StatusBadRequest, "parse_exception", "the request's body did not arrive whole, and nothing was sent on")
		}
		return b, err
	}
	_ = source.control.SetReadDeadline(time.Time{}) // else it would end the request while the engine works
	if b.plain, err = b.decode(r.Header.Get("Content-Encoding")); cluster.StatusOf(err) != 0 {
		return b, err
	}
	return b, nil
}

func (b *body) decode(encoding string) ([]byte, error) {
	decoder, err := decompress(encoding, b.raw)
	if err != nil {
		return nil, err
	}
	if decoder == nil {
		return b.raw, nil
	}
	length, limit := int64(-1), b.server.options.MaxBody
	if _, isGzip := decoder.(*gzip.Reader); isGzip {
		length = int64(binary.LittleEndian.Uint32(b.raw[len(b.raw)-4:])) // its last four bytes tell its size
	}
	if length > limit {
		// Too large or broken, and counting tells which without holding any of it.
		if n, _ := io.CopyN(io.Discard, decoder, limit+1); n > limit {
			return nil, b.server.tooLarge()
		}
		return nil, gzip.ErrChecksum
	}
	return b.fill(decoder, length)
}

// fill reads source to its end. Memory is claimed as data arrives, so an announced length alone costs little,
// and it may be wrong or -1.
func (b *body) fill(source io.Reader, length int64) ([]byte, error) {
	limit := b.server.options.MaxBody
	var data []byte
	for {
		if len(data) == cap(data) {
			if int64(len(data)) > limit {
				return nil, b.server.tooLarge()
			}
			size := min(max(2*int64(len(data)), 16<<10), limit+1)
			if length >= int64(len(data)) {
				if size = length + 1; data == nil {
					size = min(size, smallBody)
				}
			}
			if err := b.claim(counted(size) - counted(int64(len(data)))); err != nil {
				return nil, err
			}
			data = append(make([]byte, 0, size), data...)
		}
		n, err := source.Read(data[len(data):cap(data)])
		if data = data[:len(data)+n]; errors.Is(err, io.EOF) && int64(len(data)) <= limit {
			return data, nil
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
}

func counted(size int64) int64 { return max(0, size-smallBody) }

// claim counts more bytes as in flight. A request that is alone may pass the limit, or it could never be served.
func (b *body) claim(n int64) error {
	s := b.server
	b.held += n
	if total := s.inFlight.Add(n); n > 0 && total > s.options.MaxInFlight && total > b.held {
		return cluster.Refuse(http.StatusTooManyRequests, "circuit_breaking_exception",
			"spladecar holds too many request bytes at once, and nothing was sent on: try again (the limit is %d MB, SPLADECAR_MAX_IN_FLIGHT_MB)", s.options.MaxInFlight>>20)
	}
	return nil
}

func (b *body) release() {
	b.server.inFlight.Add(-b.held)
	b.held = 0
}

func (s *Server) tooLarge() error {
	return cluster.Refuse(http.StatusRequestEntityTooLarge, "illegal_argument_exception",
		"the request's body is over %d MB as sent or decompressed: send smaller requests, or raise SPLADECAR_MAX_BODY_MB", s.options.MaxBody>>20)
}

// patientReader gives a client stallTime for each read.
type patientReader struct {
	io.Reader
	control *http.ResponseController
}

func (p patientReader) Read(data []byte) (int, error) {
	_ = p.control.SetReadDeadline(time.Now().Add(stallTime)) // not every ResponseWriter has one
	return p.Reader.Read(data)
}

// decompress returns a reader for data in that Content-Encoding, or nil if it is not compressed.
func decompress(encoding string, data []byte) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		return gzip.NewReader(bytes.NewReader(data))
	case "deflate", "x-deflate":
		// The engines take it with zlib's header and without.
		if reader, err := zlib.NewReader(bytes.NewReader(data)); err == nil {
			return reader, nil
		}
		return flate.NewReader(bytes.NewReader(data)), nil
	}
	return nil, errors.ErrUnsupported
}

// withBody returns a copy of r that will send parts, which are in the encoding that r names.
func withBody(r *http.Request, parts ...[]byte) *http.Request {
	out := *r
	out.ContentLength, out.TransferEncoding = 0, nil
	for _, part := range parts {
		out.ContentLength += int64(len(part))
	}
	// The transport calls this if a kept-alive connection turns out closed before anything is written.
	out.GetBody = func() (io.ReadCloser, error) {
		if len(parts) == 1 { // a type that the transport knows, so that headers and body go in one packet
			return io.NopCloser(bytes.NewReader(parts[0])), nil
		}
		buffers := net.Buffers(slices.Clone(parts))
		return io.NopCloser(&buffers), nil
	}
	out.Body, _ = out.GetBody()
	return &out
}

// withPlainBody is withBody for JSON that is not compressed. The copy's URL and headers are its own.
func withPlainBody(r *http.Request, parts ...[]byte) *http.Request {
	out := withBody(r.Clone(r.Context()), parts...)
	out.Header.Del("Content-Encoding")
	if out.Header.Get("Content-Type") == "" {
		// Elasticsearch wants a versioned Accept matched by the body's type.
		if accept := out.Header.Get("Accept"); strings.Contains(accept, "compatible-with") {
			out.Header.Set("Content-Type", accept)
		} else {
			out.Header.Set("Content-Type", "application/json")
		}
	}
	return out
}
