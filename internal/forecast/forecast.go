// Package forecast tells what enabling an index will cost, from a sample of its documents.
package forecast

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

const (
	sampleSize = 128
	timingTime = 2 * time.Second
	// diskPerByte is the growth of a merged index for each byte of stored map, with its searchable copy.
	diskPerByte = 0.92
)

// A Forecast is what encoding the existing documents will take. Its figures are zero if there are none.
type Forecast struct {
	Documents int64 `json:"documents"`
	// Rate is in documents a second, for one process on this machine.
	Rate    float64 `json:"documents_per_second"`
	Seconds float64 `json:"seconds"`
	// Terms is the mean for a document.
	Terms float64 `json:"terms"`
	// DiskBytes is for one copy of each shard.
	DiskBytes int64 `json:"disk_bytes"`
	// NotEnglish is true if the model is English and the sample plainly is not.
	NotEnglish bool `json:"not_english"`
}

// Make samples the documents behind a change and times the encoder on them.
func Make(ctx context.Context, client *cluster.Client, encoder *expand.Encoder, change *catalog.Change) (Forecast, error) {
	var f Forecast
	if len(change.Indices) == 0 {
		return f, nil
	}
	texts, err := f.sample(ctx, client, change)
	if err != nil || len(texts) == 0 {
		return f, err
	}
	f.NotEnglish = !encoder.Info().Multilingual && notEnglish(encoder, texts)

	timing, cancel := context.WithTimeout(ctx, timingTime)
	defer cancel()
	start := time.Now()
	vectors, err := encoder.Documents(timing, change.Plan.Recipe, texts)
	if errors.Is(err, context.DeadlineExceeded) && countDone(vectors) == 0 { // very long texts: time one whole
		start = time.Now()
		vectors, err = encoder.Documents(ctx, change.Plan.Recipe, texts[:1])
	}
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return f, err
	}
	took, done, size := time.Since(start), float64(countDone(vectors)), 0
	for _, vector := range vectors {
		if vector != nil {
			f.Terms += float64(len(vector)) / done
			size += len(mappings.AppendMap(nil, vector, mappings.NewStamp(change.Plan.Recipe.Hash(), "")))
		}
	}
	f.Rate = done / took.Seconds()
	f.Seconds, f.DiskBytes = float64(f.Documents)/f.Rate, int64(diskPerByte*float64(size)/done*float64(f.Documents))
	return f, nil
}

func countDone(vectors []expand.Vector) (n int) {
	for _, vector := range vectors {
		if vector != nil {
			n++
		}
	}
	return n
}

// sample counts the documents and returns some of their texts.
func (f *Forecast) sample(ctx context.Context, client *cluster.Client, change *catalog.Change) ([]string, error) {
	plan := change.Plan
	request := map[string]any{"size": sampleSize, "track_total_hits": true, "_source": append([]string{plan.Name}, plan.From...)}
	if plan.Where != nil {
		request["query"] = plan.Where
	}
	var reply struct {
		Hits struct {
			Total struct {
				Value int64 `json:"value"`
			} `json:"total"`
			Hits []struct {
				Index  string         `json:"_index"`
				ID     string         `json:"_id"`
				Source jsontext.Value `json:"_source"`
			} `json:"hits"`
		} `json:"hits"`
	}
	if err := client.JSON(ctx, http.MethodPost, cluster.Path(change.Name, "_search")+"?ignore_unavailable=true", request, &reply); err != nil {
		return nil, fmt.Errorf("sample the documents of %q: %w", change.Name, err)
	}
	f.Documents = reply.Hits.Total.Value
	var texts []string
	for _, hit := range reply.Hits.Hits {
		source, err := jsonedit.Parse(hit.Source)
		if err != nil {
			continue // no _source: the follower's check has the words for that
		}
		// Under "dynamic": false the mapping shows no clash, and the follower would reject these documents.
		if mappings.IsForeign(source.Get(plan.Name)) {
			return nil, fmt.Errorf("document %q in %q already has a field %q that is not ours: pick another name with --field", hit.ID, hit.Index, plan.Name)
		}
		texts = append(texts, mappings.TextOf(source, plan.From))
	}
	return texts, nil
}
