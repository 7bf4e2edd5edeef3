package onnx

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
	"spladecar/internal/graph"
	"spladecar/internal/head"
)

// A preparer turns a checkpoint into the files that run on one target.
type preparer struct {
	checkpoint *checkpoint.Checkpoint
	tokenizer  *tokenizer
	target     target
	log        *slog.Logger

	dir     string
	weights *checkpoint.Weights
	tables  *tables
}

func (p *preparer) open(dir string) (expand.Model, error) {
	if p.target.pooled {
		return openPooled(dir, p.checkpoint.Config, p.target)
	}
	return openScreened(dir, p.checkpoint.Config, p.target)
}

func (p *preparer) path(name string) string { return filepath.Join(p.dir, name) }

// prepare fills p.dir.
func (p *preparer) prepare(ctx context.Context) (found findings, err error) {
	if p.weights, err = p.checkpoint.Weights(); err != nil {
		return found, err
	}
	defer func() { p.weights = nil }() // a pytorch_model.bin is held in memory
	p.log.Info("preparing the model for this machine; later starts skip this")
	if p.target.pooled {
		return p.preparePooled()
	}
	return p.prepareScreened(ctx)
}

func (p *preparer) preparePooled() (findings, error) {
	found := findings{Precision: p.target.precision}
	if err := graph.Write(p.path(graphFile), p.weights, graph.Plan{Pooled: true, Half: found.Precision == precisionFloat16}); err != nil {
		return found, err
	}
	model, err := openPooled(p.dir, p.weights.Config, p.target)
	if err != nil {
		return found, err
	}
	logits, err := model.Run(expand.Batch{Windows: p.windows(checkTexts)})
	found.Offset = sparseOffset(logits)
	return found, cmp.Or(err, model.Close())
}

func (p *preparer) prepareScreened(ctx context.Context) (findings, error) {
	c := p.weights.Config
	defer func() { _ = p.tables.close() }()
	sample, err := p.calibrate(ctx)
	if err != nil {
		return findings{}, err
	}
	if err := p.writeTables(sample.states); err != nil {
		return findings{}, err
	}
	if p.tables, err = openTables(p.dir, c); err != nil {
		return findings{}, err
	}
	reference, err := p.tables.head.Pool(sample.checkStates, 0, p.target.workers)
	if err != nil {
		return findings{}, err
	}
	found := findings{Precision: precisionFloat32, Offset: sparseOffset(reference)}
	if p.target.precision != precisionFloat32 {
		if err := p.chooseInt8(ctx, &found, sample.inputs, reference); err != nil || found.Precision == precisionInt8 {
			return found, err
		}
	}
	return found, graph.Write(p.path(graphFile), p.weights, graph.Plan{})
}

// windows tokenizes built-in texts, one window each.
func (p *preparer) windows(texts []string) [][]int32 {
	t, room := p.checkpoint.Tokenizer, p.checkpoint.Config.Window-2
	windows := make([][]int32, len(texts))
	for i, text := range texts {
		ids := p.tokenizer.Tokenize(text, room)
		windows[i] = slices.Concat([]int32{t.First}, ids[:min(len(ids), room)], []int32{t.Last})
	}
	return windows
}

func (p *preparer) writeTables(sample []float32) error {
	w := p.weights
	bias, err := w.Decoder.Bias.Floats()
	if err = cmp.Or(err, writeTable(p.path(decoderFile), w.Decoder.Weight)); err == nil && !w.Tied() {
		err = writeTable(p.path(wordsFile), w.Words)
	}
	var files mappedFiles
	defer func() { _ = files.close() }()
	decoder := files.floats(p.path(decoderFile))
	if err := cmp.Or(err, files.err); err != nil {
		return err
	}
	return os.WriteFile(p.path(screenFile), head.Build(decoder, bias, sample), 0o644)
}

// embed reads from the checkpoint, since calibration comes before the tables.
func (p *preparer) embed(window []int32) ([]float32, error) {
	var words []float32
	for _, id := range window {
		row, err := p.weights.Words.Rows(int(id), int(id)+1)
		if err != nil {
			return nil, err
		}
		words = append(words, row...)
	}
	return words, nil
}

// writeTable writes a matrix as float32, a few rows at a time.
func writeTable(path string, t checkpoint.Tensor) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	for from := 0; from < t.Shape[0] && err == nil; from += checkpoint.ChunkRows {
		var rows []float32
		if rows, err = t.Rows(from, min(from+checkpoint.ChunkRows, t.Shape[0])); err == nil {
			_, err = f.Write(graph.Bytes(rows))
		}
	}
	return cmp.Or(err, f.Close())
}
