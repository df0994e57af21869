// Package gitea runs a real Gitea for a test, behind a world's GiteaHost. It listens only on a socket.
package gitea

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/tools"
)

// API is where its routes start.
const API = "https://" + world.GiteaHost + "/api/v1"

const settings = `I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
LFS_START_SERVER = true
PROTOCOL = http+unix
HTTP_ADDR = %s
ROOT_URL = https://%s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository]
ENABLE_PUSH_CREATE_USER = true
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Gitea is a running one.
type Gitea struct {
	// Tokens has one for each user, which may do all that the user may.
	Tokens map[string]string
}

// Start runs a Gitea with these users until the test ends.
func Start(t testing.TB, w *world.Client, users ...string) Gitea {
	t.Helper()
	dir, err := os.MkdirTemp("", "gitea") // Short enough for a socket's path.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket, config := filepath.Join(dir, "socket"), filepath.Join(dir, "app.ini")
	if err := errors.Join(os.WriteFile(config, fmt.Appendf(nil, settings, socket, world.GiteaHost), 0o600), w.MountGitea(socket)); err != nil {
		t.Fatal(err)
	}
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), tools.Path("gitea"), append([]string{"--work-path", dir, "--config", config}, args...)...)
		cmd.Env, cmd.WaitDelay = []string{"HOME=" + dir, "USER=git", "PATH=/usr/local/bin:/usr/bin:/bin"}, time.Second
		return cmd
	}
	run := func(args ...string) string {
		out, err := command(args...).CombinedOutput()
		if err != nil {
			t.Fatalf("gitea %v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	run("migrate")
	g := Gitea{Tokens: map[string]string{}}
	for _, name := range users {
		g.Tokens[name] = regexp.MustCompile(`[0-9a-f]{40}`).FindString(run("admin", "user", "create", "--username", name, "--email", name+"@example.com",
			"--random-password", "--must-change-password=false", "--admin=false", "--access-token", "--access-token-scopes", "all"))
	}
	var log bytes.Buffer
	server := command("web")
	server.Stdout, server.Stderr = &log, &log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = server.Wait(); t.Failed() { // The test's context has ended it.
			t.Logf("Gitea's log ends:\n%s", log.Bytes()[max(log.Len()-3000, 0):])
		}
	})
	err = wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		reply, err := w.Request(world.Request{Method: http.MethodGet, URL: API + "/user", Token: g.Tokens[users[0]]})
		return reply.Status == http.StatusOK, err
	})
	if err != nil {
		t.Fatalf("wait for Gitea: %v", err)
	}
	return g
}
