// Package upstream is the dispatcher's own client of a git host.
package upstream

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/dispatcher/internal/standin"
	"cage.dev/cage/dispatcher/internal/wire"
)

const (
	// userAgent starts as git's does, which some hosts require for the smart protocol.
	userAgent = "git/cage"
	// askTimeout bounds a question about refs.
	askTimeout = time.Minute
	// maxRefs bounds a list of refs, and maxOutcome the reply to a push.
	maxRefs, maxOutcome = 64 << 20, 1 << 20
)

// Client talks to the git host under one policy. It follows no redirect, so the
// token goes only to the address that the policy names.
type Client struct {
	policy    policy.Dispatcher
	transport http.RoundTripper
	// StandInDir is where git finds a repository that has no git host.
	StandInDir string
}

func New(p policy.Dispatcher, transport http.RoundTripper) *Client {
	return &Client{policy: p, transport: transport}
}

// Authorize adds the sandbox's token, if it has one.
func (c *Client) Authorize(header http.Header) {
	if c.policy.Token != "" {
		header.Set("Authorization", "Basic "+c.basic())
	}
}

func (c *Client) basic() string {
	username := cmp.Or(c.policy.Username, policy.DefaultUsername)
	return base64.StdEncoding.EncodeToString([]byte(username + ":" + c.policy.Token))
}

// Scrub removes the token from text that the git host wrote.
func (c *Client) Scrub(text string) string {
	if c.policy.Token == "" {
		return text
	}
	return strings.NewReplacer(c.basic(), "[token]", c.policy.Token, "[token]").Replace(text)
}

// Head asks for the default branch.
func (c *Client) Head(ctx context.Context) (wire.Head, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var head wire.Head
	var query string
	err := c.call(ctx, wire.UploadPack, nil, 0, func(r io.Reader) (err error) {
		head, query, err = wire.ReadHead(r, c.policy.Branch)
		return err
	})
	if err != nil || query == "" {
		return head, err
	}
	err = c.call(ctx, wire.UploadPack, strings.NewReader(query), int64(len(query)), func(r io.Reader) (err error) {
		head, err = wire.ReadHeadListing(r, c.policy.Branch)
		return err
	})
	return head, err
}

// Refs asks for the branches and tags, as a client that wants to push.
func (c *Client) Refs(ctx context.Context) (wire.Advertisement, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var ad wire.Advertisement
	err := c.call(ctx, wire.ReceivePack, nil, 0, func(r io.Reader) (err error) {
		ad, err = wire.ReadAdvertisement(r)
		return err
	})
	return ad, err
}

// Push sends update with the pack in the file at packPath. The server checks update.Old.
func (c *Client) Push(ctx context.Context, ad wire.Advertisement, update wire.Update, packPath string) (wire.Outcome, error) {
	pack, err := os.Open(packPath)
	if err != nil {
		return wire.Outcome{}, err
	}
	defer pack.Close()
	info, err := pack.Stat()
	if err != nil {
		return wire.Outcome{}, err
	}
	sideBand := slices.Contains(ad.Capabilities, "side-band-64k")
	command := wire.Command(update, sideBand)
	var outcome wire.Outcome
	err = c.call(ctx, wire.ReceivePack, io.MultiReader(strings.NewReader(command), pack), int64(len(command))+info.Size(), func(r io.Reader) (err error) {
		outcome, err = wire.ReadOutcome(io.LimitReader(r, maxOutcome), update.Ref, sideBand)
		return err
	})
	return wire.Outcome{Messages: c.Scrub(outcome.Messages), Reason: c.Scrub(outcome.Reason)}, err
}

// call asks for a service's advertisement or, given a body, calls it.
func (c *Client) call(ctx context.Context, service string, body io.Reader, length int64, read func(io.Reader) error) error {
	method, endpoint, replyKind := http.MethodGet, "/info/refs?service=", "advertisement"
	if body != nil {
		method, endpoint, replyKind = http.MethodPost, "/", "result"
	}
	own := c.policy.Repo
	request, err := http.NewRequestWithContext(ctx, method, own.CloneURL()+endpoint+service, body)
	if err != nil {
		return err
	}
	replyType := "application/x-" + service + "-" + replyKind
	request.Header.Set("User-Agent", userAgent)
	if body != nil {
		request.ContentLength = length
		request.Header.Set("Content-Type", "application/x-"+service+"-request")
		request.Header.Set("Accept", replyType)
	}
	if service == wire.UploadPack {
		request.Header.Set("Git-Protocol", "version=2")
	}
	c.Authorize(request.Header)
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return c.Unreachable(own, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return c.Explain(own, response)
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), replyType) {
		return notGit(own)
	}
	if err := read(bufio.NewReader(io.LimitReader(response.Body, maxRefs))); err != nil {
		return c.fault(own, "gave an answer that cage cannot use", err)
	}
	return nil
}

// Unreachable explains a failure to get any answer from r's host.
func (c *Client) Unreachable(r repo.Repo, err error) *Error {
	if errors.Is(err, standin.ErrNotSeeded) {
		return newError(report.AwaitingSeed, err.Error())
	}
	return c.fault(r, "cannot be reached", err)
}

func (c *Client) fault(r repo.Repo, what string, err error) *Error {
	return unavailable(c.Scrub(fmt.Sprintf("%s %s: %v", r.Host, what, err)))
}
