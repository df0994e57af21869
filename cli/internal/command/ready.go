package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// defaultPatience bounds a start whose cause of delay is not known, such as a large clone.
const defaultPatience = 15 * time.Minute

// errCannotStart marks a cause that the operator has named.
var errCannotStart = errors.New("cannot start")

// awaitReady returns when s can be attached, or as soon as it is known that it cannot.
func (a *app) awaitReady(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	step, shown, seeded := a.steps(), "", false
	defer a.spinner.stop()
	err := c.Await(ctx, s, func() (bool, error) {
		ready := s.Condition(v1alpha1.ConditionReady)
		switch s.Status.Phase {
		case v1alpha1.PhaseFailed:
			return false, a.failure(s)
		case v1alpha1.PhaseSuspended:
			return false, a.stopped(s)
		case v1alpha1.PhaseReady:
			agent, err := c.Agent(ctx, s) // The status may predate a lost pod.
			return agent == cluster.AgentReady, err
		}
		name := stepName(ready.Reason, ready.Message)
		if ready.Reason == v1alpha1.ReasonCloning && s.Status.Agent != nil { // It has run before.
			name = "opening the workspace"
		}
		if name != shown {
			shown = name
			step(name)
		}
		if ready.Reason == string(report.AwaitingSeed) && !seeded {
			seeded = true
			if err := a.seed(ctx, c, s); err != nil {
				return false, fmt.Errorf("sandbox %q %w: %w", s.Branch(), errCannotStart, err)
			}
		}
		return false, nil
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return hint.With(fmt.Errorf("sandbox %q is not ready after %s: %s", s.Branch(), patience, s.Condition(v1alpha1.ConditionReady).Message),
			"it goes on starting; watch it with: %s", a.line("list"))
	case errors.Is(err, cluster.ErrNoOperator):
		return hint.With(err, "check the instance with: %s", a.line("status"))
	}
	return err
}

func stepName(reason, message string) string {
	switch reason {
	case v1alpha1.ReasonPodStarting:
		return "starting the pod"
	case string(report.AwaitingSeed):
		return "sending the repository's history"
	}
	return message
}

// usable returns when commands can run in s. A failed sandbox whose agent still
// runs is usable, so that its work can be rescued.
func (a *app) usable(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	if s.Stopped() {
		return a.stopped(s)
	}
	agent, err := c.Agent(ctx, s)
	settled := s.Status.Phase != v1alpha1.PhaseStarting || s.Condition(v1alpha1.ConditionReady).Reason == v1alpha1.ReasonServiceStarting
	if err != nil || (agent == cluster.AgentReady && settled) {
		return err
	}
	return a.awaitReady(ctx, c, s, defaultPatience)
}

func (a *app) stopped(s cluster.Sandbox) error {
	return hint.With(fmt.Errorf("sandbox %q is stopped", s.Branch()), "start it with: %s", a.line("start", s.Branch()))
}

// failure is the operator's reason, with the remedy.
func (a *app) failure(s cluster.Sandbox) error {
	ready := s.Condition(v1alpha1.ConditionReady)
	setToken := a.line("auth", "set", credential.GitHub)
	if !s.Repo.OnGitHub() {
		setToken = a.line("auth", "set", "NAME", "--git", "--host", s.Repo.Host)
	}
	var advice string
	switch ready.Reason {
	case string(report.CredentialMissing):
		advice = "check the URL; if the repository is private, add a token with: " + setToken
	case string(report.CredentialRejected):
		advice = "replace the token with: " + setToken
	case string(report.RepositoryNotFound):
		advice = "check the URL, and that the token has access to that repository"
	case string(report.DefaultBranch):
		advice = "give the agent a branch of its own, and merge its pull request yourself"
	case string(report.ForgeUnreachable):
		advice = `check the host's name and this machine's network; behind a company proxy, see "cage up --help"`
	case v1alpha1.ReasonImageUnavailable:
		advice = "check the image's name, or leave it out for the default image"
	case v1alpha1.ReasonServiceFailed:
		advice = "a service runs as its user, not as root, and writes where that user may; docs/project.md has settings that work"
	case v1alpha1.ReasonUnschedulable:
		advice = "ask for less, or free the node with: " + a.line("stop", "BRANCH")
	case v1alpha1.ReasonPodOutdated:
		advice = fmt.Sprintf("run: %s && %s", a.line("stop", s.Branch()), a.line("start", s.Branch()))
	case v1alpha1.ReasonBranchInUse:
		advice = "use that sandbox, or another branch"
	case v1alpha1.ReasonAdmissionRefused, v1alpha1.ReasonPodAltered:
		advice = "the namespace must admit the pod unchanged, with NET_ADMIN for its init container"
	default:
		advice = "mend that, and try again"
	}
	if unreadable := s.Condition(v1alpha1.ConditionCredentialsReadable).Message; unreadable != "" && ready.Reason == string(report.CredentialMissing) {
		advice = unreadable
	}
	return hint.With(fmt.Errorf("sandbox %q %w: %s", s.Branch(), errCannotStart, ready.Message), "%s", advice)
}
