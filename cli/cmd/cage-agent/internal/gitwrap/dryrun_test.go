package gitwrap_test

import (
	"context"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/cmd/cage-agent/internal/gitwrap"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != gitwrap.HelperName {
		os.Exit(m.Run())
	}
	if gitwrap.Helper(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr) != nil {
		os.Exit(1)
	}
}

// The server stands for the dispatcher: its hook refuses main, and notes the push's option.
const setUp = `git init -q --bare app.git; git -C app.git config receive.advertisePushOptions true; git -C app.git config http.receivePack true
printf '#!/bin/sh\necho "option=$GIT_PUSH_OPTION_0" >>../seen\n! grep -q main || { echo no main; exit 1; }\n' >app.git/hooks/pre-receive
git init -q -b fix work; cd work; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a; git remote add origin "$URL/app.git"
printf '#!/bin/sh\necho "the hook ran"\n' >.git/hooks/pre-push; chmod +x .git/hooks/pre-push ../app.git/hooks/pre-receive`

func TestADryRunAsksTheServer(t *testing.T) {
	dir, bin := t.TempDir(), t.TempDir()
	git, gitErr := exec.LookPath("git")
	self, err := os.Executable()
	if gitErr != nil || err != nil {
		t.Fatal(gitErr, err)
	}
	var closed atomic.Bool
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if closed.Load() {
			http.Error(w, "read-only", http.StatusForbidden)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	if err := os.WriteFile(filepath.Join(bin, "git"), []byte(gitwrap.Wrapper(bin, dir, server.Listener.Addr().String())), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(self, filepath.Join(bin, gitwrap.HelperName)); err != nil {
		t.Fatal(err)
	}
	run := func(script string, succeeds bool, want ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "URL=" + server.URL, "GIT_SSL_NO_VERIFY=1", "GIT_CONFIG_NOSYSTEM=1"}
		out, err := cmd.CombinedOutput()
		for _, text := range append(want, "") {
			if (err == nil) != succeeds || !strings.Contains(string(out), text) {
				t.Fatalf("%s: %v, want %q in:\n%s", script, err, text, out)
			}
		}
	}
	run(setUp, true)
	run(git+" -C work push --dry-run origin HEAD:main", true) // git alone sees nothing wrong.
	for _, flag := range []string{"--dry-run", "-n", "-fn", "--dry"} {
		run("git -C work push origin HEAD:main "+flag, false, "no main", "the hook ran")
	}
	run(`rm seen; git -C work push -n -u origin fix; cat seen; test -z "$(git -C work for-each-ref refs/remotes)"`, true, "option="+policy.DryRunOption+"\n")
	run("rm seen; git -C work push -n --no-dry-run origin fix:other; cat seen; git -C work rev-parse origin/other", true, "option=\n")
	closed.Store(true)
	run("git -C work push -n origin fix:new", false, "read-only")
	run("PATH="+bin+" git status", false, "no git")
}
