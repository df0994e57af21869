package command

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// chosenRepo is --repo, or the zero Repo.
func (a *app) chosenRepo(ctx context.Context) (repo.Repo, error) {
	if a.repoURL == "" {
		return repo.Repo{}, nil
	}
	if a.repoIsFolder() {
		here, err := a.checkout(ctx)
		if err != nil && !errors.Is(err, checkout.ErrNoOrigin) {
			return repo.Repo{}, usageError{fmt.Errorf("--repo %s: %w", a.repoURL, err)}
		}
		return here.Local, nil
	}
	r, err := repo.Parse(a.repoURL)
	if err != nil {
		return repo.Repo{}, usageError{hint.With(err, "write it as https://github.com/OWNER/NAME or git@github.com:OWNER/NAME.git")}
	}
	return r, nil
}

func (a *app) repoIsFolder() bool {
	return strings.HasPrefix(a.repoURL, ".") || filepath.IsAbs(a.repoURL)
}

// checkout is the one that --repo names, or else the one that the person stands in.
func (a *app) checkout(ctx context.Context) (checkout.Checkout, error) {
	if a.repoIsFolder() {
		return checkout.Find(ctx, a.repoURL)
	}
	return checkout.Find(ctx, a.Dir)
}

// connectTo connects, and returns --repo or the zero Repo.
func (a *app) connectTo(ctx context.Context) (*cluster.Cluster, repo.Repo, error) {
	only, err := a.chosenRepo(ctx)
	if err != nil {
		return nil, only, err
	}
	c, err := a.connect()
	return c, only, err
}

// sandboxes connects, and lists the sandboxes that --repo leaves.
func (a *app) sandboxes(ctx context.Context) (*cluster.Cluster, []cluster.Sandbox, error) {
	c, only, err := a.connectTo(ctx)
	if err != nil {
		return nil, nil, err
	}
	all, err := a.sandboxesOf(ctx, c, only)
	return c, all, err
}

// sandboxesOf lists the sandboxes of one repository, or all for the zero one.
func (a *app) sandboxesOf(ctx context.Context, c *cluster.Cluster, only repo.Repo) ([]cluster.Sandbox, error) {
	all, err := c.Sandboxes(ctx)
	if err != nil {
		return nil, hint.With(err, "check the instance with: %s", a.line("status"))
	}
	return within(all, only), nil
}

// within keeps the sandboxes of one repository, or all for the zero one.
func within(all []cluster.Sandbox, only repo.Repo) []cluster.Sandbox {
	return slices.DeleteFunc(all, func(s cluster.Sandbox) bool { return only != repo.Repo{} && s.Repo != only })
}

// errNoSandbox marks a name that stands for no sandbox which the command may act on.
var errNoSandbox = errors.New("no sandbox")

// find connects, and picks the sandbox that name stands for. With no name, it is findOwn.
func (a *app) find(ctx context.Context, name string) (*cluster.Cluster, cluster.Sandbox, error) {
	return a.lookUp(ctx, name, name == "")
}

// findOwn is find for a command that copies, grants or deletes: in a checkout, another repository's sandbox needs --repo.
func (a *app) findOwn(ctx context.Context, name string) (*cluster.Cluster, cluster.Sandbox, error) {
	return a.lookUp(ctx, name, true)
}

func (a *app) lookUp(ctx context.Context, name string, ownOnly bool) (*cluster.Cluster, cluster.Sandbox, error) {
	c, all, err := a.sandboxes(ctx)
	if err != nil {
		return nil, cluster.Sandbox{}, err
	}
	matches := a.matching(ctx, all, name)
	switch near := nearest(all, name); {
	case len(matches) > 0:
		s, err := a.only(ctx, matches, ownOnly)
		return c, s, err
	case name == "":
		err = hint.With(fmt.Errorf("there is %w", errNoSandbox), "make one with: %s", a.line("create", "BRANCH"))
	case near != "":
		err = hint.With(fmt.Errorf("%w named %q", errNoSandbox, name), "did you mean %q?", near)
	default:
		err = hint.With(fmt.Errorf("%w named %q", errNoSandbox, name), "see them all with: %s", a.line("list"))
	}
	return c, cluster.Sandbox{}, err
}

