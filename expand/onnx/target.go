package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	ort "github.com/yalue/onnxruntime_go"
	"golang.org/x/sys/cpu"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
	"spladecar/internal/graph"
	"spladecar/internal/head"
)

// The precisions. Auto stands for int8 where that measures well, and for float16 on a GPU.
const (
	precisionAuto    = "auto"
	precisionFloat32 = "float32"
	precisionFloat16 = "float16"
	precisionInt8    = "int8"
)

// A target is where and how a model is to run.
type target struct {
	device    string
	precision string
	// pooled leaves the head to the graph, and pads windows into batches.
	pooled    bool
	pairLimit int
	workers   int
}

// gpuWorkers keep a GPU busy. Each more would only hold another batch in its memory.
const gpuWorkers = 3

var deviceName = regexp.MustCompile(`^(cpu|cuda(:\d{1,3})?)$`)

func newTarget(o expand.Options) (target, error) {
	t := target{device: cmp.Or(o.Device, "cpu"), precision: cmp.Or(o.Precision, precisionAuto), pairLimit: graph.AnyPair, workers: o.WorkerCount()}
	switch {
	case !deviceName.MatchString(t.device):
		return t, fmt.Errorf("device is %q, want cpu, cuda or cuda:N", t.device)
	case t.precision != precisionAuto && t.precision != precisionFloat32 && t.precision != precisionInt8:
		return t, fmt.Errorf("precision is %q, want auto, float32 or int8", t.precision)
	case o.Workers < 0:
		return t, fmt.Errorf("workers is %d, want 0 for one a core, or more", o.Workers)
	case t.cuda() && t.precision == precisionInt8:
		return t, errors.New("precision int8 is for the cpu device: on cuda use auto (float16) or float32")
	}
	if t.pooled = t.cuda(); t.pooled && t.precision == precisionAuto {
		t.precision = precisionFloat16
	}
	if t.cuda() && o.Workers == 0 {
		t.workers = min(t.workers, gpuWorkers)
	}
	if runtime.GOARCH == "amd64" && !cpu.X86.HasAVX512VNNI && !cpu.X86.HasAVXVNNI {
		t.pairLimit = graph.SafePair
	}
	return t, nil
}

func (t target) cuda() bool { return strings.HasPrefix(t.device, "cuda") }

// start loads the runtime and checks the device, before anything is downloaded.
func (t target) start() error {
	if err := startRuntime(); err != nil || !t.cuda() {
		return err
	}
	options, err := t.sessionOptions(1)
	if err != nil {
		return err
	}
	return options.Destroy()
}

// fit falls back to the plain head where the screened one has no fast kernel.
func (t target) fit(c checkpoint.Config) (target, error) {
	if t.pooled || head.Supports(c.Hidden) {
		return t, nil
	}
	if t.precision == precisionInt8 {
		return t, errors.New("precision int8 needs AVX2 or Arm's dot products, and a hidden size that 8 divides: use auto")
	}
	t.pooled, t.precision = true, precisionFloat32
	return t, nil
}

func (t target) batchTokens(c checkpoint.Config) int {
	const (
		cpuTokens = 96      // from here on a run is bound by arithmetic, not by reading the weights
		gpuLogits = 1 << 28 // tokens times vocabulary in one run: 512 MiB in float16
	)
	if t.cuda() {
		return gpuLogits / c.Vocabulary
	}
	return cpuTokens
}

// key differs whenever a prepared model could.
func (t target) key() string {
	return fmt.Sprintln(t.cuda(), t.precision, t.pooled, t.pairLimit, runtime.GOARCH, head.Kernel(), ort.GetVersion())
}
