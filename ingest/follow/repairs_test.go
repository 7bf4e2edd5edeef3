package follow

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"spladecar/internal/jsonedit"
	"spladecar/mappings"
)

func TestPlanRepairs(t *testing.T) {
	const none, impossible = "", "impossible"
	for _, c := range []struct {
		source    string
		keepOrder bool
		want      string
	}{
		{`{"a":1,"b":[2.5,{"c":"1.10"}],"d":1.0E-5,"e":-0.0}`, false, none},
		{`{"a":1.10,"b":[1,{"c":2,"d":0.00050}],"e":{}}`, false, `["a","1.10","b",[1,["d","0.00050"]]]`},
		{`{"b":1,"a":{"z":1,"y":[{"x":1.10,"w":2}]}}`, true, `["a",["z",null,"y",[0,["x","1.10","w",null]]]]`},
		{`{"ours":{"~a":1e-05},"b":{"ours":1.10,"_id":1}}`, false, `["b",["ours","1.10"]]`},
		{`{"a":12345678901234567890}`, false, none},
		{`{"a":12345678901234567890,"b":1.10}`, false, `["a","12345678901234567890","b","1.10"]`},
		{`{"a":` + strings.Repeat("[", 100) + "1.5" + strings.Repeat("]", 100) + "}", false, none},
		{`{"a":` + strings.Repeat("[", 100) + "1.10" + strings.Repeat("]", 100) + "}", false, impossible},
		{`{"a":[` + strings.Repeat("1.10,", 100_000) + "1]}", false, impossible},
		{`{"a":1e2}`, false, impossible},
		{`{"a":[1e-05]}`, false, impossible},
		{`{"a":0.0000001}`, false, impossible},
		{`{"a":-0}`, false, impossible},
		{`{"a":-0.00}`, false, impossible},
		{`{"a":1/**/}`, false, impossible},
		{`{"a":1}//`, false, impossible},
		{`{"a":[1`, false, impossible},
		{`{"_ingest":1}`, false, impossible},
		{`{"` + repairsField + `":1}`, false, impossible},
	} {
		repairs, ok := planRepairs([]byte(c.source), []string{"ours"}, c.keepOrder)
		if got := string(repairs.steps); ok == (c.want == impossible) || ok && got != c.want {
			t.Errorf("%.80s: got %.80s, %v; want %s", c.source, got, ok, c.want)
		}
	}
}

// Whatever is let through must come out of a real pipeline as it went in.
func TestNumbersKeepTheirDigitsInThePipelines(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	numbers := []string{"0.0", "-0.0", "0.000000", "0.0000010", "12345678901234567890123", "0.1234567890123456789012345"}
	for range 30_000 {
		x := (random.Float64() - 0.3) * math.Pow(10, float64(random.IntN(26)-9))
		number := strconv.FormatFloat(x, 'f', []int{-1, 0, 1, 2, 6, 9}[random.IntN(6)], 64)
		if random.IntN(4) == 0 {
			number = strings.NewReplacer("E+0", "E", "E-0", "E-", "E+", "E").Replace(strconv.FormatFloat(x, 'E', -1, []int{32, 64}[random.IntN(2)]))
		}
		numbers = append(numbers, number)
	}
	var plain, repairable []string
	for _, number := range numbers {
		if survivesDouble(number) {
			plain = append(plain, number)
		} else if survivesDecimal(number) {
			repairable = append(repairable, number)
		}
	}
	if len(plain) < 10_000 || len(repairable) < 8000 {
		t.Fatalf("of 30,000 ordinary numbers, %d are plain and %d repairable", len(plain), len(repairable))
	}
	lists := [][]string{plain, append(repairable, plain...)}
	onEachEngine(t, func(x *fixture) {
		if !x.engine.Pipelines {
			return
		}
		x.create("", `,"n":{"enabled":false}`)
		for i, list := range lists {
			x.do(http.MethodPut, fmt.Sprint("/_doc/", i), `{"text":"numbers","n":[`+strings.Join(list, ",")+`]}`)
		}
		x.enable(x.index, x.plan())
		x.forbidVersionedForm()
		x.backfill()
		x.wantStatus(2, 0, 0)
		for i, list := range lists {
			source, err := jsonedit.Parse(x.get(strconv.Itoa(i), "").Source)
			x.must(err)
			got, err := jsonedit.Elements(source.Get("n"))
			x.must(err)
			for j, want := range list {
				if string(got[j]) != want {
					x.Errorf("%s became %s", want, got[j])
				}
			}
		}
	})
}

func TestLargestRepairsAreWithinTheEngineLimits(t *testing.T) {
	x := onOpenSearch(t)
	x.create("", `,"n":{"enabled":false}`)
	values := []string{
		"[" + strings.Repeat("1.10,", 80_000) + "1]",
		strings.Repeat(`{"a":`, maxStepDepth-1) + "1.10" + strings.Repeat("}", maxStepDepth-1),
	}
	for i, value := range values {
		x.do(http.MethodPut, fmt.Sprint("/_doc/", i), `{"text":"numbers","n":`+value+`}`)
	}
	x.enable(x.index, x.plan())
	x.forbidVersionedForm()
	x.backfill()
	x.wantStatus(2, 0, 0)
	for i, value := range values {
		if !bytes.Contains(x.get(strconv.Itoa(i), "").Source, []byte(value)) {
			t.Errorf("document %d has changed", i)
		}
	}
}

func TestTextInAnObjectKeepsItsOrder(t *testing.T) {
	const content = `{"zebra":"whale","apple":[{"y":"song","x":"river","n":1.10}],"mango":"bank","kiwi":{"b":"loan","a":"money"}}`
	onEachEngine(t, func(x *fixture) {
		x.create("", "")
		x.do(http.MethodPut, "/_doc/1", `{"content":`+content+`,"id":1}`)
		plan, field := x.plan(), x.field()
		plan.From, field.From = []string{"content"}, []string{"content"}
		x.enable(x.index, plan)
		if x.engine.Pipelines {
			x.forbidVersionedForm()
		}
		x.backfill()
		if x.engine.Name == "es9" {
			x.backfill() // once a source holds a vector, its reads reorder the keys
		}
		x.wantStatus(1, 0, 0)
		if rest := x.wantFresh(x.get("1", "").Source, field); x.engine.Name != "es9" && !bytes.Contains(rest, []byte(content)) {
			x.Errorf("got %s", rest)
		}
	})
}

// forbidVersionedForm fails the test if a rewrite is sent without if_seq_no.
func (x *fixture) forbidVersionedForm() {
	x.setTap(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if mappings.MayHoldMap(body) && bytes.Contains(body, []byte("external_gte")) {
			x.Errorf("%s is checked by version alone: %.200s", r.URL.Path, body)
		}
		return false
	})
}

func TestTextDependsOnOrder(t *testing.T) {
	for source, want := range map[string]bool{
		`{"a":{"b":"x","c":"y"},"d":1}`:           false,
		`{"a":[{"b":"x","c":1},{"b":["y","z"]}]}`: false,
		`{"a":{"b":{"one":"x"}}}`:                 false,
		`{"a":{"b":{"one":"x","two":"y"}}}`:       true,
		`{"a.b":"x","a":{"b":"y"}}`:               true,
		`{"a.b.c":"x","a.b.d":"y"}`:               true,
	} {
		object, err := jsonedit.Parse([]byte(source))
		if err != nil || textDependsOnOrder(object, "a.b") != want {
			t.Errorf("%s: want %v (%v)", source, want, err)
		}
	}
}
