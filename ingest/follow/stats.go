package follow

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
)

// shardStats describes a shard's primary copy, which is the one we read: what is searchable differs between copies.
type shardStats struct {
	number        int
	node, history string
	// Every operation up to global is complete on all copies. No operation is above last.
	global, last int64
	// refreshes counts the changes in what a search can see.
	refreshes int64
}

const statsQuery = "/_stats/refresh?level=shards&ignore_unavailable=true&filter_path=indices.*.uuid,indices.*.shards.*.routing,indices.*.shards.*.seq_no," +
	"indices.*.shards.*.refresh.external_total,indices.*.shards.*.commit.user_data.history_uuid"

type statsReply struct {
	Indices map[string]struct {
		UUID   string              `json:"uuid"`
		Shards map[int][]shardCopy `json:"shards"`
	} `json:"indices"`
}

type shardCopy struct {
	Routing struct {
		State   string `json:"state"`
		Primary bool   `json:"primary"`
		Node    string `json:"node"`
	} `json:"routing"`
	SeqNo *struct {
		Last   int64 `json:"max_seq_no"`
		Global int64 `json:"global_checkpoint"`
	} `json:"seq_no"`
	Refresh struct {
		Total int64 `json:"external_total"`
	} `json:"refresh"`
	Commit struct {
		UserData map[string]string `json:"user_data"`
	} `json:"commit"`
}

// readStats returns the started primaries of each index, by uuid. Asking wakes no search-idle shard.
func readStats(ctx context.Context, client *cluster.Client, indices ...*catalog.Index) (map[string][]shardStats, error) {
	stats := map[string][]shardStats{}
	for len(indices) > 0 {
		// The engines allow 4 kB in a request's first line.
		names, length := []string{}, 0
		for ; len(indices) > 0 && length < 2500; indices = indices[1:] {
			names, length = append(names, indices[0].Name), length+len(cluster.Path(indices[0].Name))+3
		}
		var reply statsReply
		err := client.JSON(ctx, http.MethodGet, cluster.Path(strings.Join(names, ","))+statsQuery, nil, &reply)
		if err != nil && !unavailable(err) {
			return nil, fmt.Errorf("read the shards' statistics: %w", err)
		}
		for _, index := range reply.Indices {
			stats[index.UUID] = primaries(index.Shards)
		}
	}
	return stats, nil
}

func primaries(shards map[int][]shardCopy) (stats []shardStats) {
	for number, copies := range shards {
		i := slices.IndexFunc(copies, func(c shardCopy) bool {
			return c.Routing.Primary && c.SeqNo != nil && c.Routing.State != "INITIALIZING"
		})
		if i >= 0 {
			c := copies[i]
			stats = append(stats, shardStats{number, c.Routing.Node, c.Commit.UserData["history_uuid"], c.SeqNo.Global, c.SeqNo.Last, c.Refresh.Total})
		}
	}
	slices.SortFunc(stats, func(a, b shardStats) int { return cmp.Compare(a.number, b.number) })
	return stats
}

// refresh makes every acknowledged write searchable.
func refresh(ctx context.Context, client *cluster.Client, index string) error {
	var reply struct {
		Shards struct {
			Failed   int `json:"failed"`
			Failures []struct {
				Reason cluster.Cause `json:"reason"`
			} `json:"failures"`
		} `json:"_shards"`
	}
	if err := client.JSON(ctx, http.MethodPost, cluster.Path(index, "_refresh"), nil, &reply); err != nil {
		return fmt.Errorf("refresh: %w", err)
	}
	for _, failure := range reply.Shards.Failures {
		// OpenSearch checks the right to refresh on each shard.
		if failure.Reason.Type == "security_exception" {
			return fmt.Errorf("refresh: %w", cluster.Refuse(http.StatusForbidden, failure.Reason.Type, "%s", failure.Reason.Message()))
		}
	}
	if reply.Shards.Failed > 0 {
		return fmt.Errorf("refresh: %d shards failed", reply.Shards.Failed)
	}
	return nil
}
