package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/carry"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/plan"
	"cage.dev/cage/cli/internal/spec"
)

// statusTimeout is how long a report waits for the operator to hear of the run's end, and so of its pull request.
const statusTimeout = 15 * time.Second

// RunOptions describe a task, and the sandbox to make for it if its branch has none.
type RunOptions struct {
	CreateOptions
	Task         session.RunRequest
	StopWhenDone bool
}

// Run starts the agent on a task, and returns. The run does not depend on the caller.
func (svc *Service) Run(ctx context.Context, request plan.Request, o RunOptions) (Sandbox, error) {
	s, err := svc.sandboxFor(ctx, request, o)
	if err != nil {
		return s, err
	}
	if err := s.prompt(ctx, agentcmd.RunStart, o.Task, nil, o.StopWhenDone); err != nil {
		return s, hint.With(fmt.Errorf("start the agent in sandbox %q: %w", s.Branch(), err),
			"%s", cmp.Or(hint.Of(err), fmt.Sprintf("see what it is doing with: %s; --continue waits its turn", s.cage("describe"))))
	}
	return s, nil
}

// sandboxFor returns the branch's sandbox, running. One that exists keeps its settings, whatever the files say now.
func (svc *Service) sandboxFor(ctx context.Context, request plan.Request, o RunOptions) (Sandbox, error) {
	flags := request.Object.Spec
	all, err := svc.List(ctx)
	if err != nil {
		return Sandbox{}, err
	}
	ours := slices.DeleteFunc(all, func(s cluster.Sandbox) bool {
		return s.Spec.Branch != flags.Branch || (s.Repo != request.Repo && (!s.Repo.IsLocal() || !svc.Place.Is(s.Repo)))
	})
	if len(ours) == 0 {
		return svc.createToRun(ctx, request, o)
	}
	s := Sandbox{pick(ours, string(flags.Branch), svc.Place.Checkout)[0], svc}
	if err := s.checkAgent(ctx); err != nil {
		return s, err
	}
	if flag := spec.Unmet(s.Spec, flags); flag != "" {
		return s, hint.With(fmt.Errorf("sandbox %q exists, and does not match %s", s.Branch(), flag), "leave that flag out, or use another branch")
	}
	if err := s.ensureStarted(ctx); err != nil || !o.Carry {
		return s, err
	}
	agent := cmp.Or(flags.Agent.Profile, profile.BuiltIn(string(s.Spec.Agent.Name))) // It lists files to copy, so it never comes from the cluster.
	if agent == nil {
		return s, nil
	}
	count, err := s.copyStaged(ctx, "~/", func(stage *carry.Stage) error { return stage.AddHome(ctx, svc.Home, agent.Carry, agent) })
	return s, s.copied(count, err)
}

func (svc *Service) createToRun(ctx context.Context, request plan.Request, o RunOptions) (Sandbox, error) {
	if o.Task.Continue {
		return Sandbox{}, hint.With(fmt.Errorf("branch %q has no sandbox, and so no conversation to continue", request.Object.Spec.Branch),
			"see them all with: %s", svc.Cage("list"))
	}
	p, err := svc.Plan(ctx, request)
	if err != nil {
		return Sandbox{}, err
	}
	if err := (Sandbox{cluster.Wrap(p.Object), svc}).checkAgent(ctx); err != nil {
		return Sandbox{}, err
	}
	return svc.Create(ctx, p, o.CreateOptions)
}

// checkAgent refuses, before anything is made, a run that could not start.
func (s Sandbox) checkAgent(ctx context.Context) error {
	p := s.Profile()
	if p == nil {
		return hint.With(fmt.Errorf("sandbox %q has no agent", s.Branch()), "run a command of your own with: %s", s.cage("exec", "--", "CMD"))
	}
	if s.svc.Cluster.LacksKey(ctx, s.Sandbox) {
		key := cmp.Or(s.Spec.Agent.Provider, p.Key())
		return hint.With(fmt.Errorf("there is no %s key for the agent", key), "add one with: %s", s.svc.Cage("auth", "set", key))
	}
	if why, _ := s.BudgetSpent(time.Now()); why != "" {
		return hint.With(errors.New(why), "raise it with: %s", s.cage("allow", "--budget", "AMOUNT"))
	}
	return nil
}

// Report is a run and, once it has ended, the sidecars' decisions during it.
type Report struct {
	session.Run
	Records []audit.Record
}

// ShowRun copies a run's output to out, with follow until the run ends, and reports on it. With no id it takes the last.
func (s Sandbox) ShowRun(ctx context.Context, id string, out io.Writer, follow bool) (r Report, err error) {
	err = s.whileRunning(ctx, func() error {
		r, err = s.showRun(ctx, id, out, follow)
		return err
	})
	return r, err
}

func (s Sandbox) showRun(ctx context.Context, id string, out io.Writer, follow bool) (Report, error) {
	var args []string
	if follow {
		args = []string{agentcmd.Follow}
	}
	if err := s.show(ctx, out, agentcmd.RunOutput, append(args, id)...); err != nil {
		return Report{}, err
	}
	run, err := cluster.Ask(ctx, s.svc.Cluster, s.Sandbox, agentcmd.LastRun, id)
	if err == nil && run.Ended.IsZero() && follow {
		err = errors.New("the run's output ended before the run did")
	}
	if err != nil || run.Ended.IsZero() {
		return Report{Run: run}, err
	}
	records, err := s.svc.Cluster.Audit(ctx, s.Sandbox)
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithDeadline(ctx, run.Ended.Add(statusTimeout))
	defer cancel()
	_ = s.await(ctx, func() (bool, error) { // Without the operator, the last status must do.
		agent := s.Status.Agent
		return agent.Ended(run.ID) || (agent != nil && agent.Run != run.ID && agent.Since.After(run.Ended.Add(-time.Second))), nil
	})
	return Report{run, slices.DeleteFunc(records, func(r audit.Record) bool { return r.Time.Before(run.Started) || r.Time.After(run.Ended) })}, nil
}
