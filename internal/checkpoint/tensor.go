package checkpoint

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/nlpodyssey/gopickle/pytorch"
	"github.com/nlpodyssey/gopickle/types"
	"github.com/x448/float16"
)

// A Tensor is an array in a weights file, in row-major order.
type Tensor struct {
	Name  string
	Shape []int
	// read fills values from the element at start onwards.
	read func(values []float32, start int) error
}

// ChunkRows is how many rows of a large table to read at a time.
const ChunkRows = 1024

// Width returns the number of values in a row.
func (t Tensor) Width() int { return elements(t.Shape[1:]) }

// Floats returns a new slice of all the values.
func (t Tensor) Floats() ([]float32, error) { return t.Rows(0, t.Shape[0]) }

// Rows returns a new slice of the values from one index of the first dimension up to another.
func (t Tensor) Rows(from, to int) ([]float32, error) {
	width := t.Width()
	values := make([]float32, (to-from)*width)
	if err := t.read(values, from*width); err != nil {
		return nil, fmt.Errorf("tensor %s: %w", t.Name, err)
	}
	for _, v := range values {
		if v-v != 0 {
			return nil, fmt.Errorf("tensor %s holds %v: the weights are damaged", t.Name, v)
		}
	}
	return values, nil
}

func elements(shape []int) int {
	n := 1
	for _, d := range shape {
		n *= d
	}
	return n
}

func findWeights(files source) (string, error) {
	path, err := files.first("model.safetensors", "pytorch_model.bin")
	if err != nil || path != "" {
		return path, err
	}
	other, err := files.first("model.safetensors.index.json", "pytorch_model.bin.index.json", "model.onnx", "onnx/model.onnx")
	if err == nil && other != "" {
		err = fmt.Errorf("%s is not supported: the weights must be one model.safetensors or pytorch_model.bin", filepath.Base(other))
	}
	return "", cmp.Or(err, errors.New("model.safetensors (or pytorch_model.bin) is missing"))
}

func openTensors(path string) (map[string]Tensor, error) {
	open := openSafetensors
	if filepath.Ext(path) == ".bin" {
		open = openPickle
	}
	tensors, err := open(path)
	if err != nil {
		if start := make([]byte, 64); readAt(path, start, 0) == nil && strings.HasPrefix(string(start), "version https://git-lfs") {
			return nil, fmt.Errorf("%s is a Git LFS pointer: run git lfs pull", filepath.Base(path))
		}
		return nil, fmt.Errorf("%s is damaged: %w", filepath.Base(path), err)
	}
	return tensors, nil
}

func readAt(path string, data []byte, offset int64) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	_, err = io.ReadFull(io.NewSectionReader(f, offset, int64(len(data))), data)
	return err
}

// openSafetensors reads the header alone: a length, then JSON that places each tensor in the rest of the file.
func openSafetensors(path string) (map[string]Tensor, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	var prefix [8]byte
	if err := readAt(path, prefix[:], 0); err != nil {
		return nil, fmt.Errorf("it has only %d bytes", info.Size())
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	if length > uint64(min(info.Size()-8, 100<<20)) {
		return nil, errors.New("it does not start with a safetensors header")
	}
	header := make([]byte, length)
	var entries map[string]safetensor
	if err := cmp.Or(readAt(path, header, 8), json.Unmarshal(header, &entries)); err != nil {
		return nil, err
	}
	delete(entries, "__metadata__")
	tensors, base := map[string]Tensor{}, 8+int64(length)
	for name, e := range entries {
		if e.Offsets[0] < 0 || e.Offsets[1] > info.Size()-base {
			return nil, fmt.Errorf("it is cut short at %d bytes", info.Size())
		}
		tensors[name] = Tensor{name, e.Shape, func(values []float32, start int) error { return e.read(path, base, values, start) }}
	}
	return tensors, nil
}

type safetensor struct {
	Type    string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

func (s safetensor) read(path string, base int64, values []float32, start int) error {
	size := map[string]int{"F32": 4, "F16": 2, "BF16": 2}[s.Type]
	if size == 0 {
		return fmt.Errorf("type %s is not supported, only float32, float16 and bfloat16", s.Type)
	}
	if got := s.Offsets[1] - s.Offsets[0]; got != int64(size*elements(s.Shape)) {
		return fmt.Errorf("%d bytes do not fit its shape %v", got, s.Shape)
	}
	data := make([]byte, size*len(values))
	if err := readAt(path, data, base+s.Offsets[0]+int64(size*start)); err != nil {
		return err
	}
	switch s.Type {
	case "F32":
		for i := range values {
			values[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
		}
	case "F16":
		for i := range values {
			values[i] = float16.Frombits(binary.LittleEndian.Uint16(data[2*i:])).Float32()
		}
	default:
		for i := range values {
			values[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(data[2*i:])) << 16)
		}
	}
	return nil
}

// openPickle reads PyTorch's format with an unpickler written in Go, which can only build tensors and containers.
func openPickle(path string) (tensors map[string]Tensor, err error) {
	defer func() {
		if r := recover(); r != nil { // the library trusts the file's structure
			err = fmt.Errorf("%v", r)
		}
	}()
	state, err := pytorch.Load(path)
	if err != nil {
		return nil, err
	}
	tensors = map[string]Tensor{}
	add := func(key, value any) {
		name, _ := key.(string)
		if t, ok := value.(*pytorch.Tensor); ok {
			tensors[name] = Tensor{name, t.Size, func(values []float32, start int) error { return readStorage(t, values, start) }}
		}
	}
	switch state := state.(type) {
	case *types.OrderedDict:
		for key, entry := range state.Map {
			add(key, entry.Value)
		}
	case *types.Dict:
		for _, entry := range *state {
			add(entry.Key, entry.Value)
		}
	default:
		return nil, errors.New("it holds no state dictionary")
	}
	return tensors, nil
}

// readStorage follows the strides, since weights converted from TensorFlow are stored transposed.
func readStorage(t *pytorch.Tensor, values []float32, start int) error {
	var data []float32
	switch storage := t.Source.(type) {
	case *pytorch.FloatStorage:
		data = storage.Data
	case *pytorch.HalfStorage:
		data = storage.Data
	case *pytorch.BFloat16Storage:
		data = storage.Data
	default:
		return fmt.Errorf("type %T is not supported, only float32, float16 and bfloat16", storage)
	}
	if len(t.Stride) != len(t.Size) {
		return errors.New("its strides do not fit its shape")
	}
	for i := range values {
		at, rest := t.StorageOffset, start+i
		for d := len(t.Size) - 1; d >= 0; d-- {
			at, rest = at+rest%t.Size[d]*t.Stride[d], rest/t.Size[d]
		}
		if at < 0 || at >= len(data) {
			return errors.New("it reaches beyond its storage")
		}
		values[i] = data[at]
	}
	return nil
}
