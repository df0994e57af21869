package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// StartTimeout bounds a start whose cause of delay is not known, such as a large clone.
const StartTimeout = 15 * time.Minute

// errCannotStart marks a cause that the operator has named.
var errCannotStart = errors.New("cannot start")

// awaitReady returns when s can be attached, or as soon as it is known that it cannot.
func (s Sandbox) awaitReady(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	shown, seeded := "", false
	err := s.await(ctx, func() (bool, error) {
		switch s.Status.Phase {
		case v1alpha1.PhaseFailed:
			return false, s.failure()
		case v1alpha1.PhaseSuspended:
			return false, s.errStopped()
		case v1alpha1.PhaseReady:
			agent, err := s.svc.Cluster.Agent(ctx, s.Sandbox) // The status may predate a lost pod.
			return agent == cluster.AgentReady, err
		}
		if step := s.startingStep(); step != shown {
			shown = step
			s.svc.User.Step(step)
		}
		if s.Condition(v1alpha1.ConditionReady).Reason == string(report.AwaitingSeed) && !seeded {
			if err := s.seed(ctx); err != nil {
				return false, fmt.Errorf("sandbox %q %w: %w", s.Branch(), errCannotStart, err)
			}
			seeded = true
		}
		return false, nil
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return hint.With(fmt.Errorf("sandbox %q is not ready after %s: %s", s.Branch(), timeout, s.Condition(v1alpha1.ConditionReady).Message),
			"it goes on starting; watch it with: %s", s.svc.Cage("list"))
	case errors.Is(err, cluster.ErrNoOperator):
		return hint.With(err, "check the instance with: %s", s.svc.Cage("status"))
	}
	return err
}

func (s Sandbox) startingStep() string {
	ready := s.Condition(v1alpha1.ConditionReady)
	switch {
	case ready.Reason == v1alpha1.ReasonPodStarting:
		return "starting the pod"
	case ready.Reason == string(report.AwaitingSeed):
		return "sending the repository's history"
	case ready.Reason == v1alpha1.ReasonCloning && s.Status.Agent != nil: // It has run before.
		return "opening the workspace"
	}
	return ready.Message
}

// AwaitUsable returns when commands can run in s, and starts only one that stopped for being idle.
// A failed sandbox whose agent still runs is usable, so that its work can be rescued.
func (s Sandbox) AwaitUsable(ctx context.Context) error {
	if s.Asleep() {
		return s.Start(ctx)
	}
	if s.Stopped() {
		return s.errStopped()
	}
	agent, err := s.svc.Cluster.Agent(ctx, s.Sandbox)
	settled := s.Status.Phase != v1alpha1.PhaseStarting || s.Condition(v1alpha1.ConditionReady).Reason == v1alpha1.ReasonServiceStarting
	if err != nil || (agent == cluster.AgentReady && settled) {
		return err
	}
	return s.awaitReady(ctx, StartTimeout)
}

func (s Sandbox) errStopped() error {
	return hint.With(fmt.Errorf("sandbox %q is stopped", s.Branch()), "start it with: %s", s.cage("start"))
}

// lacks says what the git token cannot do. The dispatcher has nearly always asked by the time that the clone is done.
func (s Sandbox) lacks(ctx context.Context) string {
	if s.Condition(v1alpha1.ConditionRepositoryReachable).Status == metav1.ConditionUnknown {
		ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
		defer cancel()
		_ = s.await(ctx, func() (bool, error) { // "cage describe" says it later.
			return s.Condition(v1alpha1.ConditionRepositoryReachable).Status != metav1.ConditionUnknown, nil
		})
	}
	return s.Condition(v1alpha1.ConditionTokenSufficient).Message
}

// failure is the operator's reason, with the remedy.
func (s Sandbox) failure() error {
	ready := s.Condition(v1alpha1.ConditionReady)
	return hint.With(fmt.Errorf("sandbox %q %w: %s", s.Branch(), errCannotStart, ready.Message), "%s", s.remedy(ready.Reason))
}

func (s Sandbox) remedy(reason string) string {
	setToken := s.svc.Cage(s.Repo.SetToken()...)
	switch reason {
	case string(report.CredentialMissing):
		return cmp.Or(s.Condition(v1alpha1.ConditionCredentialsReadable).Message, s.Condition(v1alpha1.ConditionTokenSufficient).Message,
			"check the URL; if the repository is private, add a token with: "+setToken)
	case string(report.CredentialRejected):
		return "replace the token with: " + setToken
	case string(report.RepositoryNotFound):
		return "check the URL, and that the token has access to that repository"
	case string(report.DefaultBranch):
		return "give the agent a branch of its own, and merge its pull request yourself"
	case string(report.ForgeUnreachable):
		return `check the host's name and this machine's network; behind a company proxy, see "cage up --help"`
	case v1alpha1.ReasonImageUnavailable:
		return "check the image's name, or leave it out for the default image"
	case v1alpha1.ReasonServiceFailed:
		return "a service runs as its user, not as root: set user to the one that its image has for it, and list the folders that it writes under data"
	case v1alpha1.ReasonUnschedulable:
		return "ask for less, or free the node with: " + s.svc.Cage("stop", "BRANCH")
	case v1alpha1.ReasonPodOutdated:
		return "run: " + s.restartCommand()
	case v1alpha1.ReasonBranchInUse:
		return "use that sandbox, or another branch"
	case v1alpha1.ReasonAdmissionRefused, v1alpha1.ReasonPodAltered:
		return "the namespace must admit the pod unchanged, with NET_ADMIN for its init container"
	}
	return "fix that, and try again"
}
