package onnx

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
	"spladecar/internal/graph"
	"spladecar/internal/head"
)

const (
	// mostThreads is where more threads stop making one window faster.
	mostThreads = 8
	// wideWork is the number of multiply-adds from which waking other cores pays.
	wideWork = 100e6
)

// A screened model runs the body on ONNX Runtime and the head in Go.
type screened struct {
	config checkpoint.Config
	tables *tables
	// All workers share narrow, each on its own thread. Wide, which may be nil, spreads a lone run over threads.
	narrow, wide *session
	threads      int
	buffers      buffers
}

func openScreened(dir string, c checkpoint.Config, t target) (*screened, error) {
	m := &screened{config: c, threads: min(t.workers, mostThreads)}
	open := func(threads int) (*session, error) {
		return t.openSession(filepath.Join(dir, graphFile), threads, []string{graph.Words}, []string{graph.States})
	}
	var errs [3]error
	var wg sync.WaitGroup
	wg.Go(func() { m.narrow, errs[0] = open(1) })
	if m.threads > 1 {
		wg.Go(func() { m.wide, errs[1] = open(m.threads) })
	}
	m.tables, errs[2] = openTables(dir, c)
	wg.Wait()
	for _, err := range errs {
		if err != nil {
			_ = m.Close()
			return nil, err
		}
	}
	return m, nil
}

// Run gives each window its own pass through the body, whose 8-bit scales would otherwise make a text's weights
// depend on its neighbours. The windows share the pass through the head.
func (m *screened) Run(b expand.Batch) ([][]expand.Logit, error) {
	c, tokens := m.config, 0
	for _, window := range b.Windows {
		tokens += len(window)
	}
	buffer := m.buffers.get(2 * max(tokens, c.Window) * c.Hidden)
	defer m.buffers.put(buffer)
	words, free := (*buffer)[:len(*buffer)/2], (*buffer)[len(*buffer)/2:]
	states := make([][]float32, len(b.Windows))
	for i, window := range b.Windows {
		n := len(window) * c.Hidden
		states[i], free = free[:n], free[n:]
		body := m.narrow
		if m.spreads(b, n*c.Layers*(4*c.Hidden+2*c.Inner)) {
			body = m.wide
		}
		m.tables.embed(words, window)
		if err := body.run([]argument{tensor(words[:n], 1, len(window), c.Hidden)}, []argument{tensor(states[i], 1, len(window), c.Hidden)}); err != nil {
			return nil, err
		}
	}
	if m.spreads(b, tokens*c.Hidden*c.Vocabulary) {
		return m.tables.head.Pool(states, b.Floor, m.threads)
	}
	return m.tables.head.Pool(states, b.Floor, 1)
}

func (m *screened) spreads(b expand.Batch, work int) bool {
	return b.Alone && m.wide != nil && work >= wideWork
}

func (m *screened) Close() error {
	return errors.Join(m.narrow.close(), m.wide.close(), m.tables.close())
}

// tables are the parts of a model that Go reads, mapped from the prepared files.
type tables struct {
	files mappedFiles
	width int
	words []float32
	head  *head.Head
}

func openTables(dir string, c checkpoint.Config) (*tables, error) {
	t := &tables{width: c.Hidden}
	decoder := t.files.floats(filepath.Join(dir, decoderFile))
	t.words = decoder
	if _, err := os.Stat(filepath.Join(dir, wordsFile)); !errors.Is(err, os.ErrNotExist) {
		t.words = t.files.floats(filepath.Join(dir, wordsFile))
	}
	screen := t.files.bytes(filepath.Join(dir, screenFile))
	err := t.files.err
	if err == nil {
		t.head, err = head.New(decoder, screen, c.Hidden)
	}
	if err != nil {
		_ = t.close()
		return nil, err
	}
	return t, nil
}

// embed copies the tokens' embeddings to the start of words.
func (t *tables) embed(words []float32, window []int32) {
	for i, id := range window {
		copy(words[i*t.width:], t.words[int(id)*t.width:][:t.width])
	}
}

// close accepts tables that were never opened.
func (t *tables) close() error {
	if t == nil {
		return nil
	}
	return t.files.close()
}
