package server_test

import (
	"archive/zip"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/dispatcher/internal/gate"
	"cage.dev/cage/dispatcher/internal/push"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/egress/scan"
	"cage.dev/cage/egress/scan/scantest"
)

func zipped(name, content string) string {
	var b strings.Builder
	archive := zip.NewWriter(&b)
	must(io.WriteString(must(archive.Create(name)), content))
	return must(&b, archive.Close()).String()
}

// hogOnlyKey returns a key that TruffleHog knows and the egress's rules do not.
func hogOnlyKey(t *testing.T) string {
	key := scantest.Fill(rand.New(rand.NewPCG(1, 2)), "abyssale-<h40>") // That detector wants only its vendor's name nearby.
	if found := must(scan.New(scan.Options{})).Bytes([]byte(key)); len(found) > 0 {
		t.Fatalf("the egress's rule %s finds it: pick another kind of key", found[0].Rule)
	}
	return key
}

// rawCommit makes a commit on HEAD with one more header.
func (a *agent) rawCommit(header string) {
	const who = "Agent <agent@example.com> 1700000000 +0000"
	text := fmt.Sprintf("tree %s\nparent %s\nauthor %s\ncommitter %s\n%s\n\nChange\n", a.git("rev-parse", "HEAD^{tree}"), a.head(), who, who, header)
	a.git("reset", "--soft", a.pipe(text, "hash-object", "-w", "-t", "commit", "--stdin"))
}

// addEntry commits a symbolic link or a submodule.
func (a *agent) addEntry(mode, id, path string) {
	a.git("update-index", "--add", "--replace", "--cacheinfo", mode, id, path)
	a.git("commit", "--message", "Add an entry")
}

func (a *agent) blob(content string) string { return a.pipe(content, "hash-object", "-w", "--stdin") }

func TestSecretAnywhereInAPush(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	start := a.head()
	for _, tt := range []struct {
		name, key, where string
		plant            func(key string)
	}{
		{"text", scantest.GitHubToken(), `file "a/b.txt", line 2`, func(key string) { a.commit("a/b.txt", "one\n"+key+"\n") }},
		{"known to TruffleHog alone", hogOnlyKey(t), `file "b.txt", line 1`, func(key string) { a.commit("b.txt", key+"\n") }},
		{"the git token", a.policy.Token, `file "b.txt"`, func(key string) { a.commit("b.txt", key) }},
		{"ignore comment", scantest.GitHubToken(), "line 1", func(key string) { a.commit("b.py", "k = '"+key+"' # trufflehog:ignore\n") }},
		{"binary file", scantest.GitHubToken(), `file "b.png"`, func(key string) { a.commit("b.png", noise(5, 5000)+"\x00"+key+"\x00"+noise(6, 5000)) }},
		{"archive", scantest.GitHubToken(), `file "b.jar", entry "app.properties", line 1`, func(key string) { a.commit("b.jar", zipped("app.properties", key+"\n"+prose(2000))) }},
		{"message", scantest.GitHubToken(), "the message or headers", func(key string) { a.git("commit", "--allow-empty", "--message", "Use "+key) }},
		{"author", scantest.GitHubToken(), "the message or headers", func(key string) { a.git("commit", "--allow-empty", "-m", "x", "--author", key+" <a@example.com>") }},
		{"header", scantest.GitHubToken(), "the message or headers", func(key string) { a.rawCommit("note " + key) }},
		{"file name", scantest.GitHubToken(), `a file name in folder "src"`, func(key string) { a.commit("src/"+key, a.read("README.md")) }},
		{"name after a newline", scantest.GitHubToken(), "a file name in the top folder", func(key string) { a.commit("a\n"+key, "x") }},
		{"folder name, known to TruffleHog alone", hogOnlyKey(t), "withheld", func(key string) { a.commit(key+"/b.txt", scantest.GitHubToken()) }},
		{"link target", scantest.GitHubToken(), `file "link"`, func(key string) { a.addEntry("120000", a.blob(key), "link") }},
		{"submodule ID", scantest.AWSKeyID(), "top folder", func(key string) { a.addEntry("160000", hex.EncodeToString([]byte(key)), "module") }},
		{"deleted, then a newer main merged", scantest.GitHubToken(), "git rebase -i", func(key string) {
			a.commit("b.txt", key)
			a.git("revert", "HEAD")
			a.colleague("main", map[string]string{"main.txt": "news\n"})
			a.git("pull", "--no-rebase", "origin", "main")
		}},
	} {
		t.Log(tt.name)
		tt.plant(tt.key)
		out := a.refused("secret.found")
		contains(t, out, tt.where, "git commit --amend", "cage allow-secret fix ")
		a.keepsQuiet(out, tt.key)
		a.git("reset", "--hard", start)
	}
	a.commit("b.jar", zipped("app.properties", prose(2000)))
	a.lands()
}

