// Package sshconfig sets up the user's ssh client and editor for the hosts under .cage.
package sshconfig

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/internal/stored"
)

// Suffix ends every sandbox's host name.
const Suffix = ".cage"

// VSCodeSettings are the user settings that keep VS Code from offering credentials to a sandbox.
//
//go:embed vscode.json
var VSCodeSettings string

// The shell that ssh starts sees the host name between single quotes, and a name
// that holds one does not match. The options against forwarding only spare the
// person a refusal: the ProxyCommand is the guard.
const block = `Host *` + Suffix + ` "!*'*"
  ProxyCommand %s '%%n'
  User agent
  HostKeyAlias ` + keyAlias + `
  GlobalKnownHostsFile %s
  StrictHostKeyChecking yes
  CanonicalizeHostname no
  ControlPath none
  IdentityAgent none
  ForwardAgent no
  ForwardX11 no
`

// Block returns the section of ssh's configuration. proxy is a command line for a shell, to which the host is added.
func Block(proxy string, key Key) (string, error) {
	knownHosts, err := quotePath(key.knownHosts)
	if err != nil {
		return "", err
	}
	if plain.Line(proxy) != proxy {
		return "", fmt.Errorf("ssh's configuration cannot hold the control character in %q", proxy)
	}
	return fmt.Sprintf(block, strings.ReplaceAll(proxy, "%", "%%"), knownHosts), nil
}

func quotePath(path string) (string, error) {
	if strings.ContainsAny(path, `"\`) || plain.Line(path) != path {
		return "", fmt.Errorf("ssh's configuration cannot hold the path %q", path)
	}
	return `"` + path + `"`, nil
}

// Install writes block to a file of its own in dir, which is ~/.ssh, and includes that
// from the first line of the user's configuration: for each option, ssh takes the first value.
func Install(dir, block string) (path string, err error) {
	path = filepath.Join(dir, "cage_config")
	quoted, err := quotePath(path)
	if err != nil {
		return "", err
	}
	if strings.ContainsAny(path, "*?[%$") {
		return "", fmt.Errorf("ssh would read the path %q as a pattern", path)
	}
	if err := stored.WriteFile(path, []byte("# Written by \"cage ssh-config --install\", which replaces it.\n"+block)); err != nil {
		return "", err
	}
	config := filepath.Join(dir, "config")
	if _, err := os.Lstat(config); err == nil { // People link it into a repository of their own.
		if config, err = filepath.EvalSymlinks(config); err != nil {
			return "", err
		}
	}
	own, err := os.ReadFile(config)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	include := []byte("Include " + quoted)
	if slices.ContainsFunc(bytes.Split(own, []byte("\n")), func(line []byte) bool { return bytes.Equal(bytes.TrimSpace(line), include) }) {
		return path, nil
	}
	return path, stored.WriteFile(config, slices.Concat(include, []byte("\n\n"), own)) // It keeps its mode.
}

// SplitHost reads NAME.cage or NAME.INSTANCE.cage. The instance is "" unless it is one of those that exist.
func SplitHost(host string, instances []string) (name, instanceName string, err error) {
	name, ok := strings.CutSuffix(host, Suffix)
	if !ok || name == "" {
		return "", "", fmt.Errorf("invalid host %q: expected BRANCH.cage or BRANCH.INSTANCE.cage", host)
	}
	if dot := strings.LastIndex(name, "."); dot > 0 && slices.Contains(instances, name[dot+1:]) {
		return name[:dot], name[dot+1:], nil
	}
	return name, "", nil
}
