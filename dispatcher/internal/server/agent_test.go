package server_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/internal/uplink"
)

// agent runs real git in a folder, with the sandbox's egress as its only way out.
type agent struct {
	*sandbox
	dir, home string
}

func (s *sandbox) agentTransport() *http.Transport {
	return must(uplink.Transport(policy.Uplink{ExtraCAs: world.caPEM, Proxy: s.egress}))
}

// agent starts in an empty folder.
func (s *sandbox) agent() *agent {
	a := &agent{sandbox: s, dir: s.t.TempDir(), home: s.t.TempDir()}
	check(s.t, os.WriteFile(filepath.Join(a.home, ".gitconfig"), []byte(`
[user]
	name = Agent
	email = agent@example.com
[init]
	defaultBranch = main
[maintenance]
	auto = false
[url "https://github.com/"]
	insteadOf = git@github.com:
`), 0o600))
	return a
}

// clone returns an agent on the sandbox's branch, which starts at the default branch.
func (s *sandbox) clone(options ...string) *agent {
	s.t.Helper()
	a := s.agent()
	a.git(slices.Concat([]string{"clone", "--quiet"}, options, []string{s.policy.Repo.URL(), "."})...)
	a.git("checkout", "--quiet", "-B", s.policy.Branch)
	return a
}

func (a *agent) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(a.t.Context(), "git", args...)
	cmd.Dir = a.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + a.home, "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_EDITOR=true",
		"https_proxy=" + a.egress, "GIT_SSL_CAINFO=" + world.caFile, "GIT_ALLOW_PROTOCOL=https",
	}
	return cmd
}

func (a *agent) git(args ...string) string {
	a.t.Helper()
	return a.pipe("", args...)
}

// pipe runs a git command that must succeed, and returns its output.
func (a *agent) pipe(stdin string, args ...string) string {
	a.t.Helper()
	return strings.TrimSpace(a.raw(stdin, args...))
}

func (a *agent) raw(stdin string, args ...string) string {
	a.t.Helper()
	var stderr strings.Builder
	cmd := a.command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		a.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out)
}

// fails runs a git command that must fail, and returns all that it printed.
func (a *agent) fails(args ...string) string {
	a.t.Helper()
	out, err := a.command(args...).CombinedOutput()
	if err == nil {
		a.t.Fatalf("git %s succeeded:\n%s", strings.Join(args, " "), out)
	}
	return string(out)
}

func (a *agent) write(path, content string) {
	a.t.Helper()
	path = filepath.Join(a.dir, path)
	check(a.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(a.t, os.WriteFile(path, []byte(content), 0o600))
}

func (a *agent) read(path string) string {
	return string(must(os.ReadFile(filepath.Join(a.dir, path))))
}

// commit writes one file, commits all changes and returns the commit.
func (a *agent) commit(path, content string) string {
	a.t.Helper()
	a.write(path, content)
	a.git("add", "--all")
	a.git("commit", "--quiet", "--message", "Change a file")
	return a.head()
}

func (a *agent) head() string { return a.git("rev-parse", "HEAD") }

// lands pushes the agent's branch, checks that upstream has it, and returns what git printed.
func (a *agent) lands(options ...string) string {
	a.t.Helper()
	out, err := a.command(slices.Concat([]string{"push"}, options, []string{"origin", "HEAD"})...).CombinedOutput()
	if tip := a.upstream().Tip(a.policy.Branch); err != nil || tip != a.head() {
		a.t.Fatalf("the push did not land (%v, upstream is at %q):\n%s", err, tip, out)
	}
	return string(out)
}

// bypass pushes straight to the git host, as a user with the token would.
func (a *agent) bypass(args ...string) {
	a.t.Helper()
	a.git(append([]string{"-c", "http.proxy=" + a.policy.Uplink.Proxy, "push", "https://x:" + a.policy.Token + "@" + a.policy.Repo.String()}, args...)...)
}

// refused pushes, by default the agent's branch, and checks that rule refused it on
// the record and that no pack reached the git host. It returns what git printed.
func (a *agent) refused(rule string, args ...string) string {
	a.t.Helper()
	if len(args) == 0 {
		args = []string{"origin", "HEAD"}
	}
	var out string
	a.holds(rule, func() { out = a.fails(append([]string{"push"}, args...)...) })
	contains(a.t, out, "(rule "+rule+")")
	return out
}

// holds checks that during try, rule refused something and nothing was pushed to the git host.
func (s *sandbox) holds(rule string, try func()) {
	s.t.Helper()
	refs, packs, refusals := s.upstream().Refs, len(s.arrivals("/git-receive-pack")), s.logged(audit.Refused, rule)
	try()
	if diff := cmp.Diff(refs, s.upstream().Refs); diff != "" {
		s.t.Errorf("upstream changed (-before +after):\n%s", diff)
	}
	if len(s.arrivals("/git-receive-pack")) != packs {
		s.t.Error("a pack reached the git host")
	}
	if s.logged(audit.Refused, rule) == refusals {
		s.t.Errorf("no refusal by %s was logged:\n%s", rule, s.auditText())
	}
}

// keepsQuiet checks that secret is neither in out nor in the audit log.
func (s *sandbox) keepsQuiet(out, secret string) {
	s.t.Helper()
	if strings.Contains(out, secret) || strings.Contains(s.auditText(), secret) {
		s.t.Errorf("the secret is repeated:\n%s\n%s", out, s.auditText())
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
