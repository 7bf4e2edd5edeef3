package server

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"time"

	"github.com/maypok86/otter/v2"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// verdictAge is how long the cluster's yes is reused. It only saves model time: the cluster judges each request itself.
const verdictAge = 30 * time.Second

// verdicts holds the hashes of the probes that the cluster allowed, each with its caller's identity.
type verdicts struct {
	allowed *otter.Cache[[sha256.Size]byte, struct{}]
}

func newVerdicts() verdicts {
	return verdicts{otter.Must(&otter.Options[[sha256.Size]byte, struct{}]{
		MaximumSize: 16384, ExpiryCalculator: otter.ExpiryWriting[[sha256.Size]byte, struct{}](verdictAge),
	})}
}

// caller returns a client with the credentials of whoever sent r, and none of ours.
func (s *Server) caller(r *http.Request) *cluster.Client { return s.client.As(r.Header) }

// probe makes a call that changes nothing, and returns an error if the cluster denies it or cannot be reached.
// check, if not nil, may find a denial in a successful reply.
func (s *Server) probe(ctx context.Context, caller *cluster.Client, method, path string, body any, check func([]byte) error) error {
	if !s.client.HasCredentials() && !caller.HasCredentials() {
		return nil // an open cluster
	}
	h := sha256.New()
	_ = caller.Header().Write(h) // a hash never fails
	text, _ := body.(string)
	h.Write([]byte(path + "\n" + text))
	key := [sha256.Size]byte(h.Sum(nil))
	if _, ok := s.verdicts.allowed.GetIfPresent(key); ok {
		return nil
	}
	reply, err := caller.Do(ctx, method, path, body)
	if err == nil && check != nil {
		err = check(reply)
	}
	// Any other refusal came after the credentials were accepted.
	if status := cluster.StatusOf(err); err == nil || status != 0 && status < http.StatusInternalServerError && status != http.StatusTooManyRequests && !cluster.Denied(err) {
		s.verdicts.allowed.Set(key, struct{}{})
		return nil
	}
	return err
}

// mayRead returns the cluster's refusal if the caller may not search an index expression.
func (s *Server) mayRead(ctx context.Context, caller *cluster.Client, index string) error {
	return s.probe(ctx, caller, http.MethodPost, cluster.Path(index, "_search")+"?filter_path=took", `{"size":0,"query":{"match_none":{}}}`, nil)
}

// mayWrite returns an error if the caller may not add documents to an index.
func (s *Server) mayWrite(ctx context.Context, caller *cluster.Client, index string) error {
	denied := cluster.Refuse(http.StatusForbidden, "security_exception", "no right to write to %q", index)
	unless := func(refused func(reply string) bool) func([]byte) error {
		return func(reply []byte) error {
			if refused(string(reply)) {
				return denied
			}
			return nil
		}
	}
	if s.client.Info().Distribution == cluster.Elasticsearch && caller.HasCredentials() {
		body := `{"index":[{"names":[` + string(jsonedit.AppendString(nil, index)) + `],"privileges":["create_doc"]}]}`
		err := s.probe(ctx, caller, http.MethodPost, "/_security/user/_has_privileges?filter_path=has_all_requested", body,
			unless(func(reply string) bool { return strings.Contains(reply, "false") }))
		// Without the engine's own security, as behind a gateway, this API fails.
		if cluster.StatusOf(err) != http.StatusInternalServerError {
			return err
		}
	}
	// The engine checks the right to write before it finds that a document is no object.
	return s.probe(ctx, caller, http.MethodPost, cluster.Path(index, "_bulk")+"?pipeline=_none&filter_path=items.*.error.type", "{\"create\":{}}\n[]\n",
		unless(func(reply string) bool { return strings.Contains(reply, "security_exception") }))
}
