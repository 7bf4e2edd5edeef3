package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// patience is how long the hub may stay silent.
const patience = 2 * time.Minute

// download writes a file to w and checks it against the digest that the hub gave.
func (r *repository) download(ctx context.Context, w io.Writer, name string, file remoteFile) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(patience, func() { cancel(fmt.Errorf("the hub sent nothing for %v", patience)) })
	defer watchdog.Stop()
	resp, err := r.request(ctx, http.DefaultClient, http.MethodGet, r.commit, name)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	digest, err := newDigest(file.digest, resp.ContentLength)
	if err != nil {
		return err
	}
	meter := &meter{out: cmp.Or(r.progress, io.Discard), name: r.name + "/" + name, total: resp.ContentLength, watchdog: watchdog}
	if _, err := io.Copy(io.MultiWriter(w, digest, meter), resp.Body); err != nil {
		return err
	}
	if got := hex.EncodeToString(digest.Sum(nil)); got != file.digest {
		return fmt.Errorf("its digest is %s, but the hub promised %s", got, file.digest)
	}
	return nil
}

// newDigest returns SHA-256 for a large file, and Git's hash of a blob for a small one.
func newDigest(want string, size int64) (hash.Hash, error) {
	switch {
	case len(want) == 2*sha256.Size:
		return sha256.New(), nil
	case len(want) == 2*sha1.Size && size >= 0:
		h := sha1.New()
		h.Write(fmt.Appendf(nil, "blob %d\x00", size))
		return h, nil
	}
	return nil, errors.New("the hub gave no digest or size to verify it by: check HF_ENDPOINT")
}

// A meter prints a line for each tenth of a large download, which reads well in a terminal and in a log.
type meter struct {
	out         io.Writer
	name        string
	done, total int64
	watchdog    *time.Timer
}

func (m *meter) Write(p []byte) (int, error) {
	const large = 10 << 20
	m.watchdog.Reset(patience)
	before := m.done
	m.done += int64(len(p))
	if m.total >= large && (before == 0 || 10*m.done/m.total > 10*before/m.total) {
		_, _ = fmt.Fprintf(m.out, "downloading %s: %d%% of %d MB\n", m.name, 100*m.done/m.total, m.total/1e6)
	}
	return len(p), nil
}

func writeAtomically(path string, data []byte) error {
	return streamAtomically(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// streamAtomically makes the file appear only once write has succeeded.
func streamAtomically(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("%w: set HF_HOME to a folder that can be written", err)
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".partial-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	if err := cmp.Or(write(f), f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
