package eval

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"spladecar/internal/testenv/testmodel"
)

func TestEncodingsAreCachedAndSurviveDamage(t *testing.T) {
	encoded := 0
	e := Encodings{Encoder: testmodel.Tiny(t), Folder: t.TempDir(), Log: slog.New(slog.DiscardHandler), Progress: func(_, total int) { encoded = total }}
	check := func(step string, wantEncoded int, texts ...string) {
		t.Helper()
		encoded = 0
		got, err := e.Vectors(t.Context(), "corpus", texts)
		if err != nil {
			t.Fatal(err)
		}
		want, err := e.Encoder.Documents(t.Context(), e.Unpruned(), texts)
		if err != nil || !cmp.Equal(want, got) || encoded != wantEncoded {
			t.Errorf("%s: encoded %d texts, want %d; %v %s", step, encoded, wantEncoded, err, cmp.Diff(want, got))
		}
	}
	check("first run", 3, "heart attack", "", "red shoes")
	check("one text changed", 1, "red shoes", "", "blue shoes")
	files, _ := filepath.Glob(filepath.Join(e.Folder, "*.v1"))
	data, err := os.ReadFile(files[0])
	if err != nil {
		t.Fatal(err)
	}
	data[len(data)-20]++
	if err := os.WriteFile(files[0], data, 0o600); err != nil {
		t.Fatal(err)
	}
	check("last entry damaged", 1, "heart attack", "blue shoes")
	check("repaired", 0, "heart attack", "blue shoes")
	e.Folder = files[0]
	check("no folder to write to", 1, "heart attack")
}

func TestShiftedVectorsAreTheEncoders(t *testing.T) {
	texts := []string{"Cardiac arrest stops the heart.", strings.Repeat("The heart pumps blood. ", 100) + strings.Repeat("Red shoes have laces. ", 50)}
	s := Sparse{Encodings: Encodings{Encoder: testmodel.Tiny(t)}, Collection: &Collection{Texts: texts}}
	recipe := s.Unpruned()
	recipe.Prune, recipe.Shifts = 0.1, make([]byte, 20000)
	for id := range recipe.Shifts {
		recipe.Shifts[id] = byte(id % 50)
	}
	got, err := s.indexFor(t.Context(), recipe)
	if err != nil {
		t.Fatal(err)
	}
	want, err := s.Encoder.Documents(t.Context(), recipe, texts)
	if err != nil || got.postings != len(want[0])+len(want[1]) {
		t.Fatalf("got %d terms, want %d and %d; %v", got.postings, len(want[0]), len(want[1]), err)
	}
	for doc, vector := range want {
		for _, term := range vector {
			if weight := got.Weight(term.Token, doc); weight < 0.99*term.Weight || weight > 1.01*term.Weight {
				t.Errorf("document %d, %s: got %g, want %g", doc, term.Token, weight, term.Weight)
			}
		}
	}
}
