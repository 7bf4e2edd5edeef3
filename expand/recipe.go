package expand

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
)

// A Recipe is all that decides a document's weights. Precision, device and query-side data are not part of it.
// Its JSON form and its Hash are stored in users' indices and must not change.
type Recipe struct {
	// Model is a hash of the model's weight and tokenizer files.
	Model string `json:"model"`
	// Activation is "relu" for ln(1 + max(0, m)) or "log1p_relu" for the double logarithm.
	Activation string `json:"activation"`
	// LogitOffset is taken off every logit. It makes an untrained model sparse.
	LogitOffset float32 `json:"logit_offset"`
	// Window is the most tokens in one run of the model, special tokens included.
	Window int `json:"window"`
	// Overlap is the number of tokens that neighbouring windows share.
	Overlap int `json:"overlap"`
	// MaxWindows is where a very long text is cut.
	MaxWindows int `json:"max_windows"`
	// Prune drops weights below this share of the largest.
	Prune float32 `json:"prune"`
	// Shifts holds what FLOPS tuning takes off each term's logit, by term id, in steps of ShiftStep.
	Shifts []byte `json:"shifts,omitempty"`
}

// ShiftStep is the size of one step in Recipe.Shifts.
const ShiftStep = 1.0 / 32

// Hash returns a short digest that differs whenever the weights could.
func (r Recipe) Hash() string {
	h := sha256.New()
	h.Write(fmt.Appendf(nil, "%s\n%s\n%g\n%d\n%d\n%d\n%g\n", r.Model, r.Activation, r.LogitOffset, r.Window, r.Overlap, r.MaxWindows, r.Prune))
	h.Write(r.Shifts)
	return hex.EncodeToString(h.Sum(nil)[:6])
}

// The values of Recipe.Activation.
const (
	SingleLog = "relu"
	DoubleLog = "log1p_relu"
)

// Weight applies the activation to a logit from which the offset and shift are already taken.
func (r Recipe) Weight(logit float32) float32 {
	w := math.Log1p(float64(max(logit, 0)))
	if r.Activation == DoubleLog {
		w = math.Log1p(w)
	}
	return float32(w)
}

// Logit is the inverse of Weight for positive weights.
func (r Recipe) Logit(weight float32) float32 {
	m := math.Expm1(float64(weight))
	if r.Activation == DoubleLog {
		m = math.Expm1(m)
	}
	return float32(m)
}

// shifted takes the offset and the term's tuned shift off a logit.
func (r Recipe) shifted(l Logit) float32 {
	m := l.Value - r.LogitOffset
	if int(l.ID) < len(r.Shifts) {
		m -= float32(r.Shifts[l.ID]) * ShiftStep
	}
	return m
}

// check says why a model whose own recipe is base cannot follow r, which may come from an index's mapping.
func (r Recipe) check(base Recipe) error {
	switch {
	case r.Model != base.Model:
		return fmt.Errorf("the recipe is for model %s, but this is model %s", r.Model, base.Model)
	case r.Activation != SingleLog && r.Activation != DoubleLog:
		return fmt.Errorf("activation is %q, want %s or %s", r.Activation, SingleLog, DoubleLog)
	case r.Window <= framing || r.Window > base.Window:
		return fmt.Errorf("window is %d tokens, want %d to %d", r.Window, framing+1, base.Window)
	case r.Overlap < 0 || r.Overlap >= r.Window-framing:
		return fmt.Errorf("overlap is %d tokens, want 0 to %d", r.Overlap, r.Window-framing-1)
	case r.MaxWindows < 1 || r.MaxWindows > mostWindows:
		return fmt.Errorf("max_windows is %d, want 1 to %d", r.MaxWindows, mostWindows)
	case !(r.Prune >= 0 && r.Prune <= 1):
		return fmt.Errorf("prune is %g, want 0 to 1", r.Prune)
	}
	return nil
}
