package project

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/internal/stored"
)

const acceptedVersion = 1

// Accepted is the one version of a repository's file that the user last
// accepted. An earlier one may be looser, so going back to it needs asking too.
type Accepted struct {
	Version  int    `json:"version"`
	Repo     string `json:"repo"`
	Document []byte `json:"document"`
	// FromBase says that it came from the git host, and not from a checkout.
	FromBase bool `json:"fromBase,omitempty"`
}

// acceptedPath starts with a dot, as no instance's name does.
func acceptedPath(store instance.Store, r repo.Repo) string {
	return filepath.Join(store.Home, ".accepted", repo.Slug(r.String(), r.URL())+".json")
}

// ReadAccepted returns the file that the user last accepted for r. It is empty if there is none.
func ReadAccepted(store instance.Store, r repo.Repo) (Accepted, error) {
	return stored.Read[Accepted](acceptedPath(store, r), acceptedVersion)
}

// Accept records that the user has accepted a file for r.
func Accept(store instance.Store, r repo.Repo, file Accepted) error {
	file.Version, file.Repo = acceptedVersion, r.URL()
	record, err := json.Marshal(file)
	if err == nil {
		err = store.Write(acceptedPath(store, r), record)
	}
	if err != nil {
		return fmt.Errorf("record that %s is accepted: %w", FileName, err)
	}
	return nil
}

// ReadFrom returns the project's file in a checkout. It is empty if there is none. An
// agent may have made it a link, so it must be an ordinary file within the checkout.
func ReadFrom(dir string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if _, err := root.Lstat(FileName); errors.Is(err, fs.ErrNotExist) {
		if _, err := root.Lstat(".cage.yml"); err == nil {
			return nil, fmt.Errorf("cage does not read .cage.yml: rename it to %s", FileName)
		}
		return nil, nil
	}
	return ReadFile(root.FS(), FileName)
}

// ReadFile reads enough of an ordinary file for Parse to tell whether it is too large.
func ReadFile(files fs.FS, name string) ([]byte, error) {
	info, err := fs.Stat(files, name)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not an ordinary file")
	}
	var file fs.File
	if err == nil {
		file, err = files.Open(name)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxSize+1))
}
