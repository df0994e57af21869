package command

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/spec"
)

// settingFlags are the flags of "cage install" that the cluster remembers.
type settingFlags struct {
	set    *pflag.FlagSet
	uplink upFlags

	registry, pullSecret, storageClass, mode string
	cidrs, denied                            []string
	noPrivate, noRawTCP, noWaivers           bool
}

func (f *settingFlags) addTo(flags *pflag.FlagSet) {
	f.set = flags
	flags.StringVar(&f.registry, "registry", "", "where the images go (`ref`), such as registry.example.com/team (default on kind and k3s: into the nodes)")
	flags.StringVar(&f.storageClass, "storage-class", "", "`name` of the StorageClass for new sandboxes (default: the cluster's)")
	flags.StringVar(&f.pullSecret, "pull-secret", "", "Docker config.json `file` with the login that nodes pull the images with")
	flags.StringSliceVar(&f.cidrs, "cluster-cidr", nil, "address `ranges` of nodes, pods and services, which then count as private")
	flags.StringArrayVar(&f.uplink.extraCAs, "extra-ca", nil, "PEM `file` of root certificates that the sidecars also trust (repeatable)")
	flags.StringVar(&f.uplink.proxy, "proxy", "", "`URL` of a company proxy for the sidecars")
	flags.StringSliceVar(&f.uplink.noProxy, "no-proxy", nil, "`hosts` or *.suffixes to reach without that proxy; name the intranet's")
	flags.StringVar(&f.mode, "floor-mode", "", "loosest network `mode`: open, restrict-writes or allowlist")
	flags.StringSliceVar(&f.denied, "floor-deny", nil, "`hosts` or *.suffixes that no sandbox may reach")
	flags.BoolVar(&f.noPrivate, "floor-no-private", false, "let no sandbox reach private hosts")
	flags.BoolVar(&f.noRawTCP, "floor-no-raw-tcp", false, "let no sandbox use raw TCP")
	flags.BoolVar(&f.noWaivers, "floor-no-waivers", false, "let no finding of the secret scan be waived")
}

// applyTo changes what the flags name, and keeps the rest of s.
func (f *settingFlags) applyTo(s *settings.Settings) error {
	if f.set.Changed("storage-class") {
		if s.StorageClass = nil; f.storageClass != "" {
			s.StorageClass = &f.storageClass
		}
	}
	if f.set.Changed("cluster-cidr") {
		s.Uplink.ClusterCIDRs = nil
		for _, text := range f.cidrs {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return fmt.Errorf("--cluster-cidr %q is not an address range, such as 198.51.100.0/24", text)
			}
			s.Uplink.ClusterCIDRs = append(s.Uplink.ClusterCIDRs, prefix.Masked().String())
		}
	}
	record := instance.Record{Uplink: s.Uplink}
	if err := f.uplink.applyTo(&record, f.set); err != nil {
		return err
	}
	s.Uplink = record.Uplink
	return f.applyFloor(&s.Floor)
}

func (f *settingFlags) applyFloor(floor *settings.Floor) (err error) {
	if f.set.Changed("floor-mode") {
		if floor.LoosestMode, err = spec.NetworkMode(f.mode); err != nil {
			return fmt.Errorf("--floor-mode: %w", err)
		}
	}
	if f.set.Changed("floor-deny") {
		floor.DeniedHosts = nil
		for _, text := range f.denied {
			pattern, err := policy.CanonicalPattern(text)
			if err != nil {
				return fmt.Errorf("--floor-deny: %w", err)
			}
			floor.DeniedHosts = append(floor.DeniedHosts, pattern)
		}
		floor.DeniedHosts = slices.Compact(slices.Sorted(slices.Values(floor.DeniedHosts)))
	}
	if f.set.Changed("floor-no-private") {
		floor.NoPrivate = f.noPrivate
	}
	if f.set.Changed("floor-no-raw-tcp") {
		floor.NoRawTCP = f.noRawTCP
	}
	if f.set.Changed("floor-no-waivers") {
		floor.NoWaivers = f.noWaivers
	}
	return floor.Check()
}

// applyRegistry returns the registry, if there is one, and puts the login for it into s.
func (f *settingFlags) applyRegistry(s *settings.Settings) (install.Registry, error) {
	text := f.registry
	if !f.set.Changed("registry") {
		text = install.RegistryOf(*s)
	}
	if text == "" {
		if s.PullSecret = ""; f.pullSecret != "" {
			return install.Registry{}, errors.New("--pull-secret goes with --registry")
		}
		return install.Registry{}, nil
	}
	registry, err := install.ParseRegistry(text)
	if err != nil {
		return registry, err
	}
	if !f.set.Changed("pull-secret") {
		if s.PullSecret != "" && registry.String() != install.RegistryOf(*s) {
			return registry, errors.New(`the stored pull secret is for another registry: give --pull-secret a file, or "" for none`)
		}
		return registry, nil
	}
	if s.PullSecret = ""; f.pullSecret == "" {
		return registry, nil
	}
	file, err := os.Open(f.pullSecret)
	if err != nil {
		return registry, fmt.Errorf("--pull-secret: %w", err)
	}
	defer file.Close()
	if s.PullSecret, err = registry.PullSecret(file); err != nil {
		return registry, fmt.Errorf("--pull-secret %s: %w", f.pullSecret, err)
	}
	return registry, nil
}
