package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
)

// maxExtraCAs keeps each sidecar's policy well inside a Secret's 1 MiB.
const maxExtraCAs = 400 << 10

type upFlags struct {
	driver, proxy, netns, dns string
	extraCAs, noProxy         []string
	vm                        vmFlags
}

func (a *app) newUp() *cobra.Command {
	var f upFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Make, start or update an instance",
		Long: `Make, start or update an instance. It is safe to repeat, and restarts no running
sandbox. The instance remembers each flag; give an empty value to clear one. A new
instance gets a VM. Where none can run, cage offers the local driver, and asks first.`,
		Example: "  cage up --cpus 8 --memory 16G\n  sudo cage up --driver local\n  cage up --proxy http://proxy.example.com:3128 --extra-ca company.pem",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.up(cmd.Context(), f, cmd.Flags()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.driver, "driver", "", `"vagrant" for a VM (the default), or "local" (Linux, root, no VM boundary)`)
	f.vm.register(flags)
	flags.StringArrayVar(&f.extraCAs, "extra-ca", nil, "PEM `file` of root certificates that the sidecars and image pulls also trust (repeatable)")
	flags.StringVar(&f.proxy, "proxy", "", "`URL` of a company proxy for the sidecars and image pulls")
	flags.StringSliceVar(&f.noProxy, "no-proxy", nil, "`hosts` or *.suffixes to reach without that proxy; name the intranet's")
	flags.StringVar(&f.dns, "dns", "", "resolver's `address` (default: the host's)")
	flags.StringVar(&f.netns, "uplink-netns", "", "local driver: network `namespace`, by name or path, that traffic leaves from (default: the host's)")
	return cmd
}

func (a *app) up(ctx context.Context, f upFlags, flags *pflag.FlagSet) error {
	h, err := a.host()
	if err != nil {
		return err
	}
	if a.implied && (h.record.Driver == instance.Cluster || (f.driver != "" && f.driver != h.record.Driver)) {
		return a.forDefault().up(ctx, f, flags)
	}
	record := h.record
	if err := f.applyTo(&record, flags); err != nil {
		return usageError{err}
	}
	record.Driver = cmp.Or(record.Driver, instance.Vagrant)
	if err := f.vm.applyTo(&record, flags); err != nil {
		return usageError{err}
	}
	undecided := h.driver == nil && !f.choosesDriver(flags)
	if h, err = a.with(h, record); err != nil {
		return err
	}
	if undecided && a.prefersLocal(ctx, h) {
		return a.upLocally()
	}
	step := a.steps()
	if err := h.up(ctx, step); err != nil {
		return withShortDisk(err, h.store.Home)
	}
	step(fmt.Sprintf("Instance %q is ready", h.Name))
	a.say("%s", boundary(record.Driver))
	if c, err := a.connect(); err == nil {
		if err := checkLimits(ctx, c, h); err != nil {
			a.say("cage: warning: %v; %s", err, hint.Of(err))
		}
	}
	a.askForIntranet(record.Uplink)
	return nil
}

// askForIntranet says why sandboxes behind a proxy may be unable to read the web.
func (a *app) askForIntranet(uplink policy.Uplink) {
	if uplink.Proxy != "" && len(uplink.NoProxy) == 0 {
		a.say("If only the proxy resolves public names, cage cannot tell them from the intranet's, and sandboxes reach only listed hosts.")
		a.say("To open the rest, name the intranet's suffixes, as in: --no-proxy '*.corp.example.com'")
	}
}

// applyTo changes what the flags name, and keeps the rest of the record.
func (f upFlags) applyTo(record *instance.Record, flags *pflag.FlagSet) error {
	if flags.Changed("driver") {
		if f.driver != instance.Vagrant && f.driver != instance.Local {
			return fmt.Errorf("unknown driver %q: use %q or %q", f.driver, instance.Vagrant, instance.Local)
		}
		if record.Driver != "" && record.Driver != f.driver {
			return hint.With(fmt.Errorf("this instance has the driver %q, which cannot change", record.Driver), "make another instance with -I NAME")
		}
		record.Driver = f.driver
	}
	if flags.Changed("uplink-netns") {
		record.UplinkNetns = f.netns
	}
	if flags.Changed("dns") {
		var err error
		if record.DNS, err = netip.ParseAddr(f.dns); err != nil && f.dns != "" {
			return fmt.Errorf("--dns %q is not an IP address", f.dns)
		}
	}
	if flags.Changed("proxy") {
		record.Uplink.Proxy = f.proxy
	}
	if flags.Changed("no-proxy") {
		record.Uplink.NoProxy = nil
		for _, text := range f.noProxy {
			pattern, err := policy.CanonicalPattern(text)
			if err != nil {
				return fmt.Errorf("--no-proxy: %w", err)
			}
			record.Uplink.NoProxy = append(record.Uplink.NoProxy, pattern)
		}
	}
	if flags.Changed("extra-ca") {
		var err error
		if record.Uplink.ExtraCAs, err = readCAs(f.extraCAs); err != nil {
			return err
		}
	}
	return settings.CheckUplink(record.Uplink)
}

func readCAs(paths []string) (string, error) {
	var all string
	for _, path := range paths {
		if path == "" {
			continue
		}
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("--extra-ca: %w", err)
		}
		certificates, err := settings.ReadCAs(file, maxExtraCAs-len(all))
		if err := errors.Join(err, file.Close()); err != nil {
			return "", fmt.Errorf("--extra-ca %s: %w", path, err)
		}
		all += certificates
	}
	return all, nil
}

// installOperator stores the kubeconfig of a cluster that cage made, and installs on it.
func installOperator(ctx context.Context, h host, kubeconfig []byte, refs images.Refs, step func(string), clusterCIDRs ...string) error {
	step("Installing the operator")
	if err := h.SaveKubeconfig(kubeconfig); err != nil {
		return err
	}
	c, err := cluster.Connect(h.Kubeconfig(), "")
	if err != nil {
		return err
	}
	uplink := h.record.Uplink
	uplink.ClusterCIDRs = clusterCIDRs
	objects, err := install.Manifests(refs.Operator, settings.Settings{
		Version: settings.Version, SidecarImage: refs.Sidecar, AgentImage: refs.Agent, Uplink: uplink,
	})
	if err != nil {
		return err
	}
	if err := install.Apply(ctx, c, objects); err != nil {
		return err
	}
	if err := install.WaitForOperator(ctx, c); err != nil {
		return err
	}
	return install.ProveOnce(ctx, c, step)
}
