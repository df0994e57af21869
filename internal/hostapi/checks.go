package hostapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/report"
)

// Check is a job of GitHub's Actions, another App's check run, or a commit status.
type Check struct {
	ID   int64
	Name string
	// Status is "completed" once there is a Conclusion.
	Status, Conclusion string
	URL                string    `json:"html_url"`
	StartedAt          time.Time `json:"started_at"`
	CompletedAt        time.Time `json:"completed_at"`
	// Run is set for a job that was read from the Actions API.
	Run Run `json:"-"`
	// IsStatus marks a commit status, which has a Description.
	IsStatus    bool   `json:"-"`
	Description string `json:"-"`
}

// Run is a run of a workflow of GitHub's Actions.
type Run struct {
	ID                              int64
	Name, Event, Status, Conclusion string
	Workflow                        int64  `json:"workflow_id"`
	Branch                          string `json:"head_branch"`
	SHA                             string `json:"head_sha"`
	URL                             string `json:"html_url"`
}

// Outcome says how the check stands. One that a person has cancelled, or has yet to approve, is none for an agent to fix.
func (c Check) Outcome() report.Checks {
	switch c.Conclusion {
	case "success", "neutral", "skipped", "warning":
		return report.ChecksPassing
	case "failure", "error", "timed_out", "startup_failure":
		return report.ChecksFailing
	}
	return report.ChecksPending
}

// Sum is the outcome of all the checks together, or "" if there are none.
func Sum(checks []Check) report.Checks {
	for _, outcome := range []report.Checks{report.ChecksFailing, report.ChecksPending, report.ChecksPassing} {
		if slices.ContainsFunc(checks, func(c Check) bool { return c.Outcome() == outcome }) {
			return outcome
		}
	}
	return ""
}

// Checks lists the latest of each of a commit's checks.
func (c *Client) Checks(ctx context.Context, name, commit string) ([]Check, error) {
	route := "/repos/" + name + "/commits/" + url.PathEscape(commit)
	checks, err := c.statuses(ctx, route)
	if err != nil || c.Host.Kind == githost.Gitea { // Its own jobs are statuses.
		return checks, err
	}
	var runs []Check
	if !c.noCheckRuns.Load() {
		runs, err = List[Check](ctx, c, route+"/check-runs", "check_runs")
	}
	if c.noCheckRuns.Load() || Answered(err, http.StatusForbidden) { // No fine-grained token may read them.
		c.noCheckRuns.Store(true)
		runs, err = c.jobs(ctx, name, commit)
	}
	return append(checks, runs...), err
}

func (c *Client) statuses(ctx context.Context, commitRoute string) (checks []Check, err error) {
	statuses, err := List[struct {
		ID                   int64
		Context, Description string
		// State is GitHub's name, and Status Gitea's.
		State, Status string
		URL           string    `json:"target_url"`
		At            time.Time `json:"created_at"`
	}](ctx, c, commitRoute+"/status", "statuses")
	for _, s := range statuses {
		checks = append(checks, Check{
			ID: s.ID, Name: s.Context, Conclusion: cmp.Or(s.State, s.Status), URL: s.URL, StartedAt: s.At, IsStatus: true, Description: s.Description,
		})
	}
	return checks, err
}

// jobs lists those of the latest run of each workflow. A run that has no job yet stands for them.
func (c *Client) jobs(ctx context.Context, name, commit string) (all []Check, err error) {
	route := "/repos/" + name + "/actions/runs"
	runs, err := List[Run](ctx, c, route+"?head_sha="+url.QueryEscape(commit), "workflow_runs")
	for i, run := range runs { // The newest come first.
		if slices.ContainsFunc(runs[:i], func(later Run) bool { return later.Workflow == run.Workflow && later.Event == run.Event }) {
			continue
		}
		jobs, err := List[Check](ctx, c, fmt.Sprintf("%s/%d/jobs", route, run.ID), "jobs")
		if err != nil {
			return nil, err
		}
		if len(jobs) == 0 {
			jobs = []Check{{ID: run.ID, Name: run.Name, Status: run.Status, Conclusion: run.Conclusion, URL: run.URL}}
		}
		for _, job := range jobs {
			job.Run = run
			all = append(all, job)
		}
	}
	return all, err
}
