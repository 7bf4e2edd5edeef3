package expand

const (
	framing     = 2       // special tokens around a window
	mostWindows = 1 << 16 // the largest MaxWindows that a recipe may ask for
	// bytesPerToken bounds the reading of a text that is nearly all padding, or one endless word. Prose has about 5.
	bytesPerToken = 64
)

// capacity returns how many of a text's tokens fit in the recipe's windows.
func (r Recipe) capacity() int {
	return r.MaxWindows*(r.Window-framing-r.Overlap) + r.Overlap
}

// windows cuts ids into overlapping windows, each between the first and last special tokens.
func (r Recipe) windows(ids []int32, first, last int32) [][]int32 {
	var windows [][]int32
	for start := 0; start < len(ids); {
		end := min(start+r.Window-framing, len(ids))
		w := make([]int32, 0, end-start+framing)
		windows = append(windows, append(append(append(w, first), ids[start:end]...), last))
		if end == len(ids) {
			break
		}
		start = end - r.Overlap
	}
	return windows
}

// mergeLogits returns each term's larger logit. Both lists, and the result, are in order of id.
func mergeLogits(a, b []Logit) []Logit {
	if len(a) == 0 {
		return b
	}
	merged := make([]Logit, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0].ID < b[0].ID:
			merged, a = append(merged, a[0]), a[1:]
		case a[0].ID > b[0].ID:
			merged, b = append(merged, b[0]), b[1:]
		default:
			merged = append(merged, Logit{a[0].ID, max(a[0].Value, b[0].Value)})
			a, b = a[1:], b[1:]
		}
	}
	return append(append(merged, a...), b...)
}
