package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/carry"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/egress/scan"
)

// copyIdentity makes the sandbox's commits the user's.
func (s Sandbox) copyIdentity(ctx context.Context) error {
	const script = `[ -z "$1" ] || git config --global user.name "$1"; [ -z "$2" ] || git config --global user.email "$2"`
	name, email := s.svc.Place.Identity(ctx)
	if name == "" && email == "" {
		return nil
	}
	return s.call(ctx, layout.AgentContainer, nil, nil, agentcmd.Exec, "sh", "-ec", script, "-", name, email)
}

// agent is the user's own profile or a built-in one. It lists files to copy, so it never comes from the cluster.
func (c *creation) agent() *profile.Profile {
	agent := c.plan.Object.Spec.Agent
	return cmp.Or(agent.Profile, profile.BuiltIn(string(cmp.Or(agent.Name, v1alpha1.AgentClaude))))
}

// homeFiles lists what the sandbox gets of the user's home folder.
func (c *creation) homeFiles() []string {
	if agent := c.agent(); agent != nil && (c.Carry || c.plan.Settings.Carry) {
		return slices.Concat(c.plan.Settings.Dotfiles, agent.Carry)
	}
	return c.plan.Settings.Dotfiles
}

func (c *creation) bringsFiles() bool { return len(c.homeFiles())+len(c.plan.Settings.Copy) > 0 }

// copyOwnFiles gives a new sandbox the files that the user's configuration and flags name.
func (c *creation) copyOwnFiles(ctx context.Context) error {
	for _, name := range c.plan.Settings.Dotfiles {
		if _, err := os.Stat(filepath.Join(c.svc.Home, name)); err != nil {
			c.svc.User.Warn("%s: there is no ~/%s", c.plan.Settings.Where("dotfiles", name), name)
		}
	}
	count, err := c.copyStaged(ctx, "~/", func(stage *carry.Stage) error { return stage.AddHome(ctx, c.svc.Home, c.homeFiles(), c.agent()) })
	// A workspace that was there before may have changed its copies.
	if here := c.svc.Place; err == nil && here.Is(c.Repo) && len(c.plan.Settings.Copy) > 0 && !c.reused {
		var more int
		more, err = c.copyStaged(ctx, "./", func(stage *carry.Stage) error {
			ignored, err := here.Ignored(ctx, c.plan.Settings.Copy)
			return cmp.Or(err, stage.AddCheckout(here.Dir(), ignored))
		})
		count += more
	}
	return c.copied(count, err)
}

func (s Sandbox) copied(count int, err error) error {
	if err != nil {
		return fmt.Errorf("copy your files in: %w", err)
	}
	s.svc.User.Say("Copied in %d file(s) of yours.", count)
	return nil
}

// copyStaged copies into a folder of the sandbox what add gathers, and counts it.
func (s Sandbox) copyStaged(ctx context.Context, folder string, add func(*carry.Stage) error) (int, error) {
	scanner, err := s.scanner(ctx)
	if err != nil {
		return 0, err
	}
	dir, err := os.MkdirTemp("", "cage-carry")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	stage := &carry.Stage{Dir: dir, Scanner: scanner, Skipped: func(name, why string) { s.svc.User.Warn("left out %s%s: %s", folder, name, why) }}
	if err := add(stage); err != nil || stage.Files == 0 {
		return 0, err
	}
	return stage.Files, s.copyIn(ctx, dir+"/.", folder, true)
}

func (s Sandbox) scanner(ctx context.Context) (*scan.Scanner, error) {
	allowed, err := s.svc.Cluster.RepoWaivers(ctx, s.Repo)
	if err != nil {
		return nil, err
	}
	return carry.Scanner(s.Spec.Secrets, allowed)
}

// checkForSecrets refuses a file or a folder that would put a secret in the agent's hands.
func (s Sandbox) checkForSecrets(ctx context.Context, source string) error {
	const most = 10
	scanner, err := s.scanner(ctx)
	if err != nil {
		return err
	}
	secrets, err := carry.Secrets(ctx, scanner, source, func(file string, why error) {
		s.svc.User.Warn("only part of %s was scanned for secrets: %v", file, why)
	})
	if err != nil || len(secrets) == 0 {
		return err
	}
	var places, fingerprints []string
	for _, secret := range secrets[:min(len(secrets), most)] {
		places, fingerprints = append(places, fmt.Sprintf("%s (%s)", secret.File, secret)), union(fingerprints, secret.Fingerprint)
	}
	if len(secrets) > most {
		places = append(places, fmt.Sprintf("%d more places", len(secrets)-most))
	}
	return hint.With(fmt.Errorf("nothing was copied: there is a secret in %s", strings.Join(places, ", ")),
		"%s; or, if it is no real secret: %s", carry.AsCredential(secrets[0].Variable), s.Command("allow-secret", fingerprints...))
}
