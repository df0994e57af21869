package relay

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/rules"
)

const (
	maxDownloads = 4096
	maxRedirects = 5
)

var (
	lfsStore    = repo.Repo{Host: "the git host's LFS store"}
	errNotHTTPS = errors.New("its address is not an https URL") // The address may be signed.
)

// downloads holds the git host's addresses between a batch and its downloads. It only
// saves a request: the git host is asked again for one that was used or dropped.
type downloads struct {
	mu      sync.Mutex
	actions map[string]action
}

func (d *downloads) put(href string, a action) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.actions == nil || len(d.actions) >= maxDownloads {
		d.actions = map[string]action{}
	}
	d.actions[href] = a
}

func (d *downloads) take(href string) (action, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a, found := d.actions[href]
	delete(d.actions, href)
	return a, found
}

func pointerOf(route rules.Route) pointer {
	oid, digits, _ := strings.Cut(strings.TrimPrefix(route.Endpoint, policy.LFSObjectEndpoint), "/")
	size, _ := strconv.ParseInt(digits, 10, 64) // The route has checked both parts.
	return pointer{OID: oid, Size: size}
}

// headerFor signs in with the token only at the repository's own address.
func (rl *Relay) headerFor(to action, r repo.Repo) http.Header {
	header := http.Header{}
	if strings.HasPrefix(to.Href, r.CloneURL()+"/") {
		rl.forge.Authorize(header)
	}
	for name, value := range to.Header {
		header.Set(name, value)
	}
	return header
}

func (rl *Relay) serveObject(c answer.Call, route rules.Route) {
	if !c.Allow(route.Rule) {
		return
	}
	source, found := rl.downloads.take(route.Repo.CloneURL() + route.Endpoint)
	if !found {
		reply, ok := rl.locate(c, route, batch{Operation: download, Objects: []pointer{pointerOf(route)}})
		if !ok {
			return
		}
		if len(reply.Objects) != 1 || reply.Objects[0].Actions.Download.Href == "" {
			http.NotFound(c.W, c.R)
			return
		}
		source = reply.Objects[0].Actions.Download
	}
	response, err := rl.fetch(c.R, route.Repo, source)
	if err != nil {
		rl.fail(c, "LFS download", rl.forge.Unreachable(lfsStore, err))
		return
	}
	defer response.Body.Close()
	response.Header.Del("Location")
	pass(c.W, response)
}

// fetch follows the git host's address to the object. Credentials go to that address alone, not after a redirect.
func (rl *Relay) fetch(agent *http.Request, from repo.Repo, source action) (*http.Response, error) {
	header := rl.headerFor(source, from)
	target, err := url.Parse(source.Href)
	for range maxRedirects {
		if err != nil || target.Scheme != "https" {
			return nil, errNotHTTPS
		}
		copyHeaders(header, agent.Header, "Range", "User-Agent")
		var response *http.Response
		response, err = rl.transport.RoundTrip((&http.Request{Method: http.MethodGet, URL: target, Header: header}).WithContext(agent.Context()))
		if err != nil || response.StatusCode/100 == 2 || response.StatusCode == http.StatusRequestedRangeNotSatisfiable {
			return response, err
		}
		response.Body.Close()
		if response.StatusCode/100 != 3 {
			return nil, fmt.Errorf("it answered HTTP %d", response.StatusCode)
		}
		header = http.Header{}
		target, err = response.Location()
	}
	return nil, errors.New("it redirects too often")
}
