package podinit

import (
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
)

func TestWrite(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	server.Close()
	dir, s := t.TempDir(), session.Session{
		Repo:   repo.Repo{Host: "git.example.com:8443", Path: "team/app"},
		CACert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}
	for range 2 { // As after a restart of the node.
		if err := Write(dir, s, []byte("program"), nil); err != nil {
			t.Fatal(err)
		}
	}
	if wrapper, err := os.ReadFile(filepath.Join(dir, "bin", "gh")); string(wrapper) != "program" {
		t.Errorf("gh is %q, %v", wrapper, err)
	}
	store, _ := os.ReadFile(filepath.Join(dir, layout.TrustStoreName))
	if certs, err := pkcs12.DecodeTrustStore(store, ""); err != nil || len(certs) != 1 || !certs[0].Equal(server.Certificate()) {
		t.Errorf("Java's store has %d certificates, %v", len(certs), err)
	}
	policy, _ := os.ReadFile(filepath.Join(dir, layout.BrowserPolicyName))
	if want := `{"CACertificates":["` + base64.StdEncoding.EncodeToString(server.Certificate().Raw) + `"]}`; string(policy) != want {
		t.Errorf("the browsers' policy is %s, want %s", policy, want)
	}
	for spelling, want := range map[string]string{
		"git@git.example.com:a/b.git": "https://git.example.com:8443/a/b.git", "ssh://git@github.com/a/b": "https://github.com/a/b",
		"ssh://git@github.com:22/a/b": "https://github.com/a/b", "git+ssh://git@github.com/a/b": "https://github.com/a/b",
		"git@github.com:/a/b": "https://github.com/a/b", "github.com:a/b": "https://github.com/a/b",
		"ssh://git@ssh.github.com:443/a/b": "https://github.com/a/b", "git@github.com.example.com:a/b": "git@github.com.example.com:a/b",
	} {
		git := exec.Command("git", "ls-remote", "--get-url", spelling)
		git.Dir, git.Env = dir, []string{"GIT_CONFIG_SYSTEM=" + filepath.Join(dir, layout.GitConfigName)}
		if got, err := git.Output(); strings.TrimSpace(string(got)) != want {
			t.Errorf("git reads %q as %q, %v", spelling, got, err)
		}
	}
}
