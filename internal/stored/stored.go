// Package stored reads and writes the small versioned files in which cage's programs keep their state.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"cage.dev/cage/api/policy"
)

// Read decodes the JSON file at path, as policy.Decode does. A file that does not exist is the zero T.
func Read[T any](path string, version int) (value T, err error) {
	document, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err == nil {
		value, err = policy.Decode[T](document, version)
	}
	if err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}

// Write is WriteFile for a value, as JSON.
func Write[T any](path string, value T) error {
	document, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(path, append(document, '\n'))
}

// WriteFile replaces a file all at once, and makes its folder if need be. What it makes is private.
func WriteFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
