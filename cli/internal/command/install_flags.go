package command

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/install"
	"cage.dev/cage/cli/internal/spec"
)

// settingFlags are the flags of "cage install" that the cluster remembers.
type settingFlags struct {
	set    *pflag.FlagSet
	uplink uplinkFlags

	registry, pullSecret, storageClass, mode string
	cidrs, denied                            []string
	engine, noPrivate, noRawTCP, noWaivers   bool
}

func (f *settingFlags) register(flags *pflag.FlagSet) {
	f.set = flags
	flags.StringVar(&f.registry, "registry", "", "where the images go (`ref`), such as registry.example.com/team (default on kind and k3s: into the nodes)")
	flags.StringVar(&f.storageClass, "storage-class", "", "`name` of the StorageClass for new sandboxes (default: the cluster's)")
	flags.StringVar(&f.pullSecret, "pull-secret", "", "Docker config.json `file` with the login that nodes pull the images with")
	flags.StringSliceVar(&f.cidrs, "cluster-cidr", nil, "address `ranges` of nodes, pods and services, which then count as private")
	flags.BoolVar(&f.engine, "engine", false, permitEngine)
	f.uplink.register(flags, "the sidecars")
	flags.StringVar(&f.mode, "floor-mode", "", "loosest network `mode`: open, restrict-writes or allowlist")
	flags.StringSliceVar(&f.denied, "floor-deny", nil, "`hosts` or *.suffixes that no sandbox may reach")
	flags.BoolVar(&f.noPrivate, "floor-no-private", false, "let no sandbox reach private hosts")
	flags.BoolVar(&f.noRawTCP, "floor-no-raw-tcp", false, "let no sandbox use raw TCP")
	flags.BoolVar(&f.noWaivers, "floor-no-waivers", false, "allow no exception to the secret scan")
}

// applyTo changes what the flags name, and keeps the rest of s. It returns the registry, if there is one.
func (f *settingFlags) applyTo(s *settings.Settings) (install.Registry, error) {
	registry, err := f.applyRegistry(s)
	if err != nil {
		return registry, err
	}
	return registry, f.applyPolicy(s)
}

func (f *settingFlags) applyPolicy(s *settings.Settings) error {
	setIfGiven(f.set, "engine", &s.Engine, f.engine)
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
	if err := f.uplink.applyTo(&s.Uplink, f.set); err != nil {
		return err
	}
	return f.applyFloor(&s.Floor)
}

func (f *settingFlags) applyFloor(floor *settings.Floor) error {
	mode, err := spec.NetworkMode(f.mode)
	if err != nil {
		return fmt.Errorf("--floor-mode: %w", err)
	}
	denied, err := hostPatterns("--floor-deny", f.denied)
	if err != nil {
		return err
	}
	slices.Sort(denied)
	setIfGiven(f.set, "floor-mode", &floor.LoosestMode, mode)
	setIfGiven(f.set, "floor-deny", &floor.DeniedHosts, slices.Compact(denied))
	setIfGiven(f.set, "floor-no-private", &floor.NoPrivate, f.noPrivate)
	setIfGiven(f.set, "floor-no-raw-tcp", &floor.NoRawTCP, f.noRawTCP)
	setIfGiven(f.set, "floor-no-waivers", &floor.NoWaivers, f.noWaivers)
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
