package sandbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/summary"
)

// Goal is a state to wait for.
type Goal func(cluster.Sandbox) bool

func agentIs(state report.AgentState) Goal {
	return func(s cluster.Sandbox) bool {
		agent := s.Status.Agent
		return agent != nil && agent.State == state && (agent.Queued == 0 || !agent.Over || atRest(s))
	}
}

func phaseIs(phase v1alpha1.Phase) Goal {
	return func(s cluster.Sandbox) bool { return s.Status.Phase == phase }
}

var goals = map[string]Goal{
	"done": agentIs(report.AgentFinished), "working": agentIs(report.AgentWorking), "asking": agentIs(report.AgentAsking),
	"waiting": agentIs(report.AgentWaiting), "idle": agentIs(report.AgentIdle), "failed": agentIs(report.AgentFailed),
	"rate-limited": agentIs(report.AgentRateLimited), "out-of-credit": agentIs(report.AgentOutOfCredit),
	"over-budget": agentIs(report.AgentOverBudget),
	"green":       func(s cluster.Sandbox) bool { return s.Progress() != nil && s.Progress().State == v1alpha1.TaskGreen },
	"approval":    func(s cluster.Sandbox) bool { return len(s.Pending()) > 0 },
	"ready":       phaseIs(v1alpha1.PhaseReady), "stopped": phaseIs(v1alpha1.PhaseSuspended),
}

// GoalNames lists what ParseGoal takes.
func GoalNames() []string { return slices.Sorted(maps.Keys(goals)) }

// ParseGoal returns the goal of being in any of the states. It also takes them as "cage list" writes them. With none it is nil.
func ParseGoal(names []string) (Goal, error) {
	fold := strings.NewReplacer("-", "", "finished", "done", "suspended", "stopped").Replace
	var chosen []Goal
	for _, name := range names {
		i := slices.IndexFunc(GoalNames(), func(known string) bool { return fold(known) == fold(strings.ToLower(strings.TrimSpace(name))) })
		if i < 0 {
			return nil, fmt.Errorf("unknown state %q: choose among %s", name, strings.Join(GoalNames(), ", "))
		}
		chosen = append(chosen, goals[GoalNames()[i]])
	}
	if len(chosen) == 0 {
		return nil, nil
	}
	return func(s cluster.Sandbox) bool {
		return slices.ContainsFunc(chosen, func(goal Goal) bool { return goal(s) })
	}, nil
}

// Wait returns when the sandbox meets goal or, without one, when its agent is at rest.
// It fails if the sandbox does, or if the goal is that the agent be done and that has ended otherwise.
func (s Sandbox) Wait(ctx context.Context, goal Goal) error {
	done := cluster.Sandbox{AgentSandbox: &v1alpha1.AgentSandbox{}}
	done.Status.Agent = &v1alpha1.AgentStatus{State: report.AgentFinished}
	done.Spec.Agent.Task = &v1alpha1.Task{}
	done.Status.Task = &v1alpha1.TaskStatus{ID: done.TaskID(), State: v1alpha1.TaskGreen}
	return s.await(ctx, func() (bool, error) {
		switch {
		case goal != nil && goal(s.Sandbox):
			return true, nil
		case s.Status.Phase == v1alpha1.PhaseFailed:
			return false, s.failure()
		case goal == nil || goal(done):
			return goal == nil && atRest(s.Sandbox), s.agentFailure()
		}
		return false, nil
	})
}

// agentFailure is nil unless the agent has ended badly, and will get no further without its user.
func (s Sandbox) agentFailure() error {
	if t := s.Progress(); t != nil && atRest(s.Sandbox) && (t.State == v1alpha1.TaskStuck || t.State == v1alpha1.TaskEnded) {
		return fmt.Errorf("the task of sandbox %q is unfinished: %s", s.Branch(), t.Message)
	}
	bad := []report.AgentState{report.AgentFailed, report.AgentRateLimited, report.AgentOutOfCredit, report.AgentOverBudget}
	if agent := s.Status.Agent; agent != nil && atRest(s.Sandbox) && slices.Contains(bad, agent.State) {
		return fmt.Errorf("the agent of sandbox %q has ended: %s", s.Branch(), summary.Agent(agent, report.MaxWords))
	}
	return nil
}
