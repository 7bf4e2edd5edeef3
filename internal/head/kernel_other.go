//go:build !amd64

package head

func kernels() []kernel { return nil }
