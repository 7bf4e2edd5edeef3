package follow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// A form is a way to write a document back.
type form int

const (
	// piped needs an unchanged document and keeps _version. The engine writes the JSON anew.
	piped form = iota
	// repaired is piped, with a script that gives numbers their digits and inner objects their order back.
	repaired
	// versioned keeps the bytes and _version, and gives way to any higher version. A write of the same version
	// goes unnoticed by the engine, so each is sent behind a peek and undone if that shows one.
	versioned
	// conditional keeps the bytes and needs an unchanged document, but adds one to _version.
	conditional
)

const (
	bulkBytes = 5 << 20
	// actionBytes is about what a bulk needs for a document beside its id and source.
	actionBytes = 160
)

// A rewrite is one document's new source and, once sent, what became of it.
type rewrite struct {
	*document
	next []byte
	form form
	// repairs go with the form repaired.
	repairs repairs

	// Neither is set if a newer write or a delete came first.
	written   *item
	rejection string
}

func (r *rewrite) size() int { return len(r.next) + len(r.repairs.steps) + len(r.ID) + actionBytes }

// A writer rewrites documents of one shard.
type writer struct {
	reader
	// pipes are the forms whose pipeline works.
	pipes map[form]bool
}

// choose picks the safest form for a document.
func (w writer) choose(r *rewrite, source *jsonedit.Object) {
	var ordered, orderedAtTop bool
	for _, f := range w.fields {
		for _, path := range f.spec.From {
			ordered, orderedAtTop = ordered || textDependsOnOrder(source, path), orderedAtTop || len(branches(source, path)) > 1
		}
	}
	// A final pipeline parses the document again, whatever the form.
	final := w.index.Pipeline("final_pipeline") != ""
	needs, repairable := planRepairs(r.next, w.index.Owned, ordered && !final)
	switch pipeable := repairable && !orderedAtTop; {
	case final && (!repairable || needs.steps != nil):
		r.rejection = "the index's final pipeline would alter its numbers or comments"
	case w.index.DataStream != "":
		r.form = conditional // a data stream takes no external versions, so there are none to keep
	case pipeable && needs.steps == nil && w.pipes[piped]:
		r.form = piped
	case pipeable && needs.steps != nil && w.pipes[repaired]:
		r.form, r.repairs = repaired, needs
	case w.forgetsDeletes():
		r.form = conditional
	default:
		r.form = versioned
	}
}

// needsVersioned reports whether a hold would keep a document waiting.
func (w writer) needsVersioned(d *document) bool {
	source, err := jsonedit.Parse(d.Source)
	if err != nil {
		return false
	}
	r := &rewrite{document: d, next: d.Source}
	w.choose(r, source)
	return r.form == versioned
}

// forgetsDeletes reports whether a deleted document's version may be gone before our write arrives.
func (w writer) forgetsDeletes() bool {
	setting := w.index.Settings["index.gc_deletes"]
	kept, err := time.ParseDuration(setting)
	return setting == "-1" || err == nil && kept < 10*time.Second
}

// write sends the rewrites and notes each one's fate. An error means that some may have to be tried again.
func (w writer) write(ctx context.Context, rewrites []*rewrite) error {
	var bulk, alone []*rewrite
	for _, r := range rewrites {
		switch {
		case r.rejection != "":
		case r.form == conditional && bytes.ContainsAny(r.next, "\r\n"):
			alone = append(alone, r)
		default:
			bulk = append(bulk, r)
		}
	}
	for len(bulk) > 0 {
		n, size := 1, bulk[0].size()
		for ; n < len(bulk) && size+bulk[n].size() <= bulkBytes; n++ {
			size += bulk[n].size()
		}
		if err := w.writeBulk(ctx, bulk[:n]); err != nil {
			return err
		}
		bulk = bulk[n:]
	}
	return inParallel(ctx, alone, w.writeAlone)
}

func (w writer) writeBulk(ctx context.Context, rewrites []*rewrite) error {
	size := 0
	for _, r := range rewrites {
		size += r.size()
	}
	body, actions := make([]byte, 0, size), len(rewrites)
	for _, r := range rewrites {
		switch r.form {
		case piped, repaired:
			body = pipelines[r.form].append(body, r)
		case versioned:
			to := atVersion(r.document)
			body, actions = appendAction(appendPeek(body, to), "index", to, jsonedit.OneLine(r.next)), actions+1
		case conditional:
			body = appendAction(body, "index", ifUnchanged(r.document), r.next)
		}
	}
	items, err := sendBulk(ctx, w.client, w.index.Name, body, actions)
	if half := len(rewrites) / 2; cluster.StatusOf(err) == http.StatusRequestEntityTooLarge {
		if half == 0 {
			return rewrites[0].refused(err)
		}
		return cmp.Or(w.writeBulk(ctx, rewrites[:half]), w.writeBulk(ctx, rewrites[half:]))
	} else if err != nil {
		return fmt.Errorf("rewrite documents: %w", err)
	}
	for _, r := range rewrites {
		var peek item
		if r.form == versioned {
			peek, items = items[0], items[1:]
		}
		err, items = cmp.Or(err, w.conclude(ctx, r, peek, items[0])), items[1:]
	}
	return err
}

