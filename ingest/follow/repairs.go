package follow

import (
	"bytes"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"spladecar/internal/jsonedit"
)

// Steps cost the engine memory, and its scripts have limits on loops and depth.
const (
	maxStepBytes = 1 << 20
	maxStepDepth = 64
)

// ingestNames are the top-level keys that a pipeline takes for its own.
var ingestNames = []string{
	"_index", "_type", "_id", "_routing", "_version", "_version_type", "_if_seq_no", "_if_primary_term",
	"_ingest", "_source", "_dynamic_templates", "_op_type", versionField, repairsField,
}

// repairs are what repairScript must do for a document to keep its content. The zero value asks for nothing.
type repairs struct {
	// steps are a flat list of pairs for each object or array: a key or position, and then a number's digits, the
	// value's own steps, or null. Each listed key moves to the end of its object.
	steps []byte
	// blanks take out the integers beyond 64 bits, with which OpenSearch runs no script. The steps put them back.
	blanks []jsonedit.Edit
}

// planRepairs finds what a document needs when a pipeline parses it and writes it again. Only spaces, the spelling of
// escapes and the order of keys may change; with keepOrder, only that of the top-level keys. The fields in ours do
// not count. It is not ok if no repair would do, or too many are needed.
func planRepairs(source []byte, ours []string, keepOrder bool) (_ repairs, ok bool) {
	// The decoder is strict, so comments and broken Unicode fail.
	p := planner{dec: jsontext.NewDecoder(bytes.NewBuffer(source)), ours: ours, keepOrder: keepOrder}
	if !p.value() {
		return repairs{}, false
	}
	if _, err := p.dec.ReadToken(); err != io.EOF || !p.needed {
		return repairs{}, err == io.EOF
	}
	return p.repairs, len(p.steps) <= maxStepBytes && !p.tooDeep
}

type planner struct {
	repairs
	dec       *jsontext.Decoder
	ours      []string
	keepOrder bool
	// needed means that there are steps for more than the blanks.
	needed, tooDeep bool
}

// value adds the steps of the next value, if it needs any.
func (p *planner) value() (ok bool) {
	token, err := p.dec.ReadToken()
	switch kind := token.Kind(); {
	case err != nil:
		return false
	case kind == '{' || kind == '[':
		return p.members(kind == '{')
	case kind == '0':
		return p.number(token.String())
	}
	return true
}

func (p *planner) number(digits string) (ok bool) {
	if !survivesDouble(digits) {
		p.steps, p.needed = jsonedit.AppendString(p.steps, digits), true
		return survivesDecimal(digits)
	}
	if len(digits) > 18 && !strings.Contains(digits, ".") {
		end := int(p.dec.InputOffset())
		p.steps, p.blanks = jsonedit.AppendString(p.steps, digits), append(p.blanks, jsonedit.Edit{Start: end - len(digits), End: end, Text: []byte("0")})
	}
	return true
}

func (p *planner) members(named bool) (ok bool) {
	start, top := len(p.steps), p.dec.StackDepth() == 1
	for i := 0; p.dec.PeekKind() != '}' && p.dec.PeekKind() != ']'; i++ {
		before := len(p.steps)
		p.steps = append(p.steps, ',')
		if named {
			token, err := p.dec.ReadToken()
			if err != nil || top && slices.Contains(ingestNames, token.String()) {
				return false
			}
			if top && slices.Contains(p.ours, token.String()) {
				if p.steps = p.steps[:before]; p.dec.SkipValue() != nil {
					return false
				}
				continue
			}
			p.steps = jsonedit.AppendString(p.steps, token.String())
		} else {
			p.steps = strconv.AppendInt(p.steps, int64(i), 10)
		}
		p.steps = append(p.steps, ',')
		switch keyed := len(p.steps); {
		case !p.value():
			return false
		case len(p.steps) > keyed:
		case p.keepOrder && named && !top:
			p.steps, p.needed = append(p.steps, "null"...), true
		default:
			p.steps = p.steps[:before]
		}
	}
	if len(p.steps) > start {
		p.steps[start], p.tooDeep = '[', p.tooDeep || p.dec.StackDepth() > maxStepDepth
		p.steps = append(p.steps, ']')
	}
	_, err := p.dec.ReadToken()
	return err == nil
}

// survivesDouble reports whether Java prints a number as it is written here. It matters beyond looks: a keyword
// field that was given 1.10 no longer matches "1.10" once it is given 1.1.
func survivesDouble(number string) bool {
	if !strings.ContainsAny(number, ".eE") {
		return number != "-0"
	}
	x, err := strconv.ParseFloat(number, 64)
	size := math.Abs(x)
	switch {
	case err != nil || size >= 1e15 || size < 1e-300 && x != 0:
		return false // Java releases differ on the digits of these
	case x == 0 || size >= 1e-3 && size < 1e7:
		return number == withPoint(strconv.FormatFloat(x, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(x, 'E', -1, 64), "E")
	power, _ := strconv.Atoi(exponent)
	return number == withPoint(digits)+"E"+strconv.Itoa(power)
}

func withPoint(digits string) string {
	if strings.Contains(digits, ".") {
		return digits
	}
	return digits + ".0"
}

// survivesDecimal is survivesDouble for a BigDecimal, which has no negative zero and takes an exponent below 1e-6.
func survivesDecimal(number string) bool {
	size, negative := strings.CutPrefix(number, "-")
	tiny := strings.HasPrefix(size, "0.000000") && size != "0.000000"
	return !strings.ContainsAny(size, "eE") && !tiny && (!negative || strings.Trim(size, "0.") != "")
}

// A branch is a member that holds some of the text under a path, with the rest of that path.
type branch struct {
	value jsontext.Value
	path  string
}

func branches(source *jsonedit.Object, path string) (found []branch) {
	for _, m := range source.Members {
		if rest, inside := strings.CutPrefix(path, m.Name+"."); inside {
			found = append(found, branch{m.Value, rest})
		} else if path == "" || m.Name == path || strings.HasPrefix(m.Name, path+".") {
			found = append(found, branch{m.Value, ""})
		}
	}
	return found
}

// textDependsOnOrder reports whether reordering a document's keys could reorder the text under a path.
func textDependsOnOrder(source *jsonedit.Object, path string) bool {
	found := branches(source, path)
	return len(found) > 1 || len(found) == 1 && valueDependsOnOrder(found[0].value, found[0].path)
}

func valueDependsOnOrder(value jsontext.Value, path string) bool {
	switch value.Kind() {
	case '{':
		inner, err := jsonedit.Parse(value)
		return err != nil || textDependsOnOrder(inner, path)
	case '[':
		elements, err := jsonedit.Elements(value)
		return err != nil || slices.ContainsFunc(elements, func(e jsontext.Value) bool { return valueDependsOnOrder(e, path) })
	}
	return false
}
