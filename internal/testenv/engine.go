package testenv

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"spladecar/internal/cluster"
)

// An Engine is a running Elasticsearch or OpenSearch, shared with other tests.
type Engine struct {
	Name, URL string
	// Username, Password and CACert, a file, are set on a secured engine.
	Username, Password, CACert string
	// Client may do anything.
	Client *cluster.Client
	Features
	private bool
}

// Features say what an engine's build can do. The Elasticsearch builds that tests use are reduced ones.
type Features struct {
	RankFeatures, SparseVector, Scripts, Analyzers, Pipelines, Reindex, DataStreams bool
}

var openSearch = Features{RankFeatures: true, Scripts: true, Analyzers: true, Pipelines: true, Reindex: true, DataStreams: true}

var features = map[string]Features{
	"os2": openSearch, "os3": openSearch, "os2-neural": openSearch, "os2-secure": openSearch,
	"es7": {RankFeatures: true, Reindex: true},
	"es8": {SparseVector: true}, "es9": {SparseVector: true}, "es8-secure": {SparseVector: true},
}

// OpenSearch returns OpenSearch 2.19, which every run has.
func OpenSearch(t testing.TB) *Engine {
	t.Helper()
	return Named(t, "os2")
}

// Engines returns the engines without plugins that this run was given: OpenSearch 2.19 alone under make test.
func Engines(t testing.TB) []*Engine {
	t.Helper()
	engines := []*Engine{OpenSearch(t)}
	for _, name := range []string{"os3", "es7", "es8", "es9"} {
		if everyEngine {
			engines = append(engines, Named(t, name))
		}
	}
	return engines
}

// Named returns the engine os2, os3, es7, es8, es9, os2-neural, os2-secure or es8-secure.
func Named(t testing.TB, name string) *Engine {
	t.Helper()
	if os.Getenv(variable(name)) == "" {
		t.Fatalf("%s is not set: run the tests with make, or under scripts/with-engines.sh %s --", variable(name), name)
	}
	return connect(t, name, os.Getenv(variable(name)), os.Getenv(variable(name)+"_CONFIG"))
}

// connect takes an address, with the password if any, and the engine's configuration folder.
func connect(t testing.TB, name, address, config string) *Engine {
	t.Helper()
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatalf("%s: %v", variable(name), err)
	}
	e := &Engine{Name: name, Username: parsed.User.Username(), Features: features[name]}
	e.Password, _ = parsed.User.Password()
	parsed.User = nil
	e.URL = parsed.String()
	if parsed.Scheme == "https" && config != "" {
		e.CACert = filepath.Join(config, "ca.pem")
	}
	e.Client, err = cluster.Connect(context.Background(), cluster.Config{URL: address, CACert: e.CACert})
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return e
}

func variable(name string) string {
	return "SPLADECAR_TEST_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// Do sends one request and returns the reply; any error fails the test.
// A body of []byte or string goes as it is, and any other as JSON.
func (e *Engine) Do(t testing.TB, method, path string, body any) []byte {
	t.Helper()
	reply, err := e.Client.Do(context.Background(), method, path, body)
	if err != nil {
		t.Fatalf("%s: %s %s: %v", e.Name, method, path, err)
	}
	return reply
}

// JSON is Do with the reply decoded into out.
func (e *Engine) JSON(t testing.TB, method, path string, body, out any) {
	t.Helper()
	if err := e.Client.JSON(context.Background(), method, path, body, out); err != nil {
		t.Fatalf("%s: %s %s: %v", e.Name, method, path, err)
	}
}

// A PrivateEngine is an OpenSearch 2.19 of one test's own, which it may crash.
type PrivateEngine struct {
	*Engine
	folder string
}

// StartEngine starts a private engine, which takes some ten seconds, and removes it when the test ends.
func StartEngine(t testing.TB, env ...string) *PrivateEngine {
	t.Helper()
	folder := script(t, env, "engine.sh", "start", "os2")
	t.Cleanup(func() { script(t, nil, "engine.sh", "stop", folder) })
	address := Output(t, exec.Command("bash", "-c", `. "$0"/env && printf %s "$SPLADECAR_TEST_OS2"`, folder))
	e := connect(t, "os2", address, "")
	e.private = true
	return &PrivateEngine{e, folder}
}

// Restart kills the engine as a crash would, and returns when it answers again.
func (e *PrivateEngine) Restart(t testing.TB) {
	t.Helper()
	script(t, nil, "engine.sh", "restart", e.folder)
}
