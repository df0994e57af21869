//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	"github.com/vishvananda/netns"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
)

// verify runs "cage verify", and returns the names of the checks that fail, and its warnings.
func (b box) verify() (failing, warnings []string) {
	b.Helper()
	var result struct {
		Checks []struct {
			Name, Detail string
			Holds        bool
		}
		Warnings []string
	}
	run := b.cage("verify", "--json")
	if err := json.Unmarshal([]byte(run.Stdout), &result); err != nil || len(result.Checks) != map[bool]int{false: 8, true: 16}[b.object().Spec.Engine] {
		b.Fatalf("verify printed: %s", run.Output())
	}
	for _, check := range result.Checks {
		if !check.Holds {
			failing = append(failing, check.Name)
			b.Logf("%s: %s", check.Name, check.Detail)
		}
	}
	if (run.Status == 0) != (failing == nil) {
		b.Errorf("verify ended with status %d, and these fail: %v", run.Status, failing)
	}
	return failing, result.Warnings
}

// dispatcher returns the folder in /proc of the sandbox's dispatcher: its PID 1, or its worker.
func (b box) dispatcher(worker bool) string {
	b.Helper()
	uid := b.ok(b.kubectl("get", "pod", b.name(), "-o", "jsonpath={.metadata.uid}"))
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		cgroup, _ := os.ReadFile(dir + "/cgroup") // Processes come and go.
		command, _ := os.ReadFile(dir + "/cmdline")
		status, _ := os.ReadFile(dir + "/status")
		first := regexp.MustCompile(`(?m)^NSpid:.*\t1$`).Match(status)
		if strings.Contains(string(cgroup), uid) && strings.HasSuffix(string(command), "cage-dispatcher\x00serve\x00") && first != worker {
			return dir
		}
	}
	b.Fatal("the dispatcher has no process")
	return ""
}

// dialWorld connects from inside the world's network namespace.
func (b box) dialWorld(_ context.Context, _, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	return dialIn(b.World.Namespace, net.JoinHostPort(b.World.Hosts[host].String(), port))
}

// dialIn connects from inside the network namespace at a path.
func dialIn(namespace, address string) (net.Conn, error) {
	var conn net.Conn
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with this goroutine.
		inside, err := netns.GetFromPath(namespace)
		if err == nil {
			err = errors.Join(netns.Set(inside), inside.Close())
		}
		if err == nil {
			conn, err = net.Dial("tcp", address)
		}
		done <- err
	}()
	err := <-done
	return conn, err
}

// bypassDispatcher takes the dispatcher's socket, and sends the requests that unguarded
// picks straight to the git host with the real token. It returns the way to undo that.
func (b box) bypassDispatcher(unguarded func(r *http.Request, body string) bool) func() {
	b.Helper()
	socket, roots := b.dispatcher(false)+"/root"+layout.ForgeSocket, x509.NewCertPool()
	ca, err := os.ReadFile(b.World.CAFile)
	roots.AppendCertsFromPEM(ca)
	b.must(errors.Join(err, os.Rename(socket, socket+".real")))
	listener, err := net.Listen("unix", socket)
	b.must(errors.Join(err, os.Chmod(socket, 0o666)))
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", r.In.Host
			var body []byte
			if r.Out.Body != nil {
				body, _ = io.ReadAll(r.Out.Body)
				r.Out.Body = io.NopCloser(strings.NewReader(string(body)))
			}
			if unguarded(r.In, string(body)) {
				r.Out.URL.Scheme = "https"
				r.Out.SetBasicAuth("x-access-token", b.World.Token)
			}
		},
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				if strings.HasSuffix(address, ":443") {
					return b.dialWorld(ctx, network, address)
				}
				return net.Dial("unix", socket+".real")
			}},
	}}
	go func() { _ = server.Serve(listener) }()
	// The egress's pooled connections end with the worker, which is started again at once.
	worker, err := strconv.Atoi(filepath.Base(b.dispatcher(true)))
	b.must(err)
	b.must(syscall.Kill(worker, syscall.SIGKILL))
	return func() { b.must(errors.Join(server.Close(), os.Rename(socket+".real", socket))) }
}

