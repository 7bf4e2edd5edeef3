//go:build all

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spladecar/internal/testenv"
)

// Both packages are made from a clone of the last commit, which is gone by the time they run.
func TestPackagesRunWithoutTheCheckout(t *testing.T) {
	folder := publicFolder(t)
	shell := func(script string) {
		cmd := exec.Command("bash", "-euc", script, "bash", testenv.Root(), testenv.Model(t, "tiny"))
		cmd.Dir = folder
		testenv.Output(t, cmd)
	}
	shell(`git clone --quiet "file://$1" checkout
		make -C checkout install PREFIX="$PWD/installed"
		make -C checkout dist
		(cd checkout/dist && sha256sum --check ./*.sha256)
		mkdir "un packed"
		tar -xzf checkout/dist/*.tar.gz -C "un packed" --strip-components=1
		rm -rf checkout
		ln -s "un packed/bin/spladecar" link
		cp -RL "$2" model`)
	var documents strings.Builder
	for _, text := range samples {
		documents.WriteString(encode(map[string]string{"text": text}) + "\n")
	}
	check(t, os.WriteFile(filepath.Join(folder, "documents.jsonl"), []byte(documents.String()), 0o644))

	for _, program := range []string{"installed/bin/spladecar", "link"} {
		t.Run(program, func(t *testing.T) { useAsOrdinaryUser(t, folder, program) })
	}
	// The unit is checked here because systemd wants its program to exist.
	shell(`sed "s|/usr/local|$PWD/installed|" installed/share/doc/spladecar/deploy/spladecar.service >spladecar.service
		` + testenv.Program(t, "systemd-analyze", "systemd") + ` verify --recursive-errors=no ./spladecar.service`)
	for _, file := range []string{
		"bin/spladecar-parity", "share/bash-completion/completions/spladecar", "share/doc/spladecar/LICENSE",
		"share/doc/spladecar/licenses/onnxruntime/ThirdPartyNotices.txt", "share/doc/spladecar/licenses/rust/tokenizers/LICENSE",
		"share/doc/spladecar/licenses/go/github.com/daulet/tokenizers/LICENSE",
	} {
		if info, err := os.Stat(filepath.Join(folder, "un packed", file)); err != nil || info.Size() == 0 {
			t.Errorf("the archive lacks %s", file)
		}
	}
}

func useAsOrdinaryUser(t *testing.T, folder, program string) {
	engine := testenv.OpenSearch(t)
	index := engine.Index(t, "notes")
	run := func(args ...string) string {
		args = append([]string{filepath.Join(folder, program)}, args...)
		if os.Geteuid() == 0 {
			args = append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, args...)
		}
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = folder
		cmd.Env = slices.DeleteFunc(engine.Env(t, "SPLADECAR_MODEL=./model"), func(pair string) bool {
			return !strings.HasPrefix(pair, "SPLADECAR_") && !strings.HasPrefix(pair, "ORT_")
		})
		return testenv.Output(t, cmd)
	}
	if got := run("--version"); !strings.Contains(got, "spladecar") {
		t.Errorf("--version printed %q", got)
	}
	run("enable", index, "--from", "text")
	run("load", index, "documents.jsonl")
	if got := run("search", index, sampleQuery); !strings.Contains(got, samples[0]) {
		t.Errorf("search printed %q, want %q", got, samples[0])
	}
	report := decode[struct {
		Checks []struct{ Compared, Exact int }
	}](t, []byte(run("parity", index, "--json")))
	if len(report.Checks) < 2 {
		t.Errorf("parity made %d checks, want bm25 and sparse", len(report.Checks))
	}
	for _, c := range report.Checks {
		if c.Compared == 0 || c.Exact != c.Compared {
			t.Errorf("parity: %+v", report)
		}
	}
}

// publicFolder is a temporary folder that any user can read, as those of t.TempDir are not.
func publicFolder(t *testing.T) string {
	folder, err := os.MkdirTemp("", "spladecar-packages-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	check(t, os.Chmod(folder, 0o755))
	return folder
}
