package command

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/driver"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/ui"
)

func newStatus(e *env) *cobra.Command {
	var onlyKubeconfig bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show an instance; fail unless it is ready",
		Example: "  cage status\n  export KUBECONFIG=$(cage status --kubeconfig)",
		RunE: e.onInstance(func(ctx context.Context, in driver.Instance) error {
			if onlyKubeconfig {
				_, err := fmt.Fprintln(e.Out, in.Kubeconfig())
				return err
			}
			status, err := in.Status(ctx)
			if err != nil {
				return err
			}
			return e.Out.Table([][]string{
				{"instance", in.Name},
				{"state", status.State},
				{"driver", in.Describe()},
				{"namespace", status.Namespace},
				{"sandboxes", strconv.Itoa(status.Sandboxes)},
				{"kubeconfig", in.Kubeconfig()},
			})
		}),
	}
	cmd.Flags().BoolVar(&onlyKubeconfig, "kubeconfig", false, "print only the path of its kubeconfig")
	return cmd
}

func newInstances(e *env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "instances",
		Short:   "List instances",
		Example: "  cage instances\n  cage instances --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			items, err := e.selection().List(cmd.Context())
			if err == nil && asJSON {
				return ui.JSON(e.Out, items)
			}
			if len(items) == 0 {
				return e.done(err, "No instances. Make one with: %s", e.cage("up"))
			}
			rows := [][]string{{"NAME", "STATE", "DRIVER"}}
			for _, item := range items {
				if item.Current {
					item.Name += " (current)"
				}
				if item.Error != "" {
					e.Say("%s: %s", item.Name, item.Error)
				}
				rows = append(rows, []string{item.Name, item.State, item.Description})
			}
			return e.Out.Table(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func newDown(e *env) *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "Stop an instance, and keep its sandboxes and their files",
		Example: "  cage down",
		RunE: e.onInstance(func(ctx context.Context, in driver.Instance) error {
			return e.done(in.Down(ctx), "Instance %q is stopped. Start it with: %s", in.Name, in.Command("up"))
		}),
	}
}

func newDestroy(e *env) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Remove an instance with its sandboxes, workspaces and credentials",
		Long: `Remove an instance with its sandboxes, workspaces and credentials. If it has any
workspace, or is stopped, this names the work that would be lost and asks first.`,
		Example: "  cage destroy",
		RunE: e.onInstance(func(ctx context.Context, in driver.Instance) error {
			err := in.Destroy(ctx, force, func() ([]string, error) {
				svc, err := e.connect(ctx)
				if err != nil {
					return nil, err
				}
				return svc.Losses(ctx)
			})
			return e.done(err, "Instance %q is gone.", in.Name)
		}),
	}
	forceFlags(cmd.Flags(), &force)
	return cmd
}

func forceFlags(flags *pflag.FlagSet, force *bool) {
	flags.BoolVar(force, "force", false, "do not ask")
	flags.BoolVarP(force, "yes", "y", false, "the same as --force")
}

func newDoctor(e *env) *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the host, VM, cluster, images and credentials",
		Long: `Check the host, VM, cluster, images and credentials, and give the remedy for each
failure. In a checkout it also says what the git token cannot do there.
It fails if any check does.`,
		Example: "  cage doctor",
		RunE: func(cmd *cobra.Command, _ []string) error {
			const row = "%-4s  %-11s  %s"
			failed := 0
			here, _ := checkout.Find(cmd.Context(), e.deps.Dir) // Elsewhere only the tokens themselves are tried.
			err := e.selection().Doctor(cmd.Context(), here.Repo, func(f driver.Finding) {
				switch {
				case f.Err == nil:
					e.Out.Line(row, "ok", f.Name, f.Seen)
				case f.Skipped:
					e.Out.Line(row, "skip", f.Name, "your role on the cluster may not look")
				default:
					failed++
					e.Out.Line(row, "FAIL", f.Name, f.Err)
					if remedy := hint.Of(f.Err); remedy != "" {
						e.Out.Line(row, "", "  remedy", remedy)
					}
				}
			})
			if failed > 0 {
				return fmt.Errorf("%d of the checks failed", failed)
			}
			return err
		},
	}
}
