package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit prints one test for each check, and a skipped one for each thing that was not checked.
func (r *Report) WriteJUnit(w io.Writer) error {
	suite := junitSuite{Name: "spladecar parity on " + r.Engine}
	for _, c := range r.Checks {
		if c.Compared > 0 {
			suite.add(junitCase{Name: c.Name, Failure: r.failure(c), Output: fmt.Sprintf("%d compared, %d exact, %d close", c.Compared, c.Exact, c.Close)})
		}
	}
	if why := r.nothingCompared(); why != "" {
		suite.add(junitCase{Name: "coverage", Failure: &junitMessage{Message: why}})
	}
	for _, gap := range r.NotChecked {
		suite.add(junitCase{Name: r.where(gap.Index, gap.Check) + ": " + gap.Why, Skipped: &junitMessage{Message: gap.reason()}})
	}
	text, err := xml.MarshalIndent(suite, "  ", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s<testsuites>\n%s\n</testsuites>\n", xml.Header, text)
	return err
}

func (s *junitSuite) add(c junitCase) {
	c.Class = "parity"
	s.Cases = append(s.Cases, c)
	s.Tests++
	if c.Failure != nil {
		s.Failures++
	}
	if c.Skipped != nil {
		s.Skipped++
	}
}

func (r *Report) failure(c Check) *junitMessage {
	if c.Differ == 0 {
		return nil
	}
	var lines []string
	for _, d := range r.Differences {
		if d.Check == c.Name {
			lines = append(lines, d.Index+": "+d.String())
		}
	}
	return &junitMessage{Message: fmt.Sprintf("%d of %d differ", c.Differ, c.Compared), Text: strings.Join(lines, "\n")}
}
