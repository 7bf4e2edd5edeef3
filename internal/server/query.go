package server

import (
	"net/http"

	"spladecar/internal/cluster"
	"spladecar/internal/search"
)

// query turns a text into the engine's own DSL, for applications that talk to the cluster directly.
func (s *Server) query(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Index string `json:"index"`
		Text  string `json:"text"`
		search.Options
	}
	if err := s.readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Index == "" || request.Text == "" {
		return badRequest(`the body must hold an "index" and a "text"`)
	}
	caller := s.caller(r)
	if err := s.mayRead(r.Context(), caller, request.Index); err != nil {
		return err
	}
	if indices, err := s.catalog.Resolve(r.Context(), request.Index); err != nil {
		return err
	} else if len(indices) == 0 {
		return cluster.Refuse(http.StatusNotFound, "index_not_found_exception", "no such index [%.200s]", request.Index)
	}
	plan, err := s.searcher.DSL(r.Context(), caller, request.Index, request.Text, request.Options)
	if err != nil {
		return err
	}
	return writeJSON(w, plan)
}

func badRequest(format string, args ...any) error {
	return cluster.Refuse(http.StatusBadRequest, "illegal_argument_exception", format, args...)
}
