//go:build all

package eval_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"spladecar/internal/eval"
	"spladecar/internal/testenv"
)

func TestSciFact(t *testing.T) {
	d, collection := newDesk(t), testenv.Data(t, "scifact")
	synonyms := d.write("synonyms.txt", "heart attack, myocardial infarction\ncancer, tumor")
	methods := d.eval(collection, "--synonyms", synonyms, "--runs", d.path("runs"), "--depth", "1000")
	if len(methods) != 11 {
		t.Errorf("%d methods ran, want 11", len(methods))
	}
	// These figures come from an independent prototype in Python.
	for name, want := range map[string]float64{
		eval.BM25: 0.664, eval.BM25Stem: 0.683, eval.Splade: 0.647, eval.SpladeDoc: 0.661, eval.SpladeQuery: 0.675, eval.Hybrid: 0.709, eval.HybridStem: 0.709,
	} {
		near(t, name, methods[name].NDCG, want, 0.01)
	}
	d.sameAsTrecEval(collection, methods)

	if unpruned, tuned := d.tune(collection); tuned.FLOPS > unpruned.FLOPS/2 || tuned.Quality < unpruned.Quality-0.005 {
		t.Errorf("tuning took %+v to %+v", unpruned, tuned)
	}
	index, _ := d.sameOnEngine(collection, "title,text")
	d.tune("--index", index, "--sample", "200")
}

// With k1 = 0 a term scores the same in every document that holds it, so most hits tie.
func TestTiesInSpanish(t *testing.T) {
	d, collection := newDesk(t), testenv.Data(t, "xquad-es")
	d.sameAsTrecEval(collection, d.eval(collection, "--language", "spanish", "--k1", "0", "--runs", d.path("runs")))
}

func (d desk) sameAsTrecEval(collection string, methods map[string]eval.Method) {
	d.t.Helper()
	script := exec.Command(testenv.Python(d.t, "trec"), filepath.Join("testdata", "trec_eval.py"), filepath.Join(collection, "qrels", "test.tsv"), d.path("runs"))
	theirs := decode[map[string]eval.Metrics](d.t, testenv.Output(d.t, script))
	for name, m := range methods {
		near(d.t, name+" nDCG@10", m.NDCG, theirs[name].NDCG, 1e-9)
		near(d.t, name+" MRR", m.MRR, theirs[name].MRR, 1e-9)
		near(d.t, name+" recall", m.Recall, theirs[name].Recall, 1e-9)
		near(d.t, name+" MAP", m.MAP, theirs[name].MAP, 1e-9)
	}
}
