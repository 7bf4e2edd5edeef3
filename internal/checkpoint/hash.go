package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const hashBytes = 8

// settled is how long a file must have been left alone before its change time can vouch for its content.
const settled = 2 * time.Second

// hash is stored in users' indices, so what goes into it must not change. Reading all the weights would be most of a
// start, so the result is remembered under the file's identity, size and change time.
func (c *Checkpoint) hash() (string, error) {
	f, err := os.Open(c.weightsPath)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	settings := fmt.Appendf(nil, "%s%s\n%d\n%d\n%s\n%g\n",
		c.Tokenizer.digest, c.Config.Family, c.Config.Layers, c.Config.Heads, c.Config.Activation, c.Config.Epsilon)
	note := notePath(f, settings)
	if known, err := os.ReadFile(note); err == nil && len(known) == hashBytes {
		return hex.EncodeToString(known), nil
	}
	h := sha256.New()
	if _, err := io.Copy(h, f); err != nil {
		return "", err
	}
	h.Write(settings)
	sum := h.Sum(nil)[:hashBytes]
	if note != "" {
		_ = writeAtomically(note, sum) // without the note, the next start reads the file again
	}
	return hex.EncodeToString(sum), nil
}

// notePath returns where a file's hash is remembered, or "" if it must not be.
func notePath(f *os.File, settings []byte) string {
	var s unix.Stat_t
	cache, err := os.UserCacheDir()
	if err != nil || unix.Fstat(int(f.Fd()), &s) != nil || time.Since(time.Unix(s.Ctim.Unix())) < settled {
		return ""
	}
	key := sha256.Sum256(fmt.Appendln(settings, f.Name(), s.Dev, s.Ino, s.Size, s.Mtim, s.Ctim))
	return filepath.Join(cache, "spladecar", "hashes", hex.EncodeToString(key[:16]))
}
