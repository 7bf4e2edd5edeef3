// Package checkpoint answers: which weights and settings does a hub name or a folder stand for?
//
// It reads masked-language models of the BERT family, bare or in sentence-transformers' flat and Router layouts.
// Whatever it cannot reproduce exactly it refuses by name. It runs no code from a checkpoint.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
)

// A Checkpoint is a model's settings. Its weights are read on demand.
type Checkpoint struct {
	// Hash identifies the weights, the architecture and the tokenizer, wherever the files lie.
	Hash      string
	Config    Config
	Tokenizer *Tokenizer
	Layout    Layout
	// Licence is the model card's, or empty.
	Licence string

	weightsPath string
}

// A source gives the local path of a checkpoint's file, or an error that wraps fs.ErrNotExist.
type source func(name string) (string, error)

var hubName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(@\w[\w.-]*)?$`)

// Open reads the checkpoint in a folder or, failing that, the one with that name on the hub (owner/name, or
// owner/name@revision). Downloads are shown on progress, which may be nil.
func Open(ctx context.Context, name string, progress io.Writer) (*Checkpoint, error) {
	info, err := os.Stat(name)
	switch {
	case err == nil && info.IsDir():
		return read(folder(name), name)
	case err == nil:
		return nil, errors.New("it is a file: name the folder that holds config.json and the weights")
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case !hubName.MatchString(name):
		return nil, errors.New("no such folder, and not a hub name like owner/name")
	}
	repo, err := openRepository(ctx, name, progress)
	if err != nil {
		return nil, err
	}
	return read(func(file string) (string, error) { return repo.path(ctx, file) }, name)
}

func folder(dir string) source {
	return func(name string) (string, error) {
		if err := checkLocal(name); err != nil {
			return "", err
		}
		path := filepath.Join(dir, filepath.FromSlash(name))
		_, err := os.Stat(path)
		return path, err
	}
}

// checkLocal keeps the paths that a checkpoint's own files name inside the checkpoint.
func checkLocal(name string) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("the checkpoint points to %q, outside its own folder", name)
	}
	return nil
}

func read(files source, name string) (*Checkpoint, error) {
	var c Checkpoint
	var err error
	if c.Layout, err = readLayout(files); err != nil {
		return nil, err
	}
	model := files.under(c.Layout.modelDir)
	if c.Config, err = readConfig(model); err != nil {
		return nil, err
	}
	if c.Tokenizer, err = readTokenizer(model, c.Config); err != nil {
		return nil, err
	}
	if err = c.Layout.readQuerySide(files, name, c.Tokenizer); err != nil {
		return nil, err
	}
	if c.weightsPath, err = findWeights(model); err != nil {
		return nil, err
	}
	c.Licence = readLicence(files)
	c.Hash, err = c.hash()
	return &c, err
}

func (files source) bytes(name string) ([]byte, error) {
	path, err := files(name)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// json decodes a file into out, and says whether it exists.
func (files source) json(name string, out any) (found bool, err error) {
	data, err := files.bytes(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, decode(name, data, out)
}

// needJSON decodes a file that must exist.
func (files source) needJSON(name string, out any) error {
	found, err := files.json(name, out)
	if err == nil && !found {
		return fmt.Errorf("%s is missing", name)
	}
	return err
}

func decode(name string, data []byte, out any) error {
	if err := json.Unmarshal(data, out); err != nil {
		return fmt.Errorf("%s is not valid: %w", name, err)
	}
	return nil
}

var cardLicence = regexp.MustCompile(`(?m)^license:\s*(?:-\s*)?["']?([\w.-]+)`)

// readLicence is a courtesy: a card that cannot be had does not stop the model.
func readLicence(files source) string {
	card, _ := files.bytes("README.md")
	if m := cardLicence.FindSubmatch(card); m != nil {
		return strings.ToLower(string(m[1]))
	}
	return ""
}

// NonCommercial reports whether the model card's licence forbids commercial use.
func (c *Checkpoint) NonCommercial() bool {
	return strings.Contains(c.Licence, "-nc")
}
