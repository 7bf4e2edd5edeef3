package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A repository is one commit of a model on the hub. Its files are kept in the hub's own cache layout, so Python
// tools and spladecar share them. A revision is resolved once and then stays put, since other weights would make
// every stored vector stale.
type repository struct {
	name, endpoint, token string
	dir, commit           string
	offline               bool
	progress              io.Writer
}

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

func openRepository(ctx context.Context, name string, progress io.Writer) (*repository, error) {
	home, err := hubHome()
	if err != nil {
		return nil, err
	}
	name, revision, _ := strings.Cut(name, "@")
	saved, _ := os.ReadFile(filepath.Join(home, "token")) // left by `hf auth login`, if at all
	r := &repository{
		name: name, progress: progress,
		endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		token:    strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), string(saved))),
		dir:      filepath.Join(cmp.Or(os.Getenv("HF_HUB_CACHE"), filepath.Join(home, "hub")), "models--"+strings.ReplaceAll(name, "/", "--")),
		offline:  slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(os.Getenv("HF_HUB_OFFLINE"))),
	}
	r.commit, err = r.resolve(ctx, cmp.Or(revision, "main"))
	return r, err
}

func hubHome() (string, error) {
	if home := os.Getenv("HF_HOME"); home != "" {
		return home, nil
	}
	if cache := os.Getenv("XDG_CACHE_HOME"); cache != "" {
		return filepath.Join(cache, "huggingface"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no folder for downloads, so set HF_HOME: %w", err)
	}
	return filepath.Join(home, ".cache", "huggingface"), nil
}

func (r *repository) resolve(ctx context.Context, revision string) (string, error) {
	if commitHash.MatchString(revision) {
		return revision, nil
	}
	ref := filepath.Join(r.dir, "refs", revision)
	if commit, err := os.ReadFile(ref); err == nil && commitHash.Match(commit) {
		return string(commit), nil
	}
	if r.offline {
		return "", errors.New("no such folder, it is not in the hub's cache, and HF_HUB_OFFLINE is set")
	}
	file, err := r.describe(ctx, revision, "config.json")
	if errors.Is(err, fs.ErrNotExist) { // a Router may keep its model in a subfolder
		file, err = r.describe(ctx, revision, "modules.json")
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("no such folder, and the hub has no model of that name and revision")
	}
	if err != nil {
		return "", err
	}
	if !commitHash.MatchString(file.commit) {
		return "", errors.New("the hub named no commit: check HF_ENDPOINT")
	}
	return file.commit, writeAtomically(ref, []byte(file.commit))
}

// path downloads a file unless the cache has it, or knows that the commit lacks it.
func (r *repository) path(ctx context.Context, name string) (string, error) {
	if err := checkLocal(name); err != nil {
		return "", err
	}
	path := filepath.Join(r.dir, "snapshots", r.commit, name)
	absent := filepath.Join(r.dir, ".no_exist", r.commit, name)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	if _, err := os.Stat(absent); err == nil {
		return "", fs.ErrNotExist
	}
	if r.offline && name == "modules.json" { // to guess that there is none could give the model the wrong activation
		return "", fmt.Errorf("HF_HUB_OFFLINE is set and the cache does not say whether it has a %s: start once online, or name the folder %s", name, filepath.Dir(path))
	}
	if r.offline {
		return "", fs.ErrNotExist
	}
	file, err := r.describe(ctx, r.commit, name)
	if errors.Is(err, fs.ErrNotExist) {
		_ = writeAtomically(absent, nil) // without the mark, the next start asks again
	}
	if err != nil {
		return "", err
	}
	if err := streamAtomically(path, func(w io.Writer) error { return r.download(ctx, w, name, file) }); err != nil {
		return "", fmt.Errorf("download %s: %w", name, err)
	}
	return path, nil
}

// A remoteFile is what the hub says of a file before sending it.
type remoteFile struct{ commit, digest string }

func (r *repository) describe(ctx context.Context, revision, name string) (remoteFile, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The hub names a large file's digest in the answer that redirects to its storage host, so stop there.
	client := http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Host != via[0].URL.Host || next.Response.Header.Get("X-Linked-Etag") != "" || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := r.request(ctx, &client, http.MethodHead, revision, name)
	if err != nil {
		return remoteFile{}, err
	}
	_ = resp.Body.Close()
	etag := cmp.Or(resp.Header.Get("X-Linked-Etag"), resp.Header.Get("Etag"))
	return remoteFile{resp.Header.Get("X-Repo-Commit"), strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)}, nil
}

func (r *repository) request(ctx context.Context, client *http.Client, method, revision, name string) (*http.Response, error) {
	path := url.URL{Path: "/" + r.name + "/resolve/" + revision + "/" + name}
	req, err := http.NewRequestWithContext(ctx, method, r.endpoint+path.EscapedPath(), nil)
	if err != nil {
		return nil, errors.New("HF_ENDPOINT is not a URL")
	}
	req.Header.Set("Accept-Encoding", "identity") // the size is part of a small file's digest
	if r.token != "" {
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	resp, err := client.Do(req)
	if err != nil {
		// The outer error holds the address, which after a redirect is a signed one.
		return nil, fmt.Errorf("%s is not cached and the hub at %s cannot be reached: %w", name, req.URL.Host, errors.Unwrap(err))
	}
	if resp.StatusCode < http.StatusBadRequest {
		return resp, nil
	}
	_ = resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusNotFound:
		return nil, fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, fmt.Errorf("%w (%s): check the name, or for a gated model accept its terms and set HF_TOKEN", ErrRefused, resp.Status)
	}
	return nil, fmt.Errorf("the hub answered %s for %s", resp.Status, name)
}

// ErrRefused means that the hub does not let this machine have the model.
var ErrRefused = errors.New("the hub refused the download")
