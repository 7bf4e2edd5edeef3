package expand

import (
	"cmp"
	"math"
	"slices"
)

// A Term is one vocabulary entry with its weight.
type Term struct {
	ID     int32
	Token  string
	Weight float32
}

// A Vector holds a text's terms, heaviest first. Every weight is positive and no token repeats.
// Vectors may be shared through a cache, so callers must not change one.
type Vector []Term

// Prune returns the leading terms that weigh at least ratio times the heaviest.
func (v Vector) Prune(ratio float32) Vector {
	n := len(v)
	for n > 0 && v[n-1].Weight < ratio*v[0].Weight {
		n--
	}
	return v[:n:n]
}

// Dot returns the dot product of two vectors of one model.
func (v Vector) Dot(other Vector) float64 {
	weights := make(map[int32]float32, len(v))
	for _, t := range v {
		weights[t.ID] = t.Weight
	}
	sum := 0.0
	for _, t := range other {
		sum += float64(weights[t.ID]) * float64(t.Weight)
	}
	return sum
}

// Cosine returns how alike two vectors of one model are, from 0 to 1. Two empty vectors are alike.
func (v Vector) Cosine(other Vector) float64 {
	if len(v) == 0 || len(other) == 0 {
		if len(v) == len(other) {
			return 1
		}
		return 0
	}
	return v.Dot(other) / (v.length() * other.length())
}

func (v Vector) length() float64 {
	sum := 0.0
	for _, t := range v {
		sum += float64(t.Weight) * float64(t.Weight)
	}
	return math.Sqrt(sum)
}

// sort puts the heaviest term first, and equal weights in order of id.
func (v Vector) sort() {
	slices.SortFunc(v, func(a, b Term) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.ID, b.ID))
	})
}
