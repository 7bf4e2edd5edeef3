package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mappedFiles keeps large tables out of Go's heap, where they would double the collector's headroom, and lets
// processes share them. It keeps the first error.
type mappedFiles struct {
	regions [][]byte
	err     error
}

func (m *mappedFiles) bytes(path string) []byte {
	data, err := mapFile(path)
	if err != nil {
		m.err = cmp.Or(m.err, fmt.Errorf("map %s: %w", path, err))
		return nil
	}
	m.regions = append(m.regions, data)
	return data
}

func (m *mappedFiles) floats(path string) []float32 {
	data := m.bytes(path)
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/4)
}

func (m *mappedFiles) close() error {
	var errs []error
	for _, region := range m.regions {
		errs = append(errs, unix.Munmap(region))
	}
	m.regions = nil
	return errors.Join(errs...)
}

// mapFile also touches every page, so that no query waits for the disk and memory does not creep up with use.
func mapFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	var sum byte
	for i := 0; i < len(data); i += os.Getpagesize() {
		sum += data[i]
	}
	runtime.KeepAlive(sum)
	return data, err
}
