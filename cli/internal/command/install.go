package command

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/driver"
	"cage.dev/cage/cli/internal/install"
)

func contextFlags(flags *pflag.FlagSet, c *driver.Context) {
	flags.StringVar(&c.Name, "context", "", "the cluster's `name` in your kubeconfig (default: the instance's)")
	flags.StringVar(&c.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, or ~/.kube/config)")
}

type installFlags struct {
	driver.InstallOptions
	settings                  settingFlags
	dryRun, push, showSecrets bool
	output                    string
}

func newInstall(e *env) *cobra.Command {
	var f installFlags
	f.Change = f.settings.applyTo
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade cage on an existing cluster",
		Long: `Build the images, push them with your Docker credentials, install the operator on an
existing cluster, try a sandbox, and record an instance. On kind and k3s the images can
go straight into the nodes, with no registry. It is safe to repeat, and restarts no
running sandbox. The cluster remembers each setting; give an empty value, or =false,
to clear one. --dry-run contacts no cluster, so it knows only the flags it is given.`,
		Example: `  cage install --context team --registry registry.example.com/cage
  cage install --context kind-kind
  cage install --floor-mode restrict-writes --floor-no-raw-tcp
  cage install --registry registry.example.com/cage --dry-run --push -o yaml > cage.yaml`,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			switch {
			case !f.dryRun && (f.output != "" || f.push || f.showSecrets):
				return errors.New("-o, --push and --show-secrets go with --dry-run")
			case f.output != "" && f.output != "yaml":
				return errors.New("-o takes only yaml")
			}
			return f.settings.applyPolicy(&settings.Settings{}) // Bad input is named before any cluster is asked.
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.dryRun {
				return printManifests(cmd.Context(), e, f)
			}
			installed, err := e.selection().Install(cmd.Context(), f.InstallOptions)
			if err != nil {
				return err
			}
			e.Say("The minimum policy: %s.", installed.Floor)
			askForIntranet(e, installed.Uplink)
			return nil
		},
	}
	flags := cmd.Flags()
	contextFlags(flags, &f.Context)
	f.settings.register(flags)
	flags.StringVar(&f.HelperImage, "helper-image", install.HelperImage, "Debian `image` for the pods that build the images (from a Mac) or load them (with no registry)")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the manifests, and contact no cluster")
	flags.StringVarP(&f.output, "output", "o", "", "`format` for --dry-run: yaml")
	flags.BoolVar(&f.push, "push", false, "with --dry-run, push the images that the manifests name")
	flags.BoolVar(&f.showSecrets, "show-secrets", false, "with --dry-run, print manifests that hold a proxy's or a registry's password")
	return cmd
}

func printManifests(ctx context.Context, e *env, f installFlags) error {
	objects, err := e.selection().Manifests(ctx, f.InstallOptions, f.push, f.showSecrets)
	if err != nil {
		return err
	}
	if !f.push {
		e.Warn("the images that these manifests name were not pushed; add --push")
	}
	return install.Print(e.Out, objects)
}

func newUninstall(e *env) *cobra.Command {
	var (
		wanted driver.Context
		force  bool
	)
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove cage from an existing cluster, and keep the workspaces",
		Long: `Remove the operator, its settings and everyone's sandboxes from an existing cluster,
and forget the instance. Workspaces, credentials and their namespaces stay: install
again and create a sandbox, and it has its files back. If there are sandboxes, this
names them and asks first.`,
		Example: "  cage uninstall\n  cage uninstall --context team --force",
		RunE: func(cmd *cobra.Command, _ []string) error {
			name, err := e.selection().Uninstall(cmd.Context(), wanted, force)
			return e.done(err, "cage is gone from context %q. Workspaces, credentials and their namespaces are kept; the minimum policy and the other settings are not.", name)
		},
	}
	contextFlags(cmd.Flags(), &wanted)
	forceFlags(cmd.Flags(), &force)
	return cmd
}

func newConnect(e *env) *cobra.Command {
	var wanted driver.Context
	cmd := &cobra.Command{
		Use:   "connect",
		Short: "Use a cluster on which someone has installed cage",
		Long: `Record an instance for a cluster on which someone has installed cage. It changes
nothing there, and needs only the role cage-user. The namespace is that of -n,
else the context's, else "cage". Your credentials stay in your kubeconfig.`,
		Example: "  cage connect --context team -n cage-alice",
		RunE: func(cmd *cobra.Command, _ []string) error {
			in, err := e.selection().Join(cmd.Context(), wanted)
			return e.done(err, "Instance %q uses namespace %q of context %q.", in.Name, in.Record.Cluster.Namespace, in.Record.Cluster.Context)
		},
	}
	contextFlags(cmd.Flags(), &wanted)
	return cmd
}

func newDisconnect(e *env) *cobra.Command {
	return &cobra.Command{
		Use:     "disconnect",
		Short:   "Forget an instance on an existing cluster, and change nothing there",
		Example: "  cage -I team disconnect",
		RunE: e.onInstance(func(_ context.Context, in driver.Instance) error {
			return e.done(in.Forget(), "Instance %q is forgotten. Its sandboxes go on running.", in.Name)
		}),
	}
}
