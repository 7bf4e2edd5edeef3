package server

import (
	"context"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync/atomic"
	"testing"

	"spladecar/internal/testenv"
)

func TestBodyLimits(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{MaxBody: 1 << 20, MaxInFlight: 1 << 20})
	document := func(size int) string { return lines("index 1", `{"pad":[`+strings.Repeat(" ", size)+`]}`) }
	want := func(status int, body string, header ...string) {
		t.Helper()
		if got, reply := r.call(r.url, "POST", "/INDEX/_bulk", body, header...); got != status || status != 200 && !strings.Contains(reply, `"root_cause"`) {
			t.Errorf("got %d %s, want %d", got, reply, status)
		}
	}
	exact := document(1<<20 - len(document(0)))
	want(200, exact)
	want(200, string(compress([]byte(exact))), "Content-Encoding", "gzip")
	r.wantNoWeights(r.index, "1") // there was no room for them
	want(413, string(compress([]byte(exact+"\n"))), "Content-Encoding", "gzip")
	// The size at the end of a gzip stream is only that of its last member.
	want(413, string(compress([]byte(exact)))+string(compress([]byte("\n"))), "Content-Encoding", "gzip")
	want(200, string(compress([]byte(document(300<<10))))+string(compress([]byte("\n"))), "Content-Encoding", "gzip")

	r.server.inFlight.Add(1 << 20)
	want(429, document(600<<10))
	want(200, document(1<<10))
	testenv.Eventually(t, "the bodies to be released", func() bool { return r.server.inFlight.Load() == 1<<20 })
}

func TestOwnRoutesNeedTheToken(t *testing.T) {
	e := testenv.OpenSearch(t)
	for name, c := range map[string]struct {
		options Options
		header  []string
		want    int
	}{
		"loopback":     {Options{}, nil, 200},
		"exposed":      {Options{Exposed: true}, []string{"Authorization", "Bearer "}, 403},
		"none given":   {Options{Token: "t"}, nil, 401},
		"wrong":        {Options{Token: "t"}, []string{"Authorization", "Bearer u"}, 401},
		"bearer":       {Options{Token: "t", Exposed: true}, []string{"Authorization", "Bearer t"}, 200},
		"beside basic": {Options{Token: "t"}, []string{tokenHeader, "t", "Authorization", "Basic YTpi"}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, e, c.options)
			if got, reply := r.call(r.url, "GET", "/_spladecar/metrics", "", c.header...); got != c.want || strings.Contains(reply, "spladecar_in_flight") != (got == 200) {
				t.Errorf("got %d %.200s, want %d", got, reply, c.want)
			}
			r.proxy("GET", "/_spladecar/health", "")
			r.proxy("GET", "/INDEX/_count", "")
		})
	}
}

func TestABrowserBringsTheTokenOnce(t *testing.T) {
	r := newRig(t, testenv.OpenSearch(t), Options{Token: "a b;c"})
	jar, _ := cookiejar.New(nil)
	response, err := (&http.Client{Jar: jar}).Get(r.url + "/_spladecar/metrics?token=a+b%3Bc")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK || response.Request.URL.RawQuery != "" {
		t.Errorf("ended with %d at %s", response.StatusCode, response.Request.URL)
	}
}

type countingPauser struct{ paused, resumed atomic.Int64 }

func (p *countingPauser) Pause(context.Context, string) (func(), error) {
	p.paused.Add(1)
	return func() { p.resumed.Add(1) }, nil
}

func TestByQueryRequestsPauseTheFollower(t *testing.T) {
	var pauser countingPauser
	r := newRig(t, testenv.OpenSearch(t), Options{Pauser: &pauser})
	r.proxy("POST", "/INDEX/_update_by_query", "")
	r.proxy("POST", "/INDEX/_delete_by_query", `{"query":{"match_all":{}}}`)
	r.proxy("POST", "/INDEX/_delete_by_query", "query: {match_all: {}}", "Content-Type", "application/yaml")
	testenv.Eventually(t, "every pause to end", func() bool { return pauser.resumed.Load() == pauser.paused.Load() })
	if got := pauser.paused.Load(); got != 3 {
		t.Errorf("paused %d times, want 3", got)
	}
}
