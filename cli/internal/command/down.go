package command

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

func (a *app) newDown() *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop an instance, and keep its sandboxes and their files",
		Example: "  cage down",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := a.existingHost()
			if err != nil {
				return err
			}
			if err := h.permit("down"); err != nil {
				return err
			}
			a.keepEveryTmp(cmd.Context())
			if err := h.down(cmd.Context()); err != nil {
				return err
			}
			a.say("Instance %q is stopped. Start it with: %s", h.Name, h.spell("up"))
			return nil
		},
	}
}

// keepEveryTmp is cluster.KeepTmp for each sandbox. An instance that does not answer can still be stopped.
func (a *app) keepEveryTmp(ctx context.Context) {
	c, sandboxes, _ := a.sandboxes(ctx)
	for _, s := range sandboxes {
		if err := c.KeepTmp(ctx, s); err != nil {
			a.say("cage: warning: sandbox %q: %v", s.Branch(), err)
		}
	}
}

func (a *app) newDestroy() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Remove an instance with its sandboxes, workspaces and credentials",
		Long: `Remove an instance with its sandboxes, workspaces and credentials. If it has any
workspace, or is stopped, this names the work that would be lost and asks first.`,
		Example: "  cage destroy",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.destroy(cmd.Context(), force) },
	}
	cmd.Flags().BoolVar(&force, "force", false, "do not ask")
	cmd.Flags().BoolVarP(&force, "yes", "y", false, "the same as --force")
	return cmd
}

func (a *app) destroy(ctx context.Context, force bool) error {
	h, err := a.existingHost()
	if err != nil {
		return err
	}
	if err := h.permit("destroy"); err != nil {
		return err
	}
	if force {
		if err := a.needNamed("destroy"); err != nil {
			return err
		}
	} else {
		losses, err := a.losses(ctx)
		if err != nil {
			losses = []string{"cannot look for unsaved work: " + err.Error()}
		}
		if err := a.confirmDestroy(ctx, h, losses); err != nil {
			return err
		}
	}
	if err := h.destroy(ctx); err != nil {
		return err
	}
	if err := h.Remove(); err != nil {
		return err
	}
	a.say("Instance %q is gone.", h.Name)
	return nil
}

// losses describes every workspace of the instance, in any namespace, and the work in it.
func (a *app) losses(ctx context.Context) ([]string, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	var volumes corev1.PersistentVolumeClaimList
	if err := c.List(ctx, &volumes, client.MatchingLabels{v1alpha1.RoleLabel: v1alpha1.RoleWorkspace}); err != nil {
		return nil, fmt.Errorf("list workspaces: %w", err)
	}
	var lines []string
	for _, volume := range volumes.Items {
		c.Namespace = volume.Namespace
		sandboxes, err := c.Sandboxes(ctx)
		if err != nil {
			return nil, err
		}
		work, err := []string(nil), errors.New("its sandbox was deleted")
		if i := slices.IndexFunc(sandboxes, func(s cluster.Sandbox) bool {
			return string(s.UID) == volume.Annotations[v1alpha1.HolderAnnotation]
		}); i >= 0 {
			work, err = a.unsaved(ctx, c, sandboxes[i])
		}
		if err != nil {
			work = []string{"cannot look for unsaved work: " + err.Error()}
		}
		lines = append(lines, fmt.Sprintf("workspace %q of %s", volume.Annotations[v1alpha1.BranchAnnotation], volume.Annotations[v1alpha1.RepoAnnotation]))
		for _, item := range work {
			lines = append(lines, "  "+item)
		}
	}
	return lines, nil
}

func (a *app) confirmDestroy(ctx context.Context, h host, losses []string) error {
	if len(losses) == 0 {
		return nil
	}
	for _, line := range losses {
		a.say("%s", line)
	}
	if !term.IsTerminal(int(a.In.Fd())) {
		return hint.With(fmt.Errorf("instance %q may hold work, and there is no terminal to ask on", h.Name), "add --force to destroy it all the same")
	}
	if !a.agreed(ctx, fmt.Sprintf("Destroy instance %q and all of this?", h.Name)) {
		return errors.New("nothing was destroyed")
	}
	return nil
}
