package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A chart's plot fills this part of its 420 by 250 view.
const plotLeft, plotRight, plotTop, plotBottom = 48.0, 404.0, 12.0, 208.0

// A chart is a line chart, laid out for the template to draw.
type chart struct {
	Title, Caption string
	X, Y           axis
	Series         []series
}

type axis struct {
	Label     string
	Ticks     []tick
	low, high float64
	// from and to are where low and high lie in the view.
	from, to float64
}

type tick struct {
	At    float64
	Label string
}

// A series is drawn as a line, with a dot on each point that has a label.
type series struct {
	Name string
	// Class picks the colour.
	Class  string
	Points []point
}

type point struct {
	X, Y  float64
	Label string
}

// Path returns the points in the form of an SVG polyline.
func (s series) Path() string {
	var path strings.Builder
	for _, p := range s.Points {
		fmt.Fprintf(&path, "%.1f,%.1f ", p.X, p.Y)
	}
	return path.String()
}

// laidOut fits the axes to the points, and moves the points into the view.
func (c chart) laidOut() chart {
	c.X.low, c.X.high, c.Y.low, c.Y.high = 0, 0, math.Inf(1), math.Inf(-1)
	for _, s := range c.Series {
		for _, p := range s.Points {
			c.X.high, c.Y.low, c.Y.high = max(c.X.high, p.X), min(c.Y.low, p.Y), max(c.Y.high, p.Y)
		}
	}
	c.X.fit(plotLeft, plotRight)
	c.Y.fit(plotBottom, plotTop)
	for _, s := range c.Series {
		for i, p := range s.Points {
			s.Points[i].X, s.Points[i].Y = c.X.place(p.X), c.Y.place(p.Y)
		}
	}
	return c
}

// fit widens the axis to about five round steps.
func (a *axis) fit(from, to float64) {
	const leastSpan = 0.02 // differences of nDCG below this are not worth a whole chart
	a.high = max(a.high, a.low+leastSpan)
	rough := (a.high - a.low) / 5
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{2, 2.5, 2} { // 1, 2, 5 or 10 times a power of ten
		if step < rough {
			step *= factor
		}
	}
	first, last := math.Floor(a.low/step), math.Ceil(a.high/step)
	a.low, a.high, a.from, a.to = first*step, last*step, from, to
	for n := first; n <= last; n++ {
		a.Ticks = append(a.Ticks, tick{a.place(n * step), strconv.FormatFloat(n*step, 'f', -1, 32)})
	}
}

func (a *axis) place(value float64) float64 {
	return math.Round(10*(a.from+(value-a.low)/(a.high-a.low)*(a.to-a.from))) / 10
}
