package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// ErrNotFound marks a name that stands for no sandbox which the command may act on.
var ErrNotFound = errors.New("no sandbox")

// List returns the sandboxes that --repo leaves.
func (svc *Service) List(ctx context.Context) ([]cluster.Sandbox, error) {
	all, err := svc.all(ctx)
	return slices.DeleteFunc(all, func(s cluster.Sandbox) bool { return svc.Place.Excludes(s.Repo) }), err
}

func (svc *Service) all(ctx context.Context) ([]cluster.Sandbox, error) {
	all, err := svc.Cluster.Sandboxes(ctx)
	return all, hint.With(err, "check the instance with: %s", svc.Cage("status"))
}

// Follow passes the List to show, at once and at each change, until ctx ends. With lost, the List is the last that was known.
func (svc *Service) Follow(ctx context.Context, show func(all []cluster.Sandbox, lost error) error) error {
	return svc.Cluster.Follow(ctx, func(all []cluster.Sandbox, lost error) error {
		return show(slices.DeleteFunc(all, func(s cluster.Sandbox) bool { return svc.Place.Excludes(s.Repo) }), lost)
	})
}

// Watch is Follow, less the changes that --repo leaves out. It waits out a lost connection in silence.
func (svc *Service) Watch(ctx context.Context, show func([]cluster.Sandbox) error) error {
	var last []cluster.Sandbox
	shown := false
	return svc.Follow(ctx, func(now []cluster.Sandbox, lost error) error {
		same := func(a, b cluster.Sandbox) bool { return a.UID == b.UID && a.ResourceVersion == b.ResourceVersion }
		switch {
		case lost != nil && (!shown || !cluster.ConnectionLost(lost)):
			return hint.With(fmt.Errorf("list sandboxes: %w", lost), "check the instance with: %s", svc.Cage("status"))
		case shown && slices.EqualFunc(last, now, same):
			return nil
		}
		last, shown = now, true
		return show(now)
	})
}

// Open returns the use cases of a sandbox from the List, on a copy of their own.
func (svc *Service) Open(s cluster.Sandbox) Sandbox {
	return Sandbox{cluster.Sandbox{AgentSandbox: s.DeepCopy(), Repo: s.Repo}, svc}
}

// Find returns the sandbox that name stands for. With no name, it is FindOwn.
func (svc *Service) Find(ctx context.Context, name string) (Sandbox, error) {
	return svc.find(ctx, name, name == "")
}

// FindOwn is Find for a command that copies, allows or deletes: in a checkout, another repository's sandbox needs --repo.
func (svc *Service) FindOwn(ctx context.Context, name string) (Sandbox, error) {
	return svc.find(ctx, name, true)
}

func (svc *Service) find(ctx context.Context, name string, ownOnly bool) (Sandbox, error) {
	all, err := svc.List(ctx)
	if err != nil {
		return Sandbox{}, err
	}
	if matches := pick(all, name, svc.Place.Checkout); len(matches) > 0 {
		return svc.only(matches, ownOnly)
	}
	if name == "" {
		return Sandbox{}, hint.With(fmt.Errorf("there is %w", ErrNotFound), "make one with: %s", svc.Cage("create", "BRANCH"))
	}
	err = fmt.Errorf("%w named %q", ErrNotFound, name)
	if near := nearest(all, name); near != "" {
		return Sandbox{}, hint.With(err, "did you mean %q?", near)
	}
	return Sandbox{}, hint.With(err, "see them all with: %s", svc.Cage("list"))
}

// only returns the one match, of which there is at least one.
func (svc *Service) only(matches []cluster.Sandbox, ownOnly bool) (Sandbox, error) {
	if len(matches) > 1 {
		choices := make([]string, len(matches))
		for i, s := range matches {
			choices[i] = fmt.Sprintf("%s of %s", s.Branch(), s.Repo.URL())
		}
		return Sandbox{}, hint.With(fmt.Errorf("%d sandboxes match: %s", len(matches), strings.Join(choices, ", ")), "name the branch, and add --repo URL")
	}
	s := matches[0]
	if ownOnly && svc.Place.Foreign(s.Repo) {
		return Sandbox{}, hint.With(fmt.Errorf("this checkout's repository has %w %q: that one is of %s", ErrNotFound, s.Branch(), s.Repo),
			"if you mean that one, add --repo %s", s.Repo.URL())
	}
	return Sandbox{s, svc}, nil
}

// pick returns the sandboxes that name can mean: those on that branch, else the
// object of that name. Among several, the checkout decides where it can.
func pick(all []cluster.Sandbox, name string, here checkout.Checkout) []cluster.Sandbox {
	keep := func(from []cluster.Sandbox, wanted func(cluster.Sandbox) bool) []cluster.Sandbox {
		return slices.DeleteFunc(slices.Clone(from), func(s cluster.Sandbox) bool { return !wanted(s) })
	}
	matches := keep(all, func(s cluster.Sandbox) bool { return name == "" || s.Branch() == name })
	if len(matches) == 0 {
		return keep(all, func(s cluster.Sandbox) bool { return s.Name == name })
	}
	for _, wanted := range []func(cluster.Sandbox) bool{
		func(s cluster.Sandbox) bool {
			return s.Condition(v1alpha1.ConditionReady).Reason != v1alpha1.ReasonBranchInUse
		},
		func(s cluster.Sandbox) bool { return here.Is(s.Repo) },
		func(s cluster.Sandbox) bool { return here.Is(s.Repo) && s.Branch() == here.Branch },
	} {
		if narrowed := keep(matches, wanted); len(narrowed) > 0 {
			matches = narrowed
		}
	}
	return matches
}

// nearest returns the branch that name is likely a typo for, or "".
func nearest(all []cluster.Sandbox, name string) string {
	best, least := "", 3
	for _, s := range all {
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(s.Branch()))
		if len(name) > 2 && strings.Contains(s.Branch(), name) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = s.Branch(), distance
		}
	}
	return best
}
