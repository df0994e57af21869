package sshconfig

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"cage.dev/cage/internal/stored"
)

// keyAlias is the one name under which ssh knows all sandboxes.
const keyAlias = "cage"

// Key is the host key that the guard shows to ssh. It opens nothing, and never enters a sandbox.
type Key struct {
	ssh.Signer
	knownHosts string
}

// LoadKey returns the key that is kept under $CAGE_HOME, and makes it the first time.
func LoadKey(cageHome string) (Key, error) {
	dir := filepath.Join(cageHome, "ssh_host") // No instance can have this name.
	path, key := filepath.Join(dir, "key"), Key{knownHosts: filepath.Join(dir, "known_hosts")}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createKey(path)
	}
	if err == nil {
		key.Signer, err = ssh.ParsePrivateKey(text)
	}
	if err != nil {
		return Key{}, fmt.Errorf("load the host key %s: %w", path, err)
	}
	line := append([]byte(keyAlias+" "), ssh.MarshalAuthorizedKey(key.PublicKey())...)
	if known, _ := os.ReadFile(key.knownHosts); bytes.Equal(known, line) {
		return key, nil
	}
	return key, stored.WriteFile(key.knownHosts, line)
}

// createKey returns the key of whoever came first: an editor opens several connections at once.
func createKey(path string) ([]byte, error) {
	_, private, _ := ed25519.GenerateKey(nil) // It never fails.
	encoded, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	draft := path + rand.Text()
	defer os.Remove(draft)
	if err := stored.WriteFile(draft, pem.EncodeToMemory(encoded)); err != nil {
		return nil, err
	}
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}
