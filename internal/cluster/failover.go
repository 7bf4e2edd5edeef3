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

// failover sends each request to the address that last worked. It moves on only when no connection could be
// made, since then nothing was sent and nothing can happen twice.
type failover struct {
	addresses []*url.URL
	current   atomic.Int64
	transport *http.Transport
}

func newFailover(addresses []*url.URL, config *tls.Config) *failover {
	return &failover{addresses: addresses, transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 256,
		// Below the 60 s after which common load balancers drop a connection.
		IdleConnTimeout:       45 * time.Second,
		ExpectContinueTimeout: time.Second,
		DisableCompression:    true,
		WriteBufferSize:       32 << 10,
		ReadBufferSize:        32 << 10,
	}}
}

func (f *failover) RoundTrip(request *http.Request) (response *http.Response, err error) {
	first := int(f.current.Load())
	for i := range f.addresses {
		n := (first + i) % len(f.addresses)
		last := i == len(f.addresses)-1
		if response, err = f.transport.RoundTrip(addressed(request, f.addresses[n], last)); !NeverSent(err) {
			f.current.Store(int64(n))
			break
		}
	}
	return response, err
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
