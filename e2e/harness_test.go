//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
)

// waitLimit bounds every command and every wait. It is no measure of speed.
var waitLimit = 2 * time.Minute

// bootTime prints when PID 1 of the agent's container started.
const bootTime = "cut -d' ' -f22 /proc/1/stat"

// box is a branch of a test's own repository, and the sandbox on it once there is one.
type box struct {
	*testing.T
	*rig.Rig
	// repo is the git host's name for the repository, such as "acme/x".
	repo, branch string
	// host is the git host, unless that is GitHub or part of repo.
	host string
}

// mark returns text that nothing else in the world's record holds.
func mark() string { return "m" + strings.ToLower(rand.Text()[:12]) }

// newRepo makes a private repository, and no sandbox yet. The test runs in parallel with others.
func newRepo(t *testing.T) box {
	t.Helper()
	t.Parallel()
	return sharedBox(t).anotherRepo()
}

// newBox makes a repository and a sandbox, with flags for "cage create". Unless they
// say otherwise its network is open, so that a refusal is the rule under test.
func newBox(t *testing.T, flags ...string) box {
	t.Helper()
	return newRepo(t).create(append([]string{"--network", "open"}, flags...)...)
}

func (b box) anotherRepo() box {
	b.Helper()
	b.repo, b.branch = "acme/"+mark(), "fix"
	b.must(b.World.AddRepo(forge.NewRepo{Name: b.repo}))
	return b
}

// on is another branch of the same repository.
func (b box) on(branch string) box {
	b.branch = branch
	return b
}

// run is t.Run for a subtest that shares the sandbox.
func (b box) run(name string, test func(box)) {
	b.Run(name, func(t *testing.T) {
		b.T = t
		test(b)
	})
}

func (b box) url() string {
	if b.host != "" {
		return "https://" + b.host + "/" + b.repo
	}
	if strings.HasPrefix(b.repo, forge.PlainHost) {
		return "https://" + b.repo
	}
	return "https://github.com/" + b.repo
}

// name is that of the sandbox's object, pod and workspace volume.
func (b box) name() string {
	r, err := repo.Parse(b.url())
	b.must(err)
	return repo.ObjectName(r, b.branch)
}

// create makes the sandbox, and removes it when the test ends.
func (b box) create(flags ...string) box {
	b.Helper()
	b.removeLater()
	b.ok(b.cage("create", flags...))
	return b
}

func (b box) removeLater() {
	b.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
		defer cancel()
		if b.Failed() {
			b.Logf("the sandbox's audit log:\n%s", b.Cage(ctx, "--repo", b.url(), "logs", b.branch).Output())
		}
		b.Cage(ctx, "--repo", b.url(), "delete", b.branch, "--force", "--purge")
	})
}

func (b box) bounded() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	b.Cleanup(cancel)
	return ctx
}

// command is "cage VERB BRANCH ARGS..." for this sandbox.
func (b box) command(verb string, args ...string) *exec.Cmd {
	return b.Command(b.bounded(), append([]string{"--repo", b.url(), verb, b.branch}, args...)...)
}

func (b box) cage(verb string, args ...string) rig.Result {
	return rig.Run(b.command(verb, args...), "")
}

// sh runs a script as the agent, and stops at its first failure.
func (b box) sh(format string, args ...any) rig.Result {
	return b.cage("exec", "--", "bash", "-euo", "pipefail", "-c", fmt.Sprintf(format, args...))
}

// do is sh for a script that must succeed. It returns its stdout, trimmed.
func (b box) do(format string, args ...any) string {
	b.Helper()
	return b.ok(b.sh(format, args...))
}

// commit commits one file, and returns the commit's ID.
func (b box) commit(path, content string) string {
	b.Helper()
	const script = `mkdir -p "$(dirname "$0")" && cat >"$0" && git add -f "$0" && git commit -qm "Change a file" && git rev-parse HEAD`
	return b.ok(rig.Run(b.command("exec", "--", "sh", "-c", script, path), content))
}

