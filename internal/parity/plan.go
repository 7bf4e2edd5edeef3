package parity

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/compare"
	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/model"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/internal/parity/snapshot"
	"spladecar/internal/query"
	"spladecar/mappings"
)

const (
	// maxFields is the most text fields that are checked unless they are named.
	maxFields = 8
	// compoundTexts is the number of texts that are also searched for in each compound shape.
	compoundTexts = 25
	// maxQueryTerms keeps a sparse query under the engines' limit of 1024 clauses.
	maxQueryTerms = 1000
)

// A trial is one search to compare.
type trial struct {
	check, label string
	dsl          jsontext.Value
	dfs          bool
	// query is nil if the search is not modelled.
	query *model.Query
	hits  []snapshot.Hit
}

// A column is a text field with the words that the sample has in it.
type column struct {
	*schema.Field
	texts [][]string
}

// plan decides what to search for.
func (r *run) plan(ctx context.Context) error {
	for _, search := range r.Searches {
		r.addTrial(report.Searches, search.Name, search.Query)
	}
	if len(r.Searches) > 0 && len(r.Texts) == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(uint64(r.Seed), 0))
	columns, features := r.chooseFields()
	texts := r.Texts
	for i := 0; len(r.Texts) == 0 && len(columns) > 0 && i < r.Draw; i++ {
		texts = append(texts, drawText(random, columns[i%len(columns)].texts))
	}
	if err := r.planText(ctx, columns, texts); err != nil {
		return err
	}
	if r.index.corpus == nil {
		r.planCompound(random, columns, texts[:min(len(texts), compoundTexts)])
	}
	for _, field := range features {
		if err := r.planSparse(ctx, random, field, texts); err != nil {
			return err
		}
	}
	return nil
}

// searchable returns the text and sparse fields that match any of the patterns, or all of them given none.
func searchable(index *schema.Index, patterns []string) []*schema.Field {
	return slices.DeleteFunc(append(index.Sorted(schema.Text), index.Sorted(schema.Features)...), func(field *schema.Field) bool {
		return len(patterns) > 0 && !slices.ContainsFunc(patterns, func(pattern string) bool { return schema.Matches(pattern, field.Path) })
	})
}

// chooseFields returns the fullest text fields and the sparse fields.
func (r *run) chooseFields() (columns []column, features []*schema.Field) {
	for _, field := range searchable(r.index.Index, r.Fields) {
		switch {
		case field.Unmodelled != "":
			r.skip(checkOf(field), 0, "%s", field.Unmodelled)
		case field.Kind == schema.Features:
			features = append(features, field)
		default:
			if texts := r.sampleWords(field); len(texts) > 0 {
				columns = append(columns, column{field, texts})
			} else if len(r.sample) < r.documents {
				r.skip(checkOf(field), 1, "text fields that are empty in a sample of %d documents", len(r.sample))
			}
		}
	}
	slices.SortStableFunc(columns, func(a, b column) int { return cmp.Compare(b.words(), a.words()) })
	if len(r.Fields) == 0 && len(columns) > maxFields {
		r.skip(report.BM25, len(columns)-maxFields, "text fields beyond the %d fullest: name them with --fields", maxFields)
		columns = columns[:maxFields]
	}
	return columns, features
}

func (c column) words() (n int) {
	for _, words := range c.texts {
		n += len(words)
	}
	return n
}

func checkOf(field *schema.Field) string {
	switch {
	case field.Kind == schema.Features:
		return report.Sparse
	case field.Similarity == compare.TFIDF{}:
		return report.TFIDF
	}
	return report.BM25
}

func (r *run) planText(ctx context.Context, columns []column, texts []string) error {
	for _, c := range columns {
		for _, text := range texts {
			if checkOf(c.Field) == report.BM25 {
				r.addTrial(report.BM25, text, model.Within(c.Field, matchQuery(c.Path, text)))
				continue
			}
			// A script cannot tell a repeated term from a boost, so TF-IDF sends each term once, boosted by its TF.
			tokens, err := r.analyzeQuery(ctx, c.SearchAnalyzer, text)
			if err != nil {
				return err
			}
			var terms []compare.Term
			for _, term := range countTokens(tokens) {
				terms = append(terms, compare.Term{Text: term.Text, Weight: c.Similarity.QueryWeight(term.Freq)})
			}
			r.addTerms(c.Field, text, terms)
		}
	}
	return nil
}

