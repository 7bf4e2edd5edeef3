package onnx

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/go-json-experiment/json"

	"spladecar/expand"
)

// preparedVersion is part of a prepared folder's name. Raise it with any change to what the folder holds.
const preparedVersion = 7

// The files of a prepared folder.
const (
	manifestFile = "prepared.json"
	graphFile    = "model.onnx"
	decoderFile  = "decoder.f32"
	wordsFile    = "words.f32" // only if the decoder is not tied to it
	screenFile   = "screen.i8"
)

// findings are what preparing a model measured and chose.
type findings struct {
	Precision string `json:"precision"`
	// Offset makes the model sparse. It is zero if the model is so already.
	Offset float32 `json:"offset"`
	// Cosine is int8's mean cosine to float32 on the sample, if that was measured.
	Cosine float64  `json:"cosine"`
	Kept   []string `json:"kept_in_float32"`
}

type manifest struct {
	Findings findings         `json:"findings"`
	Sizes    map[string]int64 `json:"sizes"`
}

// load opens the prepared model, and first prepares it if the cache lacks it.
func load(ctx context.Context, p *preparer) (expand.Model, findings, error) {
	cache, cacheErr := os.UserCacheDir()
	key := sha256.Sum256(fmt.Append(nil, preparedVersion, p.checkpoint.Config, p.target.key()))
	dir := filepath.Join(cache, "spladecar", "prepared", fmt.Sprintf("%s-%s-%x", p.checkpoint.Hash, p.target.precision, key[:4]))
	if found, ok := readManifest(dir); ok && cacheErr == nil {
		if model, err := p.open(dir); err == nil {
			return model, found, nil
		}
		_ = os.Remove(filepath.Join(dir, manifestFile)) // marks it as damaged; if the fault lies elsewhere, it shows again below
	}
	if cacheErr == nil {
		p.dir, cacheErr = makeScratch(filepath.Dir(dir))
	}
	if cacheErr != nil {
		p.log.Warn("the prepared model cannot be kept, so every start prepares it again: set XDG_CACHE_HOME", "cause", cacheErr)
		var err error
		if p.dir, err = os.MkdirTemp("", "spladecar-"); err != nil {
			return nil, findings{}, fmt.Errorf("no folder to prepare it in, so set XDG_CACHE_HOME: %w", err)
		}
	}
	defer func() { _ = os.RemoveAll(p.dir) }() // files that are mapped stay readable
	found, err := p.prepare(ctx)
	debug.FreeOSMemory()
	if err != nil {
		return nil, found, err
	}
	model, err := p.open(p.dir)
	if err == nil && cacheErr == nil {
		if err := publish(p.dir, dir, found); err != nil {
			p.log.Warn("the prepared model was not kept", "cause", err)
		}
	}
	return model, found, err
}

// readManifest accepts a folder only if every file has its full size, since reading past a mapped file's end crashes.
func readManifest(dir string) (findings, bool) {
	var m manifest
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil || json.Unmarshal(data, &m) != nil || len(m.Sizes) == 0 {
		return findings{}, false
	}
	for name, size := range m.Sizes {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Size() != size {
			return findings{}, false
		}
	}
	return m.Findings, true
}

// makeScratch returns a new folder in parent, and clears those that killed processes left there.
func makeScratch(parent string) (string, error) {
	const pattern = ".partial-*"
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	left, _ := filepath.Glob(filepath.Join(parent, pattern))
	for _, dir := range left {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.RemoveAll(dir)
		}
	}
	return os.MkdirTemp(parent, pattern)
}

// publish moves a finished folder into place, unless another process got there first.
func publish(scratch, dir string, found findings) error {
	entries, err := os.ReadDir(scratch)
	m := manifest{Findings: found, Sizes: map[string]int64{}}
	for _, entry := range entries {
		size, syncErr := syncFile(filepath.Join(scratch, entry.Name()))
		m.Sizes[entry.Name()], err = size, cmp.Or(err, syncErr)
	}
	data, jsonErr := json.Marshal(m)
	if err = cmp.Or(err, jsonErr, os.WriteFile(filepath.Join(scratch, manifestFile), data, 0o644), os.Chmod(scratch, 0o755)); err != nil {
		return err
	}
	if _, ok := readManifest(dir); ok {
		return nil
	}
	if err = cmp.Or(os.RemoveAll(dir), os.Rename(scratch, dir)); errors.Is(err, os.ErrExist) {
		return nil
	}
	return err
}

// syncFile puts a file on the disk and returns its size.
func syncFile(path string) (int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), f.Sync()
}
