package upstream

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/rules"
)

const (
	maxMessage = 600
	// maxRetryAfter bounds how long a git host can ask the dispatcher to stay away.
	maxRetryAfter = time.Hour
)

// Error says why the git host did not serve a repository.
type Error struct {
	Access report.Access
	// Message is one inert line, without the token.
	Message string
	// RetryAfter is how long the git host asked to be left alone.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// Refusal words e for the agent. what completes "refused ...".
func (e *Error) Refusal(what string, own repo.Repo) *refusal.Error {
	if e.Access == report.ForgeUnreachable || own.IsLocal() {
		return &refusal.Error{Rule: rules.Upstream, What: what, Why: e.Message, Hint: "try again in a moment"}
	}
	hint := "ask the user to check the repository's address and give cage a token for it with: cage " + strings.Join(own.SetToken(), " ")
	return &refusal.Error{Rule: rules.Credential, What: what, Why: e.Message, Hint: hint}
}

// Status is the HTTP status for the agent. It is never 401, which would make git prompt.
func (e *Error) Status() int {
	if e.Access == report.ForgeUnreachable {
		return http.StatusBadGateway
	}
	return http.StatusForbidden
}

func newError(access report.Access, message string) *Error {
	return &Error{Access: access, Message: plain.Clip(message, maxMessage)}
}

func unavailable(message string) *Error { return newError(report.ForgeUnreachable, message) }

func notGit(r repo.Repo) *Error {
	return newError(report.RepositoryNotFound, r.URL()+" does not answer as a git repository")
}

// Explain turns a reply other than success, to a request about r that carried
// the sandbox's token if it has one, into an Error. It reads the reply's body.
func (c *Client) Explain(r repo.Repo, response *http.Response) *Error {
	said := ""
	if kind := response.Header.Get("Content-Type"); strings.HasPrefix(kind, "text/plain") || strings.Contains(kind, "json") {
		// What is read here is cut to far less after the token is taken out.
		text, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10))
		if words := strings.Fields(c.Scrub(string(text))); len(words) > 0 && response.Header.Get("Content-Encoding") == "" {
			said = ": " + strings.Join(words, " ")
		}
	}
	status := response.StatusCode
	seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31)
	denied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case err == nil || status == http.StatusTooManyRequests:
		e := unavailable(fmt.Sprintf("%s asks for fewer requests (HTTP %d)%s", r.Host, status, said))
		e.RetryAfter = min(time.Duration(seconds)*time.Second, maxRetryAfter)
		if err != nil {
			e.RetryAfter = time.Minute
		}
		return e
	case denied && c.policy.Token == "":
		return newError(report.CredentialMissing, fmt.Sprintf("%s wants a token for %s, and this sandbox has none", r.Host, r.Path))
	case denied:
		return newError(report.CredentialRejected, fmt.Sprintf("%s rejected the token for %s (HTTP %d)%s", r.Host, r.Path, status, said))
	case status == http.StatusNotFound || status == http.StatusGone:
		return newError(report.RepositoryNotFound, fmt.Sprintf("%s has no repository %s that this sandbox can see%s", r.Host, r.Path, said))
	}
	if moved, err := response.Location(); err == nil && status/100 == 3 {
		path := strings.TrimSuffix(moved.Path, rules.RefsEndpoint)
		return newError(report.RepositoryNotFound, c.Scrub(fmt.Sprintf("%s redirects to %s%s, and the token follows no redirect", r, moved.Host, path)))
	}
	return unavailable(fmt.Sprintf("%s answered HTTP %d%s", r.Host, status, said))
}
