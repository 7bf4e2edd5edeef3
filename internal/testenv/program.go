package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The lock keeps test packages that run side by side from writing the program at once.
var build = sync.OnceValue(func() error {
	cmd := exec.Command("flock", "Makefile", "make", "--silent", "build")
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, output)
	}
	return nil
})

// Binary returns the path of bin/spladecar, built from the present source.
func Binary(t testing.TB) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(Root(), "bin", "spladecar")
}

// Env returns an environment that points the program at the engine and the tiny model,
// and confines it to the test's prefix. Extra NAME=value pairs override it.
func (e *Engine) Env(t testing.TB, extra ...string) []string {
	t.Helper()
	e.cleanUp(t)
	inherited := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "SPLADECAR_")
	})
	return slices.Concat(inherited, []string{
		"SPLADECAR_URL=" + e.URL,
		"SPLADECAR_USERNAME=" + e.Username,
		"SPLADECAR_PASSWORD=" + e.Password,
		"SPLADECAR_CA_CERT=" + e.CACert,
		"SPLADECAR_MODEL=" + Model(t, "tiny"),
		"SPLADECAR_INDICES=" + Prefix(t) + "*",
		"SPLADECAR_STATE_INDEX=" + StateIndex(t),
	}, extra)
}

// A Result is what a finished command printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command returns the program, not yet started, in the environment of Env.
func (e *Engine) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = e.Env(t)
	return cmd
}

// Run runs the program to its end.
func (e *Engine) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Finish(t, e.Command(t, args...))
}

// MustRun returns the program's standard output, and fails the test unless it exits with 0.
func (e *Engine) MustRun(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, e.Command(t, args...))
}

// Finish runs cmd to its end, whatever its exit status.
func Finish(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatalf("%s: %v", cmd, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// A Sidecar is a running spladecar serve. It is killed when the test ends.
type Sidecar struct {
	URL string
	*Process
}

// Serve starts spladecar serve and waits until it is healthy. Set SPLADECAR_LISTEN in env to choose its address.
func (e *Engine) Serve(t testing.TB, env ...string) *Sidecar {
	t.Helper()
	cmd := e.Command(t, "serve")
	cmd.Env = append(cmd.Env, env...)
	return Serve(t, cmd)
}

// Serve starts a prepared serve command and waits until it is healthy.
func Serve(t testing.TB, cmd *exec.Cmd) *Sidecar {
	t.Helper()
	address := FreeAddress(t)
	for _, pair := range cmd.Env {
		if value, ok := strings.CutPrefix(pair, "SPLADECAR_LISTEN="); ok {
			address = value
		}
	}
	cmd.Env = append(cmd.Env, "SPLADECAR_LISTEN="+address)
	s := &Sidecar{URL: "http://" + address, Process: Start(t, cmd)}
	s.Await(t, s.URL+"/_spladecar/health")
	return s
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}
