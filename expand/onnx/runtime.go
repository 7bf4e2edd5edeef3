package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	ort "github.com/yalue/onnxruntime_go"
)

// startRuntime loads ONNX Runtime, once for the process.
var startRuntime = sync.OnceValue(func() error {
	if ort.IsInitialized() { // by the program that imports this package
		return nil
	}
	path, err := findRuntime()
	if err != nil {
		return err
	}
	// The library reports usage to its makers unless this is set before it loads.
	if err := os.Setenv("ORT_DISABLE_TELEMETRY", "1"); err != nil {
		return err
	}
	ort.SetSharedLibraryPath(path)
	if err := ort.InitializeEnvironment(ort.WithLogLevelFatal()); err != nil {
		return fmt.Errorf("load ONNX Runtime from %s: %w", path, oneLine(err))
	}
	return ort.DisableTelemetry()
})

func findRuntime() (string, error) {
	if path := os.Getenv("SPLADECAR_ONNXRUNTIME"); path != "" {
		return filepath.Abs(path)
	}
	executable, err := os.Executable()
	if err == nil {
		executable, err = filepath.EvalSymlinks(executable)
	}
	if err != nil {
		return "", fmt.Errorf("find ONNX Runtime: %w: set SPLADECAR_ONNXRUNTIME", err)
	}
	name := "libonnxruntime.so"
	if runtime.GOOS == "darwin" {
		name = "libonnxruntime.dylib"
	}
	dir := filepath.Dir(executable)
	places := []string{filepath.Join(dir, "..", "lib", "spladecar", name), filepath.Join(dir, "lib", name)}
	for _, path := range places {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("ONNX Runtime is not at %s: keep the lib folder with the program, or set SPLADECAR_ONNXRUNTIME", strings.Join(places, " or "))
}

// oneLine flattens the runtime's messages, which may span lines.
func oneLine(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(strings.Join(strings.Fields(err.Error()), " "))
}

func (t target) sessionOptions(threads int) (*ort.SessionOptions, error) {
	o, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	err = cmp.Or(
		o.SetIntraOpNumThreads(threads),
		o.SetLogSeverityLevel(ort.LoggingLevelFatal), // errors are returned, and need no second copy on stderr
		o.SetMemPattern(false),                       // a plan for each input length would only cost memory
		o.AddSessionConfigEntry("session.force_spinning_stop", "1"),
	)
	if t.cuda() {
		err = cmp.Or(err, t.useCUDA(o))
	} else {
		// The graph is already shaped for a CPU, where the optimizer would fuse in slower, scalar operators.
		err = cmp.Or(err, o.SetGraphOptimizationLevel(ort.GraphOptimizationLevelDisableAll))
	}
	if err != nil {
		_ = o.Destroy()
		return nil, err
	}
	return o, nil
}

func (t target) useCUDA(o *ort.SessionOptions) error {
	cuda, err := ort.NewCUDAProviderOptions()
	if err == nil {
		defer func() { _ = cuda.Destroy() }()
		_, id, _ := strings.Cut(t.device, ":")
		err = cmp.Or(cuda.Update(map[string]string{"device_id": cmp.Or(id, "0"), "use_tf32": "0"}), o.AppendExecutionProviderCUDA(cuda))
	}
	if err != nil {
		return fmt.Errorf("device %s needs an NVIDIA GPU, and SPLADECAR_ONNXRUNTIME set to a CUDA build of ONNX Runtime: %w", t.device, oneLine(err))
	}
	return nil
}

// A session runs one graph. It is safe for concurrent use.
type session struct{ ort *ort.DynamicAdvancedSession }

func (t target) openSession(path string, threads int, inputs, outputs []string) (*session, error) {
	options, err := t.sessionOptions(threads)
	if err != nil {
		return nil, err
	}
	defer func() { _ = options.Destroy() }()
	s, err := ort.NewDynamicAdvancedSession(path, inputs, outputs, options)
	if err != nil {
		return nil, fmt.Errorf("load the graph: %w", oneLine(err))
	}
	return &session{s}, nil
}

// close accepts a session that was never opened.
func (s *session) close() error {
	if s == nil {
		return nil
	}
	return s.ort.Destroy()
}

// An argument wraps Go memory for one run, so that the runtime copies nothing.
type argument func() (ort.Value, error)

func tensor[T ort.TensorData](data []T, shape ...int) argument {
	return func() (ort.Value, error) {
		dimensions := make(ort.Shape, len(shape))
		for i, d := range shape {
			dimensions[i] = int64(d)
		}
		return ort.NewTensor(dimensions, data)
	}
}

func (s *session) run(inputs, outputs []argument) error {
	values := make([]ort.Value, len(inputs)+len(outputs))
	for i, wrap := range slices.Concat(inputs, outputs) {
		value, err := wrap()
		if err != nil {
			return err
		}
		defer func() { _ = value.Destroy() }()
		values[i] = value
	}
	return oneLine(s.ort.Run(values[:len(inputs)], values[len(inputs):]))
}

// buffers lends slices that are not zeroed, to keep a run free of large allocations.
type buffers struct{ pool sync.Pool }

func (b *buffers) get(n int) *[]float32 {
	buffer, _ := b.pool.Get().(*[]float32)
	if buffer == nil || cap(*buffer) < n {
		return new(make([]float32, n))
	}
	*buffer = (*buffer)[:n]
	return buffer
}

func (b *buffers) put(buffer *[]float32) { b.pool.Put(buffer) }
