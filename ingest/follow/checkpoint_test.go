package follow

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/mappings"
)

func TestSpansActAsSets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	draw := func() (s spans, bits uint64) {
		bits = random.Uint64() & (random.Uint64() | random.Uint64()<<random.IntN(64))
		return fromBits(bits), bits
	}
	for range 3000 {
		a, aBits := draw()
		b, bBits := draw()
		for name, c := range map[string][2]spans{
			"with":    {a.with(b), fromBits(aBits | bBits)},
			"without": {a.without(b), fromBits(aBits &^ bBits)},
			"within":  {a.within(b), fromBits(aBits & bBits)},
			"itself":  {a, fromBits(aBits)},
		} {
			if got, want := c[0], c[1]; !got.valid() || len(got)+len(want) > 0 && !reflect.DeepEqual(got, want) {
				t.Fatalf("%v %s %v = %v, want %v", a, name, b, got, want)
			}
		}
		n := random.Int64N(64)
		if a.has(n) != (aBits>>n&1 == 1) {
			t.Fatalf("%v has %d: got %v", a, n, a.has(n))
		}
		if top := a.highest(n, 64); top.size() != min(n, a.size()) || len(top) > 0 && len(a.without(top).without(upTo(top[0].From))) > 0 {
			t.Fatalf("the highest %d of %v = %v", n, a, top)
		}
		if kept := a.longest(3); !kept.valid() || len(kept) != min(3, len(a)) || len(kept.without(a)) > 0 {
			t.Fatalf("the 3 longest of %v = %v", a, kept)
		}
	}
}

func fromBits(bits uint64) spans {
	var numbers []int64
	for n := range int64(64) {
		if bits>>n&1 == 1 {
			numbers = append(numbers, n)
		}
	}
	return spansOf(numbers...)
}

// formatOne is what the first release stores. Every later one must read it.
const formatOne = `{"format":1,"kind":"checkpoint","index":"notes",` +
	`"progress":[{"field":"splade@51504c36354a35ba","shard":1,"history":"h1","done":[{"from":0,"to":41},{"from":43,"to":99}]}],` +
	`"leases":[{"id":"a","owner":"p1","until":1800000009000,"shard":1,"spans":[{"from":100,"to":120}],"writing":true}],` +
	`"pauses":[{"id":"b","owner":"p2","until":1800000001000}],` +
	`"rejected":[{"id":"7","reason":"mapper_parsing_exception, HTTP 400","shard":1,"seq_no":42}],"aliases":["live"],"problem":"none"}`

func TestFormatOne(t *testing.T) {
	c, err := parseCheckpoint([]byte(formatOne))
	if err != nil {
		t.Fatal(err)
	}
	if written, _ := json.Marshal(c); string(written) != formatOne {
		t.Errorf("written again as %s", written)
	}
	key := progressKey(mappings.Field{Field: "splade", Type: mappings.RankFeatures, From: []string{"a", "b"}, Recipe: expand.Recipe{Model: "m"}}, jsontext.Value(`{}`))
	if key != "splade@51504c36354a35ba" {
		t.Errorf("progress key = %s", key)
	}
	keys := []string{key}
	if done := c.done(keys, shardStats{number: 1, history: "h1"}); done.size() != 99 || done.has(42) {
		t.Errorf("done = %v", done)
	}
	if done := c.done(keys, shardStats{number: 1, history: "restored"}); len(done) > 0 {
		t.Errorf("a restored shard has %v done", done)
	}
	if c.expire(time.UnixMilli(1800000002000)); len(c.Leases) != 1 || len(c.Pauses) != 0 {
		t.Errorf("left after the pause has expired: %v, %v", c.Leases, c.Pauses)
	}
	if c.expire(time.UnixMilli(1700000000000)); len(c.Leases) != 0 {
		t.Error("a lease from a clock that is years ahead still holds")
	}
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	_, err := parseCheckpoint([]byte(`{"format":2,"progress":"anything"}`))
	if err == nil || errors.Is(err, errDamaged) || !strings.Contains(err.Error(), "format 2") {
		t.Fatalf("err = %v", err)
	}
}

func FuzzCheckpoint(f *testing.F) {
	f.Add([]byte(formatOne))
	f.Add([]byte(strings.Replace(formatOne, `"to":99`, `"to":9223372036854775807`, 1)))
	f.Add([]byte(strings.Replace(formatOne, `"from":43`, `"from":-3`, 1)))
	f.Add([]byte(`{"format":1,"kind":"checkpoint","progress":[{"done":null}],"leases":[{}]}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parseCheckpoint(data)
		if err != nil {
			if !errors.Is(err, errDamaged) && !IsBlocked(err) {
				t.Fatalf("neither damaged nor newer: %v", err)
			}
			return
		}
		for _, p := range c.Progress {
			keys, shard := []string{p.Field}, shardStats{number: p.Shard, history: p.History}
			done := c.done(keys, shard)
			open := upTo(1000).without(done).without(c.leased(p.Shard, "us"))
			if !done.valid() || !open.valid() || len(open.within(done)) > 0 {
				t.Fatalf("done %v leaves %v open", done, open)
			}
			c.revise(keys, shard, open.with)
			if gained := c.done(keys, shard).without(done).without(open); len(gained) > 0 {
				t.Fatalf("%v became done by itself", gained)
			}
		}
		written, err := json.Marshal(c)
		if err == nil {
			_, err = parseCheckpoint(written)
		}
		if err != nil {
			t.Fatalf("what we write cannot be read: %v", err)
		}
	})
}
