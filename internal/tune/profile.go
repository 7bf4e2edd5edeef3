// Package tune answers one question: which weights can this collection do without?
//
// It learns a shift for each term's logit under the FLOPS loss, from documents alone, with the encoder frozen.
package tune

import (
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"spladecar/expand"
	"spladecar/internal/corpus"
	"spladecar/mappings"
)

// profileFormat is the version of a profile's file.
const profileFormat = 1

// A Profile is what tuning found, as it is stored.
type Profile struct {
	Format int `json:"format"`
	// Model is the model's name, for people. Recipe.Model identifies it.
	Model string `json:"model"`
	// Search holds the hybrid weights, if there were judgments to fit them to.
	Search mappings.Search `json:"search,omitzero"`
	// Lambda is a record of the choice. Nothing is computed from it.
	Lambda float64       `json:"lambda"`
	Recipe expand.Recipe `json:"recipe"`
}

// ReadProfile reads a file that tune wrote.
func ReadProfile(path string) (*Profile, error) {
	data, err := corpus.ReadAll(path)
	if err != nil {
		return nil, fmt.Errorf("read the tuned profile: %w", err)
	}
	var version struct {
		Format int `json:"format"`
	}
	var p Profile
	if err = json.Unmarshal(data, &version); version.Format > profileFormat {
		return nil, fmt.Errorf("%s has format %d and this release reads format %d: upgrade spladecar", path, version.Format, profileFormat)
	}
	if err == nil {
		err = json.Unmarshal(data, &p)
	}
	if err == nil {
		err = p.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a profile from spladecar tune: %w", path, err)
	}
	return &p, nil
}

func (p *Profile) check() error {
	switch {
	case p.Format != profileFormat || p.Recipe.Model == "":
		return errors.New("it lacks a format or a model")
	case p.Recipe.Prune < 0 || p.Recipe.Prune > 1:
		return fmt.Errorf("prune is %g, want 0 to 1", p.Recipe.Prune)
	case p.Search.KeywordWeight < 0 || p.Search.SparseWeight < 0:
		return errors.New("a hybrid weight is negative")
	}
	return nil
}

// Write saves the profile.
func (p *Profile) Write(path string) error {
	data, err := json.Marshal(p, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Apply returns recipe with the profile's shifts and pruning. It refuses a recipe whose logits are not the ones
// that the shifts were learned on.
func (p *Profile) Apply(recipe expand.Recipe) (expand.Recipe, error) {
	switch tuned := p.Recipe; {
	case recipe.Model != tuned.Model:
		return recipe, fmt.Errorf("the profile was tuned for model %s (hash %s), not for hash %s: set SPLADECAR_MODEL to it, or tune again",
			p.Model, tuned.Model, recipe.Model)
	case recipe.Activation != tuned.Activation || recipe.LogitOffset != tuned.LogitOffset:
		return recipe, fmt.Errorf("the profile was tuned for activation %s and logit offset %g, not %s and %g: tune again",
			tuned.Activation, tuned.LogitOffset, recipe.Activation, recipe.LogitOffset)
	}
	recipe.Shifts, recipe.Prune = p.Recipe.Shifts, p.Recipe.Prune
	return recipe, nil
}

// ApplySearch returns the profile's hybrid weights, or search if it has none.
func (p *Profile) ApplySearch(search mappings.Search) mappings.Search {
	if p.Search == (mappings.Search{}) {
		return search
	}
	return p.Search
}