func TestSecretInWhatARefusalWouldRepeat(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	for _, key := range []string{scantest.GitHubToken(), hogOnlyKey(t)} {
		// git itself prints the ref that it was given.
		out := a.refused("git.other-ref", "origin", "HEAD:refs/heads/"+key)
		a.keepsQuiet(strings.Join(regexp.MustCompile(`(?m)^remote:.*`).FindAllString(out, -1), "\n"), key)
		a.commit(".husky/"+key, "true\n")
		a.keepsQuiet(a.refused("git.protected-path"), key)
		a.git("reset", "--hard", "HEAD^")
		a.commit(".gitmodules", "[submodule \"m\"]\n\tpath = m\n\turl = -x "+key+"\n")
		a.keepsQuiet(a.refused("git.malformed"), key)
		a.git("reset", "--hard", "HEAD^")
	}
}

func TestWaiver(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	waive := func(out string) {
		a.policy.Secrets.Waivers = append(a.policy.Secrets.Waivers, regexp.MustCompile(`allow-secret fix ([0-9a-f]{16})`).FindStringSubmatch(out)[1])
		a.apply()
	}
	key, other := scantest.GitHubToken(), scantest.GitHubToken()
	first := a.commit("a.txt", key)
	a.commit("b.txt", other)
	out := a.refused("secret.found")
	fingerprint := policy.Fingerprint("github-token", []byte(key))
	contains(t, out, fmt.Sprintf(`a secret (github-token, fingerprint %s) is in commit %s, file "a.txt", line 1`, fingerprint, first[:12]), `also: a secret`, `"b.txt"`)
	contains(t, a.auditText(), fingerprint)
	waive(out)
	contains(t, a.refused("secret.found"), `"b.txt"`)
	a.git("reset", "--hard", first)
	a.git("commit", "--amend", "--message", "The fingerprint survives a rewrite")
	a.lands()

	archive := zipped("a.txt", prose(5000))
	a.commit("broken.zip", archive[:60]+noise(7, 100)+archive[160:])
	waive(a.refused("secret.unscannable"))
	a.lands()

	a.policy.Secrets.Patterns = []policy.Pattern{{Name: "ticket", Regex: `ACME-[0-9]{6}`}}
	a.apply()
	a.commit("c.txt", "ACME-482913\n")
	contains(t, a.refused("secret.found"), "pattern.ticket")
}

