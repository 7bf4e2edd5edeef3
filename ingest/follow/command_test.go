package follow

import (
	"net/http"
	"strings"
	"testing"

	"spladecar/internal/testenv"
)

func (x *fixture) wantRun(code int, output string, args ...string) {
	x.Helper()
	if got := x.engine.Run(x.T, args...); got.Code != code || !strings.Contains(got.Stdout+got.Stderr, output) {
		x.Fatalf("%v: got %+v, want exit status %d and %q", args, got, code, output)
	}
}

func TestEnableAndDisableLookAtEachIndexItself(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 5)
	x.backfill()
	x.do(http.MethodPut, "/_alias/"+x.index+"-none", `{"filter":{"match_none":{}}}`)
	x.wantRun(0, "splade_2", "enable", x.index+"-none", "--from", "text", "--prune", "0.3")
	if report := x.status().Indices[0]; report.Replaces != "splade" {
		t.Errorf("an alias that shows no document has ended the change: %+v", report)
	}

	x.engine.Do(t, http.MethodPut, "/_index_template/"+x.index, `{"index_patterns":["`+x.index+`-bare"],"template":{"mappings":{"_source":{"enabled":false}}}}`)
	x.wantRun(2, "_source is off", "enable", x.index+"-bare", "--from", "text")
	x.wantRun(2, "--where", "enable", x.index+"-new", "--from", "text", "--where", `{"trem":{}}`)

	x.wantRun(0, "", "enable", x.index+"-new", "--from", "text")
	x.do(http.MethodPost, "/_close", nil)
	x.wantRun(2, "not the closed "+x.index+":", "disable", x.index+"*")
}

func TestCommands(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 400)
	want := x.wantRun
	want(1, `{"documents":400,"current":0,"missing":400,"stale":0,"lag":400,"blocked":[],`, "status", x.index, "--json")
	want(1, "missing", "status", x.index, "--timeout", "300ms")
	want(2, "no such index", "backfill", x.index+"-typo")
	want(2, "--rate -1", "backfill", x.index, "--rate", "-1")

	killed := testenv.Start(t, x.engine.Command(t, "backfill", x.index, "--rate", "40"))
	testenv.Eventually(t, "the backfill has begun", func() bool { return x.status().Current > 0 })
	killed.Kill()
	x.do(http.MethodPut, "/_settings", `{"blocks.write":true}`)
	want(1, "is blocked: writes are blocked by index.blocks.write", "backfill", x.index)
	x.do(http.MethodPut, "/_settings", `{"blocks.write":null}`)
	want(0, `{"documents":400,"current":400,"missing":0,"stale":0,"lag":0,`, "backfill", x.index, "--json")
	want(0, x.index, "status", x.index, "--wait")
}
