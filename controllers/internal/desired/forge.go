package desired

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/session"
)

// grantUpstream lets a fork's sandbox read its upstream, and open the pull request there.
func (s Sandbox) grantUpstream(p *Policies, token credential.Credential) []error {
	if s.Object.Spec.Upstream == "" {
		return nil
	}
	r, err := s.readable(s.Object.Spec.Upstream, token)
	if err == nil && strings.EqualFold(r.Path, s.Repo.Path) {
		err = errors.New("it is the sandbox's own repository")
	}
	if err != nil {
		return []error{fmt.Errorf("upstream: %w", err)}
	}
	p.Dispatcher.Upstream, p.Session.Upstream = r, r
	if !slices.Contains(p.Dispatcher.ReadRepos, r) {
		p.Dispatcher.ReadRepos = append(p.Dispatcher.ReadRepos, r)
	}
	return nil
}

// hostEnv points the git host's program at it. Every pod has gh's variable for github.com.
func hostEnv(h githost.Host) []session.Variable {
	switch {
	case h.Kind == githost.Gitea:
		return []session.Variable{{Name: "GITEA_INSTANCE_URL", Value: "https://" + h.Name}, {Name: "GITEA_TOKEN", Value: policy.ForgePlaceholder}}
	case h.Kind == githost.GitHub && h.Name != repo.GitHub:
		return []session.Variable{{Name: "GH_HOST", Value: h.Name}, {Name: "GH_ENTERPRISE_TOKEN", Value: policy.ForgePlaceholder}}
	}
	return nil
}

// giveTask tells the dispatcher what the task needs of it, and cage-agent the round that the status says is owed.
func (s Sandbox) giveTask(p *Policies) {
	sb, task := s.Object, s.Object.Spec.Agent.Task
	if task == nil {
		return
	}
	p.Dispatcher.Issue, p.Dispatcher.Sign = task.Issue, task.UntilGreen
	if !sb.OwesRound() {
		return
	}
	t := sb.Progress()
	round := &session.Round{
		ID: t.Run, Causes: t.Causes, Notes: t.Notes, Issue: task.Issue,
		Continue: task.Continue || t.Round > 1, Watched: task.UntilGreen, Deadline: sb.Deadline(),
	}
	if slices.Contains(t.Causes, session.Start) {
		round.Prompt = task.Prompt
	}
	if pull := sb.Status.PullRequest; pull != nil {
		round.PullRequest = int(pull.Number)
	}
	p.Session.Round = round
}

// Unable says why the agent cannot do the spec's task under these policies, or is "".
func (s Sandbox) Unable(p Policies) string {
	d, task := p.Dispatcher, s.Object.Spec.Agent.Task
	switch {
	case task == nil:
	case p.Fault != nil:
		return "the spec cannot be honoured"
	case s.Profile == nil || len(s.Profile.Run) == 0:
		return "the sandbox has no agent that runs without a terminal"
	case p.Session.MissingKey != "":
		return fmt.Sprintf("the agent has no %s key", p.Session.MissingKey)
	case !task.WantsPullRequest():
	case d.Host().Kind == githost.Plain:
		return fmt.Sprintf("cage knows no API on %s, and so no issues and no pull requests", d.Repo.Host)
	case !d.Push:
		return "the sandbox is read-only, and can open no pull request"
	case d.Token == "" && d.App == 0:
		return "the sandbox has no token for " + d.Repo.Host
	}
	return ""
}
