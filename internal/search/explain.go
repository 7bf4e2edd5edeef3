package search

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"spladecar/internal/query"
	"spladecar/mappings"
)

// An explanation is the engine's own account of a score.
type explanation struct {
	Value       float32        `json:"value"`
	Description string         `json:"description"`
	Details     []*explanation `json:"details"`
}

// These are Lucene's words, which are the same on every engine.
var (
	featureLeaf = regexp.MustCompile(`(?s)^Linear function on the (.+?) field for the (.+) feature, computed as`)
	keywordLeaf = regexp.MustCompile(`(?s)^weight\((?:Synonym\()?(.+?):(.+?)\)? in \d+\)`)
	bestPlus    = regexp.MustCompile(`^max plus ([0-9.E-]+) times others of:`)
)

// shares splits a hit's score by term. text is the document's source text, or "" if it was not fetched.
func (j *job) shares(e *explanation, field *mappings.Field, text string) []Share {
	shares := e.shares(nil, 1)
	var inText map[string]bool
	if field != nil && text != "" {
		if encoder, err := j.encoders.For(field.Recipe); err == nil {
			inText = query.TokenSet(encoder, text)
		}
	}
	expanded := j.clauses[0].mode == query.Expand || j.clauses[0].mode.NeedsWeights() && field == nil
	for i := range shares {
		share := &shares[i]
		if share.Side == query.Keyword {
			share.AddedToQuery = share.AddedToQuery && expanded
			continue
		}
		share.AddedToQuery = slices.ContainsFunc(j.terms, func(t Term) bool { return t.Token == share.Term && t.Added })
		share.AddedToDocument = inText != nil && !inText[share.Term]
	}
	slices.SortStableFunc(shares, func(a, b Share) int { return cmp.Compare(b.Score, a.Score) })
	return shares
}

// shares appends the terms below e, whose value counts scale times in the score.
func (e *explanation) shares(shares []Share, scale float32) []Share {
	if e.Value*scale == 0 { // a filter, or the weaker field where only the best counts
		return shares
	}
	if match := featureLeaf.FindStringSubmatch(e.Description); match != nil {
		token, _ := mappings.Token(match[2])
		return append(shares, Share{Term: token, Side: query.Sparse, Field: match[1], Score: e.Value * scale})
	}
	if match := keywordLeaf.FindStringSubmatch(e.Description); match != nil && !strings.HasPrefix(match[1], "FunctionScoreQuery") {
		// The term is stemmed and may not look like its word. Only an added word has a boost below 1.
		return append(shares, Share{Term: match[2], Side: query.Keyword, Field: match[1], Score: e.Value * scale, AddedToQuery: e.boost() < 1})
	}
	others := float32(1)
	if match := bestPlus.FindStringSubmatch(e.Description); match != nil {
		tieBreaker, _ := strconv.ParseFloat(match[1], 32)
		others = float32(tieBreaker)
	} else if e.Description == "max of:" {
		others = 0
	}
	details := slices.SortedStableFunc(slices.Values(e.Details), func(a, b *explanation) int { return cmp.Compare(b.Value, a.Value) })
	for i, detail := range details {
		if i == 1 {
			scale *= others
		}
		shares = detail.shares(shares, scale)
	}
	return shares
}

// boost returns the boost within a term's explanation, which leaves out a boost of 1.
func (e *explanation) boost() float32 {
	if e.Description == "boost" {
		return e.Value
	}
	for _, detail := range e.Details {
		if boost := detail.boost(); boost != 1 {
			return boost
		}
	}
	return 1
}
