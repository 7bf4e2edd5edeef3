package follow

import (
	"context"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// An address names a document, and in a bulk action also how it may be written.
type address struct {
	ID          string `json:"_id"`
	Routing     string `json:"routing,omitempty"`
	IfSeqNo     *int64 `json:"if_seq_no,omitzero"`
	IfTerm      int64  `json:"if_primary_term,omitzero"`
	Version     *int64 `json:"version,omitzero"`
	VersionType string `json:"version_type,omitempty"`
	Pipeline    string `json:"pipeline,omitempty"`
	Source      bool   `json:"_source,omitzero"`
}

// ifUnchanged addresses d on condition that no operation has touched it.
func ifUnchanged(d *document) address {
	return address{ID: d.ID, Routing: d.Routing, IfSeqNo: &d.SeqNo, IfTerm: d.Term}
}

// atVersion addresses d so that it keeps its version, unless it has a higher one by then.
func atVersion(d *document) address {
	return address{ID: d.ID, Routing: d.Routing, Version: &d.Version, VersionType: "external_gte"}
}

// An item is the answer to one write.
type item struct {
	Status  int            `json:"status"`
	Result  string         `json:"result"`
	Version int64          `json:"_version"`
	SeqNo   int64          `json:"_seq_no"`
	Error   *cluster.Cause `json:"error"`
	Get     *document      `json:"get"`
}

func (i item) err() error {
	if i.Error == nil {
		return nil
	}
	return cluster.Refuse(i.Status, i.Error.Type, "%s", i.Error.Message())
}

func appendAction(body []byte, action string, to address, source []byte) []byte {
	line, _ := json.Marshal(map[string]address{action: to}, jsonedit.Lenient) // strings and numbers always encode
	body = append(append(body, line...), '\n')
	if source != nil {
		body = append(append(body, source...), '\n')
	}
	return body
}

// appendPeek adds an update that changes nothing, and so reads a document in the middle of a bulk.
func appendPeek(body []byte, to address) []byte {
	return appendAction(body, "update", address{ID: to.ID, Routing: to.Routing, Source: true}, []byte(`{"doc":{}}`))
}

// sendBulk skips the index's default pipeline, which its documents have already been through.
func sendBulk(ctx context.Context, client *cluster.Client, index string, body []byte, actions int) ([]item, error) {
	var reply struct {
		Items []map[string]item `json:"items"`
	}
	if err := client.JSON(ctx, http.MethodPost, cluster.Path(index, "_bulk")+"?pipeline=_none&timeout=20s", body, &reply); err != nil {
		return nil, err
	}
	items := make([]item, 0, actions)
	for _, byAction := range reply.Items {
		for _, one := range byAction {
			items = append(items, one)
		}
	}
	if len(items) != actions {
		return nil, fmt.Errorf("a bulk of %d actions was answered with %d items", actions, len(items))
	}
	return items, nil
}
