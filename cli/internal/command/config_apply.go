package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/spec"
)

func (a *app) newConfigApply() *cobra.Command {
	var f sandboxFlags
	cmd := a.onOwnSandbox(&cobra.Command{
		Use:   "apply BRANCH",
		Short: "Give a sandbox the settings that a new one would get",
		Long: `Give a sandbox the settings that "cage create" would give it now. It shows what would
change, and asks. Your own rules stay: those of --allow, --deny, "cage allow", "cage deny" and
kubectl. So do its base, its volume and its waivers, and only --network widens its mode.
Other earlier flags go, unless you repeat them. It does not restart the sandbox.`,
		Example:           "  cage config apply fix-login",
		ValidArgsFunction: a.completeBranch,
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		return a.applyConfig(ctx, c, s, f)
	})
	f.registerSettings(cmd.Flags())
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "accept .cage.yaml and the change without asking")
	return cmd
}

func (a *app) applyConfig(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, f sandboxFlags) error {
	if f.Base != "" && f.Base != string(s.Spec.Base) {
		return usageError{errors.New("a sandbox's --base cannot change")}
	}
	f.Branch = s.Branch()
	p := plan{flags: f, Sandbox: cluster.Sandbox{Repo: s.Repo}}
	p.here, _ = a.checkout(ctx) // Outside a checkout, the accepted version serves.
	if err := a.readFlags(&p); err != nil {
		return err
	}
	flags := p.Spec
	err := a.configure(ctx, &p, true)
	if err == nil {
		err = a.equip(ctx, c, p)
	}
	if err != nil {
		return err
	}
	wanted, err := c.Preview(ctx, s, spec.Resettle(s.AgentSandbox, p.Spec, flags))
	if err != nil {
		return err
	}
	if named := p.Spec.Network.Mode; named != "" && named != wanted.Network.Mode {
		a.say("The network mode stays %s. To widen it to %s, add --network %[2]s.", wanted.Network.Mode, named)
	}
	for _, rule := range wanted.Network.Allow {
		if !slices.ContainsFunc(p.Spec.Network.Allow, spec.SameMatch(rule)) {
			a.say("It keeps the rule that allows %s, which no file is known to have given. %q removes it.", spec.Describe(rule), "cage deny")
		}
	}
	before, beforeErr := project.Of(s.Spec, "the sandbox")
	after, afterErr := project.Of(wanted, "the settings")
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	if project.Same(before, after) {
		a.say("Sandbox %q has these settings already.", s.Branch())
		return nil
	}
	a.say("This changes sandbox %q of %s:", s.Branch(), s.Repo)
	a.showDiff(project.Diff(before, after))
	if err := a.confirm(ctx, f.yes, "Apply it?"); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	shown := s.Generation
	err = a.enforce(ctx, c, s, "Applied the settings", func(sb *v1alpha1.AgentSandboxSpec) error {
		if s.Generation != shown {
			return hint.With(errors.New("the sandbox has changed meanwhile"), "run this again")
		}
		*sb = wanted
		delete(s.Annotations, v1alpha1.FromFilesAnnotation)
		if noted, ok := p.Annotations[v1alpha1.FromFilesAnnotation]; ok {
			metav1.SetMetaDataAnnotation(&s.ObjectMeta, v1alpha1.FromFilesAnnotation, noted)
		}
		return nil
	})
	if err == nil && s.Condition(v1alpha1.ConditionPendingRestart).Status == metav1.ConditionTrue {
		a.say("Its image, services and resources wait for a restart: %s && %s", a.line("stop", s.Branch()), a.line("start", s.Branch()))
	}
	if err == nil && after.Setup != "" && after.Setup != before.Setup {
		a.say("The new setup script runs before the agent next starts, or now with: %s", a.line("setup", s.Branch()))
	}
	return err
}
