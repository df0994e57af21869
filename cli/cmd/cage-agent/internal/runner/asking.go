//go:build linux

package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/session"
	"cage.dev/cage/internal/stored"
)

const (
	asksFile, asksVersion = "asks.json", 1
	// askingLock is held while the agent waits for an answer, which then needs no message.
	askingLock = "asking.lock"
	// listedWithin is how long a request may take to come back from the operator.
	listedWithin = 20 * time.Second
)

// asks is the agent's side of the session's requests, by ID.
type asks struct {
	Version int               `json:"version"`
	Reasons map[string]string `json:"reasons,omitempty"`
	// Told has the time of the answer that the agent knows of.
	Told map[string]time.Time `json:"told,omitempty"`
}

func (a Agent) asks() asks {
	known, _ := stored.Read[asks](a.path(asksFile), asksVersion) // One that cannot be read is empty.
	all := asks{asksVersion, map[string]string{}, map[string]time.Time{}}
	maps.Copy(all.Reasons, known.Reasons)
	maps.Copy(all.Told, known.Told)
	return all
}

// note records a reason for these requests, and that the agent knows their answers.
func (a Agent) note(requests []session.Request, reason string) error {
	return a.changing(func() error {
		all := a.asks()
		for _, r := range requests {
			if all.Told[r.ID] = r.Answered; reason != "" {
				all.Reasons[r.ID] = excerpt(reason)
			}
		}
		for id := range all.Told {
			if !slices.ContainsFunc(a.Requests, func(r session.Request) bool { return r.ID == id }) {
				delete(all.Told, id)
				delete(all.Reasons, id)
			}
		}
		return stored.Write(a.path(asksFile), all)
	})
}

// Answer says what has become of a request, for the agent to read.
func Answer(r session.Request) string {
	switch r.State {
	case approval.Allowed:
		return "The user says yes: you may " + r.What + ". Try again, if the task still needs it."
	case approval.Denied:
		return "The user says no: you may not " + r.What + ". Do without it."
	case approval.Impossible:
		return "This sandbox's limits do not let the user allow you to " + r.What + ". Do without it."
	}
	return "The user has yet to say whether you may " + r.What + ". Go on with other work: a message will bring the answer."
}

// Ask gives the user a reason for the requests whose IDs start with ids, and waits until none is pending or ctx ends.
func (a Agent) Ask(ctx context.Context, read func() (session.Session, error), ids []string, reason string) (asked []session.Request, err error) {
	if lock, err := a.lock(askingLock); err == nil {
		defer lock.Close()
	}
	look := func() {
		if s, err := read(); err == nil {
			a.Session = s
		}
		asked = slices.DeleteFunc(slices.Clone(a.Requests), func(r session.Request) bool {
			return r.State == approval.Expired || !slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(r.ID, id) })
		})
	}
	after := context.WithoutCancel(ctx)
	if wait.PollUntilContextTimeout(after, 200*time.Millisecond, listedWithin, true, func(context.Context) (bool, error) {
		look()
		return len(asked) >= len(ids), nil
	}) != nil {
		return nil, errors.New("the user has no such request: try again what was refused, and take the ID from that refusal")
	}
	if err := errors.Join(a.note(asked, reason), a.Tell(after)); err != nil {
		return nil, fmt.Errorf("pass on the reason: %w", err)
	}
	_ = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(context.Context) (bool, error) { // The states say how it ended.
		look()
		return !slices.ContainsFunc(asked, func(r session.Request) bool { return r.State == approval.Pending }), nil
	})
	return asked, a.note(asked, "")
}

// tellAnswers sends an agent at rest the answers that it has not waited for.
func (a Agent) tellAnswers() error {
	answered := slices.DeleteFunc(slices.Clone(a.Requests), func(r session.Request) bool { return r.Answered.IsZero() })
	if len(answered) == 0 || a.Held || a.checkAgent() != nil {
		return nil //nolint:nilerr // There is no agent to tell.
	}
	told, t := a.asks().Told, a.turn()
	answered = slices.DeleteFunc(answered, func(r session.Request) bool { return told[r.ID].Equal(r.Answered) })
	if len(answered) == 0 || a.locked(askingLock) || (a.running() && (!a.wasInteractive() || t.underWay())) {
		return nil
	}
	if err := a.note(answered, ""); err != nil {
		return err
	}
	if _, err := os.Stat(a.conversationFile()); err != nil || (len(a.Profile.Continue) == 0 && t.State == "") {
		return nil //nolint:nilerr // With no conversation, it was the user who met the refusal.
	}
	lines := []string{"cage has news of what it refused you."}
	for _, r := range answered {
		lines = append(lines, Answer(r))
	}
	return a.queue(session.RunRequest{ID: rand.Text(), Prompt: strings.Join(lines, "\n"), Continue: true})
}
