package command

import (
	"cmp"
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/driver"
	"cage.dev/cage/cli/internal/instance"
	"cage.dev/cage/cli/internal/plan"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/ui"
)

type Deps struct {
	In       *os.File
	Out, Err io.Writer
	Getenv   func(string) string
	// Dir is the folder that the user is in.
	Dir string
	// BinDir holds cage's other programs.
	BinDir string
	// Program is the name of cage itself there.
	Program string
	Version string
	// Connect is called only when needed, so that help and checks of input work with the instance down.
	Connect func(driver.Selection, context.Context) (*cluster.Cluster, error)
}

// env builds the use cases from Deps and the flags that every command takes.
type env struct {
	*ui.Terminal
	deps Deps
	// args is the whole command line.
	args                      []string
	flags                     *pflag.FlagSet
	instance, namespace, repo string
}

func newEnv(d Deps, args []string) *env {
	return &env{Terminal: ui.New(d.In, d.Out, d.Err, d.Getenv), deps: d, args: args}
}

func (e *env) selection() driver.Selection {
	s := driver.Selection{Namespace: e.namespace, BinDir: e.deps.BinDir, Getenv: e.deps.Getenv, User: e.Terminal}
	if e.flags.Changed("instance") {
		return s.Named(e.instance)
	}
	if name := e.deps.Getenv("CAGE_INSTANCE"); name != "" {
		return s.Named(name)
	}
	return s.Unnamed()
}

func (e *env) cage(words ...string) string { return e.selection().Cage(words...) }

func (e *env) planner(ctx context.Context) (plan.Planner, error) {
	place, placeErr := checkout.Locate(ctx, e.deps.Dir, e.repo)
	store, err := instance.Open(e.deps.Getenv)
	return plan.Planner{Place: place, Store: store, ConfigDir: plan.ConfigDir(e.deps.Getenv), User: e.Terminal}, cmp.Or(placeErr, err)
}

// connect returns the use cases of the chosen namespace.
func (e *env) connect(ctx context.Context) (*sandbox.Service, error) {
	planner, err := e.planner(ctx)
	if err != nil {
		return nil, err
	}
	return e.connectTo(ctx, e.selection(), planner)
}

func (e *env) connectTo(ctx context.Context, s driver.Selection, planner plan.Planner) (*sandbox.Service, error) {
	c, err := e.deps.Connect(s, ctx)
	return &sandbox.Service{Cluster: c, Planner: planner, Cage: s.Cage, Image: s.BuildImage, Home: e.deps.Getenv("HOME")}, err
}

type runFunc = func(*cobra.Command, []string) error

// onService runs a command with the namespace's use cases.
func (e *env) onService(run func(ctx context.Context, svc *sandbox.Service, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		svc, err := e.connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), svc, args)
	}
}

// finder is one of the Service's ways to find a sandbox by name.
type finder = func(*sandbox.Service, context.Context, string) (sandbox.Sandbox, error)

// onSandbox runs a command on the sandbox that its first argument names.
func (e *env) onSandbox(run func(context.Context, sandbox.Sandbox) error) runFunc {
	return e.onFound((*sandbox.Service).Find, run)
}

// onOwnSandbox is onSandbox for a command that copies, allows or deletes.
func (e *env) onOwnSandbox(run func(context.Context, sandbox.Sandbox) error) runFunc {
	return e.onFound((*sandbox.Service).FindOwn, run)
}

func (e *env) onFound(find finder, run func(context.Context, sandbox.Sandbox) error) runFunc {
	return e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
		s, err := find(svc, ctx, optional(args))
		if err != nil {
			return err
		}
		return run(ctx, s)
	})
}

// onInstance runs a command on the chosen instance, which must exist.
func (e *env) onInstance(run func(context.Context, driver.Instance) error) runFunc {
	return func(cmd *cobra.Command, _ []string) error {
		in, err := e.selection().Existing()
		if err != nil {
			return err
		}
		return run(cmd.Context(), in)
	}
}

// done says what a use case has done, unless it failed.
func (e *env) done(err error, format string, args ...any) error {
	if err == nil {
		e.Say(format, args...)
	}
	return err
}

// completeBranch offers the sandboxes' branches for a command's first argument.
func (e *env) completeBranch(cmd *cobra.Command, args []string, typed string) (branches []cobra.Completion, _ cobra.ShellCompDirective) {
	svc, err := e.connect(cmd.Context())
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	all, _ := svc.List(cmd.Context()) // With the instance down there is nothing to offer.
	for _, s := range all {
		if strings.HasPrefix(s.Branch(), typed) {
			branches = append(branches, cobra.CompletionWithDesc(s.Branch(), s.Repo.String()))
		}
	}
	return branches, cobra.ShellCompDirectiveNoFileComp
}
