package schema

import (
	"cmp"
	"fmt"
	"strconv"

	"spladecar/compare"
	"spladecar/internal/cluster"
	"spladecar/mappings"
)

type similaritySettings struct {
	Type             string `json:"type"`
	K1               string `json:"k1"`
	B                string `json:"b"`
	DiscountOverlaps string `json:"discount_overlaps"`
	Script           struct {
		Source string `json:"source"`
	} `json:"script"`
}

func (r fieldReader) readSimilarity(f *Field, p mappings.Located) (problem string) {
	if p.Index != nil && !*p.Index {
		return "is not indexed"
	}
	s, defined := r.settings.Similarity[cmp.Or(p.Similarity, "default")]
	if !defined {
		s.Type = cmp.Or(p.Similarity, "BM25")
	}
	f.DiscountOverlaps = s.DiscountOverlaps != "false"
	switch {
	case s.Type == "BM25" || s.Type == "LegacyBM25":
		// The k1 + 1 factor follows the running engine, not the one that made the index.
		legacy := s.Type == "LegacyBM25" || !r.engine.AtLeast(cluster.OpenSearch, 3, 0)
		f.Similarity = compare.BM25{K1: decimal(s.K1, compare.DefaultK1), B: decimal(s.B, compare.DefaultB), Legacy: legacy}
	case s.Type == "scripted" && s.Script.Source == compare.TFIDFScript:
		f.Similarity = compare.TFIDF{}
	case s.Type != "boolean":
		return fmt.Sprintf("has a similarity of type %s", s.Type)
	}
	return ""
}

func decimal(text string, otherwise float32) float32 {
	if value, err := strconv.ParseFloat(text, 32); err == nil {
		return float32(value)
	}
	return otherwise
}
