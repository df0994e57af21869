package github

import (
	"net/http"
	"regexp"
	"strings"

	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
)

// treatment is how a REST request goes out. The zero value is none.
type treatment int

const (
	// anonymously sends no token, so GitHub shows only what is public.
	anonymously treatment = iota + 1
	// asJSON sends the token and scrubs the answer.
	asJSON
	// asDiff is asJSON, unless the agent asks for a diff or a patch.
	asDiff
	// asFile is asJSON, unless the agent asks for the raw file.
	asFile
	// asLog sends the token, and fetches what the answer redirects to.
	asLog
	// asSearch sends the token if the search is bound to one repository that may be read.
	asSearch
	// asRerun is the one write.
	asRerun
)

// route is an allowed REST request.
type route struct {
	treatment treatment
	// path is canonical and escaped, and is what goes out.
	path string
}

// reads match what follows /repos/OWNER/NAME.
var reads = map[treatment]*regexp.Regexp{
	asJSON: gateway.AnyOf(
		``, `/labels`, `/tags`, `/issues`, `/issues/N(/comments)?`, `/collaborators/[^/]+/permission`,
		`/pulls`, `/pulls/N/(files|commits|comments|reviews)`,
		`/releases`, `/releases/(latest|N|tags/[^/]+)`,
		`/actions/runs`, `/actions/runs/N(/attempts/N)?(/jobs)?`, `/actions/runs/N/artifacts`, `/actions/jobs/N`,
		`/actions/workflows`, `/actions/workflows/(N|[\w.-]+\.ya?ml)(/runs)?`,
		`/check-runs/N/annotations`, `/commits/[0-9a-f]{40}/(status|check-runs)`,
	),
	asDiff: gateway.AnyOf(`/pulls/N`),
	asFile: gateway.AnyOf(`/readme`, `/contents(/.+)?`),
	asLog:  gateway.AnyOf(`/actions/runs/N(/attempts/N)?/logs`, `/actions/jobs/N/logs`),
}

var (
	searches = gateway.AnyOf(`/search/(issues|code|commits|repositories)`)
	reruns   = gateway.AnyOf(`/actions/runs/N/rerun-failed-jobs`, `/actions/jobs/N/rerun`)

	// These only choose the words of a refusal.
	mergeWrites  = gateway.AnyOf(`/pulls/N/(merge|merge-async|update-branch)`, `/merges`, `/merge-upstream`)
	reviewWrites = gateway.AnyOf(`/pulls/N/reviews(/.*)?`)
	wholeReruns  = gateway.AnyOf(`/actions/runs/N/rerun`)
)

// decideREST judges a request by method and path. own is the sandbox's "owner/name", or empty if that is on
// another host. readable gives the name under which a repository gets the token, or "". Its error is a *refusal.Error.
func decideREST(method, escapedPath, own string, placeholder bool, readable func(name string) string) (route, error) {
	path, err := gateway.ReadPath(escapedPath)
	if err != nil {
		return route{}, err
	}
	what := method + " " + rule.Quote(path.Whole)
	if method != http.MethodGet && method != http.MethodHead {
		if method == http.MethodPost && placeholder && reruns.MatchString(path.Rest) {
			if name := readable(path.Repo); name != "" {
				return route{asRerun, "/repos/" + name + path.Rest}, nil
			}
		}
		return route{}, refuseWrite(method, path, what)
	}
	switch {
	case !placeholder, strings.HasPrefix(path.Whole, "/repositories/"):
		return route{anonymously, path.Whole}, nil
	case path.Whole == "/" || path.Whole == "/rate_limit" || path.Whole == "/meta":
		return route{asJSON, path.Whole}, nil
	case searches.MatchString(path.Whole):
		return route{asSearch, path.Whole}, nil
	case path.Repo == "":
		return route{}, rule.RefuseUnlisted(what)
	}
	for treatment, listed := range reads {
		if !listed.MatchString(path.Rest) {
			continue
		}
		if name := readable(path.Repo); name != "" {
			return route{treatment, "/repos/" + name + path.Rest}, nil
		}
	}
	if strings.EqualFold(path.Repo, own) {
		return route{}, rule.RefuseUnlisted(what)
	}
	return route{anonymously, path.Whole}, nil
}

func refuseWrite(method string, path gateway.Path, what string) error {
	switch {
	case method == http.MethodDelete:
		return rule.RefuseDeletion(what)
	case mergeWrites.MatchString(path.Rest):
		return rule.RefuseMerge(what)
	case reviewWrites.MatchString(path.Rest):
		return rule.RefuseApproval(what)
	}
	refused := rule.RefuseUnlisted(what)
	if wholeReruns.MatchString(path.Rest) {
		refused.Hint = "rerun what failed with gh run rerun --failed"
	}
	return refused
}
