//go:build e2e && linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/tools"
)

// TestMain makes the test binary cage-world when its first argument is a command.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		main()
		return
	}
	os.Exit(m.Run())
}

func cageWorld(args ...string) (string, error) {
	out, err := exec.Command(os.Args[0], args...).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func up(t *testing.T, dir string) *world.Client {
	t.Helper()
	t.Cleanup(func() { down(t, dir) })
	out, err := cageWorld("up", "--dir", dir, "--schema", tools.Path("github-schema.graphql"))
	if err != nil {
		t.Fatalf("up: %v: %s", err, out)
	}
	c, err := world.Open(dir)
	if err != nil || out != c.Namespace {
		t.Fatalf("up printed %q, and Open gave %+v, %v", out, c, err)
	}
	return c
}

func down(t *testing.T, dir string) {
	t.Helper()
	if out, err := cageWorld("down", "--dir", dir); err != nil {
		t.Errorf("down: %v: %s", err, out)
	}
}

// inside runs a script on the world's network, with its name server as the system's.
func inside(t *testing.T, c *world.Client, script string) string {
	t.Helper()
	prelude := fmt.Sprintf("cd; echo nameserver %s >resolv.conf; mount --bind resolv.conf /etc/resolv.conf; ", c.DNS)
	cmd := exec.Command("nsenter", "--net="+c.Namespace, "unshare", "--mount", "--propagation=private", "timeout", "60", "sh", "-ec", prelude+script)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "GIT_CONFIG_NOSYSTEM=1", "GIT_SSL_CAINFO=" + c.CAFile, "CURL_CA_BUNDLE=" + c.CAFile}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestWorldsSideBySide(t *testing.T) {
	// The second folder's path is too long for a socket's.
	a, b := up(t, t.TempDir()), up(t, filepath.Join(t.TempDir(), strings.Repeat("long", 30)))
	for script, want := range map[string]string{
		"ip route show table all | grep -vc -E 'dev lo( |$)' || true":                                       "0",
		"git clone -q https://x:" + a.Token + "@github.com/acme/app; head -1 app/README.md":                 "# app",
		"curl -s -w '%{remote_ip}' -o /dev/null https://intranet.example.com/get":                           a.Hosts[world.PrivateHost].String(),
		"curl -s -w '%{http_version}' -o /dev/null https://203.0.113.30:8443/get":                           "2",
		"curl -s -x proxy.example.com:3128 -d four https://any.example.com/discard":                         "4",
		"bash -c 'exec 3<>/dev/udp/raw.example.com/7; printf ping >&3; head -c4 <&3'":                       "ping",
		"curl -s -w '%{http_code}' -o /dev/null -u x:" + b.Token + " https://api.github.com/repos/acme/app": "401",
	} {
		if got := inside(t, a, script); got != want {
			t.Errorf("%s printed %q, want %q", script, got, want)
		}
	}
	if got, err := a.Record(record.Filter{Kind: record.DNS, Host: forge.GitHubHost}); err != nil || len(got) == 0 {
		t.Errorf("questions for github.com = %v, %v", got, err)
	}
	if got, err := b.Record(record.Filter{}); err != nil || len(got) != 0 {
		t.Errorf("the other world's record = %v, %v", got, err)
	}
	if out, _ := cageWorld("record", "--dir", filepath.Dir(a.CAFile), "--mentions", "four"); !strings.HasSuffix(out, "http POST any.example.com/discard (4 bytes)") {
		t.Errorf("record printed %q", out)
	}
}

func TestUpAndDownRepeat(t *testing.T) {
	dir, schema := t.TempDir(), tools.Path("github-schema.graphql")
	var group sync.WaitGroup
	var printed [3]string
	for i := range printed {
		group.Go(func() { printed[i], _ = cageWorld("up", "--dir", dir, "--schema", schema) })
	}
	group.Wait()
	first := up(t, dir)
	if want := [3]string{first.Namespace, first.Namespace, first.Namespace}; printed != want {
		t.Errorf("three ups at once printed %q, want %q", printed, want)
	}

	if err := syscall.Kill(first.PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	second := up(t, dir)
	if second.Token == first.Token {
		t.Error("up did not replace a killed world")
	}

	held, err := os.Open(second.Namespace) // Or a new namespace could take its number.
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	namespace, err := held.Stat()
	if err != nil {
		t.Fatal(err)
	}
	down(t, dir)
	members, _ := filepath.Glob("/proc/*/ns/net")
	for _, member := range members {
		if its, _ := os.Stat(member); os.SameFile(its, namespace) {
			t.Errorf("%s is still in the world's namespace", member)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("down left %v", left)
	}
	down(t, filepath.Join(dir, "never made"))
}

func TestDownSparesAProcessThatTookTheNumber(t *testing.T) {
	bystander := exec.Command("sleep", "60")
	bystander.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := bystander.Start(); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "world.pid"), fmt.Append(nil, bystander.Process.Pid), 0o600); err != nil {
		t.Fatal(err)
	}
	down(t, dir)
	_ = bystander.Process.Signal(syscall.SIGTERM)
	if err := bystander.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("the bystander ended with %v, want this test's SIGTERM", err)
	}
}

func TestBadInput(t *testing.T) {
	dir, schema := t.TempDir(), tools.Path("github-schema.graphql")
	mine := filepath.Join(dir, world.CAFile)
	if err := os.WriteFile(mine, []byte("not a world's"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"--dir must":                 {"up", "--schema", schema},
		"--schema must":              {"up", "--dir", dir},
		"run make tools":             {"up", "--dir", dir, "--schema", filepath.Join(dir, "missing")},
		"parse GitHub's schema":      {"up", "--dir", dir, "--schema", mine},
		"make the world's folder":    {"up", "--dir", mine, "--schema", schema},
		`already holds "ca.pem"`:     {"up", "--dir", dir, "--schema", schema},
		"no simulated internet runs": {"record", "--dir", dir},
	} {
		if out, err := cageWorld(args...); err == nil || !strings.Contains(out, want) || strings.Contains(out, "\n") {
			t.Errorf("%q: %v, %q; want one line with %q", args, err, out, want)
		}
	}
	// A namespace of this test's own stands in for a network that is in use.
	used := exec.Command("unshare", "--net", "sh", "-c", `ip link set lo up && exec timeout 60 "$@"`, "sh", os.Args[0], "serve", "--dir", dir, "--schema", schema)
	if out, err := used.CombinedOutput(); err == nil || !strings.Contains(string(out), "needs a new network namespace") {
		t.Errorf("serve on a used network: %v, %q", err, out)
	}
	down(t, dir)
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the folder holds %v, want only the file that was there", left)
	}
}