func (a *app) matching(ctx context.Context, all []cluster.Sandbox, name string) []cluster.Sandbox {
	return pick(all, name, func() checkout.Checkout {
		here, _ := a.checkout(ctx) // Outside a checkout, nothing narrows the choice.
		return here
	})
}

// only returns the one match, of which there is at least one.
func (a *app) only(ctx context.Context, matches []cluster.Sandbox, ownOnly bool) (cluster.Sandbox, error) {
	if len(matches) > 1 {
		choices := make([]string, len(matches))
		for i, s := range matches {
			choices[i] = fmt.Sprintf("%s of %s", s.Branch(), s.Repo.URL())
		}
		return cluster.Sandbox{}, hint.With(fmt.Errorf("%d sandboxes match: %s", len(matches), strings.Join(choices, ", ")), "name the branch, and add --repo URL")
	}
	if s := matches[0]; ownOnly && a.foreign(ctx, s) {
		return cluster.Sandbox{}, hint.With(fmt.Errorf("this checkout's repository has %w %q: that one is of %s", errNoSandbox, s.Branch(), s.Repo),
			"if you mean that one, add --repo %s", s.Repo.URL())
	}
	return matches[0], nil
}

// foreign reports whether the user stands in a checkout of another repository than s's, and has named none.
func (a *app) foreign(ctx context.Context, s cluster.Sandbox) bool {
	if a.repoURL != "" {
		return false
	}
	here, _ := a.checkout(ctx)
	return here.Dir() != "" && !here.Is(s.Repo)
}

// lineFor returns line for commands on s, which from here may need --repo to reach it.
func (a *app) lineFor(ctx context.Context, s cluster.Sandbox) func(words ...string) string {
	if a.repoURL == "" && !a.foreign(ctx, s) {
		return a.line
	}
	return func(words ...string) string { return a.line(append(words, "--repo", s.Repo.URL())...) }
}

// pick returns the sandboxes that name can mean: those on that branch, else the
// object of that name. Among several, the checkout decides where it can.
func pick(all []cluster.Sandbox, name string, here func() checkout.Checkout) []cluster.Sandbox {
	keep := func(from []cluster.Sandbox, wanted func(cluster.Sandbox) bool) []cluster.Sandbox {
		return slices.DeleteFunc(slices.Clone(from), func(s cluster.Sandbox) bool { return !wanted(s) })
	}
	matches := keep(all, func(s cluster.Sandbox) bool { return name == "" || s.Branch() == name })
	if len(matches) == 0 {
		return keep(all, func(s cluster.Sandbox) bool { return s.Name == name })
	}
	if len(matches) == 1 {
		return matches
	}
	at := here()
	for _, wanted := range []func(cluster.Sandbox) bool{
		func(s cluster.Sandbox) bool {
			return s.Condition(v1alpha1.ConditionReady).Reason != v1alpha1.ReasonBranchInUse
		},
		func(s cluster.Sandbox) bool { return at.Is(s.Repo) },
		func(s cluster.Sandbox) bool { return at.Is(s.Repo) && s.Branch() == at.Branch },
	} {
		if narrowed := keep(matches, wanted); len(narrowed) > 0 {
			matches = narrowed
		}
	}
	return matches
}

// nearest returns the branch that name is likely a slip for, or "".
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

// completeBranch offers the sandboxes' branches for a command's first argument.
func (a *app) completeBranch(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	_, all, _ := a.sandboxes(cmd.Context()) // With the instance down there is nothing to offer.
	var branches []cobra.Completion
	for _, s := range all {
		if strings.HasPrefix(s.Branch(), typed) {
			branches = append(branches, cobra.CompletionWithDesc(s.Branch(), s.Repo.String()))
		}
	}
	return branches, cobra.ShellCompDirectiveNoFileComp
}
