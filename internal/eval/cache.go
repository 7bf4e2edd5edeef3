package eval

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"spladecar/expand"
)

// Encodings gives documents their unpruned vectors, and keeps them on disk between runs.
type Encodings struct {
	Encoder *expand.Encoder
	// MaxWindows, if not 0, replaces the model's limit on the windows of one text.
	MaxWindows int
	// Folder holds one file for each collection, recipe and precision. Empty turns the cache off.
	Folder string
	// Progress is told how many of the texts that were not cached are done, from 0. It may be nil.
	Progress func(done, total int)
	Log      *slog.Logger
}

// The format is part of a cache file's name, so releases that differ in it never read each other's files.
const cacheFormat = 1

// encodeBatch is how many texts an interrupted run can lose.
const encodeBatch = 256

type textKey [16]byte

func keyOf(text string) textKey {
	sum := sha256.Sum256([]byte(text))
	return textKey(sum[:len(textKey{})])
}

// Unpruned returns the recipe of the vectors.
func (e Encodings) Unpruned() expand.Recipe {
	recipe := e.Encoder.Recipe()
	recipe.Prune, recipe.MaxWindows = 0, cmp.Or(e.MaxWindows, recipe.MaxWindows)
	return recipe
}

// Vectors returns the vectors of texts, which come from the file or index named source.
func (e Encodings) Vectors(ctx context.Context, source string, texts []string) ([]expand.Vector, error) {
	return e.vectors(ctx, e.Unpruned(), source, texts)
}

// FirstWindows returns each text cut to what the model reads in one run.
func (e Encodings) FirstWindows(ctx context.Context, texts []string) ([]string, error) {
	// The tokenizer is spared the far end of a long text: no window of real text comes near this many bytes a token.
	const specialTokens, bytesPerToken = 2, 32
	tokens, cut := e.Encoder.Recipe().Window-specialTokens, slices.Clone(texts)
	return cut, Each(ctx, len(texts), runtime.GOMAXPROCS(0), func(_ context.Context, i int) error {
		if len(texts[i]) <= tokens {
			return nil
		}
		cut[i] = strings.ToValidUTF8(texts[i][:min(len(texts[i]), tokens*bytesPerToken)], "")
		if spans := e.Encoder.Spans(cut[i]); len(spans) > tokens {
			cut[i] = cut[i][:spans[tokens-1].End]
		}
		return nil
	})
}

func (e Encodings) vectors(ctx context.Context, recipe expand.Recipe, source string, texts []string) ([]expand.Vector, error) {
	keys, known := make([]textKey, len(texts)), make(map[textKey]expand.Vector, len(texts))
	for i, text := range texts {
		keys[i] = keyOf(text)
		known[keys[i]] = nil
	}
	file, err := e.open(source, recipe, known)
	if err != nil {
		e.Log.Warn("encodings will not be cached", "error", err)
	}
	defer func() { _ = file.Close() }() // a nil or failed file costs only the cache
	var missing []string
	for i, text := range texts {
		if known[keys[i]] == nil {
			missing = append(missing, text)
		}
	}
	done := 0
	if len(missing) > 0 && e.Progress != nil {
		e.Progress(done, len(missing))
	}
	for batch := range slices.Chunk(missing, encodeBatch) {
		vectors, err := e.Encoder.Documents(ctx, recipe, batch)
		if err != nil {
			return nil, fmt.Errorf("encode documents: %w", err)
		}
		var entries []byte
		for i, text := range batch {
			key := keyOf(text)
			known[key], entries = vectors[i], appendEntry(entries, key, vectors[i])
		}
		if _, err := file.Write(entries); err != nil && file != nil {
			e.Log.Warn("encodings will not be cached", "error", errors.Join(err, file.Close()))
			file = nil
		}
		if done += len(batch); e.Progress != nil {
			e.Progress(done, len(missing))
		}
	}
	vectors := make([]expand.Vector, len(texts))
	for i, key := range keys {
		vectors[i] = known[key]
	}
	return vectors, nil
}

// open fills in the wanted vectors that the cache has, and returns its file ready for more, or nil.
func (e Encodings) open(source string, recipe expand.Recipe, wanted map[textKey]expand.Vector) (*os.File, error) {
	if e.Folder == "" {
		return nil, nil
	}
	source, err := filepath.Abs(source)
	if err == nil {
		err = os.MkdirAll(e.Folder, 0o700) // vectors give away much of their text
	}
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%x-%s-%s.v%d", keyOf(source), recipe.Hash(), e.Encoder.Info().Precision, cacheFormat)
	file, err := os.OpenFile(filepath.Join(e.Folder, name), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if sound, whole := readEntries(bufio.NewReaderSize(file, 1<<20), wanted); !whole {
		if err := file.Truncate(sound); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

// An entry is its body's length and CRC-32, then the body: the text's key and, for each term, its id, its weight,
// its token's length and its token. Numbers are little-endian.
const (
	entryHead     = 8
	termHead      = 10
	maxEntryBytes = 64 << 20
)

func appendEntry(dst []byte, key textKey, vector expand.Vector) []byte {
	start := len(dst)
	dst = append(append(dst, make([]byte, entryHead)...), key[:]...)
	for _, term := range vector {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(term.ID))
		dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(term.Weight))
		dst = binary.LittleEndian.AppendUint16(dst, uint16(len(term.Token)))
		dst = append(dst, term.Token...)
	}
	body := dst[start+entryHead:]
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(body)))
	binary.LittleEndian.PutUint32(dst[start+4:], crc32.ChecksumIEEE(body))
	return dst
}

// readEntries returns how many leading bytes are sound, and whether that is all of them.
func readEntries(r io.Reader, wanted map[textKey]expand.Vector) (sound int64, whole bool) {
	var head [entryHead]byte
	var body []byte
	tokens := map[int32]string{}
	for {
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return sound, err == io.EOF
		}
		size := int(binary.LittleEndian.Uint32(head[:]))
		if size < len(textKey{}) || size > maxEntryBytes {
			return sound, false
		}
		body = slices.Grow(body[:0], size)[:size]
		if _, err := io.ReadFull(r, body); err != nil || crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(head[4:]) {
			return sound, false
		}
		key := textKey(body)
		if _, ok := wanted[key]; ok {
			wanted[key] = readTerms(body[len(key):], tokens)
		}
		sound += int64(entryHead + size)
	}
}

// readTerms shares each token's string between vectors, through tokens.
func readTerms(body []byte, tokens map[int32]string) expand.Vector {
	count := 0
	for at := 0; at+termHead <= len(body); at += termSize(body[at:]) {
		count++
	}
	vector := make(expand.Vector, 0, count)
	for ; len(body) >= termHead && len(body) >= termSize(body); body = body[termSize(body):] {
		id := int32(binary.LittleEndian.Uint32(body))
		token, ok := tokens[id]
		if !ok {
			token = string(body[termHead:termSize(body)])
			tokens[id] = token
		}
		vector = append(vector, expand.Term{ID: id, Token: token, Weight: math.Float32frombits(binary.LittleEndian.Uint32(body[4:]))})
	}
	return vector
}

func termSize(term []byte) int { return termHead + int(binary.LittleEndian.Uint16(term[8:])) }
