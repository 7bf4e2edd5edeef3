package eval

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// The names of the methods.
const (
	TFIDF        = "tfidf"
	BM25         = "bm25"
	BM25Textbook = "bm25-textbook"
	BM25Stem     = "bm25-stem"
	BM25Synonyms = "bm25-synonyms"
	BM25RM3      = "bm25-rm3"
	Splade       = "splade"
	SpladeDoc    = "splade-doc"
	SpladeQuery  = "splade-query"
	Hybrid       = "hybrid"
	HybridStem   = "hybrid-stem"
	Template     = "template"
)

const (
	// DefaultDepth is how many hits are ranked for each query.
	DefaultDepth = 100
	// MaxDepth is the engines' default limit on the hits of one search.
	MaxDepth = 10000
)

// A Backend can search a collection by several methods: in process, or in a live index.
type Backend interface {
	// Methods lists the methods that it can run with its options.
	Methods() []string
	// unavailable says why a method is not among Methods.
	unavailable(name string) error
	prepare(ctx context.Context, name string) (*searcher, error)
	// describe fills in what was searched, once every method has run.
	describe(*Result)
}

// A searcher is a method that is ready to run.
type searcher struct {
	// search returns the k best hits of the collection's i-th query, best first. Chunks may repeat an id.
	search  func(ctx context.Context, i, k int) ([]Hit, error)
	cost    Cost
	workers int
}

// A Plan says what to evaluate.
type Plan struct {
	// Methods is empty for all that the backend has.
	Methods []string
	Depth   int
	// RunFolder, if set, gets a TREC run file for each method.
	RunFolder string
}

// For returns the plan with its methods filled in, or says why the backend cannot carry it out.
func (p Plan) For(backend Backend) (Plan, error) {
	if p.Depth < pageSize || p.Depth > MaxDepth {
		return p, fmt.Errorf("the depth is %d, want %d to %d", p.Depth, pageSize, MaxDepth)
	}
	for i, name := range p.Methods {
		if slices.Contains(p.Methods[:i], name) {
			return p, fmt.Errorf("the method %s is named twice", name)
		}
		if !slices.Contains(backend.Methods(), name) {
			return p, backend.unavailable(name)
		}
	}
	if len(p.Methods) == 0 {
		p.Methods = backend.Methods()
	}
	return p, nil
}

func unknownMethod(name string, known []string) error {
	return fmt.Errorf("unknown method %q, want one of %s", name, strings.Join(known, ", "))
}

// Run evaluates the plan's methods, and bm25 to compare them with.
func Run(ctx context.Context, c *Collection, backend Backend, plan Plan) (*Result, error) {
	plan, err := plan.For(backend)
	if err != nil {
		return nil, err
	}
	r := &Result{
		Format: resultFormat, Collection: c.Name, Queries: len(c.Queries), Judged: c.Judgments != nil,
		Fingerprint: c.fingerprint(), Depth: plan.Depth, Notes: slices.Clone(c.Notes), Asked: c.Queries,
	}
	if r.Baseline, err = plan.run(ctx, c, backend, BM25); err != nil {
		return nil, err
	}
	for _, name := range plan.Methods {
		m := r.Baseline
		if name != BM25 {
			if m, err = plan.run(ctx, c, backend, name); err != nil {
				return nil, err
			}
		}
		m.summarize(r.Baseline.Answers, r.Judged)
		r.Methods = append(r.Methods, m)
	}
	r.Baseline.summarize(r.Baseline.Answers, r.Judged)
	r.listUnanswered()
	backend.describe(r)
	if r.Judged && r.Baseline.MRR == 0 {
		r.Notes = append(r.Notes, "bm25 found no relevant document at all: check that the judgments and the documents use the same ids")
	}
	return r, nil
}

func (p Plan) run(ctx context.Context, c *Collection, backend Backend, name string) (m Method, err error) {
	s, err := backend.prepare(ctx, name)
	if err != nil {
		return m, fmt.Errorf("%s: %w", name, err)
	}
	var file *runFile
	if p.RunFolder != "" && slices.Contains(p.Methods, name) {
		if file, err = createRunFile(p.RunFolder, name); err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, file.close()) }()
	}
	answers, err := s.answerAll(ctx, c, p.Depth, file)
	if err != nil {
		return m, fmt.Errorf("%s: %w", name, err)
	}
	return Method{Name: name, Cost: s.cost, Answers: answers}, nil
}

// answerAll runs every query. It holds whole rankings for one batch only, until file, which may be nil, has them.
func (s *searcher) answerAll(ctx context.Context, c *Collection, depth int, file *runFile) ([]Answer, error) {
	const batch = 256
	answers := make([]Answer, len(c.Queries))
	for first := 0; first < len(answers); first += batch {
		rankings := make([][]Hit, min(batch, len(answers)-first))
		err := Each(ctx, len(rankings), s.workers, func(ctx context.Context, n int) error {
			i, start := first+n, time.Now()
			hits, err := s.distinct(ctx, i, depth)
			if err != nil {
				return fmt.Errorf("query %q: %w", c.Queries[i].ID, err)
			}
			rankings[n], answers[i] = hits, Answer{
				Millis:  millisSince(start),
				Metrics: measure(hits, c.Judgments[c.Queries[i].ID]),
				Page:    slices.Clone(hits[:min(len(hits), pageSize)]),
			}
			return nil
		})
		if err == nil && file != nil {
			err = file.write(c.Queries[first:], rankings)
		}
		if err != nil {
			return nil, err
		}
	}
	return answers, nil
}

// distinct returns the best documents in trec_eval's order, each with the score of its best chunk.
// It asks for more chunks until they cover enough documents.
func (s *searcher) distinct(ctx context.Context, i, depth int) ([]Hit, error) {
	for k := depth; ; k = min(4*k, MaxDepth) {
		hits, err := s.search(ctx, i, k)
		if err != nil {
			return nil, err
		}
		exhausted := len(hits) < k || k == MaxDepth
		seen := make(map[string]bool, len(hits))
		hits = slices.DeleteFunc(hits, func(hit Hit) bool {
			repeat := seen[hit.ID]
			seen[hit.ID] = true
			return repeat
		})
		if exhausted || len(hits) >= depth {
			sortHits(hits)
			return hits[:min(len(hits), depth)], nil
		}
	}
}

// Each calls do with 0 to n-1 on some workers, until one call fails or ctx ends.
func Each(ctx context.Context, n, workers int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(n, workers) {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func millisSince(start time.Time) float64 {
	return float64(time.Since(start)) / float64(time.Millisecond)
}

// fingerprint does not depend on the order of the files' lines.
func (c *Collection) fingerprint() string {
	lines := make([]string, len(c.Queries))
	for i, query := range c.Queries {
		line, grades := fmt.Appendf(nil, "%q %q", query.ID, query.Text), c.Judgments[query.ID]
		for _, id := range slices.Sorted(maps.Keys(grades)) {
			line = fmt.Appendf(line, " %q %d", id, grades[id])
		}
		lines[i] = string(line)
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:6])
}
