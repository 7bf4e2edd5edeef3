package onnx

import (
	"errors"
	"path/filepath"

	"spladecar/expand"
	"spladecar/internal/checkpoint"
	"spladecar/internal/graph"
)

// A pooled model runs padded batches through a graph that holds the plain head. It is the way to use a GPU, and a
// processor for which the screened head has no kernel.
type pooled struct {
	session    *session
	vocabulary int
	buffers    buffers
}

func openPooled(dir string, c checkpoint.Config, t target) (*pooled, error) {
	s, err := t.openSession(filepath.Join(dir, graphFile), 1, []string{graph.IDs, graph.Lengths}, []string{graph.Logits})
	return &pooled{session: s, vocabulary: c.Vocabulary}, err
}

func (m *pooled) Run(b expand.Batch) ([][]expand.Logit, error) {
	n, longest := len(b.Windows), 0
	lengths := make([]int32, n)
	for i, window := range b.Windows {
		lengths[i], longest = int32(len(window)), max(longest, len(window))
	}
	ids := make([]int32, n*longest)
	for i, window := range b.Windows {
		copy(ids[i*longest:], window)
	}
	dense := m.buffers.get(n * m.vocabulary)
	defer m.buffers.put(dense)
	if err := m.session.run([]argument{tensor(ids, n, longest), tensor(lengths, n)}, []argument{tensor(*dense, n, m.vocabulary)}); err != nil {
		return nil, err
	}
	logits := make([][]expand.Logit, n)
	for i := range logits {
		for id, value := range (*dense)[i*m.vocabulary:][:m.vocabulary] {
			if value-value != 0 {
				return nil, errors.New("the logits are not finite: try precision float32")
			}
			if value > b.Floor {
				logits[i] = append(logits[i], expand.Logit{ID: int32(id), Value: value})
			}
		}
	}
	return logits, nil
}

func (m *pooled) Close() error { return m.session.close() }
