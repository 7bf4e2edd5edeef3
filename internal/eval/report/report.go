// Package report writes an evaluation as one HTML file, with no script and nothing to load.
package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"spladecar/compare"
	"spladecar/internal/eval"
	"spladecar/internal/theme"
)

var (
	//go:embed report.html
	layout string
	//go:embed report.css
	style string

	page = template.Must(template.New("report").Funcs(template.FuncMap{
		"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
		"join":    strings.Join,
	}).Parse(layout))
)

// listed is the length of each list of queries.
const listed, listedUnanswered = 5, 50

type view struct {
	*eval.Result
	Style      template.CSS
	Verdict    string
	Duels      []duel
	Curve      *chart
	Formulas   []chart
	Unanswered []eval.Unanswered
	Unlisted   int
}

// Write draws the result, and the curves of bm25 with the given parameters.
func Write(w io.Writer, r *eval.Result, bm25 compare.BM25) error {
	shown := min(len(r.Unanswered), listedUnanswered)
	v := view{
		Result: r, Style: template.CSS(theme.CSS + style), Verdict: r.Verdict(), Curve: costCurve(r), Formulas: formulas(bm25),
		Unanswered: r.Unanswered[:shown], Unlisted: len(r.Unanswered) - shown,
	}
	for _, m := range r.Methods {
		if m.Name != eval.BM25 {
			v.Duels = append(v.Duels, newDuel(r, m))
		}
	}
	return page.Execute(w, v)
}

// A duel compares a method with bm25, query by query: by nDCG@10, or without judgments by the share of new hits.
type duel struct {
	eval.Method
	// Above and Below are SVG paths in a view of 100 by 40, with zero halfway down.
	Above, Below string
	Best, Worst  []change
}

type change struct {
	Query string
	By    float64
}

func newDuel(r *eval.Result, m eval.Method) duel {
	changes := make([]change, len(m.Answers))
	for i, answer := range m.Answers {
		changes[i] = change{r.Asked[i].Text, answer.NDCG - r.Baseline.Answers[i].NDCG}
		if !r.Judged {
			changes[i].By = 1 - answer.Overlap(r.Baseline.Answers[i])
		}
	}
	slices.SortStableFunc(changes, func(a, b change) int { return cmp.Compare(b.By, a.By) })
	d := duel{Method: m, Above: area(changes, math.Max), Below: area(changes, math.Min)}
	for i := range min(listed, len(changes)) {
		if best := changes[i]; best.By > 0 {
			d.Best = append(d.Best, best)
		}
		if worst := changes[len(changes)-1-i]; worst.By < 0 {
			d.Worst = append(d.Worst, worst)
		}
	}
	return d
}

// area outlines the part of the sorted changes that clip keeps, one step a query.
func area(changes []change, clip func(value, zero float64) float64) string {
	var path strings.Builder
	path.WriteString("M0 20")
	height := "20.0"
	for i, c := range changes {
		if next := fmt.Sprintf("%.1f", 20-20*clip(c.By, 0)); next != height {
			fmt.Fprintf(&path, "H%.2fV%s", 100*float64(i)/float64(len(changes)), next)
			height = next
		}
	}
	return path.String() + "H100V20Z"
}

func costCurve(r *eval.Result) *chart {
	if len(r.Curve) == 0 {
		return nil
	}
	c := chart{Title: "Quality of splade against its cost", X: axis{Label: "FLOPS"}, Y: axis{Label: "nDCG@10"}}
	if !r.Judged {
		c.Y.Label = "agreement with unpruned"
	}
	pruned, tuned := series{Name: "plain pruning", Class: "first"}, series{Name: "tuned", Class: "second"}
	for _, p := range r.Curve {
		s := &pruned
		if p.Tuned {
			s = &tuned
		}
		s.Points = append(s.Points, point{p.FLOPS, p.Quality, fmt.Sprintf("pruned at %g: %.2f FLOPS, %.4f", p.Prune, p.FLOPS, p.Quality)})
	}
	if c.Series = []series{pruned}; tuned.Points != nil {
		c.Series = append(c.Series, tuned)
	}
	return new(c.laidOut())
}

// formulas draws one term's score, as a multiple of its score for one occurrence in a document of average length.
func formulas(bm25 compare.BM25) []chart {
	const average = 200
	stats := compare.Stats{Docs: 1000, DocFreq: 10, AvgLength: average}
	repeats := chart{
		Title: "Repeating a term", X: axis{Label: "occurrences in a document of average length"}, Y: axis{Label: "relative score"},
		Caption: fmt.Sprintf("BM25 levels off at k1 + 1 = %g times the score of one occurrence. TF-IDF keeps growing.", bm25.K1+1),
	}
	lengths := chart{
		Title: "A longer document", X: axis{Label: "length, in multiples of the average"}, Y: axis{Label: "relative score"},
		Caption: fmt.Sprintf("With b = %g, one occurrence counts for less in a long document. TF-IDF ignores length.", bm25.B),
	}
	draw := func(name, class string, similarity compare.Similarity) {
		score := similarity.Scorer(1, stats)
		byCount, byLength := series{Name: name, Class: class, Points: []point{{}}}, series{Name: name, Class: class}
		for n := int32(1); n <= 50; n++ {
			byCount.Points = append(byCount.Points, point{X: float64(n), Y: float64(score(n, average) / score(1, average))})
			byLength.Points = append(byLength.Points, point{X: float64(n) / 10, Y: float64(score(1, n*average/10) / score(1, average))})
		}
		repeats.Series, lengths.Series = append(repeats.Series, byCount), append(lengths.Series, byLength)
	}
	draw("BM25", "first", compare.TextbookBM25{K1: bm25.K1, B: bm25.B})
	draw("TF-IDF", "second", compare.TFIDF{})
	return []chart{repeats.laidOut(), lengths.laidOut()}
}
