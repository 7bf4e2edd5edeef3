package follow

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// A request may carry if_seq_no or an external version, but not both. A pipeline runs after that rule is checked, so
// it can add the version: the write then needs an unchanged document and leaves _version as it was.
const (
	versionField       = "_spladecar_version"
	repairsField       = "_spladecar_repairs"
	pipelineDefinition = `{"description":"Lets spladecar add weights to a document without changing its _version","version":1,"processors":[%s
		{"set":{"field":"_version",%s}},
		{"convert":{"field":"_version","type":"long"}},
		{"set":{"field":"_version_type","value":"external_gte"}},
		{"remove":{"field":"` + versionField + `"}}]}`
	// repairScript carries out what planRepairs asks for. A BigDecimal is printed with the digits that it was given.
	repairScript = `void repair(def holder, List steps) {
		for (int i = 0; i < steps.size(); i += 2) {
			def key = steps[i], how = steps[i + 1];
			def value = holder instanceof Map ? holder.remove(key) : holder[key];
			if (how instanceof String) {
				value = new BigDecimal(how);
			} else if (how != null) {
				if (value instanceof Map) { value = new LinkedHashMap(value); }
				repair(value, how);
			}
			holder[key] = value;
		}
	}
	repair(ctx, ctx.remove('` + repairsField + `'));`
	probeInterval = 10 * time.Minute
)

// A pipeline is one of our ingest pipelines. Every process stores the same definition under the same id, so a new
// definition needs a new id.
type pipeline struct {
	id string
	// first are the processors that come before the common ones.
	first string
	// sample must come through unchanged. It has one top-level key, since their order is lost.
	sample string
}

// The repairs have a pipeline of their own, since a script costs time and a cluster may forbid it.
var pipelines = map[form]pipeline{
	piped: {id: "spladecar-rewrite-1", sample: `{"kind":"probe"}`},
	repaired: {
		id:     "spladecar-rewrite-exact-1",
		first:  fmt.Sprintf(`{"script":{"source":%s}},`, jsonedit.AppendString(nil, repairScript)),
		sample: `{"probe":{"z":1.10,"a":[0.00050]}}`,
	},
}

// A prober knows which pipelines rewrites can go through on this cluster.
type prober struct {
	catalog *catalog.Catalog
	log     *slog.Logger

	mu     sync.Mutex
	probed time.Time
	works  map[form]bool // replaced, never changed
}

// usable probes before the first rewrite and now and then, since an upgrade may close this way or open it.
func (p *prober) usable(ctx context.Context) (map[form]bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.probed) < probeInterval {
		return p.works, nil
	}
	works := map[form]bool{}
	for _, f := range []form{piped, repaired} {
		err := p.probe(ctx, pipelines[f])
		if err != nil && passes(err) {
			return nil, fmt.Errorf("probe the rewrite pipeline: %w", err) // a passing fault must not cost safety
		}
		if works[f] = err == nil; err != nil {
			if p.works[f] || p.works == nil {
				p.log.Warn("a rewrite pipeline cannot be used, so its documents are checked by version", "pipeline", pipelines[f].id, "cause", err)
			}
			break
		}
	}
	p.probed, p.works = time.Now(), works
	return works, nil
}

func passes(err error) bool {
	status := cluster.StatusOf(err)
	return !errors.Is(err, errUnchecked) && !compilesNoMore(err) && (status == 0 || overloaded(status))
}

// compilesNoMore reports whether other clients have used up the cluster's script compilations, as they may for good.
func compilesNoMore(err error) bool {
	return strings.Contains(err.Error(), "script compilations")
}

// doubt has the next rewrite probe again.
func (p *prober) doubt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.probed = time.Time{}
}

var errUnchecked = errors.New("the engine did not make both checks, or altered the document")

// install copies the version as a number. Engines from before copy_from get it through a template, as a string.
func (p pipeline) install(ctx context.Context, client *cluster.Client) (err error) {
	for _, value := range []string{`"copy_from":"` + versionField + `"`, `"value":"{{` + versionField + `}}"`} {
		_, err = client.Do(ctx, http.MethodPut, cluster.Path("_ingest", "pipeline", p.id), fmt.Sprintf(pipelineDefinition, p.first, value))
		if cluster.StatusOf(err) != http.StatusBadRequest {
			break
		}
	}
	return err
}

// probe installs a pipeline and tries it on a document of the state index.
func (p *prober) probe(ctx context.Context, through pipeline) error {
	client, state := p.catalog.Client(), p.catalog.StateIndex()
	// It may have been installed before, or by an administrator for credentials that cannot.
	installErr := through.install(ctx, client)
	if installErr != nil && !cluster.Denied(installErr) && !compilesNoMore(installErr) {
		return installErr
	}
	r := &rewrite{document: &document{ID: "probe-" + rand.Text(), Version: 7}, next: []byte(through.sample)}
	r.repairs, _ = planRepairs(r.next, nil, true)
	path := cluster.Path(state, "_doc", r.ID)
	if err := client.JSON(ctx, http.MethodPut, path+"?version=7&version_type=external", r.next, r.document); err != nil {
		return err
	}
	defer func() { _, _ = client.Do(ctx, http.MethodDelete, path, nil) }() // at worst a small document stays

	// The second write is the first again, and so no longer finds the document unchanged.
	items, err := sendBulk(ctx, client, state, through.append(through.append(nil, r), r), 2)
	if err != nil {
		return err
	}
	if err := items[0].err(); err != nil {
		return errors.Join(err, installErr)
	}
	if err := client.JSON(ctx, http.MethodGet, path, nil, r.document); err != nil {
		return err
	}
	if r.Version != 7 || string(r.Source) != through.sample || items[1].Status != http.StatusConflict {
		return errUnchecked
	}
	return nil
}

// append adds a rewrite through the pipeline to a bulk. Its source has no comments.
func (p pipeline) append(body []byte, r *rewrite) []byte {
	to := ifUnchanged(r.document)
	to.Pipeline = p.id
	members := bytes.TrimSpace(jsonedit.OneLine(jsonedit.Apply(r.next, r.repairs.blanks)))[1:]
	line := fmt.Appendf(nil, `{"%s":%d`, versionField, r.Version)
	if r.repairs.steps != nil {
		line = fmt.Appendf(line, `,"%s":%s`, repairsField, r.repairs.steps)
	}
	if bytes.TrimSpace(members)[0] != '}' {
		line = append(line, ',')
	}
	return appendAction(body, "index", to, append(line, members...))
}
