// Package apptoken mints short-lived tokens from a GitHub App's key, which never leaves the operator.
package apptoken

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v88/github"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/internal/hostapi"
)

// A sandbox's reconciler waits for at most timeout, and tries again after retryPause.
const timeout, retryPause = 10 * time.Second, 15 * time.Second

// Request says what a token is for.
type Request struct {
	Host githost.Host
	App  int64
	Key  string
	// Repos are the sandbox's repository and then those that it reads. A token covers only one owner's.
	Repos              []repo.Repo
	Write, WriteIssues bool
}

// Minter is safe for concurrent use.
type Minter struct {
	Transport http.RoundTripper
	// tokens has a *token for the digest of each Request.
	tokens sync.Map
}

type token struct {
	sync.Mutex
	value            string
	err              error
	renewAt, expires time.Time
}

// Token returns one with at least half of its life left, so that it outlasts any push that begins with it.
// If no new one can be had, it returns the cause, and the last one for as long as that is good.
func (m *Minter) Token(ctx context.Context, r Request) (string, error) {
	t := m.tokenFor(r)
	t.Lock()
	defer t.Unlock()
	if now := time.Now().Round(0); !now.Before(t.renewAt) { // By the wall clock, which goes on while a laptop sleeps.
		value, expires, err := m.mint(ctx, r)
		if t.err, t.renewAt = err, now.Add(retryPause); err == nil {
			t.value, t.expires, t.renewAt = value, expires, now.Add(max(expires.Sub(now)/2, time.Second))
		} else if now.After(t.expires) {
			t.value = ""
		}
	}
	return t.value, t.err
}

// RenewAt returns when Token next mints one.
func (m *Minter) RenewAt(r Request) time.Time {
	t := m.tokenFor(r)
	t.Lock()
	defer t.Unlock()
	return t.renewAt
}

func (m *Minter) tokenFor(r Request) *token {
	kept, _ := m.tokens.LoadOrStore(policy.Digest(fmt.Append(nil, r)), &token{})
	return kept.(*token)
}

// Check reports whether GitHub knows the App by that key.
func (m *Minter) Check(ctx context.Context, r Request) error {
	_, client, err := m.signIn(r)
	if err == nil {
		_, err = hostapi.Get[struct{}](ctx, client, "/app")
	}
	return explain(r, err)
}

func (m *Minter) signIn(r Request) (*ghinstallation.AppsTransport, *hostapi.Client, error) {
	app, err := ghinstallation.NewAppsTransport(m.Transport, r.App, []byte(r.Key))
	if err != nil {
		return nil, nil, err
	}
	app.BaseURL = r.Host.URL("")
	return app, &hostapi.Client{Host: r.Host, Transport: app}, nil
}

func (m *Minter) mint(ctx context.Context, r Request) (value string, expires time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	app, client, err := m.signIn(r)
	if err != nil {
		return "", expires, err
	}
	installation, err := hostapi.Get[github.Installation](ctx, client, "/repos/"+r.Repos[0].Path+"/installation")
	if err != nil {
		return "", expires, explain(r, err)
	}
	minter := ghinstallation.NewFromAppsTransport(app, installation.GetID())
	minter.InstallationTokenOptions = &github.InstallationTokenOptions{Permissions: fewest(r, installation.GetPermissions())}
	for _, each := range r.Repos {
		if owner, name := path.Split(each.Path); strings.EqualFold(owner, path.Dir(r.Repos[0].Path)+"/") {
			minter.InstallationTokenOptions.Repositories = append(minter.InstallationTokenOptions.Repositories, name)
		}
	}
	value, err = minter.Token(ctx)
	if failed, ok := errors.AsType[*ghinstallation.HTTPError](err); ok && failed.Response != nil {
		defer failed.Response.Body.Close()
		_, err = client.Body(failed.Response)
	}
	expires, _, _ = minter.Expiry() // It is known unless there is an error.
	return value, expires, explain(r, err)
}

// fewest returns what the sandbox needs, of all that the App has. GitHub mints nothing if it is asked for more.
func fewest(r Request, has *github.InstallationPermissions) *github.InstallationPermissions {
	has = cmp.Or(has, &github.InstallationPermissions{})
	level := func(granted *string, write bool) *string {
		if granted == nil || write && r.Write {
			return granted
		}
		return new("read")
	}
	wants := &github.InstallationPermissions{
		Metadata: new("read"), Contents: level(has.Contents, true), PullRequests: level(has.PullRequests, true),
		Issues: level(has.Issues, r.WriteIssues), Actions: level(has.Actions, true), Checks: level(has.Checks, false), Statuses: level(has.Statuses, false),
	}
	if r.Write { // Merging the base can bring a change to one.
		wants.Workflows = has.Workflows
	}
	return wants
}

func explain(r Request, err error) error {
	switch {
	case err == nil:
		return nil
	case hostapi.Answered(err, http.StatusUnauthorized):
		return fmt.Errorf("the key is not that of App %d, or the cluster's clock is wrong: %w", r.App, err)
	case hostapi.Answered(err, http.StatusNotFound) && len(r.Repos) > 0:
		return fmt.Errorf("the App is not installed on %s: %w", r.Repos[0].Path, err)
	}
	return fmt.Errorf("the App gets no token: %w", err)
}
