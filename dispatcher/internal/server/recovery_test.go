package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/egress/scan/scantest"
)

func TestStateRecoversFromWhatAKillLeaves(t *testing.T) {
	t.Parallel()
	a := start(t).clone()
	a.commit("notes.txt", "one\n")
	a.lands()
	state := func(path string) string { return filepath.Join(a.config.StateDir, path) }
	create := func(paths ...string) {
		for _, path := range paths {
			check(t, os.MkdirAll(filepath.Dir(state(path)), 0o700))
			check(t, os.WriteFile(state(path), []byte("half"), 0o600))
		}
	}
	remove := func(glob string) {
		paths := must(filepath.Glob(state(glob)))
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s", glob)
		}
		for _, path := range paths {
			check(t, os.RemoveAll(path))
		}
	}
	leftovers := []string{
		"mirror-v1.git/refs/heads/main.lock", "mirror-v1.git/" + ownRef + ".lock", "mirror-v1.git/packed-refs.lock",
		"mirror-v1.git/objects/pack/tmp_pack_1", "mirror-v1.git/objects/pack/pack-1.pack",
		"quarantine/objects/pack/pack-1.idx", "quarantine/incoming.pack",
	}
	for i, damage := range []func(){
		func() { create(leftovers...) },
		func() { remove("mirror-v1.git"); create("mirror-v1.git.new/config.lock") },
		func() { remove("mirror-v1.git/HEAD") },
		func() { remove("mirror-v1.git/objects/pack/*") },
		func() { create("mirror-v1.git/refs/heads/main") },
	} {
		a.stop()
		damage()
		a.restart()
		a.colleague("main", map[string]string{"main.txt": fmt.Sprint(i)})
		a.git("commit", "--amend", "--message", fmt.Sprint("Try ", i))
		a.lands("--force")
		for _, path := range leftovers {
			if _, err := os.Stat(state(path)); err == nil {
				t.Errorf("damage %d: %s is still there", i, path)
			}
		}
	}

	// Without its record the sandbox owns no commit.
	a.stop()
	create("pushed.json")
	a.restart()
	a.git("commit", "--amend", "--message", "Reworded")
	a.refused("git.force-push", "--force", "origin", "HEAD")
}

// What released versions have stored must stay readable.
func TestRecordVersion1(t *testing.T) {
	t.Parallel()
	var pushed string
	a := start(t, func(s *sandbox) {
		pushed = s.colleague(branch, map[string]string{"notes.txt": "one\n"})
		record := fmt.Sprintf(`{"version":1,"commits":[%q],"lastPush":{"commit":%[1]q,"time":"2026-01-02T03:04:05Z"}}`, pushed)
		check(t, os.WriteFile(filepath.Join(s.config.StateDir, "pushed.json"), []byte(record), 0o600))
	}).clone()
	if last := a.report().LastPush; last == nil || last.Commit != pushed || last.Time.Year() != 2026 {
		t.Errorf("the last push is %+v", last)
	}
	a.lands("--force")
}

func TestConcurrentPushesTakeTurns(t *testing.T) {
	t.Parallel()
	s := start(t)
	must(world.forge.SetRef(forge.Ref{Repo: s.name, Name: ownRef, Revision: "main"}))
	var pushes []*exec.Cmd
	for i := range 4 {
		a := s.clone()
		a.commit("notes.txt", fmt.Sprint(i))
		pushes = append(pushes, a.command("push", "origin", "HEAD"))
	}
	winners := make(chan *exec.Cmd, len(pushes))
	var all sync.WaitGroup
	for _, cmd := range pushes {
		all.Go(func() {
			if cmd.Run() == nil {
				winners <- cmd
			}
		})
	}
	all.Wait()
	if len(winners) != 1 || len(s.arrivals("/git-receive-pack")) != 1 {
		t.Errorf("%d pushes succeeded and %d arrived, want one", len(winners), len(s.arrivals("/git-receive-pack")))
	}
}

func overSocket(path string) *http.Transport {
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}}
}

