// Package hostapi is cage's own client of a git host's REST API. Gitea's API follows GitHub's so
// closely that one client serves both. It follows no redirect that could lead to another repository.
package hostapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cage.dev/cage/api/githost"
)

// Bounds on an answer that is read whole.
const (
	CallTimeout = time.Minute
	MaxAnswer   = 16 << 20
	maxItems    = 2000
)

// Bounds on the answers that are kept, to be asked for on condition.
const maxKept, maxKeptSize = 32, 512 << 10

// JSON is the media type of GitHub's answers.
const JSON = "application/vnd.github+json"

// Client is safe for concurrent use.
type Client struct {
	Host githost.Host
	// Username goes with Token on Gitea, where it may be a password.
	Token, Username string
	Transport       http.RoundTripper
	// Paid counts the requests that the host has charged to the token's budget, and Free the others.
	Paid, Free atomic.Int64

	// noCheckRuns is set once the token is known to have no right to them.
	noCheckRuns atomic.Bool

	mu   sync.Mutex
	kept map[string]page
}

// page is an answer with status 200.
type page struct {
	header http.Header
	body   []byte
}

// Anonymous makes one request without the token.
func (c *Client) Anonymous(ctx context.Context, method, address string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("make a %s request: its address is invalid", method) // err would repeat a signed URL.
	}
	maps.Copy(request.Header, header)
	request.Header.Set("User-Agent", "cage")
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("reach %s: %w", request.URL.Host, err)
	}
	return response, nil
}

// signed is the one place that adds the token. Its callers take the address from Host.
func (c *Client) signed(ctx context.Context, method, address string, header http.Header, body []byte) (*http.Response, error) {
	all := http.Header{"Accept": {JSON}, "X-Github-Api-Version": {"2022-11-28"}, "Authorization": {"Bearer " + c.Token}}
	if c.Username != "" && (c.Host.Kind != githost.GitHub || strings.Contains(address, ".git/info/refs?")) {
		all.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(c.Username+":"+c.Token)))
	}
	if body != nil {
		all.Set("Content-Type", "application/json")
	}
	maps.Copy(all, header)
	response, err := c.Anonymous(ctx, method, address, all, body)
	if err == nil && response.StatusCode != http.StatusNotModified && response.Header.Get("X-Ratelimit-Remaining") != "" {
		c.Paid.Add(1)
	} else {
		c.Free.Add(1)
	}
	return response, err
}

// GraphQL posts a request to GitHub. No header of the caller's changes what runs.
func (c *Client) GraphQL(ctx context.Context, body []byte) (*http.Response, error) {
	return c.signed(ctx, http.MethodPost, c.Host.GraphQL(), http.Header{
		"Accept": {"application/vnd.github.merge-info-preview+json, application/json"}, "Graphql-Features": {"merge_queue"},
	}, body)
}

var repositoryRoute = regexp.MustCompile(`^/repos/[^/?]+/[^/?]+`)

// Send makes a request to a route, such as "/repos/a/b/pulls?page=2". GitHub redirects a repository's old name to its
// ID, and a transferred issue to another repository's. Send follows only where the ID is that of the repository named.
func (c *Client) Send(ctx context.Context, method, route string, header http.Header, body []byte) (*http.Response, error) {
	response, err := c.signed(ctx, method, c.Host.URL(route), header, body)
	named := repositoryRoute.FindString(route)
	if err != nil || named == "" || response.StatusCode != http.StatusMovedPermanently && response.StatusCode != http.StatusTemporaryRedirect {
		return response, err
	}
	moved, byID := strings.CutPrefix(response.Header.Get("Location"), c.Host.URL("/repositories/"))
	id := moved[:len(moved)-len(strings.TrimLeft(moved, "0123456789"))]
	if byID && route != named {
		r, err := c.Repository(ctx, strings.TrimPrefix(named, "/repos/"))
		byID = err == nil && fmt.Sprint(r.ID) == id
	}
	if !byID || id == "" {
		return response, nil
	}
	response.Body.Close()
	return c.signed(ctx, method, c.Host.URL("/repositories/"+id+route[len(named):]), header, body)
}

// read asks on condition where it can, which GitHub does not charge while nothing has changed.
func (c *Client) read(ctx context.Context, route string) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	c.mu.Lock()
	last, known := c.kept[route]
	c.mu.Unlock()
	header := http.Header{}
	if known {
		header.Set("If-None-Match", last.header.Get("Etag"))
	}
	response, err := c.Send(ctx, http.MethodGet, route, header, nil)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	if known && response.StatusCode == http.StatusNotModified {
		return last, nil
	}
	body, err := c.Body(response)
	if err != nil {
		return page{}, err
	}
	now := page{response.Header, body}
	if now.header.Get("Etag") != "" && len(body) <= maxKeptSize {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.kept == nil || len(c.kept) >= maxKept {
			c.kept = map[string]page{}
		}
		c.kept[route] = now
	}
	return now, nil
}

// ReadAll reads an answer whole, whatever its status.
func ReadAll(response *http.Response) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxAnswer+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the git host's answer: %w", err)
	case len(body) > MaxAnswer:
		return nil, fmt.Errorf("the git host's answer is larger than %d MiB: ask for less at a time", MaxAnswer>>20)
	}
	return body, nil
}

// Body reads an answer whole. One that is no success is an *Error.
func (c *Client) Body(response *http.Response) ([]byte, error) {
	body, err := ReadAll(response)
	if err == nil && response.StatusCode/100 != 2 {
		return nil, c.Failure(response, body)
	}
	return body, err
}

// Get reads one object.
func Get[T any](ctx context.Context, c *Client, route string) (value T, err error) {
	got, err := c.read(ctx, route)
	if err == nil {
		err = decode(got.body, &value)
	}
	return value, err
}

// List reads every page of a list. key names it within the answer, if that is an object.
func List[T any](ctx context.Context, c *Client, route, key string) (all []T, err error) {
	size, query := 100, "per_page=100"
	if c.Host.Kind == githost.Gitea {
		size, query = 50, "limit=50"
	}
	if route += "?"; strings.Count(route, "?") > 1 {
		route = strings.TrimSuffix(route, "?") + "&"
	}
	for number := 1; len(all) < maxItems; number++ {
		got, err := c.read(ctx, fmt.Sprintf("%s%s&page=%d", route, query, number))
		var within map[string]json.RawMessage
		if err == nil && key != "" {
			err = decode(got.body, &within)
			got.body = within[key]
		}
		var items []T
		if err = cmp.Or(err, decode(got.body, &items)); err != nil {
			return nil, err
		}
		all = append(all, items...)
		// Gitea's administrator sets the size of a page, and some of its lists have none.
		total, uncounted := strconv.Atoi(got.header.Get("X-Total-Count"))
		if len(items) == 0 || uncounted == nil && len(all) >= total || uncounted != nil && len(items) != size {
			return all, nil
		}
	}
	return nil, fmt.Errorf("the git host lists more than %d items", maxItems)
}

func decode[T any](body []byte, into *T) error {
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("read the git host's answer: %w", err)
	}
	return nil
}
