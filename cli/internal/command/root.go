// Package command is the cage command line. Each command turns its flags into a use case, and prints the result.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/exec"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/ui"
)

// Exit statuses. exec, shell, attach and run pass on that of what they ran.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Run runs one command line, prints its error if any, and returns the exit status.
func Run(ctx context.Context, d Deps, args []string) int {
	e := newEnv(d, args)
	defer e.Close()
	root := newRoot(e)
	root.SetArgs(args)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if remote, ok := errors.AsType[exec.CodeExitError](err); ok {
		return remote.Code
	}

	status, message, advice := exitFailure, err.Error(), hint.Of(err)
	if hint.IsUsage(err) || !parsed {
		status = exitUsage
		message = strings.Join(strings.Fields(message), " ") // Cobra's suggestions span lines.
		advice = cmp.Or(advice, fmt.Sprintf("run %q", cmd.CommandPath()+" --help"))
	}
	if ctx.Err() != nil {
		status, message = exitInterrupted, "interrupted"
	}
	fmt.Fprintln(e.Err, e.Err.Paint(ui.Red, "cage: error:"), plain.Line(message))
	if advice != "" {
		fmt.Fprintln(e.Err, e.Err.Paint(ui.Cyan, "cage: hint:"), plain.Line(advice))
	}
	return status
}

func newRoot(e *env) *cobra.Command {
	root := &cobra.Command{
		Use:   "cage",
		Short: "Run coding agents in sandboxes, one branch each",
		Long: `cage gives each branch a sandbox in which an agent can work with its permission
prompts off. The agent holds no credential, can push only to its branch, cannot
merge or delete, and sends nothing that has not been scanned for secrets.

Start here, in your project's checkout:
  cage up                            make the machine that sandboxes run on
  cage auth set github --from-gh     let sandboxes push
  cage auth set anthropic            let the agent reach its model
  cage run fix-login "Fix the login redirect, and open a pull request"
  cage                               watch and steer all your agents`,
		Version:       e.deps.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := e.selection().Existing(); err != nil || !e.Interactive() || e.Out.Width() == 0 {
				return cmd.Help()
			}
			return dashboard(cmd.Context(), e, false)
		},
	}
	root.SetVersionTemplate("cage {{.Version}}\n")
	root.SetOut(e.Out)
	root.SetErr(e.Err)
	e.flags = root.PersistentFlags()
	e.flags.StringVarP(&e.instance, "instance", "I", "", "`name` of the instance to use, if there are several; also $CAGE_INSTANCE")
	e.flags.StringVarP(&e.namespace, "namespace", "n", "", "`name` of the sandboxes' namespace (default \"cage\")")
	e.flags.StringVar(&e.repo, "repo", "", "`repository`: OWNER/NAME, a URL, or a folder with no git host (default: this checkout's origin)")

	type builder = func(*env) *cobra.Command
	for _, group := range []struct {
		title    string
		commands []builder
	}{
		{"Sandboxes", []builder{newCreate, newRun, newAttach, newShell, newExec, newStop, newStart, newResize, newDelete, newPrune, newRestore, newSetup, newWorkspaces}},
		{"Supervising", []builder{newDash, newSend, newInterrupt, newWait, newApprovals, newWebhook}},
		{"Seeing", []builder{newList, newDescribe, newLogs, newUsage, newVerify, newReport}},
		{"Work in and out", []builder{newDiff, newPull, newPush, newCp, newPortForward, newSSHConfig, newSSHProxy}},
		{"Settings, rules and credentials", []builder{newInit, newConfig, newAuth, newMCP, newAllow, newDeny, newAllowSecret}},
		{"Instances", []builder{newUp, newStatus, newDown, newDestroy, newInstances, newDoctor, newImage, newCache, newInstall, newUninstall, newConnect, newDisconnect}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, build := range group.commands {
			cmd := build(e)
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(&cobra.Command{
		Use:     "version",
		Short:   "Print cage's version",
		Example: "  cage version",
		Run:     func(*cobra.Command, []string) { e.Out.Line("cage %s", e.deps.Version) },
	})
	for _, cmd := range root.Commands() {
		complete(e, cmd)
	}
	return root
}

// complete gives cmd and its children what follows from their Use.
func complete(e *env, cmd *cobra.Command) {
	operands := strings.Fields(cmd.Use)[1:]
	switch {
	case cmd.Args != nil:
	case len(operands) == 0:
		cmd.Args = cobra.NoArgs
	case operands[0] == "[BRANCH]":
		cmd.Args = cobra.MaximumNArgs(1)
	default:
		cmd.Args = needs(operands...)
	}
	if strings.Contains(cmd.Use, "BRANCH") && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = e.completeBranch
	}
	if !cmd.Runnable() { // Otherwise Cobra would not refuse an unknown subcommand.
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, child := range cmd.Commands() {
		complete(e, child)
	}
}
