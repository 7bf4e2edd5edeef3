package forecast

import (
	"path/filepath"
	"testing"

	"spladecar/internal/corpus"
	"spladecar/internal/testenv"
	"spladecar/internal/testenv/testmodel"
)

func TestNotEnglish(t *testing.T) {
	encoder := testmodel.Tiny(t)
	for name, want := range map[string]bool{"scifact": false, "xquad-en": false, "xquad-es": true} {
		var texts []string
		for record, err := range corpus.Records(filepath.Join(testenv.Data(t, name), "corpus.jsonl.gz")) {
			if err != nil {
				t.Fatal(err)
			}
			text, _ := record.Text()
			if texts = append(texts, text); len(texts) == 20 {
				break
			}
		}
		if got := notEnglish(encoder, texts); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
	titles := []string{"Red running shoes, size 42", "Stainless steel water bottle 750 ml", "Wireless mouse, black", "Cotton summer dress floral print", "Garden hose 20 m green", "Kids bicycle helmet"}
	if notEnglish(encoder, titles) {
		t.Error("English product titles were taken for another language")
	}
}
