package ghwrap

import "regexp"

// equivalents pair the routes that agents call by habit with the commands that do their job. $1 is a route's number or path.
var equivalents = [][2]string{
	{`pulls/\d+/comments/\d+/replies`, "gh pr threads reply ID --body TEXT"},
	{`pulls/(?:\d+/)?comments|reviewThreads|ReviewThread`, "gh pr threads"},
	{`pulls/(\d+)/(reviews|files|commits)`, "gh pr view $1 --json $2"},
	{`pulls/(\d+)/requested_reviewers`, "gh pr edit $1 --add-reviewer LOGIN"},
	{`pulls/(\d+)/(?:merge|update-branch)`, "gh pr ready $1"},
	{`pulls/(\d+)`, "gh pr view $1 --json FIELDS, or gh pr edit $1"},
	{`/pulls\b`, "gh pr list, or gh pr create"},
	{`issues/(\d+)/comments`, "gh issue view $1 --comments, or gh pr comment $1 --body TEXT"},
	{`search/(code|commits|issues)`, "gh search $1 --repo OWNER/NAME TEXT"},
	{`issues/(\d+)`, "gh issue view $1 --json FIELDS"},
	{`/issues\b`, "gh issue list"},
	{`actions/jobs/(\d+)/rerun`, "gh run rerun --job $1"},
	{`actions/jobs/(\d+)`, "gh run view --job $1 --log-failed"},
	{`actions/runs/(\d+)/rerun`, "gh run rerun $1 --failed"},
	{`actions/runs/(\d+)`, "gh run view $1 --log-failed"},
	{`/actions/(?:runs|workflows)`, "gh run list"},
	{`/(?:check-runs|check-suites|status|statuses)\b`, "gh pr checks"},
	{`/contents/([\w./-]+)`, "gh repo read-file $1"},
	{`/(?:contents|git/trees)\b`, "gh repo read-dir"},
	{`/(?:commits|compare|branches|tags|git)\b`, "git fetch, and git log"},
	{`/releases\b`, "gh release list, or gh release view"},
	{`^/?user$`, "gh auth status"},
	{`repos/[^/]+/[^/]+(?:/readme)?$`, "gh repo view --json FIELDS"},
}

// instead is the hint for the arguments of "gh api".
func instead(args []string) string {
	for _, e := range equivalents {
		route := regexp.MustCompile(e[0])
		for _, arg := range args {
			if match := route.FindStringSubmatchIndex(arg); match != nil {
				return "use " + string(route.ExpandString(nil, e[1], arg, match))
			}
		}
	}
	return `use "gh pr", "gh issue", "gh run", "gh search", "gh release list" or "gh repo view"; "gh pr threads" reads and answers line comments`
}
