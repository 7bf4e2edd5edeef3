package compare

// impacts holds one term's score in each document that has it.
type impacts struct {
	docs     []int32
	scores   []float32
	min, max float32 // both take in 0
}

func (p *impacts) append(score float32) {
	p.scores = append(p.scores, score)
	p.min, p.max = min(p.min, score), max(p.max, score)
}

// A clause adds float32(factor * score) to each of a term's documents.
type clause struct {
	*impacts
	factor float32
}

// sum adds up clauses as Lucene does: in float64, rounding once at the end.
func sum(clauses []clause, docs int) []float32 {
	totals := make([]float64, docs)
	for _, c := range clauses {
		for i, doc := range c.docs {
			totals[doc] += float64(float32(c.factor * c.scores[i]))
		}
	}
	scores := make([]float32, docs)
	for doc, total := range totals {
		scores[doc] = float32(total)
	}
	return scores
}
