package ingest

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

// Send forwards the write and returns the answer for the client. Nothing that took effect is ever sent twice.
// What the engine refused because of our field goes again without it.
func (w *Write) Send(ctx context.Context, send Send) (*Reply, error) {
	reply, err := send(ctx, w.parts(w.items, true))
	if err != nil {
		return nil, err
	}
	outgrown := reply.Status == http.StatusRequestEntityTooLarge && slices.ContainsFunc(w.items, func(it *item) bool { return it.weighted })
	if outgrown || w.kind != Bulk && w.items[0].refusedForWeights(reply.Status, cluster.ParseError(reply.Status, nil, reply.Body).Reason) {
		w.noteResent(len(w.items))
		return send(ctx, w.parts(w.items, false))
	}
	if w.kind == Bulk && reply.Status == http.StatusOK && bytes.Contains(reply.Body, []byte(`"error"`)) {
		w.resendRefused(ctx, send, reply)
	}
	return reply, nil
}

func (w *Write) noteResent(n int) {
	w.writer.resent.Add(int64(n))
	w.writer.catalog.Forget()
}

// refusedForWeights reports whether an item failed on our field: its index has been replaced by one that lacks our
// mapping. The engines name the field, or the guard key as white space.
func (it *item) refusedForWeights(status int, reason string) bool {
	if !it.weighted || status != http.StatusBadRequest {
		return false
	}
	name := it.spec().Name
	return slices.ContainsFunc([]string{"[" + name, "'" + name, mappings.GuardKey, "only whitespace", "Limit of total fields"},
		func(sign string) bool { return strings.Contains(reason, sign) })
}

// An outcome is one item of a bulk reply.
type outcome struct {
	raw    jsontext.Value
	Status int            `json:"status"`
	Result string         `json:"result"`
	Error  *cluster.Cause `json:"error"`
}

// readOutcomes returns a bulk reply's items, or nil unless it has exactly n.
func readOutcomes(body []byte, n int) []outcome {
	reply, err := jsonedit.Parse(body)
	if err != nil {
		return nil
	}
	items, err := jsonedit.Elements(reply.Get("items"))
	if err != nil || len(items) != n {
		return nil
	}
	outcomes := make([]outcome, n)
	for i, raw := range items {
		var byAction map[string]outcome
		if json.Unmarshal(raw, &byAction, jsonedit.Lenient) != nil {
			return nil
		}
		for _, outcomes[i] = range byAction {
			outcomes[i].raw = raw
		}
	}
	return outcomes
}

// resendRefused sends the refused items of a bulk again and puts their new outcomes into reply.
func (w *Write) resendRefused(ctx context.Context, send Send, reply *Reply) {
	outcomes := readOutcomes(reply.Body, len(w.items))
	positions := w.toResend(outcomes)
	if len(positions) == 0 {
		return
	}
	items := make([]*item, len(positions))
	for i, position := range positions {
		items[i] = w.items[position]
	}
	w.noteResent(len(items))
	var again []outcome
	if second, err := send(ctx, w.parts(items, false)); err == nil {
		again = readOutcomes(second.Body, len(items))
	}
	for i, position := range positions {
		if outcomes[position] = unavailable(items[i]); again != nil {
			outcomes[position] = again[i]
		}
	}
	reply.Body = withOutcomes(reply.Body, outcomes)
}

// toResend returns, in order, the positions of the items refused for their weights and of the later items on the
// same documents, which failed for want of them. If a later one took effect the refusal stands, as the client must
// know: going again would undo the newer write.
func (w *Write) toResend(outcomes []outcome) []int {
	lastEffect := map[documentKey]int{}
	for i, o := range outcomes {
		if o.Error == nil && o.Result != "not_found" {
			lastEffect[w.items[i].key()] = i
		}
	}
	var positions []int
	waiting := map[documentKey]bool{}
	for i, o := range outcomes {
		it := w.items[i]
		refused := o.Error != nil && it.refusedForWeights(o.Status, o.Error.Message())
		if waiting[it.key()] || refused && (it.id == "" || lastEffect[it.key()] <= i) {
			positions, waiting[it.key()] = append(positions, i), it.id != ""
		}
	}
	return positions
}

// unavailable is the outcome of an item whose second try got no answer. Shippers retry this status.
func unavailable(it *item) outcome {
	raw := jsonedit.AppendString([]byte(`{"`+it.op+`":{"_index":`), it.name)
	raw = jsonedit.AppendString(append(raw, `,"_id":`...), it.id)
	raw = append(raw, `,"status":503,"error":{"type":"unavailable_shards_exception","reason":"the index was replaced during the request; send the item again"}}}`...)
	return outcome{raw: raw, Error: &cluster.Cause{}}
}

// withOutcomes keeps the reply's layout, since some shippers read it by substring.
func withOutcomes(body []byte, outcomes []outcome) []byte {
	reply, _ := jsonedit.Parse(body) // readOutcomes has parsed it
	items, failed := make([][]byte, len(outcomes)), false
	for i, o := range outcomes {
		items[i], failed = o.raw, failed || o.Error != nil
	}
	values := map[string][]byte{
		"errors": strconv.AppendBool(nil, failed),
		"items":  slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]")),
	}
	var edits []jsonedit.Edit
	for _, member := range reply.Members {
		if value, ok := values[member.Name]; ok {
			edits = append(edits, jsonedit.Edit{Start: member.ValueStart, End: member.End, Text: value})
		}
	}
	return jsonedit.Apply(body, edits)
}
