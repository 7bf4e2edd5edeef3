package head

import "golang.org/x/sys/cpu"

// kernels lists the fast kernels that this processor can run. Only the product, nearly all the work, is in assembly.
func kernels() []kernel {
	if !cpu.ARM64.HasASIMDDP {
		return nil
	}
	return []kernel{{"neon-dot", 0, 127, measureGo, roundGo, multiplyDot, siftGo, largestDotGo}}
}

// multiplyDot is multiplyGo for signed states.
//
//go:noescape
func multiplyDot(maxima []tileMaxima, packed []byte, weights []int8)
