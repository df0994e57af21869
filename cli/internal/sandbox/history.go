package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/dialog"
	"cage.dev/cage/cli/internal/hint"
)

var errNothingPushed = errors.New("the sandbox has pushed nothing")

// Pull fetches what the sandbox has pushed into the user's checkout, and says if there is more.
func (s Sandbox) Pull(ctx context.Context) (fetched checkout.Fetched, err error) {
	if err := s.checkCheckout(); err != nil {
		return fetched, err
	}
	if !s.Repo.IsLocal() {
		defer s.sayUnpushed(ctx)
		return s.svc.Place.Fetch(ctx, "origin", "origin", s.Branch())
	}
	err = s.whileRunning(ctx, func() error {
		defer s.sayUnpushed(ctx)
		return s.withExport(ctx, func(bundle string) error {
			fetched, err = s.svc.Place.Fetch(ctx, bundle, "cage", s.Branch())
			return err
		})
	})
	if errors.Is(err, errNothingPushed) {
		return fetched, hint.With(err, "only what has passed the push scanner is pulled; push it with: %s", s.cage("exec", "--", "git", "push"))
	}
	return fetched, err
}

func (s Sandbox) sayUnpushed(ctx context.Context) {
	work, err := s.svc.Cluster.Unsaved(ctx, s.Sandbox)
	if err != nil && s.Status.Agent != nil { // It is stopped.
		work.Unpushed = s.Status.Agent.Unpushed
	}
	if work.Unpushed > 0 {
		s.svc.User.Say("The sandbox also has %s. To push: %s", dialog.Count(int(work.Unpushed), "unpushed commit"), s.cage("exec", "--", "git", "push"))
	}
}

// Push sends a sandbox with no git host the user's default branch, their version of its own, and others. It returns their names.
func (s Sandbox) Push(ctx context.Context, others []string) (sent []string, err error) {
	if !s.Repo.IsLocal() {
		return nil, hint.With(fmt.Errorf("sandbox %q fetches from %s", s.Branch(), s.Repo), "push there, then run: %s", s.cage("exec", "--", "git", "fetch"))
	}
	if err := s.checkCheckout(); err != nil {
		return nil, err
	}
	here := s.svc.Place
	for _, name := range others {
		if !here.Has(ctx, "refs/heads/"+name) {
			return nil, fmt.Errorf("this checkout has no branch %q", name)
		}
	}
	err = s.whileRunning(ctx, func() error {
		theirs, err := s.history(ctx)
		if err != nil {
			return err
		}
		ours := here.Branches(ctx, append([]string{theirs.Head, s.Branch()}, others...)...)
		for _, ref := range slices.Sorted(maps.Keys(ours.Refs)) {
			sent = append(sent, strings.TrimPrefix(ref, "refs/heads/"))
		}
		err = s.send(ctx, ours, here.Known(ctx, theirs))
		return cmp.Or(err, s.call(ctx, layout.AgentContainer, nil, nil, agentcmd.Exec, "git", "fetch", "--quiet", "--update-shallow", "origin"))
	})
	return sent, err
}

func (s Sandbox) checkCheckout() error {
	if !s.svc.Place.Is(s.Repo) {
		return hint.With(fmt.Errorf("this folder is not a checkout of %s", s.Repo), "run this in the checkout that sandbox %q was made from", s.Branch())
	}
	return nil
}

func (s Sandbox) history(ctx context.Context) (history agentcmd.History, err error) {
	var answer bytes.Buffer
	if err := s.call(ctx, layout.DispatcherContainer, nil, &answer, agentcmd.Refs); err != nil {
		return history, err
	}
	return history, json.Unmarshal(answer.Bytes(), &history)
}

// withExport calls use with a git bundle of what a sandbox with no git host has pushed, less what the checkout has.
func (s Sandbox) withExport(ctx context.Context, use func(bundle string) error) error {
	bundle, err := os.CreateTemp("", "cage-*.bundle")
	if err != nil {
		return err
	}
	defer os.Remove(bundle.Name())
	defer bundle.Close()
	var known []string
	if theirs, err := s.history(ctx); err == nil && s.svc.Place.Is(s.Repo) { // Without it, all is sent.
		theirs.Refs["last pull"] = "refs/remotes/cage/" + s.Branch()
		known = s.svc.Place.Known(ctx, theirs)
	}
	if err := s.call(ctx, layout.DispatcherContainer, strings.NewReader(strings.Join(known, "\n")), bundle, agentcmd.Export); err != nil {
		return err
	}
	if size, _ := bundle.Seek(0, io.SeekCurrent); size == 0 {
		return errNothingPushed
	}
	return use(bundle.Name())
}

// seed sends the history of the base and the branch to a new sandbox with no git host.
func (s Sandbox) seed(ctx context.Context) error {
	if err := s.checkCheckout(); err != nil {
		return err
	}
	history, err := s.svc.Place.Seed(ctx, s.Branch(), string(s.Spec.Base))
	if err != nil {
		return err
	}
	return s.send(ctx, history, nil)
}

func (s Sandbox) send(ctx context.Context, history agentcmd.History, known []string) error {
	return piped(
		func(w io.Writer) error { return s.svc.Place.Pack(ctx, w, history, known) },
		func(r io.Reader) error { return s.call(ctx, layout.DispatcherContainer, r, nil, agentcmd.Receive) },
	)
}
