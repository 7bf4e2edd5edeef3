package snapshot

import (
	"context"
	"fmt"

	"spladecar/internal/cluster"
)

// pageBytes is about how much source one page of a scan holds.
const pageBytes = 8 << 20

// Everything is the query for all documents.
func Everything() Object { return Object{"match_all": Object{}} }

// Share is the query for a random share of the documents, the same ones for the same seed and snapshot.
func Share(share float64, seed int) Object {
	return Object{"function_score": Object{
		"random_score": Object{"seed": seed, "field": "_seq_no"}, "boost_mode": "replace", "min_score": max(0, 1-share),
	}}
}

// IDs is the query for the documents with these ids.
func IDs(ids ...string) Object { return Object{"ids": Object{"values": ids}} }

// Sample returns up to size random documents among those that match query.
func (s *Snapshot) Sample(ctx context.Context, query any, size, seed int) ([]Hit, error) {
	random := Object{"bool": Object{"must": Share(1, seed), "filter": query}}
	found, err := s.search(ctx, Object{"query": random, "size": min(size, s.index.Window), "_source": s.source(), "seq_no_primary_term": true})
	if err != nil {
		return nil, fmt.Errorf("draw a sample: %w", err)
	}
	return found.Hits.Hits, nil
}

// Scan passes one shard's matching documents to visit, a page at a time.
func (s *Snapshot) Scan(ctx context.Context, shard int, query any, withSource bool, visit func([]Hit) error) error {
	body := Object{"query": Object{"bool": Object{"filter": query}}, "sort": []string{"_doc"}, "track_total_hits": false, "_source": false}
	if s.index.Shards > 1 {
		// With as many slices as shards, each slice is one shard.
		body["slice"] = Object{"id": shard, "max": s.index.Shards}
	}
	size := min(5000, s.index.Window)
	if withSource {
		body["_source"], body["seq_no_primary_term"], size = s.source(), true, min(100, size)
	}
	for {
		body["size"] = size
		found, err := s.search(ctx, body)
		if err != nil {
			return fmt.Errorf("read shard %d: %w", shard, err)
		}
		page := found.Hits.Hits
		if len(page) > 0 {
			if err := visit(page); err != nil {
				return err
			}
		}
		if len(page) < size {
			return nil
		}
		body["search_after"] = page[len(page)-1].Sort
		size = max(1, min(5000, s.index.Window, pageBytes/AverageBytes(page)))
	}
}

// AverageBytes returns the mean size of the hits' sources, and at least 1.
func AverageBytes(hits []Hit) int {
	total := 0
	for _, hit := range hits {
		total += len(hit.Source)
	}
	return max(1, total/max(1, len(hits)))
}

// source asks for the whole source: a filtered one is written anew, and 1.10 comes back as 1.1.
func (s *Snapshot) source() any {
	if s.client.Info().AtLeast(cluster.Elasticsearch, 9, 2) {
		return Object{"exclude_vectors": false}
	}
	return true
}
