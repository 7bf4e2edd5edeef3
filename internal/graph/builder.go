package graph

import (
	"cmp"
	"io"
	"strconv"
	"unsafe"

	"github.com/x448/float16"

	"spladecar/internal/checkpoint"
)

// A builder collects a graph's nodes and streams its weights to a file. It keeps the first error and goes on with
// zeros, so that the code that describes the model reads straight through.
type builder struct {
	graph    message
	values   int
	half     bool // weights and activations are float16
	data     io.Writer
	dataName string
	written  int
	err      error
}

func (b *builder) name(kind string) string {
	b.values++
	return kind + "_" + strconv.Itoa(b.values)
}

func in(names ...string) []string { return names }

// op adds a standard operator and returns the name of its result.
func (b *builder) op(op string, inputs []string, attributes ...attribute) string {
	return b.node("", op, inputs, 1, attributes...)[0]
}

func (b *builder) node(domain, op string, inputs []string, results int, attributes ...attribute) []string {
	outputs := make([]string, results)
	for i := range outputs {
		outputs[i] = b.name(op)
	}
	b.graph = b.graph.bytes(graphNode, nodeProto(domain, op, inputs, outputs, attributes))
	return outputs
}

func (b *builder) input(name string, dataType int) string {
	b.graph = b.graph.bytes(graphInput, valueProto(name, dataType))
	return name
}

// output gives a float32 value the name that callers ask for it by.
func (b *builder) output(name, value string) {
	b.graph = b.graph.bytes(graphNode, nodeProto("", "Identity", in(value), in(name), nil))
	b.graph = b.graph.bytes(graphOutput, valueProto(name, typeFloat32))
}

// constant adds a tensor. Large ones go to the data file, from which ONNX Runtime maps them.
func (b *builder) constant(dataType int, data []byte, shape ...int) string {
	const inlineLimit, alignment = 1024, 64
	name := b.name("constant")
	tensor := tensorProto(name, dataType, shape)
	if len(data) <= inlineLimit {
		tensor = tensor.inline(data)
	} else {
		tensor = tensor.external(b.dataName, strconv.Itoa(b.written), strconv.Itoa(len(data)))
		b.write(data)
		b.write(make([]byte, -b.written&(alignment-1)))
	}
	b.graph = b.graph.bytes(graphInitializer, tensor)
	return name
}

func (b *builder) write(data []byte) {
	if b.err == nil {
		_, b.err = b.data.Write(data)
		b.written += len(data)
	}
}

// floats adds a tensor in the graph's own precision.
func (b *builder) floats(values []float32, shape ...int) string {
	if !b.half {
		return b.constant(typeFloat32, Bytes(values), shape...)
	}
	halves := make([]float16.Float16, len(values))
	for i, v := range values {
		halves[i] = float16.Fromfloat32(v)
	}
	return b.constant(typeFloat16, Bytes(halves), shape...)
}

func (b *builder) scalar(v float32) string { return b.floats([]float32{v}) }

func (b *builder) ints(values ...int64) string {
	return b.constant(typeInt64, Bytes(values), len(values))
}

func (b *builder) tensor(t checkpoint.Tensor) string { return b.floats(b.read(t), t.Shape...) }

func (b *builder) read(t checkpoint.Tensor) []float32 {
	values, err := t.Floats()
	if b.err = cmp.Or(b.err, err); err != nil {
		return make([]float32, t.Shape[0]*t.Width())
	}
	return values
}

// Bytes returns the memory of a slice of numbers. Like ONNX's files, every supported processor is little-endian.
func Bytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(values[0])))
}

// transpose works in bands of rows, so that what it writes stays in the cache.
func transpose[T any](matrix []T, rows, columns int) []T {
	const band = 16
	out := make([]T, len(matrix))
	for top := 0; top < rows; top += band {
		for c := range columns {
			for r := top; r < min(top+band, rows); r++ {
				out[c*rows+r] = matrix[r*columns+c]
			}
		}
	}
	return out
}
