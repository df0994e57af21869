package push

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/dispatcher/internal/answer"
	"cage.dev/cage/dispatcher/internal/git"
	"cage.dev/cage/dispatcher/internal/mirror"
	"cage.dev/cage/dispatcher/internal/rules"
	"cage.dev/cage/dispatcher/internal/upstream"
	"cage.dev/cage/dispatcher/internal/wire"
)

const (
	action = "push"
	// maxListed is how many refs or paths one refusal lists.
	maxListed = 10
	// drainTime is how long the rest of a refused push is read: git reads no reply before it has sent all.
	drainTime = 30 * time.Second
)

// Advertise answers the request for refs that starts a push.
func (p *Pusher) Advertise(c answer.Call) {
	if !c.Allow(rules.OwnRepo) {
		return
	}
	p.Gate.Warm() // It starts while the git host answers, and the agent's git builds its pack.
	ad, err := p.Forge.Refs(c.R.Context())
	if err != nil {
		p.Denied()
		failure := &upstream.Error{Message: err.Error()}
		errors.As(err, &failure)
		c.Refuse(failure.Status(), failure.Refusal("push to "+p.Policy.Repo.String(), p.Policy.Repo))
		return
	}
	c.W.Header().Set("Content-Type", "application/x-git-receive-pack-advertisement")
	c.W.Header().Set("Cache-Control", "no-cache")
	// Once every branch has moved on, git would otherwise send all history.
	_, _ = io.WriteString(c.W, wire.Advertise(ad.Refs, p.Store.mirror.FirstTips()...)) // It fails only if the agent has gone.
}

// Receive answers the request that carries ref updates and a pack.
func (p *Pusher) Receive(c answer.Call) {
	ctx, control := c.R.Context(), http.NewResponseController(c.W)
	_ = control.SetReadDeadline(time.Now().Add(deadline)) // Every real connection has deadlines.
	drain := func() {
		_ = control.SetReadDeadline(time.Now().Add(drainTime))
		if _, err := io.Copy(io.Discard, c.R.Body); err == nil {
			_ = control.SetReadDeadline(time.Time{})
		}
	}
	request, pack, err := readRequest(c.R)
	if err != nil {
		drain()
		c.Refuse(http.StatusForbidden, &refusal.Error{Rule: rules.Malformed, What: "push", Why: err.Error(), Hint: "push with git"})
		return
	}
	out := &reply{w: c.W, request: request}
	defer out.stopKeepAlive()
	refusals := rules.DecideUpdates(p.Policy.Branch, request.Updates)
	if refusals == nil && request.OtherOptions {
		refusals = []refusal.Error{{Rule: rules.Malformed, Why: "a sandbox does not support push options, on which a git host may merge", Hint: "push without -o"}}
	}
	if refusals != nil {
		drain()
		out.finish(p.refuse(ctx, request.Updates, refusals, false))
		return
	}
	a := &attempt{Pusher: p, update: request.Updates[0], dryRun: request.DryRun}
	err = a.run(ctx, pack, func() {
		drain()
		out.keepAlive(&a.progress)
	})
	if err == nil {
		out.finish(verdict{text: a.said, statuses: []wire.Status{{Ref: a.update.Ref}}})
		return
	}
	drain()
	v := p.refuse(ctx, request.Updates, []refusal.Error{p.explain(ctx, err)}, a.stale)
	if a.said != "" {
		v.text = strings.TrimSuffix(a.said, "\n") + "\n" + v.text
	}
	out.finish(v)
}

func readRequest(r *http.Request) (request wire.Push, pack io.Reader, err error) {
	switch r.Header.Get("Content-Encoding") {
	case "", "identity":
		pack = bufio.NewReader(r.Body)
	case "gzip", "x-gzip":
		if pack, err = gzip.NewReader(r.Body); err != nil {
			return wire.Push{}, nil, err
		}
	default:
		return wire.Push{}, nil, errors.New("its content encoding is unknown")
	}
	request, err = wire.ReadPush(pack)
	return request, pack, err
}

// refuse records and words one refusal for each update. There are none in git's probe before a large push.
func (p *Pusher) refuse(ctx context.Context, updates []wire.Update, refusals []refusal.Error, stale bool) verdict {
	var v verdict
	for i, e := range refusals {
		ref := updates[i].Ref
		v.statuses = append(v.statuses, wire.Status{Ref: ref, Reason: "cage: refused by rule " + e.Rule})
		if v.rule == "" || v.rule == rules.AllOrNothing {
			v.rule = e.Rule
		}
		if i >= maxListed {
			continue
		}
		if ref != wire.Heads+p.Policy.Branch {
			ref = p.show(ctx, ref)
		}
		e.What = fmt.Sprintf("push to %q", ref)
		e.Asked = answer.Refused(p.Log, audit.Record{
			Action: action, Target: ref, Rule: e.Rule, Detail: e.Why, Findings: e.Findings, Grants: e.Grants, Probe: stale,
		})
		v.text += e.Text()
	}
	if more := len(refusals) - maxListed; more > 0 {
		answer.Refused(p.Log, audit.Record{Action: action, Target: fmt.Sprintf("%d more refs", more), Rule: v.rule})
	}
	return v
}

// explain turns whatever stopped a push into a refusal.
func (p *Pusher) explain(ctx context.Context, err error) refusal.Error {
	var (
		refused *refusal.Error
		forge   *upstream.Error
	)
	switch {
	case errors.As(err, &refused):
		return *refused
	case errors.As(err, &forge):
		return *forge.Refusal("", p.Policy.Repo)
	case errors.As(err, new(mirror.LimitError)), errors.Is(err, git.ErrOutputTooLarge):
		return refusal.Error{Rule: rules.TooLarge, Why: err.Error(), Hint: "take large files out of the commits, or push fewer commits at a time"}
	case errors.As(err, new(mirror.PackError)):
		return refusal.Error{Rule: rules.Malformed, Why: "git cannot use the pack: " + p.show(ctx, err.Error()),
			Hint: "git fetch (with --unshallow in a shallow clone), check with git fsck, then push again"}
	}
	return refusal.Error{Rule: rules.Failed, Why: p.show(ctx, err.Error()), Hint: "push again, and tell the user if this persists"}
}
