//go:build !amd64 && !arm64

package head

func kernels() []kernel { return nil }
