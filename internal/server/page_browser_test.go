//go:build all

package server_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"spladecar/internal/testenv"
)

// A tab is a page in headless Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium", "chromium")),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, timeout := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); quit(); timeout() })
	b := tab{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// value returns a script's result as a string.
func (b tab) value(script string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// shows waits until an element's text, or its value, holds want.
func (b tab) shows(selector, want string) {
	b.t.Helper()
	script := "(e => e?.value || e?.innerText)(document.querySelector(" + strconv.Quote(selector) + "))"
	for deadline := time.Now().Add(30 * time.Second); !strings.Contains(b.value(script), want); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s shows %q, want %q", selector, b.value(script), want)
		}
	}
}

// check fails if markup has come alive, anything was loaded from elsewhere, or some width needs sideways scrolling.
// It leaves screenshots, which go test -artifacts keeps.
func (b tab) check() {
	b.t.Helper()
	for _, script := range []string{
		`window.broken ?? 0`, `document.querySelectorAll("img, i, body script, .hit b, li b b").length`,
		`performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin)).length`,
	} {
		if got := b.value(script); got != "0" {
			b.t.Errorf("%s = %s", script, got)
		}
	}
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
			b.t.Fatal(err)
		}
		backgrounds[b.value(`getComputedStyle(document.body).backgroundColor`)] = true
		for _, width := range []int64{360, 1280} {
			b.do(chromedp.EmulateViewport(width, 800))
			if b.value(`document.documentElement.scrollWidth <= innerWidth`) != "true" {
				b.t.Errorf("the page is wider than %d pixels", width)
			}
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			if err == nil {
				err = os.WriteFile(filepath.Join(b.t.ArtifactDir(), fmt.Sprintf("%s-%d.png", scheme, width)), picture, 0o600)
			}
			if err != nil {
				b.t.Fatal(err)
			}
		}
	}
	if len(backgrounds) != 2 {
		b.t.Error("dark looks like light")
	}
}

func TestPageInChromium(t *testing.T) {
	engine := testenv.OpenSearch(t)
	index := pageIndex(t, engine, "page")
	engine.Do(t, "PUT", "/"+index+"/_doc/direct?refresh=true", `{"text":"written past the proxy"}`)
	sidecar := engine.Serve(t, "SPLADECAR_FOLLOW=false", "SPLADECAR_TOKEN=page-token")
	b := openTab(t, sidecar.URL+"/_spladecar/?token=page-token")
	b.shows("#indices", "75%")

	b.do(chromedp.SendKeys("[name=q]", "heart attack "+pageMarkup), chromedp.Click("#search button"))
	b.shows("#keyword", pageMarkup+" Cardiac arrest")
	b.shows("#sparse", "<script>window.broken=1</script>")
	b.shows("#hybrid", "id <i>1</i>")
	b.shows("#expansion .bars .typed", "\n")
	if b.value(`document.querySelectorAll("#expansion .bars .added, #sparse .hit .chip, #keyword mark").length > 5`) != "true" {
		t.Error("the page lacks added terms, reasons or marks")
	}
	b.check()

	b.do(chromedp.Click("#sparse .actions button:last-child"))
	b.shows("#copy textarea", `"min_score"`)
	engine.MustRun(t, "backfill", index)
	b.shows("#indices", "done")
	b.do(chromedp.Reload())
	b.shows("#keyword", "Sharks")
}

func TestReportInChromium(t *testing.T) {
	report := filepath.Join(t.TempDir(), "report.html")
	testenv.OpenSearch(t).MustRun(t, "eval", "--encodings=", "--html", report, "--corpus", pageCorpus(t),
		"--queries", pageFile(t, "queries.txt", "<u>heart</u>\n"+pageMarkup+" footwear"), "--qrels", pageFile(t, "qrels", "1 0 <i>1</i> 1\n2 0 3 1"))
	b := openTab(t, "file://"+report)
	b.value(`document.querySelectorAll("details").forEach(d => d.open = true)`)
	b.shows("#unanswered", "<u>heart</u>")
	b.shows("#duels", pageMarkup+" footwear")
	b.shows("#flops", "unpruned")
	if got := b.value(`[...document.querySelectorAll("#formulas polyline")].filter(line => line.getTotalLength() > 300).length`); got != "4" {
		t.Errorf("%s curves are drawn, want 4", got)
	}
	b.check()
}

func TestPageShowsOnlyWhatTheVisitorCanRead(t *testing.T) {
	engine := testenv.Named(t, "os2-secure")
	open, closed, aliased := pageIndex(t, engine, "open"), pageIndex(t, engine, "closed"), pageIndex(t, engine, "behind")
	alias, name, password := testenv.Prefix(t)+"alias", testenv.Prefix(t)+"visitor", "Aa1!"+rand.Text()
	engine.Do(t, "PUT", "/"+aliased+"/_alias/"+alias, nil)
	for _, part := range [][2]string{
		{"internalusers", `{"password":"` + password + `"}`},
		{"roles", `{"index_permissions":[{"index_patterns":["` + open + `","` + alias + `"],"allowed_actions":["read"],"dls":"{\"match\":{\"title\":\"sharks\"}}"}]}`},
		{"rolesmapping", `{"users":["` + name + `"]}`},
	} {
		path := "/_plugins/_security/api/" + part[0] + "/" + name
		engine.Do(t, "PUT", path, part[1])
		t.Cleanup(func() { engine.Do(t, "DELETE", path, nil) })
	}
	sidecar := engine.Serve(t)

	for _, route := range []string{"page/search", "page/coverage", "page/dsl"} {
		_, forbidden := pageCall(t, sidecar, route, map[string]string{"index": closed, "text": "shark"}, name, password)
		if status, absent := pageCall(t, sidecar, route, map[string]string{"index": closed + "-not", "text": "shark"}, name, password); status != 404 || absent != forbidden {
			t.Errorf("%s tells a forbidden index from an absent one: %s, %s", route, forbidden, absent)
		}
		if status, reply := pageCall(t, sidecar, route, map[string]string{"index": open, "text": "shark"}); status != 401 {
			t.Errorf("%s without credentials: %d %s", route, status, reply)
		}
	}
	if _, reply := pageCall(t, sidecar, "page/coverage", map[string]string{"index": open}, name, password); !strings.Contains(reply, `"documents":1,`) {
		t.Errorf("coverage counts documents that the visitor cannot read: %s", reply)
	}

	b := openTab(t, sidecar.URL+"/_spladecar/#index="+open+"&q=heart+attack")
	b.do(chromedp.WaitVisible("#sign-in"), chromedp.SendKeys("[name=username]", name), chromedp.SendKeys("[name=password]", password), chromedp.Click("#sign-in button"))
	b.shows("#hybrid", "Sharks")
	b.shows("#indices", "100%")
	if text := b.value("document.body.textContent"); strings.Contains(text, closed) || strings.Contains(text, "Cardiac") {
		t.Errorf("the page shows too much: %s", text)
	}
}
