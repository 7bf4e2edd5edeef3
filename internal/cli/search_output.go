package cli

import (
	"fmt"
	"strings"
	"unicode"

	"spladecar/internal/query"
	"spladecar/internal/search"
)

const (
	// snippetRunes keeps a hit on one line of a terminal.
	snippetRunes = 90
	// listedTerms and listedShares are how many of each the table shows. --json has them all.
	listedTerms  = 12
	listedShares = 8
)

func (c *searchCommand) printResults(results *search.Results) {
	c.printTerms("Searched for", results.Terms, false)
	c.printTerms("Model added ", results.Terms, true)
	if len(results.Hits) == 0 {
		c.Printf("No document matches.\n")
		return
	}
	names := hitNames(results.Hits)
	width := len("ID")
	for _, name := range names {
		width = max(width, len([]rune(name)))
	}
	c.Printf("%3s  %7s  %-*s  %s\n", "#", "SCORE", width, "ID", "TEXT")
	for i, hit := range results.Hits {
		c.Printf("%3d  %7.3f  %-*s  %s\n", i+1, hit.Score, width, names[i], plainLine(hit.Text, snippetRunes))
		c.printShares(hit)
	}
}

// hitNames adds the index to each id if the hits come from several.
func hitNames(hits []search.Hit) []string {
	several := false
	for _, hit := range hits {
		several = several || hit.Index != hits[0].Index
	}
	names := make([]string, len(hits))
	for i, hit := range hits {
		if names[i] = plainLine(hit.ID, snippetRunes); several {
			names[i] = hit.Index + "/" + names[i]
		}
	}
	return names
}

func (c *searchCommand) printTerms(label string, terms []search.Term, added bool) {
	var listed []string
	for _, term := range terms {
		if term.Added == added {
			listed = append(listed, fmt.Sprintf("%s %.2f", plainLine(term.Token, snippetRunes), term.Weight))
		}
	}
	if more := len(listed) - listedTerms; more > 0 {
		listed = append(listed[:listedTerms], fmt.Sprintf("and %d more", more))
	}
	if len(listed) > 0 {
		c.Printf("%s  %s\n", label, strings.Join(listed, ", "))
	}
}

func (c *searchCommand) printShares(hit search.Hit) {
	shown := hit.Shares[:min(len(hit.Shares), listedShares)]
	for _, share := range shown {
		c.Printf("%5s%7.3f  %3.0f%%  %-18s %s\n", "", share.Score, 100*share.Score/hit.Score, plainLine(share.Term, snippetRunes), shareOrigin(share))
	}
	var rest float32
	for _, share := range hit.Shares[len(shown):] {
		rest += share.Score
	}
	if rest > 0 {
		c.Printf("%5s%7.3f  %3.0f%%  %d more\n", "", rest, 100*rest/hit.Score, len(hit.Shares)-len(shown))
	}
}

func shareOrigin(share search.Share) string {
	origin := "sparse"
	if share.Side == query.Keyword {
		origin = "keyword in " + share.Field
	}
	switch {
	case share.AddedToQuery && share.AddedToDocument:
		return origin + ", added to both by the model"
	case share.AddedToQuery:
		return origin + ", added to the query by the model"
	case share.AddedToDocument:
		return origin + ", added to the document by the model"
	}
	return origin
}

// plainLine shortens text to one line, without the control characters that a terminal would obey.
func plainLine(text string, most int) string {
	line := []rune(strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " "))
	if len(line) > most {
		return string(line[:most-1]) + "…"
	}
	return string(line)
}
