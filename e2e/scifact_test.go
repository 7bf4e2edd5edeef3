//go:build all

package e2e

import (
	"os/exec"
	"testing"

	"spladecar/internal/testenv"
)

func TestSciFactFromThePythonClient(t *testing.T) {
	engine := testenv.OpenSearch(t)
	index := engine.Index(t, "scifact")
	engine.MustRun(t, "enable", index, "--from", "title,text")
	sidecar := proxyOnly(t, engine)

	output := testenv.Output(t, exec.Command(testenv.Python(t, "clients"), "clients/scifact.py", sidecar.URL, index, testenv.Data(t, "scifact")))
	wantCurrent(t, engine, index, 5183)

	ndcg := decode[struct {
		Queries                 int
		Sparse, Keyword, Hybrid float64
	}](t, []byte(output))
	t.Logf("nDCG@10: %+v", ndcg)
	if ndcg.Queries != 300 || ndcg.Sparse < 0.64 {
		t.Errorf("match reaches nDCG@10 %.4f on %d queries, want 0.64 on 300", ndcg.Sparse, ndcg.Queries)
	}
	if ndcg.Hybrid <= max(ndcg.Sparse, ndcg.Keyword) {
		t.Error("hybrid does not beat both of its sides")
	}
}
