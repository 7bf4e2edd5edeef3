package expand

import (
	"cmp"
	"crypto/sha256"
	"unsafe"

	"github.com/maypok86/otter/v2"
)

const (
	defaultCacheBytes = 64 << 20
	entryBytes        = 160 // what the cache spends on an entry beside its terms
)

// A cacheKey stands for a recipe and a text, so that the cache holds no text.
type cacheKey [sha256.Size]byte

func newCacheKey(recipeHash, text string) cacheKey {
	h := sha256.New()
	h.Write([]byte(recipeHash))
	h.Write(unsafe.Slice(unsafe.StringData(text), len(text))) // read only; a conversion would copy the text
	return cacheKey(h.Sum(nil))
}

// A cache keeps vectors within a number of bytes. The zero value keeps nothing.
type cache struct {
	entries *otter.Cache[cacheKey, Vector]
}

func newCache(bytes int64) cache {
	if bytes < 0 {
		return cache{}
	}
	return cache{otter.Must(&otter.Options[cacheKey, Vector]{
		MaximumWeight: uint64(cmp.Or(bytes, defaultCacheBytes)),
		Weigher: func(_ cacheKey, v Vector) uint32 {
			return entryBytes + uint32(len(v))*uint32(unsafe.Sizeof(Term{}))
		},
	})}
}

func (c cache) get(key cacheKey) (Vector, bool) {
	if c.entries == nil {
		return nil, false
	}
	return c.entries.GetIfPresent(key)
}

func (c cache) put(key cacheKey, v Vector) {
	if c.entries != nil {
		c.entries.Set(key, v)
	}
}
