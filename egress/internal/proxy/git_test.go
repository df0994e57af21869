package proxy_test

import (
	"fmt"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/must"
)

func TestRealGitFetchesButDoesNotPush(t *testing.T) {
	w, dir := newWorld(t, mode(policy.RestrictWrites)), t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(dir, "ca.crt"), []byte(w.policy.CA.Cert), 0o600))
	git := func(args, stdin string) (string, error) {
		cmd := exec.Command("git", strings.Fields(args)...)
		cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_NOSYSTEM=1", "https_proxy=http://" + w.proxied.Addr().String(), "GIT_SSL_CAINFO=" + filepath.Join(dir, "ca.crt")}
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	// Asking for so many tags takes 50 KB, which git compresses.
	var history strings.Builder
	for i := 1; i <= 1000; i++ {
		fmt.Fprintf(&history, "commit refs/heads/main\nmark :%d\ncommitter a <a@example.test> %[1]d +0000\ndata 0\n\n", i)
		fmt.Fprintf(&history, "tag v%d\nfrom :%[1]d\ntagger a <a@example.test> 1 +0000\ndata 0\n\n", i)
		if i%100 == 0 {
			fmt.Fprintf(&history, "reset refs/heads/release-%d\nfrom :%[1]d\n\nreset refs/pull/%[1]d/head\nfrom :%[1]d\n\n", i)
		}
	}
	must.Get(git("init -b main r", ""))(t)
	must.Get(git("-C r config http.receivepack true", ""))(t)
	must.Get(git("-C r fast-import", history.String()))(t)
	backend := &cgi.Handler{Path: must.Get(exec.LookPath("git"))(t), Args: []string{"http-backend"}, Env: []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	fetch := func(commands ...string) {
		for _, args := range commands {
			before := w.spent()
			out, err := git(args, "")
			if t.Logf("git %s costs %d bytes", args, w.spent()-before); err != nil || w.spent() == before || w.spent() > before+2000 {
				t.Fatalf("%v\n%s", err, out)
			}
		}
	}
	w.asDispatcher(backend)
	fetch("clone https://github.com/r forge")
	w.handle(backend.ServeHTTP)
	fetch("-c protocol.version=0 clone https://git.test/r v0", "clone --depth 2 https://git.test/r shallow", "clone https://git.test/r v2", "-C v2 fetch")

	w.trace()
	w.apply(mode(policy.Open))
	out, err := git("-C v2 push origin HEAD:refs/heads/new", "")
	if w.contains(out, "rule network.git-push"); err == nil || len(w.trace().arrivals) > 0 {
		t.Error("the push went out")
	}
}
