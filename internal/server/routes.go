package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"spladecar/internal/cluster"
)

const (
	tokenHeader = "X-Spladecar-Token"
	tokenCookie = "spladecar_token"
)

func (s *Server) addOwnRoutes() {
	// Probes carry no token, and the answer tells nothing but whether the cluster can be reached.
	s.mux.HandleFunc("GET /_spladecar/health", s.health)
	metrics := promhttp.HandlerFor(s.options.Registry, promhttp.HandlerOpts{})
	s.own("GET /_spladecar/metrics", func(w http.ResponseWriter, r *http.Request) error {
		// Metrics name indices. Without a token they are for those who may list all indices anyway.
		if s.options.Token == "" {
			if err := s.probe(r.Context(), s.caller(r), http.MethodGet, "/_cluster/state/version", nil, nil); err != nil {
				return err
			}
		}
		metrics.ServeHTTP(w, r)
		return nil
	})
	s.own("POST /_spladecar/query", s.query)
	s.addModelRoutes()
	s.addPageRoutes()
}

// own adds a route of ours, behind the token.
func (s *Server) own(pattern string, handler func(http.ResponseWriter, *http.Request) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if token := r.URL.Query().Get("token"); r.Method == http.MethodGet && s.isToken(token) {
			// A browser brings the token once, and is sent on to an address without it.
			http.SetCookie(w, &http.Cookie{
				Name: tokenCookie, Value: url.QueryEscape(token), Path: ownPrefix, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
			})
			http.Redirect(w, r, r.URL.Path, http.StatusSeeOther)
			return
		}
		err := s.admit(r)
		if err == nil {
			err = handler(w, r)
		}
		if err != nil {
			s.writeError(w, r, err)
		}
	})
}

// admit decides who may use the own routes: whoever has the token or, on loopback with no token set, whoever the
// cluster knows. It takes the token off the request, so that it never goes on to the cluster.
func (s *Server) admit(r *http.Request) error {
	if s.options.Token == "" {
		if s.options.Exposed {
			return cluster.Refuse(http.StatusForbidden, "security_exception", "spladecar listens beyond loopback, so its own routes are off until SPLADECAR_TOKEN is set")
		}
		if err := s.probe(r.Context(), s.caller(r), http.MethodGet, "/", nil, nil); cluster.StatusOf(err) != http.StatusForbidden {
			return err
		}
		return nil // known to the cluster, with a narrow role
	}
	admitted := s.isToken(r.Header.Get(tokenHeader))
	r.Header.Del(tokenHeader)
	if bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok && s.isToken(bearer) {
		admitted = true
		r.Header.Del("Authorization")
	}
	cookies := r.Cookies()
	r.Header.Del("Cookie")
	for _, cookie := range cookies {
		if cookie.Name != tokenCookie {
			r.AddCookie(cookie)
		} else if token, _ := url.QueryUnescape(cookie.Value); s.isToken(token) {
			admitted = true
		}
	}
	if !admitted {
		return cluster.Refuse(http.StatusUnauthorized, "security_exception",
			"this route needs spladecar's token: send it as a bearer token or in %s, or open %s/?token=TOKEN in a browser", tokenHeader, ownPrefix)
	}
	return nil
}

func (s *Server) isToken(given string) bool {
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(s.options.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && given != ""
}

// health answers 200 while the cluster answers at all, and 503 otherwise.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	w.Header().Set("Content-Type", "application/json")
	_, err := s.client.Do(ctx, http.MethodHead, "/", nil)
	if status := cluster.StatusOf(err); err != nil && (status == 0 || status >= http.StatusInternalServerError) {
		writeBody(w, http.StatusServiceUnavailable, []byte(`{"status":"cluster unreachable"}`))
		return
	}
	writeBody(w, http.StatusOK, []byte(`{"status":"ok"}`))
}
