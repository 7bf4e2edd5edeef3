package parity

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"

	"golang.org/x/sync/errgroup"

	"spladecar/compare"
	"spladecar/compare/analysis"
	"spladecar/expand"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/internal/parity/report"
	"spladecar/mappings"
)

const (
	batchDocuments = 256
	batchBytes     = 2 << 20
)

type batch struct {
	ids, texts []string
	err        error
}

// load indexes the corpus, encoding one batch while the engine takes the one before.
func (c *loadedCorpus) load(ctx context.Context, documents Corpus, encoder Encoder) error {
	if err := c.addSparseField(ctx); err != nil {
		return fmt.Errorf("add the sparse field: %w", err)
	}
	if c.sparse && encoder == nil {
		c.gaps = append(c.gaps, report.Gap{Check: report.Encoding, Why: "word counts stood in for a model's weights, since " + noEncoder})
	}
	writes, loading := errgroup.WithContext(ctx)
	writes.SetLimit(1)
	loaded := 0
	err := eachBatch(loading, documents, func(b batch) error {
		vectors, err := c.encode(loading, encoder, b.texts)
		if err == nil {
			loaded += len(b.ids)
			writes.Go(func() error { return c.write(context.WithoutCancel(ctx), b, vectors, documents.Loaded) })
		}
		return err
	})
	if failed := writes.Wait(); failed != nil {
		return failed
	}
	switch {
	case err != nil:
		return err
	case loaded == 0:
		return fmt.Errorf("%s holds no documents", documents.Name)
	}
	_, err = c.client.Do(ctx, "POST", cluster.Path(c.name, "_refresh"), nil)
	return err
}

// eachBatch reads in a goroutine of its own, so that the end of ctx is noticed while a pipe is silent.
func eachBatch(ctx context.Context, documents Corpus, visit func(batch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches := make(chan batch)
	go func() {
		defer close(batches)
		documents.readBatches(func(b batch) bool {
			select {
			case batches <- b:
				return b.err == nil
			case <-ctx.Done():
				return false
			}
		})
	}()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case b, more := <-batches:
			if !more || b.err != nil {
				return cmp.Or(b.err, ctx.Err())
			}
			if err := visit(b); err != nil {
				return err
			}
		}
	}
}

func (c Corpus) readBatches(yield func(batch) bool) {
	var b batch
	size := 0
	for record, err := range c.Records {
		var text string
		if b.err = err; err == nil {
			if text, err = record.Text(); err != nil {
				b.err = fmt.Errorf("%s, %w", c.Name, err)
			}
		}
		b.ids, b.texts, size = append(b.ids, record.Name()), append(b.texts, text), size+len(text)
		if b.err != nil || len(b.ids) == batchDocuments || size >= batchBytes {
			if !yield(b) {
				return
			}
			b, size = batch{}, 0
		}
	}
	if len(b.ids) > 0 {
		yield(b)
	}
}

func (c *loadedCorpus) encode(ctx context.Context, encoder Encoder, texts []string) (vectors []expand.Vector, err error) {
	if c.sparse && encoder != nil {
		vectors, c.recipe, err = encoder.Documents(ctx, nil, texts)
		return vectors, err
	}
	vectors = make([]expand.Vector, len(texts))
	for i := 0; c.sparse && i < len(texts); i++ {
		for _, word := range compare.Count(analysis.Standard.Terms(texts[i])) {
			vectors[i] = append(vectors[i], expand.Term{Token: word.Text, Weight: float32(math.Log1p(float64(word.Freq)))})
		}
	}
	return vectors, nil
}

// write indexes a batch. Weights go with all their digits, so that the engine's cut to 9 bits is checked too,
// and without guard or stamp, so that no sidecar takes them for its own.
func (c *loadedCorpus) write(ctx context.Context, b batch, vectors []expand.Vector, loaded func(int)) error {
	var body []byte
	for i, id := range b.ids {
		body = jsonedit.AppendString(append(body, `{"index":{"_id":`...), id)
		body = jsonedit.AppendString(append(body, "}}\n{\""+corpusText+`":`...), b.texts[i])
		separator := `,"` + mappings.DefaultName + `":{`
		for _, term := range vectors[i] {
			body = append(jsonedit.AppendString(append(body, separator...), mappings.Key(term.Token)), ':')
			body, separator = strconv.AppendFloat(body, float64(term.Weight), 'g', -1, 32), ","
		}
		if len(vectors[i]) > 0 {
			body = append(body, '}')
		}
		body = append(body, "}\n"...)
	}
	var reply struct {
		Items []map[string]struct {
			ID    string         `json:"_id"`
			Error *cluster.Cause `json:"error"`
		} `json:"items"`
	}
	if err := c.client.JSON(ctx, "POST", cluster.Path(c.name, "_bulk"), body, &reply); err != nil {
		return fmt.Errorf("load the corpus: %w", err)
	}
	for _, item := range reply.Items {
		if result := item["index"]; result.Error != nil {
			return fmt.Errorf("the engine refused document %q: %s", result.ID, result.Error.Message())
		}
	}
	if loaded != nil {
		loaded(len(b.ids))
	}
	return nil
}
