package task_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"cage.dev/cage/api/spend"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/pulls"
	"cage.dev/cage/controllers/internal/task"
	"cage.dev/cage/internal/hostapi"
)

// run is a task as the operator and an agent would take it along.
type run struct {
	*testing.T
	sb   *v1alpha1.AgentSandbox
	now  time.Time
	pull pulls.Reading
	// rejected and ended are as the pod reports them.
	rejected, ended string
}

// begun has had its first round, which has left a pull request whose checks pass.
func begun(t *testing.T) *run {
	r := fresh(t, v1alpha1.Task{Issue: 1, UntilGreen: true})
	r.sb.Status.PullRequest = &v1alpha1.PullRequest{Number: 2, State: report.PullRequestOpen}
	r.finish(report.AgentFinished)
	r.want(v1alpha1.TaskGreen, 1)
	return r
}

func fresh(t *testing.T, spec v1alpha1.Task) *run {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r := &run{T: t, sb: &v1alpha1.AgentSandbox{}, now: now, pull: pulls.Reading{State: report.PullRequestOpen, Head: "a", HeadSince: now, Checks: report.ChecksPassing}}
	r.sb.Spec.Agent.Task = &spec
	r.want(v1alpha1.TaskWorking, 1, session.Start)
	return r
}

// look begins from what is stored, as an operator that has restarted does.
func (r *run) look() *v1alpha1.TaskStatus {
	stored, err := json.Marshal(r.sb)
	r.sb = &v1alpha1.AgentSandbox{}
	if err := errors.Join(err, json.Unmarshal(stored, r.sb)); err != nil {
		r.Fatal(err)
	}
	task.Begin(r.sb, r.ended, r.now)
	task.Step(r.sb, task.Seen{Now: r.now, Ready: true, Rejected: r.rejected, Pull: &r.pull})
	return r.sb.Status.Task
}

// want looks twice, since looking again must change nothing.
func (r *run) want(state v1alpha1.TaskState, round int32, causes ...session.Cause) {
	r.Helper()
	for range 2 {
		if got := r.look(); got.State != state || got.Round != round || causes != nil && !slices.Equal(got.Causes, causes) {
			r.Fatalf("got %+v, want %s after round %d for %v", got, state, round, causes)
		}
	}
}

func (r *run) finish(state report.AgentState) {
	r.now, r.ended = r.now.Add(time.Second), r.sb.Status.Task.Run
	r.sb.Status.Agent = &v1alpha1.AgentStatus{State: state, Run: r.ended, Since: metav1.NewTime(r.now)}
}

func (r *run) fail(keys ...string) { r.pull.Checks, r.pull.Failed = report.ChecksFailing, keys }
func (r *run) review(key string) {
	r.pull.Notes = append(r.pull.Notes, pulls.Note{Key: key, Time: r.now})
}

func TestFailedChecksWaitForTheRest(t *testing.T) {
	r := begun(t)
	r.fail("check-1")
	r.pull.Unfinished = true
	r.want(v1alpha1.TaskWaiting, 1)
	r.fail("check-1", "check-2")
	r.review("review-1")
	r.pull.Unfinished, r.pull.Conflicts = false, true
	r.want(v1alpha1.TaskWorking, 2, session.Checks, session.Review, session.Conflict)
	r.finish(report.AgentFinished)
	r.want(v1alpha1.TaskWaiting, 2)
	r.now = r.now.Add(2 * time.Minute)
	r.want(v1alpha1.TaskStuck, 2)
	r.fail("check-3") // A rerun has failed too.
	r.want(v1alpha1.TaskWorking, 3, session.Checks)
}

func TestWhatWasSaidBeforeTheTaskBringsNoRound(t *testing.T) {
	r := begun(t)
	r.pull.Notes = []pulls.Note{{Key: "comment-1", Time: r.now.Add(-time.Hour)}}
	r.want(v1alpha1.TaskGreen, 1)
}

func TestAUsageLimitRepeatsWhatTheRoundWasFor(t *testing.T) {
	r := begun(t)
	r.review("review-1")
	r.want(v1alpha1.TaskWorking, 2, session.Review)
	r.finish(report.AgentRateLimited)
	r.sb.Status.Agent.Until = new(metav1.NewTime(r.now.Add(time.Hour)))
	r.review("review-2")
	r.want(v1alpha1.TaskWaiting, 2)
	r.now = r.now.Add(time.Hour)
	if r.want(v1alpha1.TaskWorking, 3, session.Review, session.LimitReset); !slices.Equal(r.sb.Status.Task.Notes, []string{"review-1"}) {
		t.Errorf("the round is about %v", r.sb.Status.Task.Notes)
	}
	r.finish(report.AgentFinished)
	r.want(v1alpha1.TaskWorking, 4, session.Review)
}

