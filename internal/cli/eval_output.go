package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"spladecar/internal/eval"
)

func (a *App) printEvaluation(r *eval.Result) error {
	if a.JSON {
		return a.PrintJSON(r)
	}
	a.Printf("%s: %s\n\n", r.Collection, r.Scope())
	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	quality := "top 10 shared with bm25\tempty"
	if r.Judged {
		quality = "nDCG@10\tvs bm25\tp\twon/lost\tMRR\tR@100\tMAP"
	}
	fmt.Fprintf(table, "method\t%s\tterms/doc\tFLOPS\tms\tp95 ms\n", quality)
	for _, m := range r.Methods {
		fmt.Fprintf(table, "%s\t%s\t%s\t%.2f\t%.2f\n", m.Name, qualityCells(m), costCells(m.Cost), m.MedianMillis, m.TailMillis)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if verdict := r.Verdict(); verdict != "" {
		a.Printf("\n%s\n", verdict)
	}
	a.printUnanswered(r)
	if r.Model != nil && r.Model.QueryMillis > 0 {
		a.Printf("Encoding a query takes another %.2f ms.\n", r.Model.QueryMillis)
	}
	for _, note := range r.Notes {
		a.Printf("Note: %s.\n", note)
	}
	return nil
}

func qualityCells(m eval.Method) string {
	if m.Metrics == nil {
		return fmt.Sprintf("%.0f%%\t%d", 100*m.Overlap, m.Empty)
	}
	versus := "\t\t"
	if d := m.Versus; d != nil {
		versus = fmt.Sprintf("%+.4f\t%s\t%d/%d", d.Mean, d.Chance(), d.Wins, d.Losses)
	}
	return fmt.Sprintf("%.4f\t%s\t%.4f\t%.4f\t%.4f", m.NDCG, versus, m.MRR, m.Recall, m.MAP)
}

func costCells(cost eval.Cost) string {
	if cost.Terms == 0 {
		return "\t"
	}
	return fmt.Sprintf("%.0f\t%.2f", cost.Terms, cost.FLOPS)
}

func (a *App) printUnanswered(r *eval.Result) {
	const listed = 20
	if r.Judged && len(r.Unanswered) > 0 {
		a.Printf("Keyword search leaves %d of %d queries empty.\n", len(r.Unanswered), r.Queries)
	}
	for i, query := range r.Unanswered {
		if i == listed {
			a.Printf("  and %d more, which --json lists\n", len(r.Unanswered)-listed)
			break
		}
		found := "no method has hits"
		if len(query.FoundBy) > 0 {
			found = "hits with " + strings.Join(query.FoundBy, ", ")
		}
		a.Printf("  %.100q: %s\n", query.Text, found)
	}
}
