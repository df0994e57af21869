package sshconfig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"golang.org/x/crypto/ssh"
)

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestAHostStaysTextInTheProxyCommand(t *testing.T) {
	dir := t.TempDir()
	key := must[Key](t)(LoadKey(filepath.Join(dir, "a b%h")))
	config := filepath.Join(dir, "config")
	// Whatever the block does not take ends here, and goes to no network.
	block := must[string](t)(Block(`sh -c 'printf %s "$0" >seen'`, key)) + "Host *\n  ProxyCommand false\n"
	if err := os.WriteFile(config, []byte(block), 0o600); err != nil {
		t.Fatal(err)
	}
	for host, mustPass := range map[string]bool{
		"fix.cage": true, "Feature/Login.cage": true, "50%h.cage": true, "größe.cage": false, "a#b!c.cage": false,
		"$(>ran).cage": false, "`>ran`.cage": false, "a;>ran;.cage": false, "a';>ran;'.cage": false, `a";>ran;".cage`: false,
	} {
		cmd := exec.Command("ssh", "-F", config, "--", host)
		cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}
		out, _ := cmd.CombinedOutput() // No server answers.
		seen, err := os.ReadFile(filepath.Join(cmd.Dir, "seen"))
		if (err == nil || mustPass) && string(seen) != host {
			t.Errorf("%s arrives as %q: %s", host, seen, out)
		}
		if _, err := os.Stat(filepath.Join(cmd.Dir, "ran")); err == nil {
			t.Errorf("%s ran as a command", host)
		}
	}
	// Newer versions of ssh refuse a quote by themselves, so the exclusion is tried on another letter.
	if err := os.WriteFile(config, []byte(strings.Replace(block, `!*'*`, `!*q*`, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	if out := must[[]byte](t)(exec.Command("ssh", "-F", config, "-G", "aqb.cage").Output()); !strings.Contains(string(out), "proxycommand false") {
		t.Errorf("an excluded host gets:\n%s", out)
	}
}

func TestInstallComesFirstAndKeepsTheRest(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my home")
	key := must[Key](t)(LoadKey(dir))
	const own = "User me\r\nHost *\n  ForwardAgent yes\n  ProxyJump gate.example.com\n"
	linked := filepath.Join(dir, "dotfile")
	if err := os.WriteFile(linked, []byte(own), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(linked, filepath.Join(dir, "config")); err != nil {
		t.Fatal(err)
	}
	for _, proxy := range []string{"old", "new"} {
		must[string](t)(Install(dir, must[string](t)(Block(proxy, key))))
	}
	if got := string(must[[]byte](t)(os.ReadFile(linked))); strings.Count(got, "Include") != 1 || !strings.HasSuffix(got, "\n"+own) {
		t.Errorf("the configuration is now:\n%s", got)
	}
	for host, wants := range map[string][]string{
		"fix.cage":    {"user agent\n", "forwardagent no\n", "proxycommand new '%n'\n"},
		"example.com": {"user me\n", "forwardagent yes\n", "proxyjump gate.example.com\n"},
	} {
		out := must[[]byte](t)(exec.Command("ssh", "-F", filepath.Join(dir, "config"), "-G", host).Output())
		for _, want := range wants {
			if !strings.Contains(string(out), want) {
				t.Errorf("%s lacks %q", host, want)
			}
		}
	}
}

func TestWhatTheConfigurationCannotHoldIsRefused(t *testing.T) {
	for proxy, key := range map[string]Key{"a\nLocalCommand b": {knownHosts: "/a"}, "quote": {knownHosts: `/a"b`}, "newline": {knownHosts: "/a\nb"}} {
		if block, err := Block(proxy, key); err == nil {
			t.Errorf("got:\n%s", block)
		}
	}
}

func TestFirstConnectionsAgreeOnOneKey(t *testing.T) {
	dir, keys := t.TempDir(), make([]Key, 8)
	var all sync.WaitGroup
	for i := range keys {
		all.Go(func() {
			var err error
			if keys[i], err = LoadKey(dir); err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); t.Failed() {
		return
	}
	known := string(must[[]byte](t)(os.ReadFile(keys[0].knownHosts)))
	for _, key := range keys {
		if known != "cage "+string(ssh.MarshalAuthorizedKey(key.PublicKey())) {
			t.Errorf("a key differs from the known one, %s", known)
		}
	}
}

func TestSplitHost(t *testing.T) {
	for host, want := range map[string][2]string{
		"fix.cage": {"fix"}, "team.cage": {"team"}, "release-1.2.cage": {"release-1.2"}, "Feat/A.team.cage": {"Feat/A", "team"},
		".cage": {}, "example.com": {},
	} {
		name, instance, err := SplitHost(host, []string{"team"})
		if [2]string{name, instance} != want || (err != nil) != (want[0] == "") {
			t.Errorf("%s gives %q of %q: %v", host, name, instance, err)
		}
	}
}
