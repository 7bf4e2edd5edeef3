package cluster

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
)

const (
	// idleTime is below the 60 s after which common load balancers drop a connection.
	idleTime      = 45 * time.Second
	handshakeTime = 10 * time.Second
	bufferSize    = 32 << 10
)

var dialer = net.Dialer{Timeout: 3 * time.Second, KeepAlive: 15 * time.Second}

// failover sends each request to the address that last worked. It moves on only when no connection could be
// made, since then nothing was sent and nothing can happen twice.
type failover struct {
	addresses []*url.URL
	current   atomic.Int64
	transport *http.Transport
	// inline has an entry for each address, which is nil where the environment names a proxy.
	inline []*inline
}

func newFailover(addresses []*url.URL, config *tls.Config) *failover {
	f := &failover{addresses: addresses, inline: make([]*inline, len(addresses)), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext, TLSClientConfig: config, TLSHandshakeTimeout: handshakeTime,
		MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleTime, ExpectContinueTimeout: time.Second,
		DisableCompression: true, WriteBufferSize: bufferSize, ReadBufferSize: bufferSize,
	}}
	for i, address := range addresses {
		if proxy, err := http.ProxyFromEnvironment(&http.Request{URL: address}); proxy == nil && err == nil {
			f.inline[i] = &inline{address: address, tls: config}
		}
	}
	return f
}

func (f *failover) RoundTrip(request *http.Request) (response *http.Response, err error) {
	first := int(f.current.Load())
	for i := range f.addresses {
		n := (first + i) % len(f.addresses)
		var transport http.RoundTripper = f.transport
		if small := f.inline[n]; small != nil && small.takes(request) {
			transport = small
		}
		if response, err = transport.RoundTrip(addressed(request, f.addresses[n], i == len(f.addresses)-1)); !NeverSent(err) {
			f.current.Store(int64(n))
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return limitBody(request.Context(), response)
}

// addressed returns a copy of request for one address. Unless it is the last try, a failure leaves the body open.
func addressed(request *http.Request, address *url.URL, last bool) *http.Request {
	out, target := *request, *request.URL
	target.Scheme, target.Host = address.Scheme, address.Host
	if address.Path != "" {
		target.Path, target.RawPath = address.Path+target.Path, address.EscapedPath()+target.EscapedPath()
	}
	out.URL, out.Host = &target, address.Host
	if !last && out.Body != nil && out.Body != http.NoBody {
		out.Body = io.NopCloser(out.Body)
	}
	return &out
}

// NeverSent reports whether err means that the request cannot have reached the cluster.
func NeverSent(err error) bool {
	var op *net.OpError
	return errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect")
}
