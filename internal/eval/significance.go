package eval

import (
	"fmt"
	"math"
)

// A Difference compares two methods' nDCG@10, query by query.
type Difference struct {
	Mean float64 `json:"difference"`
	// P is the two-sided p-value of a paired t-test.
	P      float64 `json:"p"`
	Wins   int     `json:"wins"`
	Losses int     `json:"losses"`
	Ties   int     `json:"ties"`
}

// significanceLevel is the p-value below which a difference is called significant.
const significanceLevel = 0.05

// Significant reports whether chance is an unlikely cause of the difference.
func (d Difference) Significant() bool { return d.P < significanceLevel }

// Chance returns the p-value as people write it.
func (d Difference) Chance() string {
	if d.P < 0.001 {
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", d.P)
}

// pairedTest takes each query's value under one method less its value under the other.
func pairedTest(differences []float64) Difference {
	d := Difference{Mean: meanOf(differences, func(x float64) float64 { return x }), P: 1}
	squares := 0.0
	for _, x := range differences {
		squares += (x - d.Mean) * (x - d.Mean)
		switch {
		case x > 0:
			d.Wins++
		case x < 0:
			d.Losses++
		default:
			d.Ties++
		}
	}
	if n := len(differences); n > 1 && d.Mean != 0 {
		d.P = studentTail(d.Mean/math.Sqrt(squares/float64(n-1)/float64(n)), n-1)
	}
	return d
}

// studentTail returns the chance that Student's t with df degrees of freedom is further from 0 than t.
// For a whole df the distribution is a finite series in the cosine of atan(t / sqrt(df)).
func studentTail(t float64, df int) float64 {
	angle := math.Atan(math.Abs(t) / math.Sqrt(float64(df)))
	sin, cos := math.Sincos(angle)
	odd := df % 2
	sum, term := 0.0, math.Pow(cos, float64(odd))
	for power := odd; power <= df-2; power += 2 {
		sum += term
		term *= cos * cos * float64(power+1) / float64(power+2)
	}
	inside := sin * sum
	if odd == 1 {
		inside = (angle + inside) * 2 / math.Pi
	}
	return max(0, 1-inside)
}
