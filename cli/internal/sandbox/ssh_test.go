package sandbox

import (
	"regexp"
	"testing"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/sshconfig"
)

func TestEverySandboxHasAHostOfItsOwn(t *testing.T) {
	var all []cluster.Sandbox
	add := func(path string, branches ...string) {
		for _, branch := range branches {
			s := cluster.Sandbox{AgentSandbox: &v1alpha1.AgentSandbox{}, Repo: repo.Repo{Host: repo.GitHub, Path: path}}
			s.Name, s.Spec.Branch = repo.ObjectName(s.Repo, branch), v1alpha1.RefName(branch)
			all = append(all, s)
		}
	}
	add("acme/app", "fix", "Fix", "both", "feat/a", "feat-a", "v1.team", "x.cage", "$(reboot);'", "me@home", "größe")
	add("acme/other", "both")
	accepted := regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}\.default\.cage$`)
	for _, h := range hosts(all) {
		s, host := h.Sandbox, h.Name+".default.cage"
		name, instance, err := sshconfig.SplitHost(host, []string{"default", "team"})
		found := pick(all, name, checkout.Checkout{})
		if !accepted.MatchString(host) || err != nil || instance != "default" || len(found) != 1 || found[0] != s {
			t.Errorf("branch %q has the host %q, which finds %d sandboxes of instance %q: %v", s.Branch(), host, len(found), instance, err)
		}
	}
	if got := hosts(all)[0].Name; got != "fix" {
		t.Errorf("a plain branch has the host %q", got)
	}
}
