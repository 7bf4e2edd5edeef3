package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
)

// The zero soakDocument stands for one that does not exist.
type soakDocument struct {
	Key   string `json:"key,omitempty"`
	Title string `json:"title,omitempty"`
	Text  string `json:"text,omitempty"`
}

// A soakWriter is the only writer of its keys, so it knows what each must hold.
type soakWriter struct {
	name      int
	index     string
	sentences []string
	random    *rand.Rand
	serial    int
	// outcomes holds a key's acknowledged state, and also the attempted one if a fault hid the answer.
	outcomes map[string][]soakDocument
	// idle keys exist and may be written again. A key in doubt never is, as its write may yet land.
	idle                    []string
	acknowledged, conflicts int
	refusals                []string
}

// A soakAction is one write, and the document that it leaves.
type soakAction struct {
	verb, key, id string
	body          any
	result        soakDocument
}

func newSoakWriter(name int, index string, sentences []string, seed uint64) *soakWriter {
	return &soakWriter{
		name: name, index: index, sentences: sentences,
		random: rand.New(rand.NewPCG(seed, uint64(name))), outcomes: map[string][]soakDocument{},
	}
}

// write sends one single write or one bulk, through any door.
func (w *soakWriter) write(doors []caller) {
	door, actions := pick(w.random, doors), make([]soakAction, 1+w.random.IntN(8))
	for i := range actions {
		actions[i] = w.nextAction()
	}
	r, err := door.try(w.request(actions))
	var bulk bulkReply
	statuses := slices.Repeat([]int{r.status}, len(actions))
	switch {
	case err != nil:
		statuses = slices.Repeat([]int{http.StatusBadGateway}, len(actions))
	case len(actions) > 1 && r.status == http.StatusOK:
		if json.Unmarshal(r.body, &bulk) != nil || len(bulk.statuses()) != len(actions) {
			w.refusals = append(w.refusals, r.String())
			return
		}
		statuses = bulk.statuses()
	}
	for i, action := range actions {
		w.record(action, statuses[i], r)
	}
}

func (w *soakWriter) record(action soakAction, status int, r reply) {
	if status/100 == 2 {
		w.acknowledged++
		w.outcomes[action.key] = []soakDocument{action.result}
		if action.id != "" && action.verb != "delete" {
			w.idle = append(w.idle, action.key)
		}
		return
	}
	// An update can collide with the follower's rewrite. It must then have changed nothing.
	if status == http.StatusConflict && action.verb == "update" {
		w.conflicts++
		return
	}
	w.outcomes[action.key] = append(w.outcomes[action.key], action.result)
	if status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
		w.refusals = append(w.refusals, fmt.Sprintf("%s %s: %d in %s", action.verb, action.key, status, r))
	}
}

func (w *soakWriter) nextAction() soakAction {
	w.serial++
	fresh := soakDocument{Key: fmt.Sprintf("%d-%d", w.name, w.serial), Title: w.sentence(), Text: w.sentence()}
	kind := w.random.IntN(10)
	if kind < 4 || len(w.idle) == 0 {
		w.outcomes[fresh.Key] = []soakDocument{{}}
		if kind == 0 { // Without an id, a repeated write would leave two documents.
			return soakAction{"index", fresh.Key, "", fresh, fresh}
		}
		return soakAction{"index", fresh.Key, fresh.Key, fresh, fresh}
	}
	// Recent keys are the ones that the follower may be rewriting.
	at := len(w.idle) - 1 - w.random.IntN(min(len(w.idle), 100))
	key := w.idle[at]
	w.idle = slices.Delete(w.idle, at, at+1)
	fresh.Key = key
	switch kind {
	case 4:
		return soakAction{"delete", key, key, nil, soakDocument{}}
	case 5:
		return soakAction{"index", key, key, fresh, fresh}
	case 6, 7:
		return soakAction{"update", key, key, map[string]any{"doc": fresh}, fresh}
	default: // The proxy cannot know the whole text, so this is the follower's to repair.
		fresh.Text = w.outcomes[key][0].Text
		return soakAction{"update", key, key, map[string]any{"doc": soakDocument{Title: fresh.Title}}, fresh}
	}
}

func (w *soakWriter) sentence() string {
	return fmt.Sprintf("%s %d", pick(w.random, w.sentences), w.serial)
}

func (w *soakWriter) request(actions []soakAction) (method, path, body string) {
	if a := actions[0]; len(actions) == 1 {
		switch a.verb {
		case "delete":
			return "DELETE", "/" + w.index + "/_doc/" + a.id, ""
		case "update":
			return "POST", "/" + w.index + "/_update/" + a.id, encode(a.body)
		default:
			return "POST", strings.TrimSuffix("/"+w.index+"/_doc/"+a.id, "/"), encode(a.body)
		}
	}
	var lines strings.Builder
	for _, a := range actions {
		meta := map[string]string{}
		if a.id != "" {
			meta["_id"] = a.id
		}
		fmt.Fprintln(&lines, encode(map[string]any{a.verb: meta}))
		if a.body != nil {
			fmt.Fprintln(&lines, encode(a.body))
		}
	}
	return "POST", "/" + w.index + "/_bulk", lines.String()
}
