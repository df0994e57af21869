//go:build linux

package runner

import (
	"context"
	"slices"
	"strings"

	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
	"cage.dev/cage/cli/internal/toolchain"
)

// Clone gives the workspace its files unless it has them, and leaves word that it is to be set up.
func (a Agent) Clone(ctx context.Context) error {
	if done, err := workspace.Cloned(a.Workspace); done || err != nil {
		return err
	}
	if err := a.setDue(dueCold); err != nil {
		return err
	}
	source := workspace.Source{URL: a.Repo.CloneURL(), Branch: a.Branch, Base: a.Base, DefaultOnly: a.FillsCache}
	if !a.Repo.IsLocal() {
		source.Transport = inside.Transport()
	}
	if a.Upstream.Path != "" {
		source.Upstream = a.Upstream.CloneURL()
	}
	if !workspace.FromCache(a.Workspace) {
		return workspace.Clone(ctx, a.Workspace, source)
	}
	outdated, err := workspace.Adopt(ctx, a.Workspace, source, toolchain.Inputs(), a.installsAsCached)
	if err != nil || outdated {
		return err
	}
	return a.setDue(dueWarm)
}

// installsAsCached reports whether the setup has the commands that filled the cache. Another script may expect a bare clone.
func (a Agent) installsAsCached() bool {
	return a.Setup == "" || !slices.ContainsFunc(a.project().Parts, func(p toolchain.Part) bool { return !strings.Contains(a.Setup, p.Install) })
}
