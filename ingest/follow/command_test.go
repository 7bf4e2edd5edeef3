package follow

import (
	"net/http"
	"strings"
	"testing"

	"spladecar/internal/testenv"
)

func TestCommands(t *testing.T) {
	x := onOpenSearch(t)
	x.prepare("", 400)
	want := func(code int, output string, args ...string) {
		t.Helper()
		if got := x.engine.Run(t, args...); got.Code != code || !strings.Contains(got.Stdout+got.Stderr, output) {
			t.Fatalf("%v: got %+v, want exit status %d and %q", args, got, code, output)
		}
	}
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
