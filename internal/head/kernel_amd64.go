package head

import "golang.org/x/sys/cpu"

// kernels lists the fast kernels that this processor can run, best first.
func kernels() []kernel {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return nil
	}
	// AVX2 adds pairs of products in 16 bits, which cannot saturate while the states keep to 7.
	avx2 := kernel{"avx2", 64, 63, measureAVX2, roundAVX2, multiplyAVX2, siftAVX2, largestDotAVX2}
	if !cpu.X86.HasAVX512VNNI {
		return []kernel{avx2}
	}
	return []kernel{{"avx512-vnni", 128, 127, measureAVX2, roundAVX2, multiplyVNNI, siftAVX512, largestDotAVX2}, avx2}
}

//go:noescape
func measureAVX2(row, centre, spread []float32) (peak, squares float32)

//go:noescape
func roundAVX2(to []byte, row, centre, spread []float32, scale float32, zero int32) (slip float32)

//go:noescape
func multiplyAVX2(maxima []tileMaxima, packed []byte, weights []int8)

//go:noescape
func multiplyVNNI(maxima []tileMaxima, packed []byte, weights []int8)

//go:noescape
func siftAVX2(maxima []tileMaxima, groups []bounds, terms *termStats, zero int32, floor float32) uint64

//go:noescape
func siftAVX512(maxima []tileMaxima, groups []bounds, terms *termStats, zero int32, floor float32) uint64

//go:noescape
func largestDotAVX2(rows, weights []float32) float32
