package eval

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// The expected values are pytrec_eval's.
func TestMetricsBreakTiesAsTrecEvalDoes(t *testing.T) {
	hits := []Hit{{"spam", 9}, {"a", 2}, {"b", 2}, {"x", 2}, {"d10", 1}, {"d9", 1}}
	sortHits(hits)
	got := measure(hits, map[string]int{"a": 3, "b": 0, "d10": 1, "d9": 2, "gone": 1, "spam": -1})
	want := Metrics{NDCG: 0.4664276656682967, MRR: 0.25, Recall: 0.75, MAP: 0.2875}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 1e-12)); diff != "" {
		t.Error(diff)
	}
	if got := measure(hits, map[string]int{"a": 0}); got != (Metrics{}) {
		t.Errorf("with nothing relevant: %+v", got)
	}
}

// The expected values are SciPy's.
func TestPairedTest(t *testing.T) {
	for _, c := range []struct {
		t    float64
		df   int
		want float64
	}{{1, 1, 0.5}, {2.5, 2, 0.1296117202}, {-0.3, 3, 0.7837632920}, {2.1, 10, 0.0620772442}, {1.96, 299, 0.0509243514}, {3, 6582, 0.0027099060}} {
		if got := studentTail(c.t, c.df); math.Abs(got-c.want) > 1e-9 {
			t.Errorf("t %g, df %d: p = %g, want %g", c.t, c.df, got, c.want)
		}
	}
	for _, c := range []struct {
		differences []float64
		want        Difference
	}{
		{[]float64{0.1, 0, -0.2, 0.4, 0.3, 0, 0.25}, Difference{Mean: 0.85 / 7, P: 0.1731918996, Wins: 4, Losses: 1, Ties: 2}},
		{[]float64{0, 0}, Difference{P: 1, Ties: 2}},
		{[]float64{1}, Difference{Mean: 1, P: 1, Wins: 1}},
		{[]float64{0.5, 0.5, 0.5}, Difference{Mean: 0.5, Wins: 3}},
	} {
		if diff := cmp.Diff(c.want, pairedTest(c.differences), cmpopts.EquateApprox(0, 1e-9)); diff != "" {
			t.Errorf("%v: %s", c.differences, diff)
		}
	}
}
