package github

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/gateway"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/internal/hostapi"
)

// rerun starts the failed jobs of a run again, if a push of this sandbox's caused that run. One that a person
// started, cancelled or has yet to approve is theirs. The agent's body is left out: it can ask for a debugger.
func (g Gateway) rerun(x *gateway.Exchange, route string) error {
	what, ctx := "a rerun of "+rule.Quote(route), x.R.Context()
	path, _ := gateway.ReadPath(route) // It is canonical.
	switch {
	case !g.IsHome(path.Repo):
		return rule.RefuseOtherRepository(what, g.Policy.Repo.Path)
	case !g.Policy.Push:
		return rule.RefuseReadOnly(what)
	}
	subject, err := hostapi.Get[struct {
		hostapi.Run
		RunID int64 `json:"run_id"`
	}](ctx, g.Client, route[:strings.LastIndexByte(route, '/')])
	run := subject.Run
	if err == nil && subject.RunID != 0 { // It is a job.
		run, err = hostapi.Get[hostapi.Run](ctx, g.Client, fmt.Sprintf("/repos/%s/actions/runs/%d", path.Repo, subject.RunID))
	}
	if err != nil {
		return rule.RefuseUnverified(what, err)
	}
	own := run.Branch == g.Policy.Branch && g.Memory.Pushed(run.SHA) && (run.Event == "push" || run.Event == "pull_request")
	if !own || (hostapi.Check{Conclusion: subject.Conclusion}).Outcome() != report.ChecksFailing {
		return &refusal.Error{
			Rule: rule.OtherRun, What: what,
			Why:  "a sandbox reruns only what has failed on a commit that it pushed",
			Hint: "wait for the run to end, or ask the user to rerun it",
		}
	}
	if err := g.Allow(x, rule.Write); err != nil {
		return err
	}
	return g.Forward(x, route, "", []byte("{}"), nil)
}

// readLog fetches a log from where GitHub stores it. The signed address is a
// credential, and its host is not one that the agent's rules need allow.
func (g Gateway) readLog(x *gateway.Exchange, target string) error {
	ctx, cancel := context.WithTimeout(x.R.Context(), gateway.StreamTimeout)
	defer cancel()
	response, err := g.Client.Send(ctx, http.MethodGet, target, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		gateway.Relay(x, response, response.Body)
		return nil
	}
	if !isRedirect(response) || response.StatusCode == http.StatusMovedPermanently {
		return g.RelayJSON(x, response, nil)
	}
	return g.download(ctx, x, response.Header.Get("Location"), 3)
}

// download fetches a stored log without the token, in at most hops requests.
func (g Gateway) download(ctx context.Context, x *gateway.Exchange, location string, hops int) error {
	if hops == 0 {
		return errors.New("the log's address redirects too often")
	}
	if !g.inLogStore(location) {
		return errors.New("the log is not on one of GitHub's storage hosts")
	}
	response, err := g.Client.Anonymous(ctx, http.MethodGet, location, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case isRedirect(response):
		return g.download(ctx, x, response.Header.Get("Location"), hops-1)
	case response.StatusCode != http.StatusOK: // A storage error may repeat the signature.
		x.Fail(response.StatusCode, "GitHub's log storage answered "+http.StatusText(response.StatusCode))
	default:
		gateway.Stream(x.W, response, response.Body)
	}
	return nil
}

func (g Gateway) inLogStore(location string) bool {
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "https" || u.User != nil || u.Port() != "" {
		return false
	}
	stores := []string{"*.githubusercontent.com", "*.blob.core.windows.net"}
	if own := g.Client.Host.Name; own != repo.GitHub {
		stores = append(stores, own, "*."+own)
	}
	host, err := policy.CanonicalHost(u.Hostname())
	return err == nil && policy.MatchAny(stores, host)
}

func isRedirect(response *http.Response) bool { return response.StatusCode/100 == 3 }
