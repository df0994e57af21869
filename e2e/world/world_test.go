package world_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/tools"
)

// must takes a call's two results, and stops the test binary on an error that no test expects.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantIn(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// shell runs real programs straight against a world, with the main token.
type shell struct {
	*world.Loopback
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, w *world.Loopback) *shell {
	t.Helper()
	tools.Path("gh")
	return &shell{w, t, t.TempDir(), append(w.Env(t), "GH_TOKEN="+w.Token,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=credential.helper", `GIT_CONFIG_VALUE_0=!f() { echo username=x; echo "password=$GH_TOKEN"; }; f`)}
}

func (s *shell) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-ec", script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, s.env, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (s *shell) run(script string, wants ...string) string {
	s.t.Helper()
	out, err := s.try(script)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	wantIn(s.t, out, wants...)
	return out
}

func (s *shell) fails(script string, wants ...string) {
	s.t.Helper()
	out, err := s.try(script)
	if err == nil {
		s.t.Fatalf("%s succeeded:\n%s", script, out)
	}
	wantIn(s.t, out, wants...)
}

func (s *shell) write(name string, content []byte) {
	check(os.WriteFile(filepath.Join(s.dir, name), content, 0o600))
}

// checkout is a repository for one test, and a clone of it on the branch "fix", which is one commit ahead.
type checkout struct {
	*shell
	repo string
}

func newCheckout(t *testing.T, w *world.Loopback, name string) checkout {
	t.Helper()
	c := checkout{newShell(t, w), "acme/" + name}
	check(w.AddRepo(forge.NewRepo{Name: c.repo}))
	c.commit("fix", "fix.txt")
	c.env = append(c.env, "R="+c.repo)
	c.run("git clone -q -b fix https://github.com/$R.git .")
	return c
}

func (c checkout) commit(branch, file string) string {
	return must(c.Commit(forge.Commit{Repo: c.repo, Branch: branch, Files: map[string]string{file: "by a colleague\n"}}))
}

func (c checkout) state() forge.Repo { return must(c.Repo(c.repo)) }

type reply struct {
	status int
	body   string
	header http.Header
}

// fetch sends one request, and follows no redirect. Headers come as name, value.
func fetch(w *world.Loopback, method, url, body string, headers ...string) reply {
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	transport := w.Transport()
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	check(err)
	defer response.Body.Close()
	return reply{response.StatusCode, string(must(io.ReadAll(response.Body))), response.Header}
}
