package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
)

// maxRestored bounds the commits whose checks are read anew for one answer.
const maxRestored = 10

// Rollup is a commit's statusCheckRollup, with all that gh may ask of it.
type Rollup struct {
	State    string `json:"state"`
	Contexts struct {
		Nodes    []Check `json:"nodes"`
		PageInfo struct {
			HasNextPage bool `json:"hasNextPage"`
		} `json:"pageInfo"`
		Total        int     `json:"totalCount"`
		Runs         int     `json:"checkRunCount"`
		Statuses     int     `json:"statusContextCount"`
		RunStates    []count `json:"checkRunCountsByState"`
		StatusStates []count `json:"statusContextCountsByState"`
	} `json:"contexts"`
}

type count struct {
	State string `json:"state"`
	Count int    `json:"count"`
}

// Check is a StatusContext, which has a Context, or a CheckRun.
type Check struct {
	Type        string    `json:"__typename"`
	Context     string    `json:"context,omitempty"`
	State       string    `json:"state,omitempty"`
	Description string    `json:"description,omitempty"`
	TargetURL   string    `json:"targetUrl,omitempty"`
	CreatedAt   time.Time `json:"createdAt,omitzero"`

	Name        string    `json:"name,omitempty"`
	Status      string    `json:"status,omitempty"`
	Conclusion  string    `json:"conclusion,omitempty"`
	DetailsURL  string    `json:"detailsUrl,omitempty"`
	StartedAt   time.Time `json:"startedAt,omitzero"`
	CompletedAt time.Time `json:"completedAt,omitzero"`
	CheckSuite  struct {
		WorkflowRun struct {
			Event    string `json:"event"`
			Workflow struct {
				Name string `json:"name"`
			} `json:"workflow"`
		} `json:"workflowRun"`
	} `json:"checkSuite,omitzero"`
}

// Add adds a check, and counts it.
func (r *Rollup) Add(c Check) {
	all := &r.Contexts
	if all.Total == 0 { // gh reads the counts only if there are some of each kind.
		all.RunStates, all.StatusStates = []count{{"SUCCESS", 0}}, []count{{"SUCCESS", 0}}
	}
	if c.Type = "CheckRun"; c.Context == "" {
		all.Runs, all.RunStates = all.Runs+1, tally(all.RunStates, cmp.Or(c.Conclusion, c.Status))
	} else {
		c.Type, all.Statuses, all.StatusStates = "StatusContext", all.Statuses+1, tally(all.StatusStates, c.State)
	}
	all.Total, all.Nodes = all.Total+1, append(all.Nodes, c)
}

func tally(counts []count, state string) []count {
	if i := slices.IndexFunc(counts, func(c count) bool { return c.State == state }); i >= 0 {
		counts[i].Count++
		return counts
	}
	return append(counts, count{state, 1})
}

func commitMarks() ast.SelectionSet {
	return ast.SelectionSet{&ast.Field{Alias: oidMark, Name: "oid"}, &ast.Field{Alias: inMark, Name: "repository", SelectionSet: fields("nameWithOwner")}}
}

// restoreChecks mends the answer to a fine-grained token, which has no right to check runs. gh fails on the errors that
// stand for them, though it may want something else. Checks that cannot be read in another way are null, and never a part.
func restoreChecks(whole map[string]any, checks func(repository, commit string) *Rollup) {
	problems, _ := whole["errors"].([]any)
	restored := 0
	problems = slices.DeleteFunc(problems, func(item any) bool {
		problem, _ := item.(map[string]any)
		path, _ := problem["path"].([]any)
		commit := commitAt(whole["data"], path)
		if problem["type"] != "FORBIDDEN" || commit == nil {
			return false
		}
		const key = "statusCheckRollup"
		if _, done := commit[key].(*Rollup); !done {
			in, _ := commit[inMark].(map[string]any)
			if commit[key] = (*Rollup)(nil); restored < maxRestored {
				commit[key] = checks(fmt.Sprint(in["nameWithOwner"]), fmt.Sprint(commit[oidMark]))
			}
			restored++
		}
		return true
	})
	if whole["errors"] = problems; len(problems) == 0 {
		delete(whole, "errors")
	}
}

// commitAt returns the commit into whose checks a path leads, or nil.
func commitAt(value any, path []any) map[string]any {
	for _, step := range path {
		switch v := value.(type) {
		case map[string]any:
			if v[oidMark] != nil && step == "statusCheckRollup" {
				return v
			}
			value = v[fmt.Sprint(step)]
		case []any:
			i, err := strconv.Atoi(fmt.Sprint(step))
			if err != nil || i < 0 || i >= len(v) {
				return nil
			}
			value = v[i]
		}
	}
	return nil
}
