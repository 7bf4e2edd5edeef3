// Package testenv gives tests the real things they run on: engines, models, collections and the built program.
// What is missing fails the test; nothing is skipped.
package testenv

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

// Root returns the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Model returns the folder of the test checkpoint "tiny", "distil" or "trained".
func Model(t testing.TB, name string) string {
	t.Helper()
	return Fetch(t, "model", name)
}

// Python returns the interpreter of an environment that holds scripts/requirements/NAME.txt.
func Python(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(Fetch(t, "python", name), "bin", "python")
}

// Data returns the folder of a collection in BEIR layout, from data/ or else from $SPLADECAR_DATA.
func Data(t testing.TB, name string) string {
	t.Helper()
	for _, parent := range []string{filepath.Join(Root(), "data"), os.Getenv("SPLADECAR_DATA")} {
		folder := filepath.Join(parent, name)
		if _, err := os.Stat(folder); parent != "" && err == nil {
			return folder
		}
	}
	t.Fatalf("collection %q is not in data/: set SPLADECAR_DATA to the folder that holds it", name)
	return ""
}

var fetched sync.Map

// Fetch returns the cache folder that scripts/fetch.sh prints for args, filling it the first time.
func Fetch(t testing.TB, args ...string) string {
	t.Helper()
	key := strings.Join(args, " ")
	if folder, ok := fetched.Load(key); ok {
		return folder.(string)
	}
	folder := script(t, nil, "fetch.sh", args...)
	fetched.Store(key, folder)
	return folder
}

func script(t testing.TB, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.Command(filepath.Join(Root(), "scripts", name), args...)
	cmd.Env = append(os.Environ(), env...)
	return strings.TrimSpace(Output(t, cmd))
}

// Output runs cmd and returns its standard output. If it fails, so does the test, with all that it printed.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}

// Program returns the path of a system program, or fails the test and names the Debian package that has it.
func Program(t testing.TB, name, debianPackage string) string {
	t.Helper()
	// An ordinary user's PATH leaves out the servers' folder.
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed (Debian: apt-get install %s)", name, debianPackage)
	return ""
}
