package snapshot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// A Key names a document. The id alone does not: with custom routing, several shards can hold it.
type Key struct {
	ID      string `json:"_id"`
	Routing string `json:"_routing,omitempty"`
}

// A Hit is a document as a search returns it. Only what was asked for is filled in.
type Hit struct {
	Key
	Score       float32        `json:"_score"`
	SeqNo       int64          `json:"_seq_no"`
	Source      jsontext.Value `json:"_source"`
	Sort        jsontext.Value `json:"sort"`
	Explanation *Explanation   `json:"_explanation"`
	ShardName   string         `json:"_shard"`
}

// Shard returns the number of an explained hit's shard, which is named as in "[books][2]".
func (h Hit) Shard() int {
	n, _ := strconv.Atoi(strings.Trim(h.ShardName[strings.LastIndexByte(h.ShardName, '[')+1:], "]"))
	return n
}

// A Search asks for the best hits of a query, without their sources.
type Search struct {
	Query any
	Size  int
	// DFS scores with the statistics of the whole index in place of each shard's own.
	DFS     bool
	Explain bool
	// OnePerShard takes the first match of each shard in place of the best.
	OnePerShard bool
}

// An Answer holds the hits of a Search, or the engine's reason for refusing its query.
type Answer struct {
	Hits    []Hit
	Refusal string
}

type reply struct {
	Status   int            `json:"status"`
	Error    *cluster.Cause `json:"error"`
	TimedOut bool           `json:"timed_out"`
	Shards   struct {
		Failures []struct {
			Reason cluster.Cause `json:"reason"`
		} `json:"failures"`
		Failed int `json:"failed"`
	} `json:"_shards"`
	Hits struct {
		Total struct {
			Value int `json:"value"`
		} `json:"total"`
		Hits []Hit `json:"hits"`
	} `json:"hits"`
}

// incomplete returns an error if hits may be missing, which would look like a fault in the ranking.
func (r reply) incomplete() error {
	switch {
	case r.Error != nil:
		return errors.New(r.Error.Message())
	case len(r.Shards.Failures) > 0:
		return fmt.Errorf("a shard failed: %s", r.Shards.Failures[0].Reason.Message())
	case r.Shards.Failed > 0:
		return errors.New("a shard failed")
	case r.TimedOut:
		return errors.New("the search timed out")
	}
	return nil
}

func (s *Snapshot) pinned(body Object) Object {
	body["pit"] = Object{"id": s.id, "keep_alive": keepAlive}
	return body
}

func (s *Snapshot) search(ctx context.Context, body Object) (reply, error) {
	var r reply
	if err := s.client.JSON(ctx, "POST", "/_search", s.pinned(body), &r); err != nil {
		return r, err
	}
	return r, r.incomplete()
}

// Search runs searches in batches, two at a time so as to leave a live cluster its threads, and passes on
// each answer with the number of its search.
func (s *Snapshot) Search(ctx context.Context, searches []Search, visit func(int, Answer)) error {
	const batchSize = 100
	done := 0
	for batch := range slices.Chunk(searches, batchSize) {
		answers, err := s.multiSearch(ctx, batch)
		if err != nil {
			return fmt.Errorf("search: %w", err)
		}
		for _, answer := range answers {
			visit(done, answer)
			done++
		}
	}
	return nil
}

func (s *Snapshot) multiSearch(ctx context.Context, batch []Search) ([]Answer, error) {
	body, err := s.multiSearchBody(batch)
	if err != nil {
		return nil, err
	}
	var replies struct {
		Responses []reply `json:"responses"`
	}
	err = s.client.JSON(ctx, "POST", "/_msearch?max_concurrent_searches=2", body, &replies)
	switch {
	case cluster.StatusOf(err) == http.StatusBadRequest && len(batch) == 1:
		return []Answer{{Refusal: err.Error()}}, nil
	case cluster.StatusOf(err) == http.StatusBadRequest: // one query that does not parse fails them all
		first, err := s.multiSearch(ctx, batch[:len(batch)/2])
		if err != nil {
			return nil, err
		}
		second, err := s.multiSearch(ctx, batch[len(batch)/2:])
		return append(first, second...), err
	case err != nil:
		return nil, err
	case len(replies.Responses) != len(batch):
		return nil, fmt.Errorf("got %d answers, want %d", len(replies.Responses), len(batch))
	}
	answers := make([]Answer, len(batch))
	for i, r := range replies.Responses {
		if r.Error != nil && (r.Status == http.StatusBadRequest || strings.Contains(r.Error.Message(), "maxClauseCount")) {
			answers[i].Refusal = r.Error.Message()
		} else if err := r.incomplete(); err != nil {
			return nil, err
		}
		answers[i].Hits = r.Hits.Hits
	}
	return answers, nil
}

func (s *Snapshot) multiSearchBody(searches []Search) ([]byte, error) {
	var lines []byte
	for _, search := range searches {
		header := "{}\n"
		if search.DFS {
			header = `{"search_type":"dfs_query_then_fetch"}` + "\n"
		}
		body := Object{"query": search.Query, "size": min(search.Size, s.index.Window), "_source": false, "explain": search.Explain}
		if search.OnePerShard {
			body["terminate_after"], body["size"] = 1, s.index.Shards
		}
		line, err := json.Marshal(s.pinned(body), jsonedit.Lenient)
		if err != nil {
			return nil, fmt.Errorf("write a search: %w", err)
		}
		lines = append(append(append(lines, header...), line...), '\n')
	}
	return lines, nil
}
