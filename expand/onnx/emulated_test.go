//go:build all && amd64

package onnx

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/cpu"

	"spladecar/expand"
	"spladecar/internal/graph"
	"spladecar/internal/testenv"
)

// Where the processor has VNNI, the test runs itself again on an emulated one that has AVX2 alone.
func TestInt8WithoutVNNI(t *testing.T) {
	if cpu.X86.HasAVX512VNNI || cpu.X86.HasAVXVNNI {
		qemu := testenv.Program(t, "qemu-x86_64", "qemu-user")
		t.Log(testenv.Output(t, exec.Command(qemu, "-cpu", "Haswell", must(os.Executable()), "-test.v", "-test.run", "^"+t.Name()+"$")))
		return
	}
	ownCache(t)
	var g golden
	check(t, json.Unmarshal(must(os.ReadFile(goldenPath)), &g))
	want := make([]expand.Vector, len(g.Bare))
	for i, w := range g.Bare {
		for id, weight := range w {
			want[i] = append(want[i], expand.Term{ID: id, Weight: weight})
		}
	}
	tiny := testenv.Model(t, "tiny")
	safe := meanCosine(unpruned(t, openModel(t, tiny, precisionInt8), g.Texts), want)
	unbounded := meanCosine(unpruned(t, openModel(t, tiny, precisionInt8, func(t *target) { t.pairLimit = graph.AnyPair }), g.Texts), want)
	if t.Logf("cosine %.4f, and %.4f with sums that may saturate", safe, unbounded); safe < 0.999 || unbounded >= safe {
		t.Error("want at least 0.999, and less without the bound")
	}
}

func TestArmKernel(t *testing.T) {
	cmd := exec.Command("go", "test", "-v", "-exec", testenv.Program(t, "qemu-aarch64", "qemu-user"), "spladecar/internal/head")
	cmd.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if output := testenv.Output(t, cmd); !strings.Contains(output, "PASS: TestEveryKernelGivesThePlainHead/neon-dot") {
		t.Errorf("the Arm kernel did not run:\n%s", output)
	}
}