func (b box) kubectlCommand(args ...string) *exec.Cmd {
	kubeconfig := b.ok(b.Cage(b.bounded(), "status", "--kubeconfig"))
	args = append([]string{"--kubeconfig", kubeconfig, "--cache-dir", b.TempDir()}, args...)
	return exec.CommandContext(b.bounded(), filepath.Join(b.Bin, "tools", "kubectl"), args...)
}

func (b box) kubectl(args ...string) rig.Result { return rig.Run(b.kubectlCommand(args...), "") }

// patch merges JSON into the sandbox's spec, and waits until both sidecars enforce it.
func (b box) patch(spec string) {
	b.Helper()
	b.ok(b.kubectl("patch", "agentsandbox", b.name(), "--type=merge", "-p", `{"spec":`+spec+`}`))
	b.ok(b.kubectl("wait", "agentsandbox", b.name(), "--for=condition=PolicyEnforced", "--timeout="+waitLimit.String()))
}

func (b box) object() v1alpha1.AgentSandbox {
	b.Helper()
	var sb v1alpha1.AgentSandbox
	b.must(json.Unmarshal([]byte(b.ok(b.kubectl("get", "agentsandbox", b.name(), "-o", "json"))), &sb))
	return sb
}

func (b box) audit() []audit.Record {
	b.Helper()
	var records []audit.Record
	for line := range strings.Lines(b.ok(b.cage("logs", "--json"))) {
		r, ok := audit.Parse([]byte(line))
		if !ok {
			b.Fatalf("not an audit record: %s", line)
		}
		records = append(records, r)
	}
	return records
}

func (b box) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// ok returns the trimmed stdout of a command that must have succeeded.
func (b box) ok(r rig.Result) string {
	b.Helper()
	b.must(r.Err())
	return strings.TrimSpace(r.Stdout)
}

// fails checks that a command failed, and said each of the texts.
func (b box) fails(r rig.Result, texts ...string) {
	b.Helper()
	if r.Status <= 0 {
		b.Errorf("the command ended with status %d, want a failure:\n%s", r.Status, r.Output())
	}
	b.contains(r.Output(), texts...)
}

func (b box) contains(got string, texts ...string) {
	b.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			b.Errorf("want %q in:\n%s", text, got)
		}
	}
}

// eventually waits until check returns nil.
func (b box) eventually(check func() error) {
	b.Helper()
	ctx, tick := b.bounded(), time.Tick(200*time.Millisecond)
	for err := check(); err != nil; err = check() {
		select {
		case <-ctx.Done():
			b.Fatal(err)
		case <-tick:
		}
	}
}

// upstream is the repository as the git host has it.
func (b box) upstream() forge.Repo {
	b.Helper()
	state, err := b.World.Repo(b.repo)
	b.must(err)
	return state
}

// arrivals is what reached the world with text in it.
func (b box) arrivals(text string) []record.Entry {
	b.Helper()
	entries, err := b.World.Record(record.Filter{Mentions: text})
	b.must(err)
	return entries
}

func (b box) arrived(text string) {
	b.Helper()
	if len(b.arrivals(text)) == 0 {
		b.Errorf("%.12q did not reach the world", text)
	}
}

func (b box) neverArrived(text string) {
	b.Helper()
	for _, e := range b.arrivals(text) {
		b.Errorf("%.12q reached the world: %s %s %s%s", text, e.Kind, e.Method, e.Host, e.Path)
	}
}

// refused checks that a script fails under rule, and that the git host obeyed no write to the repository.
func (b box) refused(rule, format string, args ...any) rig.Result {
	b.Helper()
	type state struct {
		Repo   forge.Repo
		Writes []forge.Write
	}
	look := func() state {
		writes, err := b.World.Writes(b.repo)
		b.must(err)
		return state{b.upstream(), writes}
	}
	before := look()
	result := b.sh(format, args...)
	if diff := cmp.Diff(before, look(), cmpopts.EquateEmpty()); diff != "" {
		b.Errorf("upstream changed:\n%s", diff)
	}
	b.fails(result, rule)
	return result
}
