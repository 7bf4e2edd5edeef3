package follow

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

const (
	firstHold   = 5 * time.Second
	longestHold = 24 * time.Hour
	// forgetContest is the least time without such a write after which the holds start short again.
	forgetContest = time.Hour
	// holdPatience is the longest hold that a run which someone is waiting for sits out.
	holdPatience = time.Minute

	heldReason = "an application changes documents without raising _version, and a rewrite that cannot go through a pipeline " +
		"could replace such a write: let the pipelines be installed, or write this document through the proxy"
)

// A contest records that an application changes an index's documents without raising their versions, as external_gte
// allows. The versioned form alone can harm that application, so it is held back.
//
// Such a write is harmed only if it falls between a peek and its rewrite. It is seen anywhere between a document's
// listing and that peek, which is far longer, so the hold is likely to come first. Each try after a hold takes that
// chance again, which is why the holds grow. Its JSON form is stored.
type contest struct {
	Until int64 `json:"until"` // Unix milliseconds
	Hold  int64 `json:"hold"`  // milliseconds
}

// left returns how much longer the versioned form is held back. A time that only a wrong clock gives counts as past.
func (c contest) left(now time.Time) time.Duration {
	if left := time.UnixMilli(c.Until).Sub(now); left > 0 && left <= 2*longestHold {
		return left
	}
	return 0
}

// after returns the contest once another such write has been seen, during a try of the versioned form or not.
func (c contest) after(now time.Time, tried bool) contest {
	hold, left := time.Duration(min(max(c.Hold, 0), longestHold.Milliseconds()))*time.Millisecond, c.left(now)
	if left == 0 && now.Sub(time.UnixMilli(c.Until)).Abs() > max(hold, forgetContest) {
		hold = 0
	}
	if left == 0 && tried {
		hold = min(max(4*hold, firstHold), longestHold)
		left = hold
	}
	return contest{Until: now.Add(max(left, firstHold)).UnixMilli(), Hold: hold.Milliseconds()}
}

// watch starts a hold at once, for all batches and processes, if any of a batch's documents is contested.
func (f *Follower) watch(ctx context.Context, b *batch, documents []*document) error {
	if b.contested || !slices.ContainsFunc(documents, func(d *document) bool { return d.contested }) {
		return nil
	}
	pipes, err := f.prober.usable(ctx)
	if err != nil {
		return err
	}
	b.contested, b.held = true, true
	tried := slices.ContainsFunc(documents, writer{reader: b.reader, pipes: pipes}.needsVersioned)
	_, err = b.ledger.update(ctx, func(c *checkpoint) error {
		c.Contest = c.Contest.after(time.Now(), tried)
		return nil
	})
	return err
}

// sameContent reports whether two sources differ only as a rewrite makes them: in our fields, spaces, escapes and the
// order of keys. To replace one with the other loses nothing.
func (t *target) sameContent(a, b []byte) bool {
	content := func(source []byte) []byte {
		object, err := jsonedit.Parse(source)
		if err != nil {
			return source
		}
		value := jsontext.Value(bytes.Clone(jsonedit.Plain(object.With(t.index.Owned))))
		_ = value.Format(jsonedit.Lenient, jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false)) // it has been parsed
		return value
	}
	return bytes.Equal(content(a), content(b))
}
