package task

import (
	"slices"
	"strings"

	"cage.dev/cage/api/report"
	"cage.dev/cage/api/session"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/internal/hostapi"
)

// watch judges the open pull request of an agent at rest.
func (s step) watch() (v1alpha1.TaskState, string) {
	pull, push := s.Pull, s.sb.Status.LastPush
	switch {
	case pull == nil && s.State == v1alpha1.TaskWorking:
		return v1alpha1.TaskWaiting, "the pull request is being read"
	case pull == nil:
		return s.State, s.Message
	case hostapi.Denied(pull.Err):
		return v1alpha1.TaskStuck, "the pull request cannot be read: " + pull.Err.Error()
	case pull.Err != nil:
		return s.pause("the pull request cannot be read for now: " + s.sb.Status.PullRequest.Trouble)
	case push != nil && push.Commit != pull.Head && s.Now.Sub(push.Time.Time) < settle:
		return v1alpha1.TaskWaiting, "the pull request has yet to show the last push"
	}
	if causes, notes, handled := s.news(); len(causes) > 0 {
		return s.give(causes, notes, handled)
	}
	settled := s.Now.Sub(s.RoundEnded.Time) > settle
	switch {
	case s.agent.Unpushed > 0:
		return v1alpha1.TaskStuck, "the agent has commits that it has not pushed"
	case pull.Unfinished || pull.Checks == report.ChecksPending:
		return v1alpha1.TaskWaiting, "the checks have yet to end"
	case pull.Checks == report.ChecksFailing && settled:
		return v1alpha1.TaskStuck, "the agent has left checks failing"
	case pull.Conflicts && settled:
		return v1alpha1.TaskStuck, "the agent has left the conflict with the base"
	case pull.Checks == report.ChecksFailing || pull.Conflicts || pull.Unsure:
		return s.pause("the git host has yet to judge the last commit")
	case pull.Checks == "" && s.Now.Sub(pull.HeadSince) < noChecks:
		return s.pause("no check has started yet")
	case pull.Checks == "":
		return v1alpha1.TaskGreen, "the pull request has no checks, and nothing is left to answer"
	}
	return v1alpha1.TaskGreen, "the checks pass, and nothing is left to answer"
}

// news returns what has brought no round yet, and what Handled is to be once it has.
func (s step) news() (causes []session.Cause, notes, handled []string) {
	pull, conflict := s.Pull, conflictAt+s.Pull.Head
	handled = slices.DeleteFunc(slices.Clone(s.Handled), func(key string) bool { // Those of earlier commits.
		return strings.HasPrefix(key, "check-") && !slices.Contains(pull.Failed, key) || strings.HasPrefix(key, conflictAt) && key != conflict
	})
	take := func(cause session.Cause, key string) bool {
		if slices.Contains(handled, key) {
			return false
		}
		causes, handled = slices.Compact(append(causes, cause)), append(handled, key)
		return true
	}
	if !pull.Unfinished || s.Now.Sub(pull.HeadSince) > patience { // A log can be read, and a job rerun, only then.
		for _, key := range pull.Failed {
			take(session.Checks, key)
		}
	}
	for _, n := range pull.Notes {
		if !n.Time.Before(s.Started.Time) && take(session.Review, n.Key) {
			notes = append(notes, n.Key)
		}
	}
	if pull.Conflicts {
		take(session.Conflict, conflict)
	}
	return causes, notes, handled
}
