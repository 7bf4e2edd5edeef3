package follow

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/catalog"
	"spladecar/internal/cluster"
	"spladecar/internal/jsonedit"
)

// A request may carry if_seq_no or an external version, but not both. A pipeline runs after that rule is checked, so
// it can add the version: the write then needs an unchanged document and leaves _version as it was.
//
// Every process stores the same definition under the same id. A new definition needs a new id.
const (
	pipelineID         = "spladecar-rewrite-1"
	versionField       = "_spladecar_version"
	pipelineDefinition = `{"description":"Lets spladecar add weights to a document without changing its _version","version":1,"processors":[
		{"set":{"field":"_version",%s}},
		{"convert":{"field":"_version","type":"long"}},
		{"set":{"field":"_version_type","value":"external_gte"}},
		{"remove":{"field":"` + versionField + `"}}]}`
	probeInterval = 10 * time.Minute
)

// A pipeline knows whether rewrites can go through our ingest pipeline on this cluster.
type pipeline struct {
	catalog *catalog.Catalog
	log     *slog.Logger

	mu     sync.Mutex
	probed time.Time
	works  bool
}

// usable probes before the first rewrite and now and then, since an upgrade may close this way or open it.
func (p *pipeline) usable(ctx context.Context) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.probed) < probeInterval {
		return p.works, nil
	}
	err := p.probe(ctx)
	if status := cluster.StatusOf(err); err != nil && !errors.Is(err, errUnchecked) && (status == 0 || overloaded(status)) {
		return false, fmt.Errorf("probe the rewrite pipeline: %w", err) // a passing fault must not cost safety
	}
	if err != nil && (p.works || p.probed.IsZero()) {
		p.log.Warn("the rewrite pipeline cannot be used, so rewrites are checked by version", "pipeline", pipelineID, "cause", err)
	}
	p.probed, p.works = time.Now(), err == nil
	return p.works, nil
}

// doubt has the next rewrite probe again.
func (p *pipeline) doubt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.probed = time.Time{}
}

var errUnchecked = errors.New("the engine did not make both checks")

// install copies the version as a number. Engines from before copy_from get it through a template, as a string.
func (p *pipeline) install(ctx context.Context) (err error) {
	for _, value := range []string{`"copy_from":"` + versionField + `"`, `"value":"{{` + versionField + `}}"`} {
		_, err = p.catalog.Client().Do(ctx, http.MethodPut, cluster.Path("_ingest", "pipeline", pipelineID), fmt.Sprintf(pipelineDefinition, value))
		if cluster.StatusOf(err) != http.StatusBadRequest {
			break
		}
	}
	return err
}

// probe installs the pipeline and tries it on a document of the state index.
func (p *pipeline) probe(ctx context.Context) error {
	client, state := p.catalog.Client(), p.catalog.StateIndex()
	// An administrator may have installed it for credentials that cannot.
	installErr := p.install(ctx)
	if installErr != nil && !cluster.Denied(installErr) {
		return installErr
	}
	d := &document{ID: "probe-" + rand.Text(), Version: 7}
	path := cluster.Path(state, "_doc", d.ID)
	const source = `{"kind":"probe"}`
	if err := client.JSON(ctx, http.MethodPut, path+"?version=7&version_type=external", source, d); err != nil {
		return err
	}
	defer func() { _, _ = client.Do(ctx, http.MethodDelete, path, nil) }() // at worst a small document stays

	// The second write is the first again, and so no longer finds the document unchanged.
	body := appendPiped(appendPiped(nil, d, []byte(source)), d, []byte(source))
	items, err := sendBulk(ctx, client, state, body, 2)
	if err != nil {
		return err
	}
	if err := items[0].err(); err != nil {
		return errors.Join(err, installErr)
	}
	if err := client.JSON(ctx, http.MethodGet, path, nil, d); err != nil {
		return err
	}
	if d.Version != 7 || string(d.Source) != source || items[1].Status != http.StatusConflict {
		return errUnchecked
	}
	return nil
}

// appendPiped adds a rewrite through the pipeline. source is an object without comments.
func appendPiped(body []byte, d *document, source []byte) []byte {
	to := ifUnchanged(d)
	to.Pipeline = pipelineID
	members := bytes.TrimSpace(jsonedit.OneLine(source))[1:]
	line := fmt.Appendf(nil, `{"%s":%d`, versionField, d.Version)
	if bytes.TrimSpace(members)[0] != '}' {
		line = append(line, ',')
	}
	return appendAction(body, "index", to, append(line, members...))
}

// ingestNames are the top-level keys that a pipeline takes for its own.
var ingestNames = []string{
	"_index", "_type", "_id", "_routing", "_version", "_version_type", "_if_seq_no", "_if_primary_term",
	"_ingest", "_source", "_dynamic_templates", "_op_type", versionField,
}

// survivesPipeline reports whether a document keeps all its content when a pipeline parses it and writes it again.
// Only spaces, the order of keys and the spelling of escapes may change. The fields in ours do not count.
func survivesPipeline(source []byte, ours []string) bool {
	dec := jsontext.NewDecoder(bytes.NewBuffer(source)) // strict, so comments and broken Unicode fail
	for {
		token, err := dec.ReadToken()
		if err != nil {
			return err == io.EOF
		}
		switch _, read := dec.StackIndex(dec.StackDepth()); {
		case token.Kind() == '0' && !survivesDouble(token.String()):
			return false
		case token.Kind() == '"' && dec.StackDepth() == 1 && read%2 == 1:
			name := token.String()
			if slices.Contains(ingestNames, name) || slices.Contains(ours, name) && dec.SkipValue() != nil {
				return false
			}
		}
	}
}

// survivesDouble reports whether Java prints a number as it is written here. It matters beyond looks: a keyword
// field that was given 1.10 no longer matches "1.10" once it is given 1.1.
func survivesDouble(number string) bool {
	if !strings.ContainsAny(number, ".eE") {
		return number != "-0"
	}
	x, err := strconv.ParseFloat(number, 64)
	if size := math.Abs(x); err != nil || x != 0 && (size < 1e-3 || size >= 1e7) {
		return false // Java would use an exponent
	}
	printed := strconv.FormatFloat(x, 'f', -1, 64)
	return number == printed || number == printed+".0" && !strings.Contains(printed, ".")
}

// textDependsOnOrder reports whether reordering a document's keys could reorder the text under a path.
func textDependsOnOrder(source *jsonedit.Object, path string) bool {
	reached := 0
	for _, m := range source.Members {
		rest, inside := strings.CutPrefix(path, m.Name+".")
		if !inside {
			if path != "" && m.Name != path && !strings.HasPrefix(m.Name, path+".") {
				continue
			}
			rest = ""
		}
		if reached++; reached > 1 || valueDependsOnOrder(m.Value, rest) {
			return true
		}
	}
	return false
}

func valueDependsOnOrder(value jsontext.Value, path string) bool {
	switch value.Kind() {
	case '{':
		inner, err := jsonedit.Parse(value)
		return err != nil || textDependsOnOrder(inner, path)
	case '[':
		elements, err := jsonedit.Elements(value)
		return err != nil || slices.ContainsFunc(elements, func(e jsontext.Value) bool { return valueDependsOnOrder(e, path) })
	}
	return false
}
