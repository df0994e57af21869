package sandbox

import (
	"context"
	"crypto/rand"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/plan"
)

// Assign gives a task to the sandbox of a branch, which it makes if there is none. From then on the cluster sees it through.
// A sandbox that is at the same task already goes on with it, under the new caps.
func (svc *Service) Assign(ctx context.Context, request plan.Request, o CreateOptions, task v1alpha1.Task) (Sandbox, error) {
	if request.Repo.IsLocal() {
		return Sandbox{}, hint.Usage(errors.New("a repository with no git host has no issues and no pull requests"))
	}
	s, err := svc.sandboxFor(ctx, request, RunOptions{CreateOptions: o, Task: session.RunRequest{Continue: task.Continue}})
	if err != nil {
		return s, err
	}
	if s.Condition(v1alpha1.ConditionPendingRestart).Status == metav1.ConditionTrue {
		if _, err := cluster.Ask(ctx, svc.Cluster, s.Sandbox, agentcmd.TakesRounds); err != nil { // Its dispatcher would refuse the policy.
			return s, s.withRestartHint(err)
		}
	}
	return s, s.edit(ctx, func(spec *v1alpha1.AgentSandboxSpec) error {
		has, progress := spec.Agent.Task, s.Progress()
		if task.ID = rand.Text(); progress != nil && progress.State != v1alpha1.TaskDone && has.Prompt == task.Prompt && has.Issue == task.Issue &&
			(progress.Round > 1 || s.Status.Agent == nil || s.Status.Agent.State != report.AgentFailed) {
			task.ID = has.ID
		}
		spec.Agent.Task, spec.Agent.StopAfterRun = &task, ""
		return nil
	})
}

// FollowTask tells of each change in the task's state, and has show follow each round's run. It returns once the task needs nothing more, or its user.
func (s Sandbox) FollowTask(ctx context.Context, show func(run string) error) (last v1alpha1.TaskStatus, err error) {
	id, shown := s.TaskID(), ""
	if t := s.Progress(); t != nil && t.RoundEnded != nil {
		shown = t.Run
	}
	for {
		var begun bool
		err := s.await(ctx, func() (bool, error) {
			t := s.Progress()
			switch {
			case s.TaskID() != id:
				return false, errors.New("the task has been replaced or dropped")
			case s.Status.Phase == v1alpha1.PhaseFailed:
				return false, s.failure()
			case s.Spec.Suspended:
				return false, s.errStopped()
			case t == nil:
				return false, nil
			}
			if t.Message != last.Message && s.TaskGoesOn() {
				s.svc.User.Say("%s: %s.", t.State, t.Message)
			}
			last = *t
			begun = t.Run != shown && (t.RoundEnded != nil || s.Status.Agent != nil && s.Status.Agent.Run == t.Run)
			return begun || !s.TaskGoesOn(), nil
		})
		if err != nil || !begun {
			return last, err
		}
		if shown = last.Run; show(shown) != nil && ctx.Err() == nil {
			s.svc.User.Warn("the output of round %d broke off; see it with: %s", last.Round, s.cage("logs", "--run", shown))
		}
	}
}
