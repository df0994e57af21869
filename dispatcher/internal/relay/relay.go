// Package relay passes on to the git host what moves no ref: git fetches, LFS objects
// and anonymous requests. The agent's own credentials never go along.
package relay

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/upstream"
)

// maxFetchRequest bounds the list of what a fetch wants and has. git's own server takes 10 MiB.
const maxFetchRequest = 32 << 20

// Relay serves those routes.
type Relay struct {
	policy    policy.Dispatcher
	forge     *upstream.Client
	transport http.RoundTripper
	// denied is called when the git host turns down a read of the own repository.
	denied    func()
	downloads downloads
	uploads   uploads
	// served is a file that exists once the git host has served the own repository.
	served string
}

// New returns a Relay for the sandbox whose state is in the folder state.
func New(p policy.Dispatcher, state string, forge *upstream.Client, transport http.RoundTripper, denied func(), check Check) *Relay {
	return &Relay{
		policy: p, served: filepath.Join(state, "served"), forge: forge, transport: transport, denied: denied,
		uploads: uploads{dir: state, check: check},
	}
}

// Serve answers a request whose route is no push.
func (rl *Relay) Serve(c answer.Call, route rules.Route) {
	switch {
	case route.Kind == rules.LFSBatch:
		rl.serveBatch(c, route)
	case route.Kind == rules.LFSUpload:
		rl.serveUpload(c, route)
	case route.Kind == rules.LFSObject && route.Granted():
		rl.serveObject(c, route)
	default:
		rl.forward(c, route)
	}
}

func (rl *Relay) forward(c answer.Call, route rules.Route) {
	request := rl.request(c, route)
	if c.R.Method == http.MethodPost {
		body, err := io.ReadAll(http.MaxBytesReader(c.W, c.R.Body, maxFetchRequest))
		if err != nil {
			c.Refuse(http.StatusForbidden, &refusal.Error{Rule: rules.TooLarge, What: "fetch",
				Why: "its request is larger than 32 MiB, or broke off", Hint: "fetch fewer refs at a time"})
			return
		}
		post(request, "application/x-git-upload-pack-request", body)
		copyHeaders(request.Header, c.R.Header, "Content-Encoding")
	}
	if !c.Allow(route.Rule) {
		return
	}
	if response, ok := rl.send(c, route, request); ok {
		defer response.Body.Close()
		pass(c.W, response)
	}
}

// post gives request a body that the transport can send again, should a connection close under it.
func post(request *http.Request, contentType string, body []byte) {
	request.Method, request.ContentLength = http.MethodPost, int64(len(body))
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, _ = request.GetBody()
	request.Header.Set("Content-Type", contentType)
}

// request starts the request to the git host, without a body. Of the agent's
// headers it takes a short list, so none can sign in or override the method.
func (rl *Relay) request(c answer.Call, route rules.Route) *http.Request {
	target := &url.URL{Scheme: "https", Host: c.R.Host, Path: c.R.URL.Path, RawPath: c.R.URL.RawPath}
	if c.R.Method != http.MethodPost {
		target.RawQuery = c.R.URL.RawQuery
	}
	header := http.Header{}
	copyHeaders(header, c.R.Header, "Accept", "Accept-Language", "Cache-Control", "Git-Protocol",
		"If-Modified-Since", "If-None-Match", "If-Range", "Pragma", "Range", "User-Agent")
	if route.Granted() {
		target, _ = url.Parse(route.Repo.CloneURL() + route.Endpoint) // Both parts are canonical.
		rl.forge.Authorize(header)
	}
	if route.Kind != rules.LFSBatch {
		copyHeaders(header, c.R.Header, "Accept-Encoding")
	}
	return (&http.Request{Method: c.R.Method, URL: target, Header: header}).WithContext(c.R.Context())
}

// send returns the git host's reply, or answers the agent itself. A redirect goes
// back to the agent, whose next request is judged afresh.
func (rl *Relay) send(c answer.Call, route rules.Route, request *http.Request) (*http.Response, bool) {
	what := c.Action + " " + c.Target()
	if route.Kind != rules.Read {
		what = "read of " + route.Repo.String()
	}
	response, err := rl.transport.RoundTrip(request)
	if err != nil {
		rl.failRead(c, route, what, rl.forge.Unreachable(repo.Repo{Host: c.R.Host}, err))
		return nil, false
	}
	switch status := response.StatusCode; {
	case route.Granted() && status >= http.StatusBadRequest:
		if route.Repo == rl.policy.Repo {
			rl.denied()
		}
		rl.failRead(c, route, what, rl.forge.Explain(route.Repo, response))
	case status == http.StatusUnauthorized:
		hint, grants := "check the address", route.ReadGrants(rl.policy.Repo)
		if grants != nil {
			hint += ", or ask the user to add " + route.Repo.URL() + " to git.readRepos"
		}
		c.Refuse(http.StatusForbidden, &refusal.Error{
			Rule: rules.NeedsLogin, What: what, Hint: hint, Grants: grants,
			Why: "it is private or does not exist, and this sandbox signs in only to git, for its repository and those in git.readRepos",
		})
	default:
		if route.Repo == rl.policy.Repo && status == http.StatusOK {
			_ = os.WriteFile(rl.served, nil, 0o600) // Without it, only a failed fetch goes uncounted.
		}
		return response, true
	}
	response.Body.Close()
	return nil, false
}

// failRead is fail, except that it counts no refusal while cage itself waits to clone the
// repository. The request is on record already, and the sandbox's status gives the cause.
func (rl *Relay) failRead(c answer.Call, route rules.Route, what string, e *upstream.Error) {
	if _, err := os.Stat(rl.served); route.Repo == rl.policy.Repo && errors.Is(err, fs.ErrNotExist) {
		c.Send(e.Status(), e.Refusal(what, rl.policy.Repo))
		return
	}
	rl.fail(c, what, e)
}

func (rl *Relay) fail(c answer.Call, what string, e *upstream.Error) {
	c.Refuse(e.Status(), e.Refusal(what, rl.policy.Repo))
}

// pass streams a reply to the agent, without cookies or anything about the token.
func pass(w http.ResponseWriter, response *http.Response) {
	copyHeaders(w.Header(), response.Header, "Accept-Ranges", "Cache-Control", "Content-Disposition", "Content-Encoding",
		"Content-Language", "Content-Length", "Content-Range", "Content-Type", "ETag", "Expires", "Last-Modified",
		"Link", "Location", "Pragma", "Retry-After", "Vary")
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(flusher{w}, response.Body); err != nil && !errors.Is(err, http.ErrBodyNotAllowed) {
		panic(http.ErrAbortHandler) // A reply that was cut short must not end as if it were whole.
	}
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		for _, value := range from.Values(name) {
			to.Add(name, value)
		}
	}
}

// flusher sends each write at once, so that git shows progress.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}