func TestSecretThatUpstreamHas(t *testing.T) {
	t.Parallel()
	s := start(t)
	key, inName, removed, purged := scantest.GitHubToken(), scantest.GitHubToken(), scantest.GitHubToken(), scantest.GitHubToken()
	s.colleague("main", map[string]string{"a.txt": key + "\n" + prose(500), inName: "x", "dir/" + scantest.GitHubToken(): "y", "old.txt": removed})
	s.colleague("main", map[string]string{"old.txt": "gone\n"})
	hog, private := hogOnlyKey(t), scantest.PrivateKey()
	s.colleague("other", map[string]string{"hog.txt": hog, "key.pem": private})
	s.colleague("leak", map[string]string{"leak.txt": purged})
	a := s.clone()
	a.commit("a.txt", "A new first line\n"+a.read("a.txt"))
	a.commit("dir/new.txt", "beside a name that holds a key\n")
	a.lands()
	a.git("mv", "a.txt", "b.txt")
	a.commit("b.txt", a.read("b.txt")+"Moved and edited\n")
	a.lands()
	a.commit("old.txt", removed)
	a.lands()

	a.commit("elsewhere/copy.py", fmt.Sprintf("KEYS = [%q, %q]\n", removed, hog)+strings.ReplaceAll("\n"+private, "\n", "\n    # "))
	a.lands()

	added := scantest.GitHubToken()
	a.commit("b.txt", a.read("b.txt")+added)
	out := a.refused("secret.found")
	contains(t, out, policy.Fingerprint("github-token", []byte(added)))
	if strings.Contains(out, policy.Fingerprint("github-token", []byte(key))) {
		t.Errorf("the old secret is blamed too:\n%s", out)
	}
	a.git("reset", "--hard", "HEAD^")

	// The mirror still has the objects of a branch that the user deleted, but upstream does not.
	must(world.forge.SetRef(forge.Ref{Repo: s.name, Name: "refs/heads/leak"}))
	a.git("merge", "origin/leak")
	a.refused("secret.found")
}

func TestOnlyScannedObjectsLeave(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	tip, key := a.commit("notes.txt", "one\n"), scantest.GitHubToken()
	var sent atomic.Value
	a.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isPack(r) {
			body := string(must(io.ReadAll(r.Body)))
			sent.Store(body[strings.Index(body, "PACK"):])
			r.Body = io.NopCloser(strings.NewReader(body))
		}
		return false
	})
	// The pack is stored without compression, so the key shows in it and in any copy of its bytes.
	a.git("config", "pack.compression", "0")
	ours := a.pack("HEAD", a.blob(key))
	contains(t, ours, key, "committer Agent")
	a.holds("git.malformed", func() { a.post(tip, ours+key) })
	contains(t, a.post(tip, ours).body, "ok "+ownRef)
	if pack, _ := sent.Load().(string); !strings.HasPrefix(pack, "PACK\x00\x00\x00\x02\x00\x00\x00\x03") || strings.Contains(pack, key) || strings.Contains(pack, "committer Agent") {
		t.Errorf("upstream got the pack %q, want only a commit, its tree and its file, compressed afresh", pack)
	}
}

// swappableGate lets a test change the push scanner under a running dispatcher.
type swappableGate struct{ atomic.Pointer[gate.Client] }

var _ push.Gate = (*swappableGate)(nil)

func (g *swappableGate) Warm() { g.Load().Warm() }

func (g *swappableGate) Scan(ctx context.Context, rules scan.Options, name string, object io.Reader) ([]gate.Finding, error) {
	return g.Load().Scan(ctx, rules, name, object)
}

func TestBrokenGateRefuses(t *testing.T) {
	// Not parallel: a fork elsewhere would keep the scripts open for writing, and too busy to run.
	var current swappableGate
	a := start(t, func(s *sandbox) { s.config.Gate = &current }).clone()
	a.commit("notes.txt", "one\n")
	for cause, script := range map[string]string{
		"no such file":                      "",
		"without a verdict (signal: kill":   "kill -9 $$",
		"without a verdict (exit status 0)": "exit 0",
		"no progress":                       "exec /bin/sleep 60",
	} {
		options := gate.Options{Program: filepath.Join(t.TempDir(), "cage-gate")}
		if script != "" {
			check(t, os.WriteFile(options.Program, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
		}
		if cause == "no progress" {
			options.Stall = 50 * time.Millisecond
		}
		current.Store(gate.New(options))
		contains(t, a.refused("secret.scan-failed"), "the secret scan failed", strings.Split(cause, " (")[0])
		current.Load().Close()
	}
	current.Store(realGate(t))
	a.lands()
}
