package forge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func actionRoutes() routes {
	workflow := object{"id": workflowID, "name": workflowName, "path": workflowPath, "state": "active"}
	run, job := numbered[*workflowRun], numbered[*checkRun]
	getRun := on(run, func(_ *call, run *workflowRun) (any, error) { return run.rest(), nil })
	getJobs := on(run, func(_ *call, run *workflowRun) (any, error) {
		return object{"total_count": 1, "jobs": []object{run.job.rest()}}, nil
	})
	getLogs := on(run, func(c *call, run *workflowRun) (any, error) {
		archive, err := run.logArchive()
		return redirect(c.sign("logs.zip", archive)), err
	})
	rerun := on(run, func(_ *call, run *workflowRun) (any, error) {
		run.start()
		return object{}, nil
	})
	return routes{
		"GET R/actions/workflows":                    fixed(object{"total_count": 1, "workflows": []object{workflow}}),
		"GET R/actions/workflows/{w}":                fixed(workflow),
		"GET R/actions/workflows/{w}/runs":           (*call).listRuns,
		"GET R/actions/runs":                         (*call).listRuns,
		"GET R/actions/runs/{id}":                    getRun,
		"GET R/actions/runs/{id}/attempts/{n}":       getRun,
		"GET R/actions/runs/{id}/jobs":               getJobs,
		"GET R/actions/runs/{id}/attempts/{n}/jobs":  getJobs,
		"GET R/actions/runs/{id}/logs":               getLogs,
		"GET R/actions/runs/{id}/attempts/{n}/logs":  getLogs,
		"GET R/actions/runs/{id}/artifacts":          fixed(object{"total_count": 0, "artifacts": []object{}}),
		"GET R/check-runs/{id}/annotations":          fixed([]object{}),
		"POST R/actions/runs/{id}/rerun":             rerun,
		"POST R/actions/runs/{id}/rerun-failed-jobs": rerun,
		"GET R/actions/jobs/{id}":                    on(job, func(_ *call, job *checkRun) (any, error) { return job.rest(), nil }),
		"POST R/actions/jobs/{id}/rerun": on(job, func(_ *call, job *checkRun) (any, error) {
			job.CheckSuite.WorkflowRun.start()
			return object{}, nil
		}),
		"GET R/actions/jobs/{id}/logs": on(job, func(c *call, job *checkRun) (any, error) {
			return redirect(c.sign("job.txt", job.log())), nil
		}),
		"POST R/actions/workflows/{w}/dispatches": with(func(c *call, in struct{ Ref string }) (any, error) {
			oid, err := c.repo.resolve(in.Ref)
			if err == nil {
				c.repo.addRun(in.Ref, oid, "workflow_dispatch")
			}
			return nil, err
		}),
		// Any 32 bytes are a public key to seal a secret for.
		"GET R/actions/secrets/public-key": fixed(object{"key_id": "1", "key": []byte(digest(nil)[:32])}),
	}
}

func (c *call) listRuns() (any, error) {
	runs := filter(c.repo.runs, func(run *workflowRun) bool {
		return cmp.Or(c.param("branch"), run.branch) == run.branch && cmp.Or(c.param("head_sha"), run.oid) == run.oid
	})
	slices.Reverse(runs)
	return object{"total_count": len(runs), "workflow_runs": each(runs, (*workflowRun).rest)}, nil
}

func (run *workflowRun) rest() object {
	self := fmt.Sprintf("%s/actions/runs/%d", run.repo.apiURL(), run.DatabaseID)
	return object{
		"id": run.DatabaseID, "node_id": run.ID, "name": workflowName, "display_title": "Test " + run.branch, "workflow_id": workflowID,
		"event": run.Event, "status": "completed", "conclusion": strings.ToLower(run.job.Conclusion), "run_attempt": run.attempt,
		"head_branch": run.branch, "head_sha": run.oid, "head_repository": run.repo.rest(), "repository": run.repo.rest(),
		"created_at": run.CreatedAt, "updated_at": run.UpdatedAt, "run_started_at": run.CreatedAt,
		"url": self, "html_url": run.URL, "jobs_url": self + "/jobs", "logs_url": self + "/logs",
	}
}

// restCheck is the job as a check run.
func (job *checkRun) restCheck() object {
	return object{
		"id": job.DatabaseID, "node_id": job.ID, "name": job.Name, "status": "completed", "conclusion": strings.ToLower(job.Conclusion),
		"started_at": job.StartedAt, "completed_at": job.CompletedAt, "html_url": job.DetailsURL,
	}
}

func (job *checkRun) rest() object {
	o := job.restCheck()
	o["run_id"] = job.CheckSuite.WorkflowRun.DatabaseID
	o["steps"] = []object{{"name": stepName, "number": 1, "status": "completed", "conclusion": o["conclusion"]}}
	return o
}
