package ingest

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

func TestOnlyWhatHadNoEffectGoesAgain(t *testing.T) {
	index := &catalog.Index{Name: "i", Spec: &mappings.Spec{Name: "splade"}}
	outcomes := map[string]outcome{
		"refused":  {Status: 400, Error: &cluster.Cause{Reason: "object field cannot contain only whitespace: ['splade.\f']"}},
		"bad":      {Status: 400, Error: &cluster.Cause{Reason: "failed to parse field [price]"}},
		"missing":  {Status: 404, Error: &cluster.Cause{Reason: "document missing"}},
		"absent":   {Status: 404, Result: "not_found"},
		"accepted": {Status: 201, Result: "created"},
	}
	for script, want := range map[string][]int{
		"a:refused b:bad c:accepted":     {0},
		"a:refused b:missing a:missing":  {0, 2},
		"a:refused a:absent":             {0, 1},
		"a:refused a:accepted":           nil,
		"a:refused a:accepted a:refused": {2},
		":refused :accepted :refused":    {0, 2},
	} {
		var write Write
		var got []outcome
		for step := range strings.FieldsSeq(script) {
			id, name, _ := strings.Cut(step, ":")
			write.items, got = append(write.items, &item{id: id, index: index, weighted: true}), append(got, outcomes[name])
		}
		if positions := write.toResend(got); !slices.Equal(positions, want) {
			t.Errorf("%s: resent %v, want %v", script, positions, want)
		}
	}
}

// Whatever the reader takes for a bulk, sending its items gives back every line but blank ones, in order.
func FuzzBulkReader(f *testing.F) {
	for _, seed := range []string{
		"{\"index\":{}}\n{\"a\":1}\n", "\r\n{\"delete\":{\"_id\":1}}\r\n\n{\"update\":{\"_index\":null}}\n\n", "{\"create\":{}}\n", "[]\n",
		"{\"update\":{}}\n{\"doc\":{\"a\":/**/1},\"upsert\":{}}\n",
	} {
		f.Add([]byte(seed))
	}
	filled := func(body []byte) [][]byte {
		return slices.DeleteFunc(bytes.Split(body, []byte("\n")), func(line []byte) bool { return len(bytes.TrimSpace(line)) == 0 })
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		items := splitRequest(Request{Kind: Bulk, Body: body})
		if items == nil || mappings.MayHoldMap(body) {
			return
		}
		for _, it := range items {
			for _, d := range it.documents(body[it.source:it.end]) {
				d.edit(func(m jsonedit.Member) bool { return new(Writer).isEcho(t.Context(), d.item, m) })
			}
		}
		sent := bytes.Join((&Write{body: body}).parts(items, true), nil)
		if !slices.EqualFunc(filled(sent), filled(body), bytes.Equal) {
			t.Fatalf("%q was sent as %q", body, sent)
		}
	})
}
