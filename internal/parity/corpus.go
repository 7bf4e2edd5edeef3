package parity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"spladecar/compare"
	"spladecar/internal/cluster"
	"spladecar/internal/corpus"
	"spladecar/internal/parity/report"
	"spladecar/internal/parity/schema"
	"spladecar/mappings"
)

const (
	// TemporaryPrefix starts the name of the index that CheckCorpus makes.
	TemporaryPrefix = "spladecar-parity-"

	corpusText    = "text"
	removeTimeout = time.Minute
)

// A Corpus is documents to check in an index of their own.
type Corpus struct {
	// Name is what reports call it.
	Name    string
	Records iter.Seq2[corpus.Record, error]
	// Analyzer is one of the engine's built-in analysers. Empty means standard.
	Analyzer string
	// Loaded, if not nil, is called with the size of each batch that has been indexed.
	Loaded func(documents int)
}

// A loadedCorpus is what a run needs to know of a temporary index.
type loadedCorpus struct {
	client *cluster.Client
	name   string
	// sparse is false if the engine has no field type for weights.
	sparse bool
	recipe string
	gaps   []report.Gap
}

// CheckCorpus loads a corpus into a temporary index and compares BM25, TF-IDF and sparse scores on it.
// It removes the index before it returns, also after an error and when ctx ends.
func CheckCorpus(ctx context.Context, client *cluster.Client, c Corpus, options Options) (found *report.Report, err error) {
	temporary := &loadedCorpus{client: client, name: TemporaryPrefix + strings.ToLower(rand.Text()[:12])}
	options.Log.Info("making a temporary index", "index", temporary.name)
	if err := temporary.create(ctx, cmp.Or(c.Analyzer, "standard")); err != nil {
		if cluster.StatusOf(err)/100 != 4 && !cluster.NeverSent(err) { // it may have been made all the same
			err = errors.Join(err, temporary.remove(ctx))
		}
		return nil, err
	}
	defer func() { err = errors.Join(err, temporary.remove(ctx)) }()
	if err := temporary.load(ctx, c, options.Encoder); err != nil {
		return nil, err
	}
	indices, err := schema.Read(ctx, client, temporary.name)
	if err != nil {
		return nil, err
	}
	checked, err := checkIndex(ctx, client, subject{Index: indices[0], label: c.Name, alone: true, corpus: temporary}, options)
	if err != nil {
		return nil, err
	}
	for _, gap := range temporary.gaps {
		gap.Index = c.Name
		checked.Skip(gap)
	}
	found = &report.Report{Engine: client.Info().String()}
	found.Merge(checked)
	return found, nil
}

// create makes the index with as much as the engine's build allows. Like every write here it is never cut short,
// or it could land after the removal.
func (c *loadedCorpus) create(ctx context.Context, analyzer string) error {
	ctx = context.WithoutCancel(ctx)
	text := object{"type": "text", "analyzer": analyzer, "similarity": "BM25"}
	// Hidden, it escapes patterns: standing rules, the follower, and most templates. The settings overrule the rest.
	settings := object{
		"hidden": true, "number_of_shards": 1, "number_of_replicas": 0, "refresh_interval": "-1",
		"default_pipeline": "_none", "final_pipeline": "_none",
		"similarity": object{"tfidf": object{"type": "scripted", "script": object{"source": compare.TFIDFScript}}},
	}
	text["fields"] = object{"tfidf": object{"type": "text", "analyzer": analyzer, "similarity": "tfidf"}}
	body := object{"settings": settings, "mappings": object{"properties": object{corpusText: text}}}
	_, err := c.client.Do(ctx, "PUT", cluster.Path(c.name), body)
	if cluster.StatusOf(err) == http.StatusBadRequest {
		c.gaps = append(c.gaps, report.Gap{Check: report.TFIDF, Why: "the engine refused a scripted similarity: " + err.Error()})
		delete(settings, "similarity")
		delete(text, "fields")
		_, err = c.client.Do(ctx, "PUT", cluster.Path(c.name), body)
	}
	if err != nil {
		return fmt.Errorf("create the temporary index %s: %w", c.name, err)
	}
	return nil
}

func (c *loadedCorpus) addSparseField(ctx context.Context) (err error) {
	for _, kind := range []string{mappings.RankFeatures, mappings.SparseVector} {
		_, err = c.client.Do(ctx, "PUT", cluster.Path(c.name, "_mapping"), object{"properties": object{mappings.DefaultName: object{"type": kind}}})
		if cluster.StatusOf(err) != http.StatusBadRequest {
			c.sparse = true
			return err
		}
	}
	c.gaps = append(c.gaps, report.Gap{Check: report.Sparse, Why: "the engine has neither rank_features nor sparse_vector"})
	return nil
}

func (c *loadedCorpus) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	if _, err := c.client.Do(ctx, "DELETE", cluster.Path(c.name), nil); err != nil && cluster.StatusOf(err) != http.StatusNotFound {
		return fmt.Errorf("the temporary index %s is left behind, delete it: %w", c.name, err)
	}
	return nil
}
