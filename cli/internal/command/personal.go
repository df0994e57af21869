package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/cli/internal/carry"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/gitrun"
	"cage.dev/cage/cli/internal/hint"
)

// maxProfile bounds a profile's file, which goes into the AgentSandbox whole.
const maxProfile = 128 << 10

// configDir holds the person's configuration and profiles. It is never relative:
// that would trust a folder of the checkout, which an agent can write.
func (a *app) configDir() string {
	if dir := a.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "cage")
	}
	return filepath.Join("/", a.Getenv("HOME"), ".config", "cage")
}

// ownProfile reads the profile that --agent names, if it is one of the person's,
// and leaves the agent's bare name in its place.
func (a *app) ownProfile(agent *string) (*profile.Profile, error) {
	path := *agent
	if slices.Contains(append(profile.Names(), "none", ""), strings.ToLower(path)) {
		return nil, nil
	}
	named := !strings.ContainsAny(path, "/.")
	if named {
		path = filepath.Join(a.configDir(), "agents", path+".yaml")
	}
	file, err := os.Open(path)
	if named && errors.Is(err, fs.ErrNotExist) {
		return nil, hint.With(fmt.Errorf("unknown agent %q", *agent), "choose claude, codex, gemini or none, or write its profile to %s", path)
	} else if err != nil {
		return nil, fmt.Errorf("--agent: %w", err)
	}
	defer file.Close()
	document, err := io.ReadAll(io.LimitReader(file, maxProfile+1))
	if err == nil && len(document) > maxProfile {
		err = fmt.Errorf("it is larger than %d KiB", maxProfile>>10)
	}
	var p *profile.Profile
	if err == nil {
		p, err = profile.Parse(document)
	}
	if err != nil {
		return nil, fmt.Errorf("read the profile %s: %w", path, err)
	}
	*agent = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	return p, nil
}

// carryIdentity makes the sandbox's commits the person's. It copies those two settings and no other.
func (a *app) carryIdentity(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, here checkout.Checkout) error {
	const script = `[ -z "$1" ] || git config --global user.name "$1"; [ -z "$2" ] || git config --global user.email "$2"`
	args := []string{"exec", "sh", "-ec", script, "-"}
	for _, key := range []string{"user.name", "user.email"} {
		value, _ := gitrun.Tree(cmp.Or(here.Dir(), a.Dir)).Run(ctx, "config", "--get", key) // It fails where there is none.
		args = append(args, value)
	}
	if strings.Join(args[5:], "") == "" {
		return nil
	}
	return c.Call(ctx, s, layout.AgentContainer, nil, nil, args...)
}

// carryConfig copies what the agent's profile lists from the person's home folder.
// The list comes from this machine, never from the cluster.
func (a *app) carryConfig(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, p *profile.Profile) error {
	if p == nil {
		return nil
	}
	staging, err := os.MkdirTemp("", "cage-carry")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	count, err := carry.Stage(a.Getenv("HOME"), p.Carry, staging, func(name, why string) { a.say("cage: warning: left out ~/%s: %s", name, why) })
	if err == nil {
		err = a.copyIn(ctx, c, s, staging+"/.", "~", true)
	}
	if err != nil {
		return fmt.Errorf("carry your agent's configuration over: %w", err)
	}
	a.say("Carried over %d file(s) of yours.", count)
	return nil
}
