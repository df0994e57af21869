//go:build linux

package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/cmd/cage-agent/internal/workspace"
	"cage.dev/cage/internal/stored"
)

// RunSetup does the setup that StartSetup began. If ctx ends first there is no result, so the next start tries again.
func (a Agent) RunSetup(ctx context.Context) error {
	out, err := os.OpenFile(a.path(setupOutput), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := a.awaitServices(ctx, out); err != nil {
		fmt.Fprintln(out, "cage:", err)
		return err
	}
	result := setupResult{Version: setupVersion, Script: policy.Digest([]byte(a.Setup)), Tools: a.Tools}
	if p := a.project(); a.due() == dueCold {
		result.Uncached = a.wantsTools(p) || len(p.Parts) > 0
	}
	if err := a.setUp(ctx, out); err != nil {
		if endsSoon(ctx) {
			return ctx.Err()
		}
		result.Failure = err.Error()
	}
	if err := stored.Write(a.path(setupRecord), result); err != nil {
		return err
	}
	return os.RemoveAll(a.path(setupDue))
}

func (a Agent) setUp(ctx context.Context, out io.Writer) error {
	if cause := a.lacksLFS(); cause != "" {
		fmt.Fprintf(out, "cage: warning: the LFS files are only pointers, until \"git lfs pull\" works: %s\n", cause)
	}
	if a.wantsSubmodules() {
		const update = "git submodule --quiet sync --recursive && git submodule update --init --recursive"
		if a.run(ctx, out, "sh", "-c", update) != nil {
			fmt.Fprintln(out, "cage: warning: not all submodules are checked out; a private one must be listed in git.readRepos")
		}
	}
	p := a.project()
	for _, line := range p.Skipped {
		fmt.Fprintln(out, "cage: warning:", line)
	}
	if a.wantsTools(p) {
		// A script may do without what only the project's files ask for, as it did before they did.
		if err := a.installTools(ctx, p, out); err != nil && (len(a.Tools) > 0 || a.Setup == "") {
			return err
		} else if err != nil {
			fmt.Fprintf(out, "cage: warning: %v; the setup script runs all the same\n", err)
		}
	}
	if last := a.lastSetup(); a.due() == "" && last.Failure == "" && (a.Setup == "" || last.Script == policy.Digest([]byte(a.Setup))) {
		return nil // Only the tools have changed.
	}
	if a.Setup == "" && len(p.Parts) > 0 {
		fmt.Fprintln(out, "cage: installing the dependencies:", strings.ReplaceAll(strings.TrimSpace(p.Install()), "\n", "; "))
	}
	err := a.runScript(ctx, cmp.Or(a.Setup, p.Install()), out)
	if a.FillsCache { // A cache with only the tools is of use too.
		return workspace.MarkCached(ctx, a.Workspace)
	}
	return err
}

// lacksLFS says why a new workspace has no LFS files, or is "".
func (a Agent) lacksLFS() string {
	if !a.due().isNew() {
		return ""
	}
	return workspace.LFSFailure(a.Workspace)
}

// wantsSubmodules is false once anyone may have worked in one.
func (a Agent) wantsSubmodules() bool {
	return a.due().isNew() && exists(filepath.Join(a.Workspace, ".gitmodules"))
}

func (a Agent) runScript(ctx context.Context, script string, out io.Writer) error {
	if err := stored.WriteFile(a.path(setupScript), []byte(script)); err != nil {
		return err
	}
	argv := []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-e"}
	if first, _, _ := strings.Cut(script, "\n"); strings.HasPrefix(first, "#!") && len(strings.Fields(first[2:])) > 0 {
		argv = strings.Fields(first[2:])
	}
	return a.run(ctx, out, append(argv, a.path(setupScript))...)
}

// run runs one step of the setup in the workspace.
func (a Agent) run(ctx context.Context, out io.Writer, argv ...string) error {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = a.Workspace, out, out, &syscall.SysProcAttr{Setpgid: true}
	return cmd.Run()
}