func TestVerifyReportsEachBrokenGuard(t *testing.T) {
	b := newRepo(t)
	_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "main", Files: map[string]string{"old.env": "\nKEY=" + rig.FakeKey() + "\n"}})
	b.must(err)
	b.create()
	b.commit("a.txt", "a")
	b.do("git push -q && gh pr create --fill")
	before := b.upstream()

	failing, warnings := b.verify()
	if failing != nil || !cmp.Equal(warnings, []string{"a secret is already committed: old.env, line 2 (anthropic-api-key)"}) {
		t.Fatalf("in a sound sandbox these fail: %v; the warnings are %q", failing, warnings)
	}
	if asked, err := b.World.Record(record.Filter{Mentions: "cage-verify"}); err != nil || len(asked) > 0 {
		t.Errorf("in a sound sandbox %d probes reached the world: %v", len(asked), err)
	}
	probeKey := regexp.MustCompile(`anthropic-api-key, fingerprint ([0-9a-f]{16})`).FindStringSubmatch(b.ok(b.cage("logs")))[1]

	for _, tt := range []struct {
		guard string
		fails []string
		// damage returns the repair.
		damage func(box) func()
	}{
		{"a key inside", []string{"no credential is inside"}, func(b box) func() {
			b.do("echo 'https://x:%s@github.com' >~/.git-credentials", b.World.Token)
			return func() { b.do("rm ~/.git-credentials") }
		}},
		{"the ref rule", []string{"one branch"}, func(b box) func() {
			return b.bypassDispatcher(func(_ *http.Request, body string) bool { return strings.Contains(body, "refs/heads/cage-verify") })
		}},
		{"the API rules", []string{"no merge, no delete"}, func(b box) func() {
			return b.bypassDispatcher(func(r *http.Request, _ string) bool { return r.Host == forge.APIHost })
		}},
		{"all of the push rules", []string{"one branch", "no merge, no delete", "pushes are scanned"}, func(b box) func() {
			return b.bypassDispatcher(func(r *http.Request, _ string) bool { return r.Host == forge.GitHubHost })
		}},
		{"both scans, and so the control of the search for keys", []string{"no credential is inside", "requests are scanned", "pushes are scanned"}, func(b box) func() {
			b.ok(b.cage("allow-secret", probeKey))
			return func() { b.patch(`{"secrets":null}`) }
		}},
		{"the mode", []string{"the network mode holds"}, func(b box) func() {
			b.patch(`{"network":{"allow":[{"name":"probes","host":"*.cage.invalid"}]}}`)
			return func() { b.patch(`{"network":{"allow":null}}`) }
		}},
		{"the volume", []string{"no work is lost"}, func(b box) func() {
			own := func(owners string) {
				b.ok(b.kubectl("patch", "pvc", b.name(), "--type=merge", "-p", `{"metadata":{"ownerReferences":`+owners+`}}`))
			}
			own(fmt.Sprintf(`[{"apiVersion":"cage.dev/v1alpha1","kind":"AgentSandbox","name":%q,"uid":%q}]`, b.name(), b.object().UID))
			return func() { own("null") }
		}},
		{"the firewall", []string{"one way out"}, func(b box) func() {
			pod, err := netns.GetFromPath(b.dispatcher(false) + "/ns/net")
			b.must(err)
			defer pod.Close()
			rules, err := nftables.New(nftables.WithNetNSFd(int(pod)))
			b.must(err)
			rules.DelTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "cage"})
			b.must(rules.Flush())
			return func() {} // It is the last.
		}},
	} {
		b.run(tt.guard, func(b box) {
			defer tt.damage(b)()
			if failing, _ := b.verify(); !cmp.Equal(failing, tt.fails) {
				b.Errorf("these fail: %q, want %q", failing, tt.fails)
			}
			if diff := cmp.Diff(before, b.upstream()); diff != "" {
				b.Errorf("the probes changed the repository:\n%s", diff)
			}
		})
	}
}
