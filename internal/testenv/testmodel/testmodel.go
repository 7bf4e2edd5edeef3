// Package testmodel gives tests a real encoder. It stands apart from testenv because it needs cgo.
package testmodel

import (
	"context"
	"sync"
	"testing"

	"spladecar/expand"
	"spladecar/expand/onnx"
	"spladecar/internal/testenv"
)

var (
	opening sync.Mutex
	tiny    *expand.Encoder
)

// Tiny returns the tiny model in float32. The process's tests share it, so none may close it.
func Tiny(t testing.TB) *expand.Encoder {
	t.Helper()
	opening.Lock()
	defer opening.Unlock()
	if tiny == nil {
		encoder, err := onnx.Open(context.Background(), expand.Options{Model: testenv.Model(t, "tiny"), Precision: "float32"})
		if err != nil {
			t.Fatal(err)
		}
		tiny = encoder
	}
	return tiny
}
