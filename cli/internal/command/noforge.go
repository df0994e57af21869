package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/gitrun"
	"cage.dev/cage/cli/internal/hint"
)

// homeOf returns the checkout that a sandbox's branch belongs in.
func (a *app) homeOf(ctx context.Context, s cluster.Sandbox) (checkout.Checkout, error) {
	here, _ := a.checkout(ctx) // One with no origin will do.
	if !here.Is(s.Repo) {
		return here, hint.With(fmt.Errorf("this folder is not a checkout of %s", s.Repo), "run this in the checkout that sandbox %q was made from", s.Branch())
	}
	return here, nil
}

// withBundle runs use with an empty file for a git bundle.
func withBundle(use func(*os.File) error) error {
	file, err := os.CreateTemp("", "cage-*.bundle")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	return use(file)
}

// seed sends the history of the base and the branch to the dispatcher of a sandbox with no forge.
func (a *app) seed(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	here, err := a.homeOf(ctx, s)
	if err != nil {
		return err
	}
	head, err := here.StandInDefault(ctx, s.Branch(), string(s.Spec.Base))
	if err != nil {
		return err
	}
	return withBundle(func(file *os.File) error {
		if err := here.Bundle(ctx, file.Name(), head, s.Branch(), string(s.Spec.Base)); err != nil {
			return err
		}
		bundle, err := os.Open(file.Name()) // git has replaced the file.
		if err != nil {
			return err
		}
		defer bundle.Close()
		return c.Call(ctx, s, layout.DispatcherContainer, io.MultiReader(strings.NewReader(head+"\n"), bundle), nil, "seed")
	})
}

func (a *app) newPull() *cobra.Command {
	return a.onSandbox(&cobra.Command{
		Use:   "pull BRANCH",
		Short: "Fetch what a sandbox has pushed into this checkout",
		Long: `Fetch what a sandbox has pushed into this checkout, without touching the working
tree. The local branch moves only forwards, and only if it is not checked out.`,
		Example: "  cage pull experiment && git log main..experiment",
	}, a.pull)
}

func (a *app) pull(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
	here, err := a.homeOf(ctx, s)
	if err != nil {
		return err
	}
	var fetched checkout.Fetched
	if s.Repo.IsLocal() {
		err = withBundle(func(bundle *os.File) error {
			if err := a.awake(ctx, c, s, func() error { return c.Call(ctx, s, layout.DispatcherContainer, nil, bundle, "export") }); err != nil {
				return err
			}
			if size, _ := bundle.Seek(0, io.SeekCurrent); size == 0 {
				return hint.With(errors.New("the sandbox has pushed nothing"), "only what passed the gate comes home; push it with: %s", a.line("exec", s.Branch(), "--", "git", "push"))
			}
			fetched, err = here.Fetch(ctx, bundle.Name(), "cage", s.Branch())
			return err
		})
	} else {
		fetched, err = here.Fetch(ctx, "origin", "origin", s.Branch())
	}
	if err != nil {
		return err
	}
	a.say("%s is at %.12s.", fetched.Ref, fetched.Commit)
	if fetched.Held != nil {
		a.say("Your branch %s has not moved: %v.", s.Branch(), fetched.Held)
	}
	return nil
}

// pushedTip asks the dispatcher of a sandbox with no forge where its branch is, or "" if it has none.
func pushedTip(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) (tip string, err error) {
	err = withBundle(func(bundle *os.File) error {
		if err := c.Call(ctx, s, layout.DispatcherContainer, nil, bundle, "export"); err != nil {
			return err
		}
		if size, _ := bundle.Seek(0, io.SeekCurrent); size == 0 {
			return nil
		}
		heads, err := gitrun.Tree(os.TempDir()).Run(ctx, "bundle", "list-heads", bundle.Name())
		tip, _, _ = strings.Cut(heads, " ")
		return err
	})
	return tip, err
}
