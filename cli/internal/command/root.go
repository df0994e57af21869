// Package command is the cage command line.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/util/exec"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/instance"
)

// Exit statuses. exec, shell, attach and run pass on that of what they ran.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// Deps is the outside world.
type Deps struct {
	In       *os.File
	Out, Err io.Writer
	Getenv   func(string) string
	// Dir is the folder that the person stands in.
	Dir string
	// BinDir holds cage's other programs.
	BinDir  string
	Version string
}

// app is Deps and the flags that every command takes.
type app struct {
	Deps
	instanceName, namespace, repoURL string
	// implied is set when the instance was not named, and is the only one.
	implied bool
	// args is the command line.
	args []string
	// spinner is also Err.
	spinner *spinner
}

// usageError is a command line that cannot be understood.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Run runs one command line, prints its error if any, and returns the exit status.
func Run(ctx context.Context, d Deps, args []string) int {
	a := newApp(d)
	defer a.spinner.stop()
	root := newRoot(a)
	root.SetArgs(args)
	a.args = args
	a.chooseInstance()
	started := false
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		started = true
		a.implied = a.implied && !cmd.Flags().Changed("instance")
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if remote, ok := errors.AsType[exec.CodeExitError](err); ok {
		return remote.Code
	}

	status, message, advice := exitFailure, err.Error(), hint.Of(err)
	if _, usage := errors.AsType[usageError](err); usage || !started {
		status = exitUsage
		message = strings.Join(strings.Fields(message), " ") // Cobra's suggestions span lines.
		advice = cmp.Or(advice, fmt.Sprintf("run %q", cmd.CommandPath()+" --help"))
	}
	if ctx.Err() != nil {
		status, message = exitInterrupted, "interrupted"
	}
	fmt.Fprintln(a.Err, a.paint(a.Err, red, "cage: error:"), plain.Line(message))
	if advice != "" {
		fmt.Fprintln(a.Err, a.paint(a.Err, cyan, "cage: hint:"), plain.Line(advice))
	}
	return status
}

func newApp(d Deps) *app {
	a := &app{Deps: d, spinner: &spinner{out: d.Err}}
	a.Err = a.spinner
	return a
}

// Tree returns the commands, to be described and not run.
func Tree() *cobra.Command { return newRoot(newApp(Deps{Getenv: func(string) string { return "" }})) }

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "cage",
		Short: "Run coding agents in sandboxes, one branch each",
		Long: `cage gives each branch a sandbox in which an agent can work with its permission
prompts off. The agent holds no credential, can push only to its branch, cannot
merge or delete, and sends nothing that has not been scanned for secrets.`,
		Version:       a.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("cage {{.Version}}\n")
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	flags := root.PersistentFlags()
	flags.StringVarP(&a.instanceName, "instance", "I", cmp.Or(a.Getenv("CAGE_INSTANCE"), instance.Default), "instance to use, if there are several; also $CAGE_INSTANCE")
	flags.StringVarP(&a.namespace, "namespace", "n", "", "namespace of the sandboxes (default \"cage\")")
	flags.StringVar(&a.repoURL, "repo", "", "repository's URL, or the folder of one with no forge (default: the origin of the checkout you stand in)")

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Sandboxes", []*cobra.Command{
			a.newCreate(), a.newRun(), a.newAttach(), a.newShell(), a.newExec(),
			a.newStop(), a.newStart(), a.newResize(), a.newDelete(), a.newRestore(), a.newSetup(), a.newWorkspaces(),
		}},
		{"Seeing", []*cobra.Command{a.newList(), a.newDescribe(), a.newLogs(), a.newVerify()}},
		{"Work in and out", []*cobra.Command{a.newDiff(), a.newPull(), a.newCp(), a.newPortForward(), a.newSSHConfig(), a.newSSHProxy()}},
		{"Settings, rules and credentials", []*cobra.Command{a.newInit(), a.newConfig(), a.newAuth(), a.newAllow(), a.newDeny(), a.newAllowSecret()}},
		{"Instances", a.instanceCommands()},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			if strings.Contains(cmd.Use, "BRANCH") && cmd.ValidArgsFunction == nil {
				cmd.ValidArgsFunction = a.completeBranch
			}
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(&cobra.Command{
		Use:     "version",
		Short:   "Print cage's version",
		Example: "  cage version",
		Args:    cobra.NoArgs,
		Run:     func(*cobra.Command, []string) { fmt.Fprintln(a.Out, "cage", a.Version) },
	})
	return root
}

// needs accepts exactly the named arguments, and names the first that is missing.
func needs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case slices.Contains(args, ""): // An unset shell variable must not stand for "the only sandbox".
			return errors.New("an argument is empty")
		case len(args) > len(names):
			// An extra argument is not repeated: it may be a token that belongs on stdin.
			return fmt.Errorf("too many arguments: expected only %s", strings.Join(names, " "))
		}
		return nil
	}
}
