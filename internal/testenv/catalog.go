package testenv

import (
	"testing"

	"spladecar/internal/catalog"
)

// Catalog returns a catalog that is confined to the test's prefix and state index.
func (e *Engine) Catalog(t testing.TB) *catalog.Catalog {
	return catalog.New(e.Client, catalog.Options{Indices: e.Index(t, "*"), StateIndex: StateIndex(t)})
}
