package parity_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"spladecar/internal/cluster"
	"spladecar/internal/parity"
	"spladecar/internal/parity/report"
	"spladecar/internal/testenv"
)

var temporaryName = regexp.MustCompile(parity.TemporaryPrefix + `\w+`)

// wantRemoved fails unless the log names a temporary index that is gone.
func wantRemoved(t *testing.T, e *testenv.Engine, log string) {
	t.Helper()
	name := temporaryName.FindString(log)
	if _, err := e.Client.Do(context.Background(), "GET", "/"+name, nil); name == "" || cluster.StatusOf(err) != http.StatusNotFound {
		t.Errorf("temporary index %q is not gone (%v):\n%s", name, err, log)
	}
}

func TestCorpusIsExact(t *testing.T) {
	onEachEngine(t, func(t *testing.T, e *testenv.Engine) {
		result := e.Run(t, "parity", "--json", "--corpus", smallCorpus(t), "--draw=20")
		found := reportOf(t, result)
		wantExact(t, found, 200, report.BM25, report.Sparse)
		if e.Scripts {
			wantExact(t, found, 200, report.TFIDF)
		} else {
			wantGap(t, found, "scripted similarity")
		}
		wantRemoved(t, e, result.Stderr)
	})
}

func TestCorpusWithAPlantedDifferenceExitsOne(t *testing.T) {
	e := testenv.OpenSearch(t)
	url := replacing(t, e, "_search", `"~panthers":[0-9.]+`, `"~panthers":1.25`)
	result := e.Run(t, "parity", "--json", "--url", url, "--corpus", smallCorpus(t), "--queries", writeFile(t, "q.txt", "panthers"))
	wantCause(t, reportOf(t, result), "weight")
	wantRemoved(t, e, result.Stderr)
}

func TestCorpusIsRemovedAfterAnError(t *testing.T) {
	e := testenv.OpenSearch(t)
	for want, content := range map[string]string{
		"line 301":           strings.Repeat(`{"text":"fine"}`+"\n", 300) + `{"text":`,
		"holds no documents": "",
		"512 bytes":          `{"_id":"` + strings.Repeat("x", 600) + `","text":"a"}`,
	} {
		result := e.Run(t, "parity", "--no-model", "--corpus", writeFile(t, "bad.jsonl", content))
		if result.Code != 2 || !strings.Contains(result.Stderr, want) {
			t.Errorf("exit status %d, want 2 and %q in:\n%s", result.Code, want, result.Stderr)
		}
		wantRemoved(t, e, result.Stderr)
	}
}

func TestCorpusIsRemovedAfterASignal(t *testing.T) {
	e := testenv.OpenSearch(t)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		cmd := e.Command(t, "parity", "--no-model", "--corpus", "-")
		stdin, _ := cmd.StdinPipe()
		stderr, _ := cmd.StderrPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		log := bufio.NewReader(stderr)
		first, _ := log.ReadString('\n')
		// The write returns once most has been read, so batches are under way. The pipe stays open.
		_, _ = io.WriteString(stdin, strings.Repeat(`{"text":"`+strings.Repeat("word ", 200)+`"}`+"\n", 2500))
		_ = cmd.Process.Signal(signal)
		rest, _ := io.ReadAll(log)
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(rest), "interrupted") {
			t.Errorf("after %v: %v, %s", signal, cmd.ProcessState, rest)
		}
		wantRemoved(t, e, first)
	}
}
