package github

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/github/rule"
)

var diffMedia = regexp.MustCompile(`^application/vnd\.github(\.v3)?\.(diff|patch)$`)

func (g *Gateway) serveREST(x *exchange) error {
	placeholder, err := sentPlaceholder(x.r)
	if err != nil {
		return err
	}
	var own string
	if g.policy.Repo.OnGitHub() {
		own = g.scope.Repo
	}
	allowed, err := decideREST(x.r.Method, x.r.Host, x.r.URL.EscapedPath(), own, placeholder)
	if err != nil {
		return err
	}
	target, err := withQuery(allowed.path, x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	if allowed.treatment == anonymously {
		return g.readAnonymously(x, target)
	}
	if err := g.checkToken(); err != nil {
		return err
	}
	if err := g.allow(x, rule.Read); err != nil {
		return err
	}
	switch accept := x.r.Header.Get("Accept"); {
	case allowed.treatment == asLog:
		return g.readLog(x, target)
	case allowed.treatment == asDiff && diffMedia.MatchString(accept):
		return g.read(x, target, accept)
	default: // Other media types include HTML, whose image links are signed.
		return g.read(x, target, jsonMedia)
	}
}

func withQuery(path, rawQuery string) (string, error) {
	if len(path)+len(rawQuery) > maxTarget {
		return "", rule.RefuseTooLarge(fmt.Sprintf("its path and query are longer than %d bytes", maxTarget))
	}
	query, err := url.ParseQuery(rawQuery)
	switch {
	case err != nil:
		return "", rule.RefuseMalformed("its query string does not parse")
	case query.Has("_method") || query.Has("callback"): // They change the method, and wrap the answer in a script.
		return "", rule.RefuseUnlisted("the query parameters _method and callback")
	case len(query) == 0:
		return path, nil
	}
	return path + "?" + query.Encode(), nil
}

// readAnonymously leaves redirects to the agent, whose next request is judged anew.
func (g *Gateway) readAnonymously(x *exchange, target string) error {
	if x.r.Header.Get(policy.AnonymousReadsHeader) != "1" {
		return &refusal.Error{
			Rule: rule.NoAnonymousReads, What: "an anonymous read of " + rule.Quote(x.target),
			Why:  "this sandbox's network rules allow GitHub's API only for its own repository, with its token",
			Hint: "use gh on this repository",
		}
	}
	if err := g.allow(x, rule.AnonymousRead); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), streamTimeout)
	defer cancel()
	header := http.Header{}
	copyHeaders(header, x.r.Header, "Accept", "If-None-Match", "If-Modified-Since", "X-Github-Api-Version")
	response, err := g.send(ctx, x.r.Method, "https://"+apiHost+target, header, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	copyHeaders(x.w.Header(), response.Header, "Location", "Link", "Etag", "Last-Modified", "Cache-Control")
	stream(x.w, response, response.Body)
	return nil
}

func (g *Gateway) read(x *exchange, target, accept string) error {
	ctx, cancel := context.WithTimeout(x.r.Context(), streamTimeout)
	defer cancel()
	response, err := g.sendWithToken(ctx, x.r.Method, target, http.Header{"Accept": {accept}}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if accept != jsonMedia && response.StatusCode == http.StatusOK && !strings.Contains(response.Header.Get("Content-Type"), "json") {
		g.relay(x, response, response.Body)
		return nil
	}
	return g.relayJSON(x, response)
}

func (g *Gateway) relayJSON(x *exchange, response *http.Response) error {
	if isRedirect(response) {
		return fmt.Errorf("GitHub redirects this request, and cage takes the token nowhere else: has %s been renamed or moved?", g.scope.Repo)
	}
	release, err := g.hold(x)
	if err != nil {
		return err
	}
	defer release()
	answer, err := readAnswer(response, func(body []byte) ([]byte, error) { return scrub(body, g.scope.Repo) })
	if err != nil {
		return err
	}
	g.relay(x, response, bytes.NewReader(answer))
	return nil
}

// readLog fetches a log from where GitHub stores it. The signed address is a
// credential, and its host is not one that the agent's rules need allow.
func (g *Gateway) readLog(x *exchange, target string) error {
	ctx, cancel := context.WithTimeout(x.r.Context(), streamTimeout)
	defer cancel()
	response, err := g.sendWithToken(ctx, http.MethodGet, target, http.Header{"Accept": {jsonMedia}}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		g.relay(x, response, response.Body)
		return nil
	}
	if !isRedirect(response) || response.StatusCode == http.StatusMovedPermanently {
		return g.relayJSON(x, response)
	}
	return g.download(ctx, x, response.Header.Get("Location"), 3)
}

// download fetches a stored log without the token, in at most hops requests.
func (g *Gateway) download(ctx context.Context, x *exchange, location string, hops int) error {
	if hops == 0 {
		return errors.New("the log's address redirects too often")
	}
	if !inLogStore(location) {
		return errors.New("the log is not on one of GitHub's storage hosts")
	}
	response, err := g.send(ctx, http.MethodGet, location, http.Header{}, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case isRedirect(response):
		return g.download(ctx, x, response.Header.Get("Location"), hops-1)
	case response.StatusCode != http.StatusOK: // A storage error may repeat the signature.
		writeJSON(x.w, response.StatusCode, problem{Message: "cage: GitHub's log storage answered " + http.StatusText(response.StatusCode)})
	default:
		stream(x.w, response, response.Body)
	}
	return nil
}

func inLogStore(location string) bool {
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "https" || u.User != nil || u.Port() != "" {
		return false
	}
	host, err := policy.CanonicalHost(u.Hostname())
	return err == nil && policy.MatchAny([]string{"*.githubusercontent.com", "*.blob.core.windows.net"}, host)
}

func isRedirect(response *http.Response) bool { return response.StatusCode/100 == 3 }
