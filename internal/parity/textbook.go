package parity

import (
	"slices"

	"spladecar/compare"
	"spladecar/internal/parity/report"
)

// textbookScores is enough scores for a median.
const textbookScores = 5000

// textbook measures how far BM25 as it is taught is from the engine's, and what each of its three departures adds.
type textbook struct{ total, factor, idf, lengths []float64 }

func (b *textbook) add(r *run, t *trial) {
	for _, hit := range t.hits[:min(len(t.hits), textbookScores-len(b.total))] {
		at := r.docs.places[hit.Key]
		var engine, total, factor, idf, lengths float64
		for _, part := range t.query.Parts(r.docs.shards[at.shard], r.stats.on(int(at.shard), t.dfs), int(at.doc)) {
			bm25, ok := part.Leaf.Field.Similarity.(compare.BM25)
			if !ok || part.Leaf.Field.Nested != "" {
				return
			}
			taught := compare.TextbookBM25{K1: bm25.K1, B: bm25.B}
			score := func(s compare.Similarity, length int32) float64 {
				return float64(s.Scorer(part.Boost, part.Stats)(part.Freq, length))
			}
			engine += part.Value
			total += score(taught, part.Length)
			factor += score(compare.BM25{K1: bm25.K1, B: bm25.B, Legacy: true}, part.Length)
			idf += part.Value * taught.IDF(part.Stats) / bm25.IDF(part.Stats)
			if rounded := score(taught, compare.StoredLength(part.Length)); rounded != 0 {
				lengths += part.Value * (score(taught, part.Length)/rounded - 1)
			}
		}
		if engine > 0 {
			b.total, b.factor = append(b.total, relative(total, engine)), append(b.factor, relative(factor, engine))
			b.idf, b.lengths = append(b.idf, relative(idf, engine)), append(b.lengths, relative(engine+lengths, engine))
		}
	}
}

func (b *textbook) summary() *report.Textbook {
	if len(b.total) == 0 {
		return nil
	}
	distance := func(shares []float64) report.Distance {
		slices.Sort(shares)
		return report.Distance{Median: shares[len(shares)/2], Max: shares[len(shares)-1]}
	}
	return &report.Textbook{Scores: len(b.total), Total: distance(b.total), Factor: distance(b.factor), IDF: distance(b.idf), Lengths: distance(b.lengths)}
}
