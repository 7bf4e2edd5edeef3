package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

// A section is a heading over lines of plain text. The table and Markdown show the same ones.
type section struct {
	title string
	lines []string
}

func (r *Report) sections() []section {
	var sections []section
	for _, index := range r.Indices {
		sections = append(sections, section{index.title(), index.lines()})
	}
	if len(r.NotChecked) > 0 {
		gaps := section{title: "Not checked"}
		for _, gap := range r.NotChecked {
			gaps.lines = append(gaps.lines, r.where(gap.Index, gap.Check)+": "+gap.reason())
		}
		sections = append(sections, gaps)
	}
	return append(sections, r.causeSections()...)
}

// causeSections groups the differences by cause, so that each piece of advice is given once.
func (r *Report) causeSections() []section {
	var sections []section
	place := map[string]int{}
	for _, d := range r.Differences {
		title := strings.TrimSpace("Cause: " + d.Cause + ". " + d.Advice)
		if _, seen := place[title]; !seen {
			place[title] = len(sections)
			sections = append(sections, section{title: title})
		}
		s := &sections[place[title]]
		s.lines = append(s.lines, r.where(d.Index, d.Check)+": "+d.String())
	}
	return sections
}

func (r *Report) where(index, check string) string {
	if len(r.Indices) > 1 {
		return index + " " + check
	}
	return check
}

func (g Gap) reason() string {
	if g.Count > 0 {
		return fmt.Sprintf("%s (%d)", g.Why, g.Count)
	}
	return g.Why
}

// String puts the difference on one line.
func (d Difference) String() string {
	line, reference := d.Cause, "reference"
	if d.Subject != "" {
		line += " of " + d.Subject
	}
	if d.Check == Baseline {
		reference = "baseline"
	}
	line += fmt.Sprintf(": engine %s, %s %s", d.Engine, reference, d.Reference)
	var context []string
	if d.Document != "" {
		context = append(context, fmt.Sprintf("document %q", d.Document))
	}
	if d.Query != "" {
		context = append(context, fmt.Sprintf("query %.80q", d.Query))
	}
	if d.Scores != "" {
		context = append(context, d.Scores)
	}
	if len(context) > 0 {
		line += " (" + strings.Join(context, "; ") + ")"
	}
	return line
}

func (ix Index) title() string {
	read := "all read"
	if ix.Read < ix.Documents {
		read = fmt.Sprintf("a sample of %d read", ix.Read)
	}
	shards := "1 shard"
	if ix.Shards != 1 {
		shards = fmt.Sprintf("%d shards", ix.Shards)
	}
	return fmt.Sprintf("%s: %d documents in %s, %s", ix.Name, ix.Documents, shards, read)
}

func (ix Index) lines() []string {
	var lines []string
	for _, f := range ix.Fields {
		lines = append(lines, f.line())
	}
	if t := ix.Textbook; t != nil {
		lines = append(lines, fmt.Sprintf("textbook BM25 is off by %s: the k1 + 1 factor %s, its IDF %s, exact lengths %s", t.Total, t.Factor, t.IDF, t.Lengths))
	}
	return lines
}

func (f Field) line() string {
	line := fmt.Sprintf("%s: %s tokens from the engine", f.Name, f.Analyzer)
	if f.Tokens == Native {
		line = fmt.Sprintf("%s: native %s tokens", f.Name, f.Analyzer)
	}
	if f.Replaced > 0 {
		line += fmt.Sprintf(" (the engine's for %d texts)", f.Replaced)
	}
	switch {
	case f.Drift != nil:
		return line + fmt.Sprintf(", the engine's statistics; deleted documents move N by up to %s, average length %s, idf %s",
			percent(f.Drift.Documents), percent(f.Drift.AvgLength), percent(f.Drift.IDF))
	case f.Statistics == FromEngine:
		return line + ", the engine's statistics"
	}
	return line + ", statistics recomputed"
}

// String gives the median, and the largest if that is another figure.
func (d Distance) String() string {
	if percent(d.Max) == percent(d.Median) {
		return percent(d.Median)
	}
	return fmt.Sprintf("%s (at most %s)", percent(d.Median), percent(d.Max))
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// printable keeps indexed text from starting a line or steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

// WriteTable prints the report for a terminal.
func (r *Report) WriteTable(w io.Writer) error {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CHECK\tCOMPARED\tEXACT\tCLOSE\tDIFFER")
	for _, c := range r.Checks {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", c.Name, c.Compared, c.Exact, c.Close, c.Differ)
	}
	_ = table.Flush() // into memory
	for _, s := range r.sections() {
		fmt.Fprintf(&out, "\n%s\n", printable(s.title))
		for _, line := range s.lines {
			fmt.Fprintf(&out, "  %s\n", printable(line))
		}
	}
	_, err := fmt.Fprintf(w, "%s\n%s\n", &out, printable(r.Verdict()))
	return err
}

// WriteMarkdown prints the report for a job summary or a pull request.
func (r *Report) WriteMarkdown(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "### Score parity\n\n%s\n\n", code(r.Verdict()))
	fmt.Fprintln(&out, "| Check | Compared | Exact | Close | Differ |\n|---|--:|--:|--:|--:|")
	for _, c := range r.Checks {
		fmt.Fprintf(&out, "| %s | %d | %d | %d | %d |\n", c.Name, c.Compared, c.Exact, c.Close, c.Differ)
	}
	for _, s := range r.sections() {
		fmt.Fprintf(&out, "\n**%s**\n\n", code(s.title))
		for _, line := range s.lines {
			fmt.Fprintf(&out, "- %s\n", code(line))
		}
	}
	_, err := fmt.Fprintln(w, &out)
	return err
}

// code makes a code span, the one place in Markdown where no text turns into markup, a link or a mention.
func code(text string) string {
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + " " + printable(text) + " " + fence
}
