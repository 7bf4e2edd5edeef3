package cli_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"spladecar/internal/testenv"
)

type expanded struct {
	ID     string             `json:"id"`
	Vector map[string]float32 `json:"vector"`
}

func expandCommand(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Binary(t), append([]string{"expand"}, args...)...)
	cmd.Env = append(os.Environ(), "SPLADECAR_MODEL="+testenv.Model(t, "tiny"))
	return cmd
}

func parseExpanded(t *testing.T, output string) (lines []expanded) {
	t.Helper()
	for line := range strings.Lines(output) {
		var e expanded
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		lines = append(lines, e)
	}
	return lines
}

func TestExpandPrunesDocumentsButNotQueries(t *testing.T) {
	vector := func(flags ...string) map[string]float32 {
		return parseExpanded(t, testenv.Output(t, expandCommand(t, append(flags, `Survival after "cardiac" arrest outside hospital depends on how soon a bystander acts.`)...)))[0].Vector
	}
	pruned, whole, query, top := vector(), vector("--prune", "0"), vector("--query"), vector("--query", "--prune", "1")
	if pruned["heart"] == 0 || pruned["heart"] != whole["heart"] || len(pruned) >= len(whole) || len(query) != len(whole) || len(top) != 1 {
		t.Errorf("pruned %v, whole %v, query %v, top %v", pruned, whole, query, top)
	}
}

func TestExpandKeepsOrderAndReportsTheCut(t *testing.T) {
	input := `{"_id":"long","text":"` + strings.Repeat("a b ", 60_000) + `"}` + "\n" + `{"_id":"blank","text":""}` + "\n"
	for i := range 700 {
		input += fmt.Sprintf(`{"_id":"%d","title":"river","text":"%[1]d \u0000 bank"}`+"\n", i)
	}
	cmd := expandCommand(t, "--input", "-")
	cmd.Stdin = strings.NewReader(input)
	result := testenv.Finish(t, cmd)
	lines := parseExpanded(t, result.Stdout)
	if result.Code != 0 || len(lines) != 702 || len(lines[1].Vector) != 0 || !strings.Contains(result.Stderr, "texts_cut=1") {
		t.Fatalf("exit %d, %d lines, %s", result.Code, len(lines), result.Stderr)
	}
	for i, line := range lines[2:] {
		if line.ID != fmt.Sprint(i) || line.Vector["river"] == 0 || line.Vector["bank"] == 0 {
			t.Fatalf("line %d = %v", i, line)
		}
	}
}

func TestExpandAnswersBeforeItsInputEnds(t *testing.T) {
	cmd := expandCommand(t, "--input", "-")
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = in.Close(), cmd.Wait() }()
	replies := bufio.NewReader(out)
	for _, word := range []string{"heart", "river"} {
		fmt.Fprintf(in, `{"text":%q}`+"\n", word)
		if line, err := replies.ReadString('\n'); err != nil || parseExpanded(t, line)[0].Vector[word] == 0 {
			t.Fatalf("got %q, %v", line, err)
		}
	}
}

func TestExpandNamesTheCause(t *testing.T) {
	file := func(content string) string {
		path := filepath.Join(t.TempDir(), "in.jsonl")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for want, args := range map[string][]string{
		"give one TEXT":          {"heart", "attack"},
		"want 0 to 1":            {"--prune", "2", "x"},
		"config.json is missing": {"--model", t.TempDir(), "x"},
		"no such file":           {"--input", "missing.jsonl"},
		"holds no texts":         {"--input", file("")},
		"line 2":                 {"--input", file(`{"text":"a"}` + "\n" + `{"name":"b"}`)},
	} {
		result := testenv.Finish(t, expandCommand(t, append(args, "--log-level", "error")...))
		if result.Code != 2 || !strings.Contains(result.Stderr, want) || strings.Count(result.Stderr, "\n") != 1 {
			t.Errorf("%v: exit %d with %q, want %q", args, result.Code, result.Stderr, want)
		}
	}
}
