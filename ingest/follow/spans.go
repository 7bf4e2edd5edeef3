package follow

import (
	"cmp"
	"slices"
)

// A span is the sequence numbers from From to To, both included.
type span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// spans is a set of sequence numbers: sorted spans that neither overlap nor touch. No method changes its receiver.
type spans []span

// upTo returns the sequence numbers from 0 to last.
func upTo(last int64) spans {
	if last < 0 {
		return nil
	}
	return spans{{0, last}}
}

func spansOf(numbers ...int64) spans {
	points := make(spans, len(numbers))
	for i, n := range numbers {
		points[i] = span{n, n}
	}
	return spans(nil).with(points)
}

// with returns the union. Its argument may be in any order.
func (s spans) with(other spans) spans {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.From, b.From) })
	union := all[:0]
	for _, next := range all {
		if last := len(union) - 1; last >= 0 && next.From-1 <= union[last].To {
			union[last].To = max(union[last].To, next.To)
		} else {
			union = append(union, next)
		}
	}
	return union
}

func (s spans) without(other spans) spans {
	var rest spans
	for _, one := range s {
		for len(other) > 0 && other[0].From <= one.To {
			cut := other[0]
			if cut.From > one.From {
				rest = append(rest, span{one.From, cut.From - 1})
			}
			if one.From = max(one.From, cut.To+1); cut.To >= one.To {
				break
			}
			other = other[1:]
		}
		if one.From <= one.To {
			rest = append(rest, one)
		}
	}
	return rest
}

func (s spans) within(other spans) spans { return s.without(s.without(other)) }

func (s spans) has(n int64) bool {
	i, _ := slices.BinarySearchFunc(s, n, func(one span, n int64) int { return cmp.Compare(one.To, n) })
	return i < len(s) && s[i].From <= n
}

func (s spans) size() (n int64) {
	for _, one := range s {
		n += one.To - one.From + 1
	}
	return n
}

// highest returns the set's highest numbers: at most width of them, in at most pieces spans.
func (s spans) highest(width int64, pieces int) spans {
	var top spans
	for _, one := range slices.Backward(s) {
		if width == 0 || len(top) == pieces {
			break
		}
		one.From = max(one.From, one.To-width+1)
		top, width = append(top, one), width-(one.To-one.From+1)
	}
	slices.Reverse(top)
	return top
}

// longest returns the n longest spans.
func (s spans) longest(n int) spans {
	if len(s) <= n {
		return s
	}
	byLength := slices.SortedStableFunc(slices.Values(s), func(a, b span) int { return cmp.Compare(b.To-b.From, a.To-a.From) })
	return spans(nil).with(byLength[:n])
}
