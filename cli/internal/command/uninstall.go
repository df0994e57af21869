package command

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/api/meta"

	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/install"
)

func (a *app) newUninstall() *cobra.Command {
	var (
		f     targetFlags
		force bool
	)
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove cage from an existing cluster, and keep the workspaces",
		Long: `Remove the operator, its settings and everyone's sandboxes from an existing cluster,
and forget the instance. Workspaces, credentials and their namespaces stay: install
again and create a sandbox, and it has its files back. If there are sandboxes, this
names them and asks first.`,
		Example: "  cage uninstall\n  cage uninstall --context team --force",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.uninstall(cmd.Context(), f, force) },
	}
	f.addTo(cmd.Flags())
	cmd.Flags().BoolVar(&force, "force", false, "do not ask")
	cmd.Flags().BoolVarP(&force, "yes", "y", false, "the same as --force")
	return cmd
}

func (a *app) uninstall(ctx context.Context, f targetFlags, force bool) error {
	t, err := a.target(f)
	if err != nil {
		return err
	}
	if err := a.needNamed("uninstall"); err != nil && force && f.context == "" {
		return err
	}
	if err := a.needAdministrator(ctx, t, "delete"); err != nil {
		return err
	}
	t.Namespace = "" // All of them.
	sandboxes, err := t.Sandboxes(ctx)
	if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	if len(sandboxes) > 0 && !force {
		for _, s := range sandboxes {
			a.say("sandbox %q of %s, in namespace %q", s.Branch(), s.Spec.Repo, s.Namespace)
		}
		if !term.IsTerminal(int(a.In.Fd())) {
			return hint.With(errors.New("this would end sandboxes, and there is no terminal to ask on"), "add --force; their files are kept")
		}
		if !a.agreed(ctx, "End these sandboxes and forget their rules? Their files are kept.") {
			return errors.New("nothing was removed")
		}
	}
	step := a.steps()
	step("Removing the operator and the sandboxes")
	if err := install.Remove(ctx, t); err != nil {
		return hint.With(err, "running this again resumes")
	}
	if t.h.driver != nil {
		if err := t.h.Remove(); err != nil {
			return err
		}
	}
	step(fmt.Sprintf("cage is gone from context %q", t.record.Context))
	a.say("Workspaces, credentials and their namespaces are kept. The floor and the other settings are not.")
	return nil
}

// agreed asks on the terminal, and takes anything but a yes for a no.
func (a *app) agreed(ctx context.Context, question string) bool {
	fmt.Fprint(a.Err, question+" [y/N] ")
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(a.In).ReadString('\n') })
	return err == nil && slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
