package cluster

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// echo answers the root as an engine does, and any other path with what it was sent.
func echo(elastic bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		version := `{"version":{"number":"2.19.1","distribution":"opensearch"}}`
		if elastic {
			w.Header().Set(ProductHeader, "Elasticsearch")
			version = `{"version":{"number":"8.19.6"}}`
		}
		body, _ := io.ReadAll(r.Body)
		if strings.HasSuffix(r.URL.Path, "/") {
			fmt.Fprint(w, version)
			return
		}
		fmt.Fprintf(w, "%s|%s|%s|%s", r.URL.EscapedPath(), r.Header.Get("Authorization"), body, r.UserAgent())
	}
}

func connect(t *testing.T, config Config) *Client {
	t.Helper()
	client, err := Connect(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func wantEcho(t *testing.T, client *Client, want string) {
	t.Helper()
	if got, err := client.Do(t.Context(), "POST", Path("a", "b/c+"), "body"); err != nil || !strings.Contains(string(got), want) {
		t.Errorf("the server got %q (%v), want %q in it", got, err, want)
	}
}

func TestEachEngineGetsItsOwnClientAndCallersNeverOurCredentials(t *testing.T) {
	for agent, elastic := range map[string]bool{"go-elasticsearch": true, "opensearch-go": false} {
		server := httptest.NewServer(echo(elastic))
		defer server.Close()
		client := connect(t, Config{URL: strings.Replace(server.URL, "//", "//me:secret@", 1) + "/prefix/"})
		if client.Info().AtLeast(Elasticsearch, 8, 11) != elastic || strings.Contains(client.Address(), "secret") {
			t.Errorf("got %v at %s", client.Info(), client.Address())
		}
		wantEcho(t, client, "/prefix/a/b%2Fc%2B|Basic bWU6c2VjcmV0|body|"+agent)
		wantEcho(t, client.As(http.Header{}), "||body")
		wantEcho(t, client.As(http.Header{"Authorization": {"Bearer x"}}), "|Bearer x|")
	}
}

func TestReplyPastItsLimitIsAnError(t *testing.T) {
	for _, elastic := range []bool{true, false} {
		server := httptest.NewServer(echo(elastic))
		defer server.Close()
		client := connect(t, Config{URL: server.URL})
		for _, size := range []int{10, 100_000} { // the server announces the length of a short reply only
			body := strings.Repeat("x", size)
			whole, _ := client.Do(t.Context(), "POST", "/a", body)
			if got, err := client.Do(LimitReply(t.Context(), int64(len(whole))), "POST", "/a", body); err != nil || len(got) < size {
				t.Errorf("at the limit: %d bytes, %v", len(got), err)
			}
			if _, err := client.Do(LimitReply(t.Context(), int64(len(whole)-1)), "POST", "/a", body); !errors.Is(err, ErrLongReply) {
				t.Errorf("past the limit: %v", err)
			}
		}
	}
}

func TestFailoverKeepsTheBody(t *testing.T) {
	first, second := httptest.NewUnstartedServer(echo(false)), httptest.NewServer(echo(false))
	defer second.Close()
	first.Config.SetKeepAlivesEnabled(false)
	first.Start()
	client := connect(t, Config{URL: first.URL + ", " + second.URL, APIKey: "id:key"})
	first.Close()
	wantEcho(t, client, "|ApiKey aWQ6a2V5|body|")
}

func TestPrivateCA(t *testing.T) {
	server := httptest.NewTLSServer(echo(false))
	defer server.Close()
	if _, err := Connect(t.Context(), Config{URL: server.URL}); err == nil || !strings.Contains(err.Error(), "SPLADECAR_CA_CERT") {
		t.Errorf("without the CA: %v", err)
	}
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	wantEcho(t, connect(t, Config{URL: server.URL, CACert: file}), "|body|")
}

func TestSigV4SignsOnlyOurOwnCalls(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "TESTKEY")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CA_BUNDLE", "")
	server := httptest.NewServer(echo(false))
	defer server.Close()
	client := connect(t, Config{URL: server.URL, AWSRegion: "eu-west-1"})
	wantEcho(t, client, "|AWS4-HMAC-SHA256 Credential=TESTKEY/")
	wantEcho(t, client, "/eu-west-1/es/aws4_request")
	wantEcho(t, client.As(http.Header{}), "||body")
}

func TestCloudID(t *testing.T) {
	for decoded, want := range map[string]string{"cloud.example$es$kb": "https://es.cloud.example", "cloud.example:443$es:9243$kb": "https://es.cloud.example:9243"} {
		if got, err := cloudAddress("name:" + base64.StdEncoding.EncodeToString([]byte(decoded))); err != nil || got.String() != want {
			t.Errorf("%s gave %v, %v", decoded, got, err)
		}
	}
}

func TestConnectNamesTheCause(t *testing.T) {
	answering := func(status int, body string) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	gone := httptest.NewServer(nil)
	gone.Close()
	for url, want := range map[string]string{
		answering(401, "Unauthorized"): "SPLADECAR_USERNAME",
		answering(200, "<html>\n"):     "neither Elasticsearch nor OpenSearch",
		answering(502, "bad\ngateway"): "bad gateway (HTTP 502)",
		gone.URL:                       "connection refused; check SPLADECAR_URL",
		"ftp://me:secret@127.0.0.1":    "http[s]://host:port",
	} {
		if _, err := Connect(t.Context(), Config{URL: url}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func TestConnectionsAreKeptUntilTheServerClosesThem(t *testing.T) {
	var opened atomic.Int64
	server := httptest.NewUnstartedServer(echo(false))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client := connect(t, Config{URL: server.URL})
	wantEcho(t, client, "|body|")
	server.CloseClientConnections()
	wantEcho(t, client, "|body|")
	wantEcho(t, client, "|body|")
	if got := opened.Load(); got != 2 {
		t.Errorf("opened %d connections, want 2", got)
	}
}

func TestACancelledCallEndsAndLeavesNoReplyForTheNext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			cancel()
			<-r.Context().Done()
		}
		echo(false)(w, r)
	}))
	defer server.Close()
	client := connect(t, Config{URL: server.URL})
	if _, err := client.Do(ctx, "GET", "/slow", nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantEcho(t, client, "/a/b%2Fc%2B|")
}
