package expand

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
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
