package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/plan"
	"cage.dev/cage/cli/internal/project"
)

// maxBaseFiles bounds the versions of .cage.yaml that one Create accepts, since each may name another base.
const maxBaseFiles = 2

// CreateOptions are the choices that are no part of the spec.
type CreateOptions struct {
	// Adopt goes on from a branch or a workspace that exists already.
	Adopt bool
	// Carry copies the user's own settings for the agent, whatever their configuration says.
	Carry   bool
	Timeout time.Duration
	// Ready is called once the sandbox can be attached, before its setup script has ended.
	Ready func(Sandbox)
}

// creation is one attempt at making a sandbox.
type creation struct {
	Sandbox
	CreateOptions
	plan plan.Plan
	// reused says that the sandbox gets the workspace that an earlier one left.
	reused bool
}

// Create makes a sandbox, copies the user's files and git identity in, and waits for the setup. With ErrSetup, the sandbox is usable.
func (svc *Service) Create(ctx context.Context, p plan.Plan, o CreateOptions) (Sandbox, error) {
	for accepted := 1; ; accepted++ {
		c := &creation{Sandbox: Sandbox{cluster.Wrap(p.Object.DeepCopy()), svc}, CreateOptions: o, plan: p}
		err := c.launch(ctx)
		if err == nil {
			return c.Sandbox, c.finish(ctx)
		}
		if !errors.Is(err, errNewBaseFile) {
			return Sandbox{}, err
		}
		if accepted > maxBaseFiles {
			return Sandbox{}, hint.With(fmt.Errorf("each %s names a base that has another", project.FileName), "name the base with --base")
		}
		svc.User.Say("Starting again, with that file.")
		if p, err = svc.Plan(ctx, p.Request); err != nil {
			return Sandbox{}, err
		}
	}
}

// launch stores the sandbox and waits for it. If it is known not to start, or is not what the
// user meant, launch removes all that it made, and never a workspace that was there before.
func (c *creation) launch(ctx context.Context) error {
	if err := c.submit(ctx); err != nil {
		return err
	}
	err := c.awaitReady(ctx, c.Timeout)
	if err == nil {
		err = c.checkClone(ctx)
	} else if !errors.Is(err, errCannotStart) && !errors.Is(err, cluster.ErrNoOperator) {
		return err // It may yet start.
	}
	if err == nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // Ctrl-C at a question is a no.
	volume, lookErr := c.svc.Cluster.HeldWorkspace(ctx, c.Sandbox.Sandbox)
	if c.reused {
		volume = ""
	}
	if undoErr := errors.Join(lookErr, c.discard(ctx, volume)); undoErr != nil {
		c.svc.User.Warn("the failed sandbox may remain: %v", undoErr)
	}
	return err
}

// submit stores the AgentSandbox, after the checks that need no clone.
func (c *creation) submit(ctx context.Context) error {
	s, api := c.Sandbox, c.svc.Cluster
	exists := hint.With(fmt.Errorf("branch %q of %s already has a sandbox", s.Branch(), s.Repo), "enter it with: %s", s.cage("attach"))
	others, err := c.svc.all(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(others, s.SameBranch) {
		return exists
	}
	if err := api.CheckFit(ctx, s.Spec.Pod.Resources.Limits); err != nil {
		return hint.With(fmt.Errorf("sandbox %q %w: %w", s.Branch(), errCannotStart, err), "ask for less with --cpu and --memory")
	}
	left, err := api.LeftWorkspace(ctx, s.Sandbox)
	if err != nil {
		return err
	}
	c.reused = left != ""
	if c.reused && c.insistsOnBase() {
		return hint.With(fmt.Errorf("--base cannot apply: branch %q has the workspace that an earlier sandbox left", s.Branch()),
			"choose another branch, or add --adopt to go on in that workspace")
	}
	if s.Spec, err = c.svc.resolve(ctx, c.plan); err != nil {
		return err
	}
	s.Namespace = api.Namespace
	if c.bringsFiles() {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.AwaitsFilesAnnotation, "true")
	}
	switch err := api.Create(ctx, s.AgentSandbox); {
	case apierrors.IsAlreadyExists(err):
		return exists
	case err != nil:
		return hint.With(fmt.Errorf("create sandbox %q: %w", s.Branch(), err), "fix that, and try again")
	}
	return nil
}

func (c *creation) insistsOnBase() bool { return c.plan.Request.Object.Spec.Base != "" && !c.Adopt }

// resolve returns the plan's spec for this instance: it checks the credentials, and builds the image.
func (svc *Service) resolve(ctx context.Context, p plan.Plan) (_ v1alpha1.AgentSandboxSpec, err error) {
	resolved := *p.Object.Spec.DeepCopy()
	for _, name := range resolved.Credentials {
		if svc.Cluster.Lacks(ctx, p.Request.Repo, name) {
			return resolved, hint.With(fmt.Errorf("%s: no credential %q is granted to %s", p.Settings.Where("credentials", name), name, p.Request.Repo),
				"see those that you have granted with: %s", svc.Cage("auth", "list"))
		}
	}
	if fork := p.Request.Fork; fork != (repo.Repo{}) && svc.Cluster.Withholds(ctx, p.Request.Repo, fork) {
		svc.User.Say("The pull request will be in %s: the sandbox has no token for your remote upstream, %s.", p.Request.Repo, fork)
	} else if fork != (repo.Repo{}) {
		resolved.Upstream = fork.URL()
		svc.User.Say("The branch starts from your remote upstream, %s, and its pull request goes there. --upstream none keeps both in origin.", fork)
	}
	if len(p.Settings.Packages) > 0 {
		resolved.Agent.Image, err = svc.Image(ctx, p.Settings.Packages)
	}
	return resolved, err
}

// finish tells the user what they might not expect of the ready sandbox, and sets it up.
func (c *creation) finish(ctx context.Context) error {
	s, user := c.Sandbox, c.svc.User
	c.Ready(s)
	if leftOut := s.LeftOut(); leftOut != "" {
		user.Warn("it runs without %s", leftOut)
	} else if asked := c.plan.Request.Object.Spec.Network.Mode; asked != "" && asked != s.Mode() {
		user.Warn("the administrator's minimum policy allows nothing looser than %s", s.Mode())
	}
	if unreadable := s.Condition(v1alpha1.ConditionCredentialsReadable).Message; unreadable != "" {
		user.Warn("%s", unreadable)
	}
	if lacks := s.lacks(ctx); lacks != "" {
		user.Warn("%s; replace it with: %s", lacks, c.svc.Cage(s.Repo.SetToken()...))
	}
	if c.reused {
		user.Say("It has the workspace that an earlier sandbox left on this branch.")
	}
	if deleted, _ := c.svc.Cluster.Deleted(ctx); slices.ContainsFunc(deleted, func(d cluster.Deleted) bool { return d.SameBranch(s.Sandbox) }) {
		user.Say("The sandbox that was deleted from this branch is still kept: %s", c.svc.Cage("workspaces", "--deleted"))
	}
	c.sayLeftBehind(ctx)
	if c.bringsFiles() {
		if err := c.copyOwnFiles(ctx); err != nil {
			return err
		}
	}
	var disk sync.WaitGroup
	disk.Go(func() { s.checkDisk(ctx) })
	err := s.copyIdentity(ctx)
	disk.Wait()
	if err != nil {
		user.Warn("your git name and email were not copied in: %v", err)
	}
	return c.setUp(ctx)
}
