//go:build all

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/elastic/go-elasticsearch/v8"
	"github.com/elastic/go-elasticsearch/v8/typedapi/types"
	"github.com/opensearch-project/opensearch-go/v2"
	"github.com/opensearch-project/opensearch-go/v2/opensearchapi"

	"spladecar/internal/testenv"
)

// An officialClient writes the samples to index through the sidecar, and returns the source of the sample query's best hit.
type officialClient func(t *testing.T, product, address, index string) string

func TestOfficialClients(t *testing.T) {
	clients := map[string]officialClient{"python": pythonClient, "javascript": javaScriptClient, "go": goClient}
	for _, name := range []string{"os2", "os3", "es7", "es8", "es9"} {
		t.Run(name, func(t *testing.T) {
			engine := testenv.Named(t, name)
			sidecar := proxyOnly(t, engine)
			for language, client := range clients {
				index := enabled(t, engine, language)
				got := client(t, engine.Client.Info().Distribution, sidecar.URL, index)
				if source := decode[map[string]any](t, []byte(got)); len(source) != 1 || source["text"] != samples[0] {
					t.Errorf("%s: best hit = %s, want only the text %q", language, got, samples[0])
				}
				wantCurrent(t, engine, index, len(samples))
			}
		})
	}
}

func pythonClient(t *testing.T, product, address, index string) string {
	args := append([]string{"clients/client.py", product, address, index, sampleQuery}, samples...)
	return testenv.Output(t, exec.Command(testenv.Python(t, "clients"), args...))
}

func javaScriptClient(t *testing.T, product, address, index string) string {
	cmd := exec.Command("node", append([]string{"clients/client.js", product, address, index, sampleQuery}, samples...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+nodeModules(t))
	return testenv.Output(t, cmd)
}

func nodeModules(t *testing.T) string { return filepath.Join(testenv.Fetch(t, "node"), "node_modules") }

func goClient(t *testing.T, product, address, index string) string {
	if product == "opensearch" {
		return openSearchGoClient(t, address, index)
	}
	client, err := elasticsearch.NewTypedClient(elasticsearch.Config{Addresses: []string{address}, CompressRequestBody: true})
	check(t, err)
	check(t, client.DiscoverNodes())
	ctx, bulk := context.Background(), client.Bulk().Index(index)
	for _, text := range samples {
		check(t, bulk.IndexOp(types.IndexOperation{}, map[string]string{"text": text}))
	}
	_, err = bulk.Do(ctx)
	check(t, err)
	_, err = client.Indices.Refresh().Index(index).Do(ctx)
	check(t, err)
	found, err := client.Search().Index(index).Query(&types.Query{Match: map[string]types.MatchQuery{"splade": {Query: sampleQuery}}}).Do(ctx)
	check(t, err)
	if len(found.Hits.Hits) == 0 {
		t.Fatal("no hits")
	}
	return string(found.Hits.Hits[0].Source_)
}

func openSearchGoClient(t *testing.T, address, index string) string {
	client, err := opensearch.NewClient(opensearch.Config{Addresses: []string{address}, CompressRequestBody: true})
	check(t, err)
	check(t, client.DiscoverNodes())
	read := func(response *opensearchapi.Response, err error) []byte {
		check(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		check(t, err)
		return body
	}
	var bulk strings.Builder
	for _, text := range samples {
		fmt.Fprintf(&bulk, "{\"index\":{}}\n{\"text\":%q}\n", text)
	}
	read(client.Bulk(strings.NewReader(bulk.String()), client.Bulk.WithIndex(index), client.Bulk.WithRefresh("true")))
	found := read(client.Search(client.Search.WithIndex(index), client.Search.WithQuery("splade:"+sampleQuery)))
	hits := decode[searchReply[map[string]any]](t, found).Hits.Hits
	if len(hits) == 0 {
		t.Fatalf("no hits: %s", found)
	}
	return encode(hits[0].Source)
}

func TestElasticdump(t *testing.T) {
	engine := testenv.OpenSearch(t)
	plain, index := engine.Index(t, "plain"), enabled(t, engine, "copy")
	engine.Do(t, "POST", "/"+plain+"/_bulk?refresh=true", bulkOf(`{"index":{}}`, samples...))
	sidecar := proxyOnly(t, engine)
	dump := func(input, output string) string {
		return testenv.Output(t, exec.Command(filepath.Join(nodeModules(t), ".bin", "elasticdump"), "--input="+input, "--output="+output))
	}

	dump(engine.URL+"/"+plain, sidecar.URL+"/"+index)
	wantCurrent(t, engine, index, len(samples))
	wantFound(t, caller{url: sidecar.URL}, index)

	if got := dump(sidecar.URL+"/"+index, "$"); strings.Count(got, `"text"`) != len(samples) || strings.Contains(got, "splade") {
		t.Errorf("a dump through the sidecar should hold the documents as they were sent:\n%s", got)
	}
}

// The action is the one in docs/clients.md.
const rsyslogConfig = `
module(load="imtcp")
module(load="omelasticsearch")
input(type="imtcp" address="127.0.0.1" port="%s")
template(name="json" type="list" option.jsonf="on") {
  property(outname="@timestamp" name="timereported" dateFormat="rfc3339" format="jsonf")
  property(outname="text" name="msg" format="jsonf")
}
action(type="omelasticsearch" server="127.0.0.1" serverport="%s" searchIndex="%s" searchType=""
       template="json" bulkmode="on" action.resumeRetryCount="-1")
`

func TestRsyslog(t *testing.T) {
	rsyslogd := testenv.Program(t, "rsyslogd", "rsyslog-elasticsearch")
	engine := testenv.OpenSearch(t)
	index := enabled(t, engine, "syslog")
	sidecar := proxyOnly(t, engine)
	sidecarURL, err := url.Parse(sidecar.URL)
	check(t, err)
	address := testenv.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	config := filepath.Join(t.TempDir(), "rsyslog.conf")
	check(t, os.WriteFile(config, fmt.Appendf(nil, rsyslogConfig, port, sidecarURL.Port(), index), 0o644))
	testenv.Start(t, exec.Command(rsyslogd, "-n", "-iNONE", "-f", config))

	var connection net.Conn
	testenv.Eventually(t, "rsyslog listens", func() bool {
		connection, err = net.Dial("tcp", address)
		return err == nil
	})
	for _, text := range samples {
		fmt.Fprintf(connection, "<14>1 2026-01-02T03:04:05Z host app - - - %s\n", text)
	}
	check(t, connection.Close())

	awaitCurrent(t, engine, index, len(samples))
	wantFound(t, caller{url: sidecar.URL}, index)
}
