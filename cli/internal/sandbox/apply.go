package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/plan"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/spec"
)

// ErrUnchanged means that a sandbox already has the settings that it was to get.
var ErrUnchanged = errors.New("has these settings already")

type Applied struct {
	Change
	// NewSetup says that the sandbox has a setup script which has not run, or other tools.
	NewSetup bool
}

// Apply gives the sandbox the settings that a new one would get with these flags, once the user has seen what changes.
func (s Sandbox) Apply(ctx context.Context, flags spec.Options) (Applied, error) {
	p, wanted, err := s.wantedSpec(ctx, flags)
	if err != nil {
		return Applied{}, err
	}
	before, beforeErr := project.Of(s.Spec, "the sandbox")
	after, afterErr := project.Of(wanted, "the settings")
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return Applied{}, err
	}
	if project.Same(before, after) {
		return Applied{}, ErrUnchanged
	}
	s.svc.User.Say("This changes sandbox %q of %s:", s.Branch(), s.Repo)
	s.svc.User.ShowDiff(project.Diff(before, after))
	if err := s.svc.User.Confirm(ctx, "Apply it?"); err != nil {
		return Applied{}, fmt.Errorf("nothing was changed: %w", err)
	}
	shown := s.Generation
	change, err := s.enforce(ctx, func(sb *v1alpha1.AgentSandboxSpec) error {
		if s.Generation != shown {
			return hint.With(errors.New("the sandbox has changed meanwhile"), "run this again")
		}
		*sb = wanted
		delete(s.Annotations, v1alpha1.FromFilesAnnotation)
		if noted, ok := p.Object.Annotations[v1alpha1.FromFilesAnnotation]; ok {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.FromFilesAnnotation, noted)
		}
		return nil
	})
	return Applied{change, (after.Setup != "" && after.Setup != before.Setup) || !maps.Equal(after.Tools, before.Tools)}, err
}

// wantedSpec returns the plan for a new sandbox, and s's spec under that plan. It tells the user what s keeps.
func (s Sandbox) wantedSpec(ctx context.Context, flags spec.Options) (p plan.Plan, wanted v1alpha1.AgentSandboxSpec, err error) {
	if flags.Base != "" && flags.Base != string(s.Spec.Base) {
		return p, wanted, hint.Usage(errors.New("a sandbox's --base cannot change"))
	}
	flags.Branch = s.Branch()
	request, err := s.svc.Request(s.Repo, flags)
	if err != nil {
		return p, wanted, err
	}
	if p, err = s.svc.Plan(ctx, request); err != nil {
		return p, wanted, err
	}
	fresh, err := s.svc.resolve(ctx, p)
	if err != nil {
		return p, wanted, err
	}
	if wanted, err = s.svc.Cluster.Preview(ctx, s.Sandbox, spec.Resettle(s.AgentSandbox, fresh, request.Object.Spec)); err != nil {
		return p, wanted, err
	}
	if named := fresh.Network.Mode; named != "" && named != wanted.Network.Mode {
		s.svc.User.Say("The network mode stays %s. To widen it to %s, add --network %[2]s.", wanted.Network.Mode, named)
	}
	for _, rule := range wanted.Network.Allow {
		if !slices.ContainsFunc(fresh.Network.Allow, spec.SameMatch(rule)) {
			s.svc.User.Say("It keeps the rule that allows %s, which no file is known to have given. %q removes it.", spec.Describe(rule), "cage deny")
		}
	}
	return p, wanted, nil
}