// planCompound searches several fields at once in the shapes that applications use most.
func (r *run) planCompound(random *rand.Rand, columns []column, texts []string) {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c.Nested != "" || checkOf(c.Field) != report.BM25 })
	if len(columns) == 0 {
		return
	}
	for _, text := range texts {
		var fields []string
		for _, i := range random.Perm(len(columns))[:min(3, len(columns))] {
			fields = append(fields, columns[i].Path+pick(random, []string{"", "^2", "^0.7"}))
		}
		other := pick(random, columns)
		r.addTrial(report.Compound, text, object{"multi_match": object{"query": text, "fields": fields, "tie_breaker": 0.3}})
		r.addTrial(report.Compound, text, object{"multi_match": object{"query": text, "fields": fields, "type": "most_fields"}})
		r.addTrial(report.Compound, text, object{"bool": object{
			"must": matchQuery(pick(random, columns).Path, text), "should": matchQuery(other.Path, drawText(random, other.texts)), "boost": 1.5,
		}})
	}
}

func (r *run) planSparse(ctx context.Context, random *rand.Rand, field *schema.Field, texts []string) error {
	vectors, ours := r.sampleVectors(field), field == r.activeField()
	switch {
	case len(vectors) == 0:
		r.skip(report.Sparse, 0, "field %q has no weights in a sample of %d documents", field.Path, len(r.sample))
		return nil
	case r.Encoder != nil && len(texts) > 0 && ours:
		return r.planOurSearches(ctx, texts)
	case r.Encoder != nil && len(texts) > 0 && r.index.corpus != nil:
		encoded, err := r.Encoder.Queries(ctx, texts)
		for i, vector := range encoded {
			var terms []compare.Term
			for _, term := range vector[:min(len(vector), maxQueryTerms)] {
				terms = append(terms, compare.Term{Text: mappings.Key(term.Token), Weight: term.Weight})
			}
			r.addTerms(field, texts[i], terms)
		}
		return err
	case ours:
		r.skip(report.Hybrid, 0, "%s", noEncoder)
	}
	for i := range cmp.Or(len(r.Texts), r.Draw) {
		r.addTerms(field, fmt.Sprintf("stored keys %d", i+1), drawVector(random, vectors))
	}
	return nil
}

// planOurSearches takes the very DSL that spladecar sends for each text.
func (r *run) planOurSearches(ctx context.Context, texts []string) error {
	for _, mode := range []query.Mode{query.Sparse, query.Hybrid} {
		for _, text := range texts {
			if strings.TrimSpace(text) == "" {
				continue
			}
			dsl, err := r.Encoder.Search(ctx, r.index.Name, text, mode)
			if err != nil {
				return fmt.Errorf("make a %s query: %w", mode, err)
			}
			r.addTrial(string(mode), text, dsl)
		}
	}
	return nil
}

func matchQuery(path, text string) object { return object{"match": object{path: text}} }

func (r *run) addTerms(field *schema.Field, label string, terms []compare.Term) {
	var should []any
	for _, term := range terms {
		should = append(should, model.TermClause(field, term.Text, term.Weight))
	}
	if len(should) > 0 { // an empty bool matches everything
		r.addTrial(checkOf(field), label, model.Within(field, object{"bool": object{"should": should}}))
	}
}

// addTrial adds a search. Where there are several shards, every other one takes the statistics of them all.
func (r *run) addTrial(check, label string, query any) {
	dsl, _ := json.Marshal(query, json.Deterministic(true), jsonedit.Lenient) // maps of strings, finite numbers and valid JSON
	r.trials = append(r.trials, &trial{check: check, label: label, dsl: dsl, dfs: r.index.Shards > 1 && len(r.trials)%2 == 1})
}
