package checkpoint

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"spladecar/internal/testenv"
)

const testCommit = "0123456789abcdef0123456789abcdef01234567"

// A mirror serves the tiny model as the hub would, with large files on a second host, and can spoil the weights.
type mirror struct {
	*httptest.Server
	home     string
	requests atomic.Int64
	spoil    atomic.Pointer[func([]byte) []byte]
}

func newMirror(t *testing.T) *mirror {
	m, tiny := &mirror{home: t.TempDir()}, testenv.Model(t, "tiny")
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		data, _ := os.ReadFile(filepath.Join(tiny, "model.safetensors"))
		w.Header().Set("Content-Length", strconv.Itoa(len(data)))
		if spoil := m.spoil.Load(); spoil != nil {
			data = (*spoil)(data)
		}
		_, _ = w.Write(data)
	}))
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		data, err := os.ReadFile(filepath.Join(tiny, path.Base(r.URL.Path)))
		w.Header().Set("X-Repo-Commit", testCommit)
		switch {
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case err != nil || !strings.HasPrefix(r.URL.Path, "/owner/model/resolve/"):
			w.WriteHeader(http.StatusNotFound)
		case path.Ext(r.URL.Path) == ".safetensors":
			w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
			http.Redirect(w, r, storage.URL, http.StatusFound)
		default:
			w.Header().Set("Etag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data))))
			w.Header().Set("Content-Length", strconv.Itoa(len(data)))
			_, _ = w.Write(data)
		}
	}))
	t.Cleanup(storage.Close)
	t.Cleanup(m.Close)
	for name, value := range map[string]string{"HF_ENDPOINT": m.URL + "/", "HF_HOME": m.home, "HF_TOKEN": "secret", "HF_HUB_CACHE": "", "HF_HUB_OFFLINE": ""} {
		t.Setenv(name, value)
	}
	return m
}

func TestADownloadIsShownAndThenNeedsNoHub(t *testing.T) {
	local, err := Open(t.Context(), testenv.Model(t, "tiny"), nil)
	if err != nil {
		t.Fatal(err)
	}
	m := newMirror(t)
	var progress strings.Builder
	if c, err := Open(t.Context(), "owner/model", &progress); err != nil || c.Hash != local.Hash {
		t.Fatalf("got %v", err)
	}
	if !strings.HasSuffix(progress.String(), "owner/model/model.safetensors: 100% of 17 MB\n") {
		t.Errorf("progress = %q", &progress)
	}
	if _, err := os.Stat(filepath.Join(m.home, "hub", "models--owner--model", "snapshots", testCommit, "config.json")); err != nil {
		t.Error(err)
	}
	before := m.requests.Load()
	for _, name := range []string{"owner/model", "owner/model@" + testCommit} {
		if c, err := Open(t.Context(), name, nil); err != nil || c.Hash != local.Hash || m.requests.Load() != before {
			t.Errorf("%s: %v after %d more requests", name, err, m.requests.Load()-before)
		}
	}
}

func TestASpoiltDownloadLeavesNothingBehind(t *testing.T) {
	m := newMirror(t)
	for want, spoil := range map[string]func([]byte) []byte{
		"but the hub promised": func(data []byte) []byte { data[len(data)/2]++; return data },
		"unexpected EOF":       func(data []byte) []byte { return data[:len(data)/2] },
	} {
		m.spoil.Store(&spoil)
		if _, err := Open(t.Context(), "owner/model", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_ = filepath.WalkDir(m.home, func(path string, _ fs.DirEntry, _ error) error {
			if strings.Contains(path, "safetensors") || strings.Contains(path, "partial") {
				t.Errorf("left behind: %s", path)
			}
			return nil
		})
	}
	m.spoil.Store(nil)
	if _, err := Open(t.Context(), "owner/model", nil); err != nil {
		t.Error(err)
	}
}

func TestHubFailuresNameTheCause(t *testing.T) {
	m := newMirror(t)
	expect := func(name, want string) error {
		t.Helper()
		_, err := Open(t.Context(), name, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
		return err
	}
	_ = expect("owner/other", "no model of that name")
	t.Setenv("HF_TOKEN", "wrong-secret")
	if err := expect("owner/model", "HF_TOKEN"); !errors.Is(err, ErrRefused) {
		t.Errorf("%v is not ErrRefused", err)
	}
	m.Close()
	_ = expect("owner/model", "cannot be reached")
	t.Setenv("HF_HUB_OFFLINE", "1")
	_ = expect("owner/model", "HF_HUB_OFFLINE")
}
