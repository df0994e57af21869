package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/gateway/rule"
	"cage.dev/cage/internal/hostapi"
)

// StreamTimeout bounds a request whose answer may be long, such as a log.
const StreamTimeout = 15 * time.Minute

// ReadAnonymously leaves redirects to the agent, whose next request is judged anew.
func (b *Base) ReadAnonymously(x *Exchange, route string) error {
	if x.R.Header.Get(policy.AnonymousReadsHeader) != "1" {
		return &refusal.Error{
			Rule: rule.NoAnonymousReads, What: "an anonymous read of " + rule.Quote(x.Target),
			Why:  "this sandbox's network rules allow this API only for its own repositories, with its token",
			Hint: "use " + b.Client.Host.Program() + " on this repository",
		}
	}
	if err := b.Allow(x, rule.AnonymousRead); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.R.Context(), StreamTimeout)
	defer cancel()
	header := http.Header{}
	copyHeaders(header, x.R.Header, "Accept", "If-None-Match", "If-Modified-Since", "X-Github-Api-Version")
	response, err := b.Client.Anonymous(ctx, x.R.Method, b.Client.Host.URL(route), header, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	copyHeaders(x.W.Header(), response.Header, "Location", "Link", "Etag", "Last-Modified", "Cache-Control")
	Stream(x.W, response, response.Body)
	return nil
}

// Forward sends a request that has been allowed, with the token. Given a media type, an answer that is not JSON passes as it is.
// It calls saw, if that is set, with any other that is a success.
func (b *Base) Forward(x *Exchange, route, media string, body []byte, saw func([]byte)) error {
	ctx, cancel := context.WithTimeout(x.R.Context(), StreamTimeout)
	defer cancel()
	response, err := b.Client.Send(ctx, x.R.Method, route, http.Header{"Accept": {cmp.Or(media, hostapi.JSON)}}, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if media != "" && response.StatusCode == http.StatusOK && !strings.Contains(response.Header.Get("Content-Type"), "json") {
		Relay(x, response, response.Body)
		return nil
	}
	return b.RelayJSON(x, response, saw)
}

// RelayJSON passes on a REST answer, scrubbed.
func (b *Base) RelayJSON(x *Exchange, response *http.Response, saw func([]byte)) error {
	if response.StatusCode/100 == 3 {
		return errors.New("the git host redirects this request, and cage takes the token nowhere else: has it moved to another repository?")
	}
	release, err := b.Hold(x)
	if err != nil {
		return err
	}
	defer release()
	answer, err := b.ReadAnswer(response, func(body []byte) ([]byte, error) { return b.scrub(response, body) })
	if err != nil {
		return err
	}
	if saw != nil && response.StatusCode/100 == 2 {
		saw(answer)
	}
	Relay(x, response, bytes.NewReader(answer))
	return nil
}

// ReadAnswer returns an answer as filter leaves it. What filter cannot read is not passed on.
func (b *Base) ReadAnswer(response *http.Response, filter func([]byte) ([]byte, error)) ([]byte, error) {
	body, err := hostapi.ReadAll(response)
	if err != nil || len(body) == 0 {
		return nil, err
	}
	filtered, err := filter(body)
	if err != nil && response.StatusCode != http.StatusOK {
		return nil, b.Client.Failure(response, nil)
	}
	return filtered, err
}

// GitHub's links to further pages name the repository by number, which would not get the token.
var (
	numberedRepository = regexp.MustCompile(`/repositories/[0-9]+/`)
	namedRepository    = regexp.MustCompile(`/repos/[^/]+/[^/]+/`)
)

// Relay answers a request that was made with the token. Cookies, redirects and sign-on links stay behind.
func Relay(x *Exchange, response *http.Response, body io.Reader) {
	if link := response.Header.Get("Link"); link != "" {
		x.W.Header().Set("Link", numberedRepository.ReplaceAllLiteralString(link, namedRepository.FindString(x.R.URL.EscapedPath())))
	}
	copyHeaders(x.W.Header(), response.Header, "X-Oauth-Scopes", "X-Accepted-Oauth-Scopes", "X-Accepted-Github-Permissions")
	Stream(x.W, response, body)
}

// Stream passes on any answer.
func Stream(w http.ResponseWriter, response *http.Response, body io.Reader) {
	copyHeaders(w.Header(), response.Header, "Content-Type", "Content-Disposition", "Retry-After", "X-Github-Request-Id", "X-Total-Count",
		"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset", "X-Ratelimit-Resource", "X-Ratelimit-Used")
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, body); err != nil {
		panic(http.ErrAbortHandler) // Cuts the connection, so that half an answer does not pass for a whole one.
	}
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		for _, value := range from.Values(name) {
			to.Add(name, value)
		}
	}
}
