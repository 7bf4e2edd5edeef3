package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/cluster"
	"spladecar/internal/search"
	"spladecar/mappings"
)

const (
	titleRunes   = 160
	snippetRunes = 240
)

// A pageHit is a hit cut down to what the page shows.
type pageHit struct {
	Index string  `json:"index"`
	ID    string  `json:"id"`
	Score float32 `json:"score"`
	Title string  `json:"title"`
	// Snippet alternates between plain text and matched words, and starts with plain text.
	Snippet []string       `json:"snippet"`
	Shares  []search.Share `json:"shares"`
}

func (s *Server) pageSearch(r *http.Request, request pageRequest) (any, error) {
	target, err := s.pageTarget(r, request.Index)
	if err != nil {
		return nil, err
	}
	results, err := s.searcher.Run(r.Context(), s.caller(r), request.Index, request.Text, search.Options{Mode: request.Mode, Explain: true, Highlight: true})
	if err != nil {
		return nil, err
	}
	hits := make([]pageHit, len(results.Hits))
	for i, hit := range results.Hits {
		hits[i] = newPageHit(hit, target.from)
	}
	return map[string]any{"hits": hits, "terms": results.Terms, "warnings": results.Warnings}, nil
}

// newPageHit takes the first of several source fields for the title, or else a field called title.
func newPageHit(hit search.Hit, from []string) pageHit {
	titleField := "title"
	if len(from) > 1 {
		titleField = from[0]
	}
	title, _ := mappings.SourceText(hit.Source, []string{titleField}) // a hit with no source has no title
	var fragments []string
	for _, field := range slices.Sorted(maps.Keys(hit.Highlights)) {
		if field != titleField && !strings.HasPrefix(field, titleField+".") && len(fragments) == 0 {
			fragments = hit.Highlights[field]
		}
	}
	snippet := strings.Join(fragments, " … ")
	if snippet == "" {
		snippet = strings.TrimPrefix(hit.Text, title)
	}
	return pageHit{
		Index: hit.Index, ID: hit.ID, Score: hit.Score, Title: clip(title, titleRunes), Shares: hit.Shares,
		Snippet: strings.Split(strings.ReplaceAll(clip(snippet, snippetRunes), search.HighlightEnd, search.HighlightStart), search.HighlightStart),
	}
}

func clip(text string, runes int) string {
	for at := range text {
		if runes--; runes < 0 {
			return text[:at] + "…"
		}
	}
	return text
}

// pageDSL writes a search in the engine's own DSL, for the console or for a filter in Kibana.
func (s *Server) pageDSL(r *http.Request, request pageRequest) (any, error) {
	if _, err := s.pageTarget(r, request.Index); err != nil {
		return nil, err
	}
	options := search.Options{Mode: request.Mode, Exact: true}
	if request.Form == "filter" {
		options.MinRatio = search.FilterRatio
	}
	plan, err := s.searcher.DSL(r.Context(), s.caller(r), request.Index, request.Text, options)
	if err != nil {
		return nil, err
	}
	line, body := "GET "+cluster.Path(request.Index, "_search")+"\n", plan.Body
	if request.Form == "filter" {
		line, body = "", slices.Concat(jsontext.Value(`{"query":`), plan.Query, jsontext.Value("}"))
	}
	if err := body.Indent(jsontext.WithIndent("  ")); err != nil {
		return nil, err
	}
	return map[string]string{"text": line + string(body)}, nil
}