func TestCaps(t *testing.T) {
	r := begun(t)
	r.sb.Spec.Agent.Task.MaxRounds = 1
	r.review("review-1")
	r.want(v1alpha1.TaskEnded, 1)
	r.sb.Spec.Agent.Task.MaxRounds = 2
	r.want(v1alpha1.TaskWorking, 2, session.Review)
	r.now = r.now.Add(v1alpha1.DefaultTaskTimeout)
	if r.want(v1alpha1.TaskEnded, 2); r.sb.OwesRound() || task.Live(r.sb, r.now) {
		t.Error("it goes on after its time")
	}
}

func TestNoPullRequest(t *testing.T) {
	r := fresh(t, v1alpha1.Task{Issue: 1})
	r.finish(report.AgentFinished)
	r.rejected = "the token is rejected"
	r.want(v1alpha1.TaskStuck, 1)
	r.rejected = ""
	r.want(v1alpha1.TaskWorking, 2, session.NoPullRequest)
	r.finish(report.AgentFinished)
	r.want(v1alpha1.TaskStuck, 2)
	r.sb.Status.PullRequest = &v1alpha1.PullRequest{Number: 2, State: report.PullRequestOpen}
	r.want(v1alpha1.TaskDone, 2)
}

func TestWhatIsNotGreen(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*run)
		want   v1alpha1.TaskState
	}{
		"checks that run":      {func(r *run) { r.pull.Checks = report.ChecksPending }, v1alpha1.TaskWaiting},
		"a push it has missed": {func(r *run) { r.sb.Status.LastPush = &v1alpha1.Push{Commit: "b", Time: metav1.NewTime(r.now)} }, v1alpha1.TaskWaiting},
		"unpushed commits":     {func(r *run) { r.sb.Status.Agent.Unpushed = 1 }, v1alpha1.TaskStuck},
		"a failed agent":       {func(r *run) { r.finish(report.AgentFailed) }, v1alpha1.TaskStuck},
		"a revoked token":      {func(r *run) { r.pull = pulls.Reading{Err: &hostapi.Error{Status: http.StatusUnauthorized}} }, v1alpha1.TaskStuck},
		"closed":               {func(r *run) { r.sb.Status.PullRequest.State = report.PullRequestClosed }, v1alpha1.TaskEnded},
		"merged":               {func(r *run) { r.sb.Status.PullRequest.State = report.PullRequestMerged }, v1alpha1.TaskDone},
	} {
		t.Run(name, func(t *testing.T) {
			r := begun(t)
			tt.change(r)
			r.want(tt.want, 1)
		})
	}
}

func TestEachNoteBringsOneRound(t *testing.T) {
	for seed := range uint64(30) {
		random, r := rand.New(rand.NewPCG(seed, 0)), begun(t)
		r.sb.Spec.Agent.Task.MaxRounds = v1alpha1.MaxRounds
		given := map[string]map[int32]bool{}
		for step := range 100 {
			switch choice := random.IntN(4); {
			case step < 90 && choice == 0:
				r.review(fmt.Sprint("comment-", step))
			case step < 90 && choice == 1:
				r.fail(fmt.Sprint("check-", step))
			case step >= 90 || choice == 2:
				r.finish(report.AgentFinished)
			}
			status := r.look()
			for _, key := range status.Notes {
				if given[key] == nil {
					given[key] = map[int32]bool{}
				}
				given[key][status.Round] = true
			}
		}
		for _, n := range r.pull.Notes {
			if len(given[n.Key]) != 1 {
				t.Fatalf("seed %d: %s was in the rounds %v", seed, n.Key, given[n.Key])
			}
		}
	}
}

func TestARaisedBudgetLetsTheTaskGoOn(t *testing.T) {
	r := fresh(t, v1alpha1.Task{Issue: 1, UntilGreen: true})
	r.sb.Spec.Budget.Total, r.sb.Status.Usage = "1k tokens", spend.Usage{}.With(spend.Use{Model: "m", Input: 1000}, r.now)
	r.finish(report.AgentOverBudget)
	r.want(v1alpha1.TaskStuck, 1)
	r.sb.Spec.Budget = spend.Budget{Daily: "1k tokens"}
	r.want(v1alpha1.TaskWaiting, 1)
	r.sb.Spec.Budget.Daily = "2k tokens"
	r.want(v1alpha1.TaskWorking, 2, session.Start, session.LimitReset)
}
