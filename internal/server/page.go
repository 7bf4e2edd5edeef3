package server

import (
	"embed"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"spladecar/internal/cluster"
	"spladecar/internal/theme"
)

//go:embed web
var web embed.FS

// pagePolicy lets the page load and call nothing but the sidecar, and makes the browser refuse strings as markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func (s *Server) addPageRoutes() {
	s.pageFile("GET /_spladecar/{$}", func(*http.Request) string { return "index.html" })
	s.pageFile("GET /_spladecar/page/{file}", func(r *http.Request) string { return r.PathValue("file") })
	s.pageCall("indices", s.pageIndices)
	s.pageCall("coverage", s.pageCoverage)
	s.pageCall("search", s.pageSearch)
	s.pageCall("dsl", s.pageDSL)
}

// pageFile serves the page's own files. They tell nothing of the cluster, so with no token set they ask for no
// credentials: the page has to load before it can ask for them.
func (s *Server) pageFile(pattern string, name func(*http.Request) string) {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		content := theme.CSS
		if name(r) != "theme.css" {
			data, err := fs.ReadFile(web, "web/"+name(r))
			if err != nil {
				return cluster.Refuse(http.StatusNotFound, "resource_not_found_exception", "the page has no such file")
			}
			content = string(data)
		}
		header := w.Header()
		header.Set("Content-Security-Policy", pagePolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-cache")
		http.ServeContent(w, r, name(r), time.Time{}, strings.NewReader(content))
		return nil
	}
	if s.options.Token != "" || s.options.Exposed {
		s.own(pattern, serve)
		return
	}
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			s.writeError(w, r, err)
		}
	})
}

// pageCall adds a route that the page's script calls, guarded like every own route.
func (s *Server) pageCall(route string, answer func(*http.Request, pageRequest) (any, error)) {
	call := func(w http.ResponseWriter, r *http.Request) error {
		var request pageRequest
		if err := s.admit(r); err != nil {
			return err
		}
		if err := s.readJSON(w, r, &request); err != nil {
			return err
		}
		reply, err := answer(r, request)
		if err != nil {
			return err
		}
		w.Header().Set("Cache-Control", "no-store")
		return writeJSON(w, reply)
	}
	s.mux.HandleFunc("POST /_spladecar/page/"+route, func(w http.ResponseWriter, r *http.Request) {
		if err := call(w, r); err != nil {
			s.writeError(w, r, withoutChallenge(err))
		}
	})
}

// withoutChallenge drops the engine's WWW-Authenticate. The browser would answer it with its own dialog, and then
// send the password along with any request to the proxy, including one that another site starts.
func withoutChallenge(err error) error {
	if refusal, ok := errors.AsType[*cluster.Error](err); ok && !refusal.Own {
		return cluster.Refuse(refusal.Status, refusal.Type, "%s", refusal.Reason)
	}
	return err
}
