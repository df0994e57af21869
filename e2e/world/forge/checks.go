package forge

import (
	"cmp"
	"slices"
	"strings"

	"cage.dev/cage/e2e/world/graphql"
)

// statusContext is a commit status.
type statusContext struct {
	identity
	Context, State, Description, TargetURL string
}

func (c *call) addStatus(in struct {
	Context, State, Description string
	URL                         string `json:"target_url"`
}) (any, error) {
	oid, err := c.repo.resolve(c.req.PathValue("sha"))
	if err != nil {
		return nil, invalid("No commit found for SHA: %s", c.req.PathValue("sha"))
	}
	s := &statusContext{Context: cmp.Or(in.Context, "default"), State: strings.ToUpper(in.State), Description: in.Description, TargetURL: in.URL}
	s.identity = c.register("SC", s, c.repo)
	c.repo.statuses[oid] = append(filter(c.repo.statuses[oid], func(old *statusContext) bool { return old.Context != s.Context }), s)
	return s.rest(), nil
}

func (s *statusContext) rest() object {
	return object{
		"id": s.DatabaseID, "node_id": s.ID, "context": s.Context, "state": strings.ToLower(s.State),
		"description": s.Description, "target_url": s.TargetURL, "created_at": s.CreatedAt, "updated_at": s.UpdatedAt,
	}
}

// restStatuses says "pending" for a commit that has none, as GitHub does.
func (r *repository) restStatuses(oid string) object {
	all := r.statuses[oid]
	state := cmp.Or(worst(each(all, func(s *statusContext) string { return s.State })), "PENDING")
	return object{"state": strings.ToLower(state), "sha": oid, "total_count": len(all), "statuses": each(all, (*statusContext).rest)}
}

func worst(states []string) string {
	for _, state := range []string{"FAILURE", "ERROR", "PENDING", "SUCCESS"} {
		if slices.Contains(states, state) {
			return strings.Replace(state, "ERROR", "FAILURE", 1)
		}
	}
	return ""
}

type statusCheckRollup struct {
	State    string
	repo     *repository
	jobs     []*checkRun
	statuses []*statusContext
}

func (r *repository) jobsAt(oid string) []*checkRun {
	runs := filter(r.runs, func(run *workflowRun) bool { return run.oid == oid })
	return each(runs, func(run *workflowRun) *checkRun { return run.job })
}

func (r *repository) rollup(oid string) *statusCheckRollup {
	all := &statusCheckRollup{repo: r, jobs: r.jobsAt(oid), statuses: r.statuses[oid]}
	if all.State = worst(slices.Concat(all.states())); all.State == "" {
		return nil
	}
	return all
}

func (r *statusCheckRollup) states() (jobs, statuses []string) {
	return each(r.jobs, func(job *checkRun) string { return job.Conclusion }), each(r.statuses, func(s *statusContext) string { return s.State })
}

func (c *commit) StatusCheckRollup() *statusCheckRollup      { return c.Repository.rollup(c.Oid) }
func (p *pullRequest) StatusCheckRollup() *statusCheckRollup { return p.repo.rollup(p.HeadRefOid) }

type stateCount struct {
	State string
	Count int
}

type checkContexts struct {
	graphql.Connection
	CheckRunCount, StatusContextCount                 int
	CheckRunCountsByState, StatusContextCountsByState []stateCount
}

// Contexts has an error in place of each that the token may not read.
func (r *statusCheckRollup) Contexts(s *session, page graphql.Page) checkContexts {
	var nodes []any
	for _, job := range r.jobs {
		nodes = append(nodes, cmp.Or[any](s.needs(r.repo, "checks", false), job))
	}
	for _, status := range r.statuses {
		nodes = append(nodes, cmp.Or[any](s.needs(r.repo, "statuses", false), status))
	}
	count := func(states []string) []stateCount { // GitHub also lists the states that none is in.
		return each([]string{"SUCCESS", "FAILURE", "PENDING"}, func(state string) stateCount {
			return stateCount{state, len(filter(states, func(s string) bool { return worst([]string{s}) == state }))}
		})
	}
	jobs, statuses := r.states()
	return checkContexts{graphql.Paginate(nodes, page), len(jobs), len(statuses), count(jobs), count(statuses)}
}
