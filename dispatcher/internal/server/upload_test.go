package server_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/egress/scan/scantest"
)

func TestLFSUploads(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.git("lfs", "install")
	a.git("lfs", "track", "*.dat")
	a.commit("a.dat", noise(1, 3<<20))
	a.lands()
	other := a.agent()
	other.git("lfs", "install")
	other.git("clone", "--branch", branch, a.policy.Repo.URL(), ".")
	if other.read("a.dat") != a.read("a.dat") || a.logged(audit.Allowed, "git.lfs-scanned") != 1 {
		t.Errorf("the object did not land on the record:\n%s", a.auditText())
	}

	uploads := func() int { return len(a.arrivals(forge.ObjectsHost + "/upload")) }
	var out string
	for rule, content := range map[string]func(key string) string{
		"secret.found":       func(key string) string { return noise(2, 5<<20) + zipped("a.txt", prose(999)+key) },
		"secret.unscannable": func(key string) string { return zipped("a.txt", prose(9999)+key)[:500] },
	} {
		key := scantest.GitHubToken()
		a.git("reset", "--hard", "origin/"+branch)
		a.commit("b.dat", content(key))
		out = a.refused(rule)
		contains(t, out, "LFS object "+fmt.Sprintf("%.6x", sha256.Sum256([]byte(content(key)))))
		if a.keepsQuiet(out, key); uploads() != 1 {
			t.Errorf("an object left against %s", rule)
		}
	}
	a.policy.Secrets.Waivers = regexp.MustCompile(`allow-secret fix ([0-9a-f]{16})`).FindStringSubmatch(out)[1:]
	a.apply()
	a.lands()

	object := func(repository, content string) string {
		return fmt.Sprintf("%s%s.git/info/lfs/cage/%x/%d", gitHub, repository, sha256.Sum256([]byte(content)), len(content))
	}
	for _, body := range []string{"other", "harmless, and more", "harm"} {
		a.turnsAway("git.malformed", http.MethodPut, object(a.name, "harmless"), body)
	}
	a.turnsAway("git.too-large", http.MethodPut, object(a.name, "harmless")+strings.Repeat("0", 9), "harmless")
	a.turnsAway("git.lfs-upload", http.MethodPut, object("acme/other", "harmless"), "harmless")
	a.policy.Push = false
	a.apply()
	a.turnsAway("git.lfs-upload", http.MethodPut, object(a.name, "harmless"), "harmless")
	a.turnsAway("git.lfs-upload", http.MethodPost, a.policy.Repo.CloneURL()+"/info/lfs/objects/batch", `{"operation":"download","operation":"upload"}`)
	if uploads() != 2 {
		t.Errorf("%d objects left, want 2", uploads())
	}
}
