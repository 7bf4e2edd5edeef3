package graph

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// A message is an encoded protocol buffer. The field numbers in this file are those of onnx.proto.
type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, values ...string) message {
	for _, v := range values {
		m = m.bytes(field, []byte(v))
	}
	return m
}

func (m message) ints(field protowire.Number, values ...int) message {
	for _, v := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
	}
	return m
}

// The values of TensorProto.DataType.
const (
	typeFloat32 = 1
	typeUint8   = 2
	typeInt8    = 3
	typeInt32   = 6
	typeInt64   = 7
	typeFloat16 = 10
)

const (
	irVersion = 11
	opset     = 23
	microsoft = "com.microsoft" // the domain of ONNX Runtime's own operators
)

// An attribute is an AttributeProto.
type attribute message

func intAttribute(name string, v int) attribute {
	return attribute(message{}.text(1, name).ints(3, v).ints(20, 2))
}

func floatAttribute(name string, v float32) attribute {
	m := protowire.AppendTag(message{}.text(1, name), 2, protowire.Fixed32Type)
	return attribute(message(protowire.AppendFixed32(m, math.Float32bits(v))).ints(20, 1))
}

func textAttribute(name, v string) attribute {
	return attribute(message{}.text(1, name).text(4, v).ints(20, 3))
}

func nodeProto(domain, op string, inputs, outputs []string, attributes []attribute) message {
	m := message{}.text(1, inputs...).text(2, outputs...).text(3, outputs[0]).text(4, op).text(7, domain)
	for _, a := range attributes {
		m = m.bytes(5, a)
	}
	return m
}

func tensorProto(name string, dataType int, shape []int) message {
	return message{}.ints(1, shape...).ints(2, dataType).text(8, name)
}

func (m message) inline(data []byte) message { return m.bytes(9, data) }

// external says where in another file a tensor's data lies.
func (m message) external(location, offset, length string) message {
	for _, entry := range [][2]string{{"location", location}, {"offset", offset}, {"length", length}} {
		m = m.bytes(13, message{}.text(1, entry[0]).text(2, entry[1]))
	}
	return m.ints(14, 1)
}

// valueProto declares an input or output whose shape is left open.
func valueProto(name string, dataType int) message {
	return message{}.text(1, name).bytes(2, message{}.bytes(1, message{}.ints(1, dataType)))
}

// The fields of GraphProto.
const (
	graphNode        = 1
	graphName        = 2
	graphInitializer = 5
	graphInput       = 11
	graphOutput      = 12
)

func modelProto(graph message) message {
	return message{}.ints(1, irVersion).text(2, "spladecar").bytes(7, graph.text(graphName, "encoder")).
		bytes(8, message{}.text(1, "").ints(2, opset)).
		bytes(8, message{}.text(1, microsoft).ints(2, 1))
}
