package onnx_test

import (
	"context"
	"fmt"
	"log"

	"spladecar/expand"
	"spladecar/expand/onnx"
)

// The first run downloads the default model.
func ExampleOpen() {
	ctx := context.Background()
	encoder, err := onnx.Open(ctx, expand.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = encoder.Close() }()

	documents, err := encoder.Documents(ctx, encoder.Recipe(), []string{"Survival after cardiac arrest"})
	if err != nil {
		log.Fatal(err)
	}
	query, err := encoder.Query(ctx, "heart attack")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(query.Dot(documents[0]))
}
