// Package snapshot reads one index as it was at one moment, through a point in time.
// Documents, statistics and scores all come from the same segments of the same shard copies,
// so neither writes nor replicas can set them apart.
package snapshot

import (
	"context"
	"fmt"
	"time"

	"spladecar/internal/cluster"
	"spladecar/internal/parity/schema"
)

// An Object is a JSON object in a request.
type Object = map[string]any

const (
	keepAlive    = "10m"
	closeTimeout = 10 * time.Second
)

// A Snapshot is an open point in time. Close it.
type Snapshot struct {
	client *cluster.Client
	index  *schema.Index
	id     string
}

// Open takes a snapshot of what is searchable now. It forces no refresh.
func Open(ctx context.Context, client *cluster.Client, index *schema.Index) (*Snapshot, error) {
	path := cluster.Path(index.Name, "_pit") + "?keep_alive=" + keepAlive
	if client.Info().Distribution == cluster.OpenSearch {
		path = cluster.Path(index.Name, "_search", "point_in_time") + "?allow_partial_pit_creation=false&keep_alive=" + keepAlive
	}
	var reply struct {
		ID    string `json:"id"`
		PitID string `json:"pit_id"`
	}
	if err := client.JSON(ctx, "POST", path, nil, &reply); err != nil {
		return nil, fmt.Errorf("open a point in time (Elasticsearch 7.17, OpenSearch 2.4 or later): %w", err)
	}
	return &Snapshot{client: client, index: index, id: reply.ID + reply.PitID}, nil
}

// Close frees the point in time, also when ctx has ended. If that fails, it expires by itself.
func (s *Snapshot) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	path, body := "/_pit", Object{"id": s.id}
	if s.client.Info().Distribution == cluster.OpenSearch {
		path, body = "/_search/point_in_time", Object{"pit_id": []string{s.id}}
	}
	_, _ = s.client.Do(ctx, "DELETE", path, body)
}

// Count returns the number of live documents.
func (s *Snapshot) Count(ctx context.Context) (int, error) {
	found, err := s.search(ctx, Object{"size": 0, "track_total_hits": true})
	return found.Hits.Total.Value, err
}

// NeverDeleted reports whether the index, which holds this many live documents, has seen no other write.
// Its statistics must then equal those of the live documents. Where that cannot be told, the answer is no.
func (s *Snapshot) NeverDeleted(ctx context.Context, live int) bool {
	var reply struct {
		Indices map[string]struct {
			Shards map[string][]struct {
				Docs struct {
					Deleted int `json:"deleted"`
				} `json:"docs"`
				SeqNo struct {
					Max int `json:"max_seq_no"`
				} `json:"seq_no"`
			} `json:"shards"`
		} `json:"indices"`
	}
	if s.client.JSON(ctx, "GET", cluster.Path(s.index.Name, "_stats", "docs")+"?level=shards", nil, &reply) != nil {
		return false
	}
	writes := 0
	for _, copies := range reply.Indices[s.index.Name].Shards {
		last := -1
		for _, shard := range copies {
			if shard.Docs.Deleted > 0 {
				return false
			}
			last = max(last, shard.SeqNo.Max)
		}
		writes += last + 1
	}
	return writes == live
}

// Changed returns those of docs that have been written or deleted since the snapshot.
func (s *Snapshot) Changed(ctx context.Context, docs []Hit) (map[Key]bool, error) {
	asked := make([]Object, len(docs))
	for i, doc := range docs {
		if asked[i] = (Object{"_id": doc.ID}); doc.Routing != "" {
			asked[i]["routing"] = doc.Routing
		}
	}
	var reply struct {
		Docs []struct {
			Found bool           `json:"found"`
			SeqNo int64          `json:"_seq_no"`
			Error *cluster.Cause `json:"error"`
		} `json:"docs"`
	}
	if err := s.client.JSON(ctx, "POST", cluster.Path(s.index.Name, "_mget")+"?_source=false", Object{"docs": asked}, &reply); err != nil {
		return nil, fmt.Errorf("read documents again: %w", err)
	}
	changed := map[Key]bool{}
	for i, now := range reply.Docs[:min(len(docs), len(reply.Docs))] {
		if now.Error != nil {
			return nil, fmt.Errorf("read document %q again: %s", docs[i].ID, now.Error.Message())
		}
		if !now.Found || now.SeqNo != docs[i].SeqNo {
			changed[docs[i].Key] = true
		}
	}
	return changed, nil
}
