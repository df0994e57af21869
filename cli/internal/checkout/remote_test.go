package checkout

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cage.dev/cage/api/repo"
)

func TestAliases(t *testing.T) {
	ssh, err := exec.LookPath("ssh")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	const config = "Host github.com-work work\n HostName github.com\nHost git.example.com\n HostName 192.0.2.7\nHost github.com\n HostName ssh.github.com\n"
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(dir, "ssh"), fmt.Appendf(nil, "#!/bin/sh\nexec %s -F %s/config \"$@\"\n", ssh, dir), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	for address, want := range map[string]string{
		"git@github.com-work:acme/app.git":   "github.com/acme/app",
		"work:acme/app":                      "github.com/acme/app",
		"ssh://git@github.com-work/acme/app": "github.com/acme/app",
		"git@github.com:acme/app":            "github.com/acme/app",
		"git@git.example.com:team/app":       "git.example.com/team/app",
		"https://git.example.com/team/app":   "git.example.com/team/app",
	} {
		if got, err := repo.Parse(unalias(t.Context(), address)); err != nil || got.Host+"/"+got.Path != want {
			t.Errorf("%s is %v, %v; want %s", address, got, err, want)
		}
	}
}
