package tune

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"spladecar/compare"
	"spladecar/expand"
	"spladecar/internal/eval"
	"spladecar/mappings"
)

func randomObjective(random *rand.Rand, activation string) *objective {
	const vocabulary = 30
	documents, queries := make([]expand.Vector, 40), make([]compare.Query, 20)
	for i := range documents {
		for _, id := range random.Perm(vocabulary)[:8] {
			documents[i] = append(documents[i], expand.Term{ID: int32(id), Token: fmt.Sprint(id), Weight: 0.05 + random.Float32()})
		}
	}
	for i := range queries {
		for _, id := range random.Perm(vocabulary + 5)[:i%5] {
			queries[i] = append(queries[i], compare.Term{Text: fmt.Sprint(id), Weight: 0.1 + random.Float32()})
		}
	}
	recipe := expand.Recipe{Activation: activation}
	return newObjective(recipe, documents, eval.NewSparseIndex(documents, 0), queries)
}

func TestGradientMatchesFiniteDifferences(t *testing.T) {
	for _, activation := range []string{expand.SingleLog, expand.DoubleLog} {
		random := seeded()
		o := randomObjective(random, activation)
		w, n := o.newWorkspace(), len(o.ids)
		shifts, gradient, unused := make([]float64, n), make([]float64, n), make([]float64, n)
		if loss := o.loss(w, o.rankings, 0, shifts, gradient); math.Abs(loss) > 1e-12 {
			t.Errorf("%s: divergence without shifts = %g", activation, loss)
		}
		for j := range shifts {
			shifts[j] = random.Float64()
		}
		for _, lambda := range []float64{0, 0.5} {
			o.loss(w, o.rankings, lambda, shifts, gradient)
			for j, shift := range shifts {
				const h = 1e-6
				shifts[j] = shift + h
				above := o.loss(w, o.rankings, lambda, shifts, unused)
				shifts[j] = shift - h
				below := o.loss(w, o.rankings, lambda, shifts, unused)
				shifts[j] = shift
				if want := (above - below) / (2 * h); math.Abs(gradient[j]-want) > 1e-8 || lambda > 0 && want == 0 {
					t.Errorf("%s, lambda %g, term %d: gradient = %g, finite difference = %g", activation, lambda, j, gradient[j], want)
				}
			}
		}
		if got, _ := o.activate(3); float32(got) != (expand.Recipe{Activation: activation}).Weight(3) {
			t.Errorf("%s: the activation differs from the recipe's", activation)
		}
	}
}

func TestSampleIsEvenAndSkipsBlanks(t *testing.T) {
	sample := NewSample(1000)
	for i := range 9000 {
		sample.Offer([]string{"early", " ", "late"}[i/3000])
	}
	joined := strings.Join(sample.Texts, ",")
	if early, late := strings.Count(joined, "early"), strings.Count(joined, "late"); early+late != 1000 || early < 450 || late < 450 {
		t.Errorf("%d early and %d late texts", early, late)
	}
}

// This is format 1 as it was first written. Later releases must keep reading it.
const savedProfile = `{
  "format": 1,
  "model": "example/model",
  "search": {
    "keyword_weight": 0.6,
    "sparse_weight": 1.4
  },
  "lambda": 0.02,
  "recipe": {
    "model": "abc",
    "activation": "relu",
    "logit_offset": 0,
    "window": 512,
    "overlap": 64,
    "max_windows": 16,
    "prune": 0.2,
    "shifts": "ACD/"
  }
}
`

func readSaved(t *testing.T, content string) (*Profile, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "profile.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadProfile(path)
}

func TestProfile(t *testing.T) {
	p, err := readSaved(t, savedProfile)
	if err != nil {
		t.Fatal(err)
	}
	got, err := p.Apply(expand.Recipe{Model: "abc", Activation: "relu", Window: 256, Prune: 0.1})
	if want := (expand.Recipe{Model: "abc", Activation: "relu", Window: 256, Prune: 0.2, Shifts: []byte{0, 32, 255}}); err != nil || !cmp.Equal(want, got) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got := p.ApplySearch(mappings.Search{KeywordWeight: 3}); got != (mappings.Search{KeywordWeight: 0.6, SparseWeight: 1.4}) {
		t.Errorf("weights = %+v", got)
	}
	for _, other := range []expand.Recipe{{Model: "other", Activation: "relu"}, {Model: "abc", Activation: "relu", LogitOffset: 10}} {
		if _, err := p.Apply(other); err == nil {
			t.Errorf("%+v: no error", other)
		}
	}
	path := filepath.Join(t.TempDir(), "again.json")
	if err := p.Write(path); err != nil {
		t.Fatal(err)
	}
	if written, err := os.ReadFile(path); string(written) != savedProfile {
		t.Errorf("wrote %s, %v", written, err)
	}
	for content, cause := range map[string]string{`{"format":2,"recipe":[]}`: "format 2", `{}`: "not a profile", "": "not a profile"} {
		if _, err := readSaved(t, content); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", content, err, cause)
		}
	}
}
