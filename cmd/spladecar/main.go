// Command spladecar gives an Elasticsearch or OpenSearch cluster learned sparse retrieval beside keyword search.
package main

import (
	"os"

	"spladecar/expand/onnx"
	"spladecar/internal/cli"
)

func main() { os.Exit(cli.Main(onnx.Open)) }