// writeAlone is the conditional form for a source with line breaks, which a bulk cannot carry.
func (w writer) writeAlone(ctx context.Context, r *rewrite) error {
	query := url.Values{"pipeline": {"_none"}, "if_seq_no": {strconv.FormatInt(r.SeqNo, 10)}, "if_primary_term": {strconv.FormatInt(r.Term, 10)}}
	if r.Routing != "" {
		query.Set("routing", r.Routing)
	}
	var answer item
	if err := w.client.JSON(ctx, http.MethodPut, cluster.Path(w.index.Name, "_doc", r.ID)+"?"+query.Encode(), r.next, &answer); err != nil {
		return r.refused(err)
	}
	return w.conclude(ctx, r, item{}, answer)
}

func (w writer) conclude(ctx context.Context, r *rewrite, peek, answer item) error {
	if err := answer.err(); err != nil {
		return r.refused(err)
	}
	if answer.Result == "noop" {
		r.rejection = "the index's final pipeline drops it"
		return nil
	}
	if displaced, ok := displacedBy(answer, peek, r.SeqNo); ok && r.form == versioned {
		r.contested = r.contested || displaced == nil || !w.sameContent(r.Source, displaced)
		return w.undo(ctx, r.document, displaced, answer)
	}
	r.written = &answer
	return nil
}

// displacedBy returns what a versioned write replaced, if that was not the operation it was meant to replace.
// A nil source stands for a deleted document.
func displacedBy(write, peek item, meant int64) (source []byte, ok bool) {
	switch {
	case write.Result == "created" || write.Result == "not_found":
		return nil, write.Result == "created"
	case peek.Get != nil && peek.SeqNo != meant:
		return jsonedit.OneLine(peek.Get.Source), true
	}
	return nil, false
}

// undo puts back what our write displaced: an application's write or delete of the same version. The undoing is
// itself a versioned write, so it goes on until one has replaced only our own.
func (w writer) undo(ctx context.Context, d *document, displaced []byte, ours item) error {
	to := atVersion(d)
	for failures := 0; ; {
		action := "index"
		if displaced == nil {
			action = "delete"
		}
		items, err := sendBulk(ctx, w.client, w.index.Name, appendAction(appendPeek(nil, to), action, to, displaced), 2)
		if err == nil {
			err = items[1].err()
		}
		if cluster.StatusOf(err) == http.StatusConflict {
			return nil // a higher version has replaced it all
		}
		if err != nil {
			if failures++; failures == 10 || sleep(ctx, time.Duration(failures)*100*time.Millisecond) != nil {
				return fmt.Errorf("document %q: a write of the same version came just before ours and could not be put back: %s", d.ID, describe(err))
			}
			continue
		}
		var again bool
		if displaced, again = displacedBy(items[1], items[0], ours.SeqNo); !again {
			return nil
		}
		ours = items[1]
	}
}

// refused notes a refusal that concerns this document alone, and returns any other.
func (r *rewrite) refused(err error) error {
	switch status := cluster.StatusOf(err); {
	case status == http.StatusConflict:
	case (r.form == piped || r.form == repaired) && strings.Contains(err.Error(), "pipeline with id ["+pipelines[r.form].id+"]"):
		return errPipelineGone
	case status == 0 || overloaded(status) || lasting(err) || unavailable(err):
		return fmt.Errorf("rewrite documents: %w", err)
	default:
		r.rejection = describe(err)
	}
	return nil
}

var errPipelineGone = errors.New("the rewrite pipeline has been deleted")

func overloaded(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status > http.StatusInternalServerError
}

var fieldInReason = regexp.MustCompile(`^(?:\[[\d:]+\] )?failed to parse (field \[[^\]]*\] of type \[\w+\])`)

// describe names an error without the engine's own words, which quote the document.
func describe(err error) string {
	refusal, ok := errors.AsType[*cluster.Error](err)
	if !ok {
		return err.Error()
	}
	text := fmt.Sprintf("%s, HTTP %d", cmp.Or(refusal.Type, http.StatusText(refusal.Status)), refusal.Status)
	if match := fieldInReason.FindStringSubmatch(refusal.Reason); match != nil {
		text += ", in " + match[1]
	}
	return text
}