// TestProgram runs the built cage-dispatcher on its sockets, and kills its worker at each step of a push.
func TestProgram(t *testing.T) {
	t.Parallel()
	s := prepare(t, forge.NewRepo{Name: "acme"})
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	if out, err := exec.Command("go", "build", "-o", dir, "cage.dev/cage/dispatcher/cmd/cage-dispatcher", "cage.dev/cage/internal/supervise/cage-keeper").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	check(t, os.Symlink(world.gateProgram, in("cage-gate")))
	serve := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), in("cage-dispatcher"), "serve", "--policy", in("policy"),
			"--forge-socket", in("forge"), "--report-socket", in("report"), "--state", s.config.StateDir, "--scratch", dir)
		cmd.Env, cmd.Cancel = []string{"PATH=" + os.Getenv("PATH")}, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		return cmd
	}
	publish := func(document []byte) {
		check(t, os.WriteFile(in("next"), document, 0o600))
		check(t, os.Rename(in("next"), in("policy")))
	}
	awaitPolicy := func() {
		await(t, "the policy", func() bool {
			var state report.Dispatcher
			response, err := (&http.Client{Transport: overSocket(in("report"))}).Get("http://dispatcher" + report.Path)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			check(t, json.NewDecoder(response.Body).Decode(&state))
			return state.Repository.Access == report.Reachable && state.PolicyDigest == policy.Digest(must(json.Marshal(s.policy)))
		})
	}

	publish([]byte(`{"version":99}`))
	if out, err := serve().CombinedOutput(); err == nil || !strings.Contains(string(out), "version 99") {
		t.Fatalf("with a bad policy: %v\n%s", err, out)
	}
	publish(must(json.Marshal(s.policy)))
	stale := must(net.ListenUnix("unix", &net.UnixAddr{Name: in("forge")}))
	stale.SetUnlinkOnClose(false)
	stale.Close()
	cmd := serve()
	cmd.Stdout = s
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	s.dispatch = (&httputil.ReverseProxy{
		Transport: overSocket(in("forge")), ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "dispatcher" },
	}).ServeHTTP
	awaitPolicy()
	if mode := must(os.Stat(in("forge"))).Mode().Perm(); mode != 0o666 {
		t.Errorf("the socket's mode is %o", mode)
	}

	a := s.clone()
	a.commit("notes.txt", "one\n")
	a.lands()
	killWorker := func() {
		for _, list := range must(filepath.Glob("/proc/[0-9]*/status")) {
			if status, _ := os.ReadFile(list); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", cmd.Process.Pid)) {
				_ = syscall.Kill(must(strconv.Atoi(filepath.Base(filepath.Dir(list)))), syscall.SIGKILL)
			}
		}
	}
	for step, reached := range map[string]func(*http.Request) bool{
		"fetch": func(r *http.Request) bool {
			return r.Method == http.MethodPost && r.UserAgent() != "git/cage" && r.Host == forge.GitHubHost
		},
		"send": isPack,
	} {
		s.colleague("main", map[string]string{"main.txt": step})
		before := s.upstream().Tip(branch)
		s.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
			if reached(r) {
				killWorker()
			}
			return reached(r)
		})
		a.commit("notes.txt", step)
		if a.fails("push", "origin", "HEAD"); s.upstream().Tip(branch) != before {
			t.Errorf("upstream moved after a kill during the %s", step)
		}
		s.intercept(nil)
		awaitPolicy()
	}
	a.lands()
	contains(t, string(must(exec.Command(in("cage-dispatcher"), "diff", "--report-socket", in("report")).Output())), "+++ b/notes.txt")

	a.commit("notes.txt", scantest.GitHubToken())
	contains(t, a.fails("push", "origin", "HEAD"), "secret.found")
	s.policy.Push = false
	publish(must(json.Marshal(s.policy)))
	awaitPolicy()
	contains(t, a.fails("push", "origin", "HEAD"), "git.read-only")

	check(t, cmd.Process.Signal(syscall.SIGTERM))
	check(t, cmd.Wait())
	contains(t, s.auditText(), `"rule":"git.own-branch"`, `"rule":"secret.found"`)
}
