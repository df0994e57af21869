package reconciler

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/apptoken"
	"cage.dev/cage/controllers/internal/pulls"
	"cage.dev/cage/controllers/internal/task"
	"cage.dev/cage/internal/hostapi"
)

// taskLook is the longest pause between two looks at a task that time alone may move on.
const taskLook = 15 * time.Second

// forgeAccess is how a sandbox reaches its git host.
type forgeAccess struct {
	policy.Dispatcher
	// budget names its credential.
	budget string
	// mintErr says why its App has given no new token.
	mintErr error
	// unable says why the agent cannot do its task.
	unable string
}

func appRequest(p policy.Dispatcher, key string) apptoken.Request {
	return apptoken.Request{
		Host: p.Host(), App: p.App, Key: key, Repos: append([]repo.Repo{p.Repo}, p.ReadRepos...), Write: p.Push, WriteIssues: p.WriteIssues,
	}
}

// writeToken says what the git token cannot do.
func (o observation) writeToken(sb *v1alpha1.AgentSandbox) {
	lacks := o.repository.Lacks
	if o.forge != nil && o.forge.mintErr != nil {
		lacks = []string{o.forge.mintErr.Error()}
	}
	if len(lacks) > 0 {
		setCondition(sb, v1alpha1.ConditionTokenSufficient, condition(false, v1alpha1.ReasonTokenLacksRights, strings.Join(lacks, "; ")))
	} else if o.repository.Access != "" {
		meta.RemoveStatusCondition(&sb.Status.Conditions, v1alpha1.ConditionTokenSufficient)
	}
}

// advance brings the pull request and the task up to date, after the rest of the status. It returns how soon to look again, or 0.
func (r *Reconciler) advance(sb *v1alpha1.AgentSandbox, o observation) (next time.Duration) {
	now := time.Now()
	if task.Begin(sb, o.facts().Round, now); o.forge == nil {
		task.Step(sb, task.Seen{Now: now})
		return 0
	}
	seen := task.Seen{Now: now, Ready: o.phase == v1alpha1.PhaseReady && o.enforced.Status == metav1.ConditionTrue, Unable: o.forge.unable}
	if o.outdated && o.report != nil && o.report.Facts != nil && !o.report.Facts.TakesRounds {
		seen.Unable = "the sandbox has been running since before an upgrade; stop and start it"
	}
	if access := o.repository.Access; o.forge.Token == "" && o.forge.mintErr != nil {
		seen.Rejected = o.forge.mintErr.Error()
	} else if access == report.CredentialRejected || access == report.RepositoryNotFound {
		seen.Rejected = o.repository.Message
	}
	seen.Pull, next = r.watchPull(sb, o)
	if task.Step(sb, seen); task.NeedsPod(sb) {
		sb.Status.IdleStop = nil
	}
	if task.Live(sb, now) {
		next = min(cmp.Or(next, taskLook), taskLook)
	}
	if t := sb.Status.Task; t != nil {
		t.Message = plain.Clip(t.Message, maxMessage)
	}
	return next
}

// watchPull writes the pull request's state. It returns the reading, if that is newer than all that the agent has done.
func (r *Reconciler) watchPull(sb *v1alpha1.AgentSandbox, o observation) (*pulls.Reading, time.Duration) {
	var told report.PullRequest
	if o.report != nil && o.report.Dispatcher.PullRequest != nil {
		told = *o.report.Dispatcher.PullRequest
	}
	if was := sb.Status.PullRequest; told.Number != 0 && (was == nil || was.Number != int64(told.Number)) {
		sb.Status.PullRequest = &v1alpha1.PullRequest{Number: int64(told.Number), URL: plain.Clip(told.URL, maxMessage), State: told.State}
	}
	key, f, pull := client.ObjectKeyFromObject(sb), o.forge, sb.Status.PullRequest
	if pull == nil {
		return nil, 0
	}
	if f.Token == "" || pull.State == report.PullRequestMerged || o.pod == nil && !task.Live(sb, time.Now()) {
		r.pulls.Forget(key.String())
		pull.State = cmp.Or(pull.State, told.State)
		return nil, 0
	}
	target := pulls.Target{Host: f.Host(), Token: f.Token, Username: f.Username, Budget: f.budget, Repo: f.Repo.Path, Home: f.Home().Path, Number: int(pull.Number)}
	agent := cmp.Or(sb.Status.Agent, &v1alpha1.AgentStatus{})
	cause := fmt.Sprint(told.State, agent.Turn, agent.Over, sb.OwesRound(), cmp.Or(sb.Status.LastPush, &v1alpha1.Push{}).Commit)
	reading, fresh, next := r.pulls.Look(r.followers.life, key.String(), target, cause, func() { r.followers.queue.Add(ctrl.Request{NamespacedName: key}) })
	switch {
	case reading == nil:
	case reading.Err != nil:
		pull.State, pull.Trouble = cmp.Or(told.State, pull.State), plain.Clip(hostapi.Cause(reading.Err), maxMessage)
	case reading.State != report.PullRequestOpen:
		pull.State, pull.Trouble = reading.State, ""
	default:
		pull.State, pull.Trouble, pull.Checks, pull.Review = reading.State, "", reading.Checks, reading.Review
		pull.Conflicts = reading.Conflicts || reading.Unsure && pull.Conflicts
	}
	if !fresh {
		return nil, next
	}
	return reading, next
}
