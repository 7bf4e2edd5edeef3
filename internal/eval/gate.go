package eval

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"spladecar/internal/corpus"
)

// A Gate holds what a result must reach for a CI job to pass.
type Gate struct {
	metric string
	floors []floor
	// baseline may be nil. A method may fall below it by tolerance.
	baseline  *Result
	tolerance float64
}

// A floor with no method holds for every method.
type floor struct {
	method string
	value  float64
}

// NewGate reads floors such as "0.6" or "hybrid=0.7", and the result saved at baseline unless that is "".
func NewGate(metric string, floors []string, baseline string, tolerance float64) (*Gate, error) {
	if _, err := (Metrics{}).Named(metric); err != nil {
		return nil, err
	}
	if !(tolerance >= 0 && tolerance <= 1) {
		return nil, fmt.Errorf("the tolerance is %g, want 0 to 1", tolerance)
	}
	g := &Gate{metric: metric, tolerance: tolerance}
	for _, text := range floors {
		method, number, named := strings.Cut(text, "=")
		if !named {
			method, number = "", text
		}
		value, err := strconv.ParseFloat(number, 64)
		if err != nil || !(value >= 0 && value <= 1) {
			return nil, fmt.Errorf("--fail-under is %q, want a number from 0 to 1, as in 0.6 or hybrid=0.7", text)
		}
		g.floors = append(g.floors, floor{method, value})
	}
	var err error
	if baseline != "" {
		g.baseline, err = readResult(baseline)
	}
	return g, err
}

func readResult(path string) (*Result, error) {
	data, err := corpus.ReadAll(path)
	if err != nil {
		return nil, fmt.Errorf("read the baseline: %w", err)
	}
	var r Result
	err = json.Unmarshal(data, &r)
	switch {
	case r.Format > resultFormat:
		return nil, fmt.Errorf("%s has format %d and this release reads format %d: upgrade spladecar", path, r.Format, resultFormat)
	case err != nil:
		return nil, fmt.Errorf("%s is not the output of eval --json: %w", path, err)
	case r.Format != resultFormat || len(r.Methods) == 0 || slices.ContainsFunc(r.Methods, func(m Method) bool { return m.Metrics == nil }):
		return nil, fmt.Errorf("%s is not the output of eval --json with judgments", path)
	}
	return &r, nil
}

// Fits refuses a gate that would check nothing, or compare unlike things, on these methods of the collection.
func (g *Gate) Fits(c *Collection, methods []string) error {
	if c.Judgments == nil && (len(g.floors) > 0 || g.baseline != nil) {
		return errors.New("--fail-under and --baseline need judgments")
	}
	for _, f := range g.floors {
		if f.method != "" && !slices.Contains(methods, f.method) {
			return fmt.Errorf("--fail-under names %q, which is not among the methods", f.method)
		}
	}
	switch {
	case g.baseline == nil:
	case g.baseline.Fingerprint != c.fingerprint():
		return errors.New("the baseline was made with other queries or judgments: save a new one with --json")
	case !slices.ContainsFunc(g.baseline.Methods, func(m Method) bool { return slices.Contains(methods, m.Name) }):
		return errors.New("the baseline has none of these methods: save a new one with --json")
	}
	return nil
}

// Failures returns a sentence for each way that a result, which the gate fits, falls short.
func (g *Gate) Failures(r *Result) []string {
	var failures []string
	for _, m := range r.Methods {
		for _, f := range g.floors {
			if (f.method == "" || f.method == m.Name) && g.value(m) < f.value {
				failures = append(failures, fmt.Sprintf("%s: %s is %.4f, under %g", m.Name, g.metric, g.value(m), f.value))
			}
		}
		if g.baseline == nil {
			continue
		}
		for _, before := range g.baseline.Methods {
			if before.Name == m.Name && g.value(before)-g.value(m) > g.tolerance {
				failures = append(failures, fmt.Sprintf("%s: %s fell from %.4f to %.4f, by more than %g", m.Name, g.metric, g.value(before), g.value(m), g.tolerance))
			}
		}
	}
	return failures
}

func (g *Gate) value(m Method) float64 {
	value, _ := m.Named(g.metric) // NewGate has checked the name
	return value
}
