package parity

import (
	"fmt"

	"spladecar/internal/corpus"
	"spladecar/internal/jsonedit"
)

// ReadSearches reads queries in the engine's DSL from JSON lines or a JSON array.
// Each is a bare query or the body of a search, of which only the query counts.
func ReadSearches(path string) ([]Search, error) {
	var searches []Search
	for record, err := range corpus.Records(path) {
		if err != nil {
			return nil, err
		}
		body, err := jsonedit.Parse(record.Source)
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, record.Line, err)
		}
		query := body.Get("query")
		if query == nil && len(body.Members) == 1 && body.Members[0].Value.Kind() == '{' {
			query = record.Source
		}
		if query.Kind() != '{' {
			return nil, fmt.Errorf(`%s, line %d: want a search such as {"query":{"match":{"title":"shoes"}}}; plain texts go in --queries`, path, record.Line)
		}
		searches = append(searches, Search{Name: "search " + record.Name(), Query: query})
	}
	if len(searches) == 0 {
		return nil, fmt.Errorf("%s holds no searches", path)
	}
	return searches, nil
}
