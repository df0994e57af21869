package world

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"cage.dev/cage/e2e/world/tools"
)

// Loopback is a world inside a test's own process. It needs no root.
type Loopback struct {
	*Client
	// Server dials the world's hosts, and is an http.Handler for all of them.
	Server *Server
	// CA is the world's certificate in PEM, and Roots a pool of it alone.
	CA    string
	Roots *x509.CertPool
	// ProxyURL is the world's proxy, which reaches its hosts and nothing else.
	ProxyURL string
	// TLSAddress is where every host speaks https.
	TLSAddress string
}

// Start runs a world until the test ends.
func Start(t testing.TB) *Loopback {
	t.Helper()
	dir := t.TempDir()
	s, err := Serve(Config{Dir: dir, Schema: tools.Path("github-schema.graphql"), Log: io.Discard})
	if err != nil {
		t.Fatalf("start the simulated internet: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("stop the simulated internet: %v", err)
		}
	})
	roots := x509.NewCertPool()
	roots.AddCert(s.authority.root.Leaf)
	return &Loopback{
		Client: newClient(dir, s.Description), Server: s, CA: string(s.authority.pem()), Roots: roots,
		ProxyURL: "http://" + s.bound["tcp/"+strconv.Itoa(ProxyPort)], TLSAddress: s.bound["tcp/443"],
	}
}

// Transport returns a transport that reaches the world's hosts by their names, and trusts its CA.
func (l *Loopback) Transport() *http.Transport {
	return &http.Transport{DialContext: l.Server.Dial, TLSClientConfig: &tls.Config{RootCAs: l.Roots}, ForceAttemptHTTP2: true}
}

// Env returns a whole environment, with a new home, in which git and gh
// reach the world through its proxy. It holds no token.
func (l *Loopback) Env(t testing.TB) []string {
	t.Helper()
	git, err := exec.LookPath("git")
	if err != nil {
		t.Fatal(err)
	}
	// Over HTTP/2, git 2.39 with curl 7.88 can hang at the end of a push that it streams.
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[http]\n\tversion = HTTP/1.1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{
		"HOME=" + home, "PATH=" + tools.Path("") + ":" + filepath.Dir(git) + ":/usr/bin:/bin",
		"HTTPS_PROXY=" + l.ProxyURL, "https_proxy=" + l.ProxyURL, "HTTP_PROXY=" + l.ProxyURL, "http_proxy=" + l.ProxyURL,
		"SSL_CERT_FILE=" + l.CAFile, "GIT_SSL_CAINFO=" + l.CAFile,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=Agent", "GIT_AUTHOR_EMAIL=agent@example.com", "GIT_COMMITTER_NAME=Agent", "GIT_COMMITTER_EMAIL=agent@example.com",
		"GH_TELEMETRY=0", "GH_NO_UPDATE_NOTIFIER=1", "GH_PROMPT_DISABLED=1", "NO_COLOR=1",
	}
}
