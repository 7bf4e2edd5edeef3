package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"spladecar/internal/testenv"
)

// hubSettings serves the tiny model as a hub does, and returns the settings that fetch it by name into an empty cache.
func hubSettings(t *testing.T) []string {
	folder := testenv.Model(t, "tiny")
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, err := os.ReadFile(filepath.Join(folder, path.Base(r.URL.Path)))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		w.Header().Set("Content-Length", strconv.Itoa(len(data)))
		_, _ = w.Write(data)
	}))
	t.Cleanup(hub.Close)
	return []string{"SPLADECAR_MODEL=test/tiny", "HF_ENDPOINT=" + hub.URL, "HF_HOME=" + t.TempDir(), "HF_HUB_CACHE=", "HF_HUB_OFFLINE=", "HF_TOKEN="}
}

// wrapped returns the program run by another, such as a tracer.
func wrapped(t *testing.T, env []string, wrapper []string, args ...string) *exec.Cmd {
	cmd := exec.Command(wrapper[0], append(append(wrapper[1:], testenv.Binary(t)), args...)...)
	cmd.Env = env
	return cmd
}

// The trace is of system calls, so it also covers the native libraries and name lookups.
func TestConnectsOnlyToTheCluster(t *testing.T) {
	t.Parallel()
	engine := testenv.OpenSearch(t)
	index, env := engine.Index(t, "notes"), engine.Env(t, hubSettings(t)...)
	testenv.Output(t, wrapped(t, env, []string{"env"}, "expand", "fills the cache"))

	trace := filepath.Join(t.TempDir(), "trace")
	strace := []string{testenv.Program(t, "strace", "strace"), "-DfqA", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg", "--output=" + trace}
	testenv.Output(t, wrapped(t, env, strace, "enable", index, "--from", "text"))
	sidecar := testenv.Serve(t, wrapped(t, env, strace, "serve"))
	client := caller{url: sidecar.URL}
	client.ok(t, "POST", "/"+index+"/_bulk", bulkOf(`{"index":{}}`, samples[1:]...))
	engine.Do(t, "POST", "/"+index+"/_bulk", bulkOf(`{"index":{}}`, samples[0]))
	awaitCurrent(t, engine, index, len(samples))
	wantFound(t, client, index)
	client.ok(t, "POST", "/_spladecar/embed", `{"inputs":["some text"]}`)
	sidecar.Stop()
	testenv.Output(t, wrapped(t, env, strace, "search", index, sampleQuery))

	calls, err := os.ReadFile(trace)
	check(t, err)
	cluster, err := url.Parse(engine.URL)
	check(t, err)
	peers := regexp.MustCompile(`\{sa_family=[^}]*\}`).FindAllString(string(calls), -1)
	if len(peers) < 3 {
		t.Fatalf("the trace misses the calls to the cluster:\n%s", calls)
	}
	for _, peer := range peers {
		if !strings.Contains(peer, "htons("+cluster.Port()+")") || !strings.Contains(peer, `"`+cluster.Hostname()+`"`) {
			t.Errorf("a call to %s, which is not the cluster", peer)
		}
	}
}

// A library that only prints the variable stands in for ONNX Runtime, which must never load without it.
func TestTelemetryIsOffBeforeTheRuntimeLoads(t *testing.T) {
	t.Parallel()
	library := filepath.Join(t.TempDir(), "witness.so")
	compile := exec.Command(testenv.Program(t, "g++", "g++"), "-shared", "-fPIC", "-xc", "-o", library, "-")
	compile.Stdin = strings.NewReader(`#include <stdio.h>
#include <stdlib.h>
__attribute__((constructor)) static void loaded(void) { fprintf(stderr, "loaded with <%s>\n", getenv("ORT_DISABLE_TELEMETRY")); }`)
	testenv.Output(t, compile)
	env := testenv.OpenSearch(t).Env(t, "ORT_DISABLE_TELEMETRY=0", "SPLADECAR_ONNXRUNTIME="+library)
	if got := testenv.Finish(t, wrapped(t, env, []string{"env"}, "expand", "car")); !strings.Contains(got.Stderr, "loaded with <1>") {
		t.Errorf("got %+v", got)
	}
}

// A limit on file size stands in for the full disk.
func TestFullCacheDiskLeavesNoBrokenModel(t *testing.T) {
	t.Parallel()
	env := testenv.OpenSearch(t).Env(t, hubSettings(t)...)
	full := testenv.Finish(t, wrapped(t, env, []string{"prlimit", "--fsize=4000000"}, "expand", "car"))
	if full.Code != 2 || !strings.Contains(full.Stderr, "file too large") {
		t.Errorf("with no room for the model: %+v", full)
	}
	if got := testenv.Output(t, wrapped(t, env, []string{"env"}, "expand", "car")); !strings.Contains(got, `"car"`) {
		t.Errorf("with room again, expand printed %s", got)
	}
}
