package checkpoint

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"spladecar/internal/testenv"
)

func TestARememberedHashNoticesChangedWeights(t *testing.T) {
	dir, cache := t.TempDir(), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(testenv.Model(t, "tiny"))); err != nil {
		t.Fatal(err)
	}
	t.Setenv("XDG_CACHE_HOME", cache)
	hash := func() string {
		c, err := Open(t.Context(), dir, nil)
		if err != nil {
			t.Fatal(err)
		}
		return c.Hash
	}
	time.Sleep(settled)
	first := hash()
	if notes, _ := filepath.Glob(filepath.Join(cache, "spladecar", "hashes", "*")); len(notes) != 1 || hash() != first {
		t.Fatalf("notes = %v, or the hash changed", notes)
	}

	// The same size and modification time, as rsync or tar would leave them.
	path := filepath.Join(dir, "model.safetensors")
	info, _ := os.Stat(path)
	data, _ := os.ReadFile(path)
	data[len(data)-4]++
	if os.WriteFile(path, data, 0o644) != nil || os.Chtimes(path, info.ModTime(), info.ModTime()) != nil {
		t.Fatal("the weights could not be changed")
	}
	time.Sleep(settled)
	if hash() == first {
		t.Error("the change went unnoticed")
	}
}
