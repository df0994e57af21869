package command

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/plan"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/spec"
	"cage.dev/cage/cli/internal/ui"
)

// sandboxFlags describe a new sandbox, for "create" and "run".
type sandboxFlags struct {
	spec.Options
	sandbox.CreateOptions
}

func (f *sandboxFlags) register(e *env, flags *pflag.FlagSet) {
	settingsFlags(flags, &f.Options)
	flags.StringVar(&f.Upstream, "upstream", "", "`repository` that yours is a fork of, for the base and the pull request, or none (default: your remote upstream)")
	flags.BoolVar(&f.Carry, "carry", false, "copy in your settings, hooks, instructions and skills for the agent, never your credentials")
	flags.BoolVarP(&e.Yes, "yes", "y", false, "say yes to every question: accept .cage.yaml, adopt the branch, leave unpushed commits behind")
	flags.BoolVar(&f.Adopt, "adopt", false, "go on from the branch as it is, whoever made it and whatever it started from")
}

// settingsFlags adds the flags that win over the files.
func settingsFlags(flags *pflag.FlagSet, o *spec.Options) {
	flags.StringVar(&o.Base, "base", "", "branch, tag or commit (`ref`) to start from (default: the default branch)")
	flags.StringVar(&o.Agent, "agent", "", strings.Replace(profile.Listed(), ",", " (default),", 1)+", none, or the `name` or file of a profile of yours; NAME@VERSION installs another version")
	flags.StringArrayVar(&o.Args, "agent-arg", nil, "`argument` for the agent's command (repeatable)")
	flags.StringVar(&o.Model, "model", "", "`name` of the model (default: the credential's, or the agent's own choice)")
	flags.StringVar(&o.Provider, "provider", "", "`name` of the credential that the agent calls it with (default: the narrowest that it can use)")
	flags.StringArrayVar(&o.Budget, "budget", nil, "most that model calls may use (`amount`): 20usd, 5M tokens, or either with /day (repeatable)")
	flags.StringVar(&o.Network, "network", "", "`mode`: restrict-writes (default), allowlist or open")
	flags.StringArrayVar(&o.Allow, "allow", nil, "`host` or *.suffix to allow (repeatable)")
	flags.StringArrayVar(&o.Deny, "deny", nil, "`host` or *.suffix to deny (repeatable)")
	flags.StringArrayVar(&o.Env, "env", nil, "variable to set in the sandbox, as `NAME=VALUE`, never a secret (repeatable)")
	flags.StringVar(&o.Image, "image", "", "agent's image (`ref`), with a shell and git")
	flags.BoolVar(&o.Engine, "engine", false, "give it docker and compose, if the administrator permits that")
	flags.StringVar(&o.CPU, "cpu", "", "most `cores` that the agent can use (default 2)")
	flags.StringVar(&o.Memory, "memory", "", "most memory (`size`) that the agent can use (default 4Gi)")
	flags.StringVar(&o.Disk, "disk", "", "`size` of the volume with /workspace, the home folder and /tmp (default 20Gi)")
	flags.StringVar(&o.Idle, "idle-timeout", "", "stop the sandbox once it has been idle for this `duration`, or never (default 4h)")
}

type createFlags struct {
	sandboxFlags
	attach, dryRun bool
	output         string
	first          session.RunRequest
}

func newCreate(e *env) *cobra.Command {
	var f createFlags
	cmd := &cobra.Command{
		Use:   "create BRANCH [PROMPT]",
		Short: "Make a sandbox for a branch",
		Long: `Make a sandbox for a branch, and return when it can be attached, with the repository
at /workspace, its tools installed and the setup done.
Flags win over .cage.yaml and your configuration.
It asks before it takes over a branch with someone else's commits, starts without commits
that you have not pushed, or uses a .cage.yaml that you have not accepted. It gets the
workspace that "kubectl delete" left on that branch, and never one that "cage delete" keeps.
With --repo and a folder, the sandbox needs no git host: "cage pull" fetches its branch.
With --attach, PROMPT is the agent's first.`,
		Example: `  cage create fix-login --attach "Fix the login redirect"
  cage create fix-login --repo https://github.com/acme/app --network allowlist --allow '*.example.com'
  cage create experiment --repo .
  cage create fix-login --dry-run -o yaml`,
		SuggestFor:        []string{"new", "add"},
		ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return needs("BRANCH")(cmd, args)
			} else if !f.attach {
				return hint.With(errors.New("a prompt goes with --attach"), "without a terminal, use: %s", e.cage("run", args[0], "PROMPT"))
			}
			return e.branchAndText("create", "prompt")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if !slices.Contains([]string{"", "yaml", "json"}, f.output) || (f.output != "" && !f.dryRun) {
				return hint.Usage(errors.New("-o takes yaml or json, and goes with --dry-run"))
			}
			if f.Branch = args[0]; len(args) > 1 {
				if f.first, err = readMessage(cmd.Context(), e, args[1:], ""); err != nil {
					return err
				}
			}
			return create(cmd.Context(), e, f)
		},
	}
	flags := cmd.Flags()
	f.register(e, flags)
	flags.BoolVar(&f.attach, "attach", false, "attach when it is ready")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the AgentSandbox, and make nothing")
	flags.StringVarP(&f.output, "output", "o", "", "`format` for --dry-run: yaml (default) or json")
	flags.DurationVar(&f.Timeout, "timeout", sandbox.StartTimeout, "how long to wait")
	return cmd
}

func create(ctx context.Context, e *env, f createFlags) error {
	planner, err := e.planner(ctx)
	if err != nil {
		return err
	}
	planner.DryRun = f.dryRun
	request, err := planner.NewBranch(ctx, f.Options)
	if err != nil {
		return err
	}
	if f.attach && !f.dryRun && !e.Interactive() {
		return errNeedsTerminal(e, f.Branch)
	}
	p, err := planner.Plan(ctx, request)
	if err != nil {
		return err
	}
	if f.dryRun {
		return printPlan(e, p, f.output)
	}
	svc, err := e.connectTo(ctx, e.selection(), planner)
	if err != nil {
		return err
	}
	f.Ready = sayReady(e.Out)
	s, err := svc.Create(ctx, p, f.CreateOptions)
	if !f.attach {
		return e.done(err, "Enter it with: %s", e.cage("attach", f.Branch))
	}
	if errors.Is(err, sandbox.ErrSetup) {
		e.Warn("%v", err)
	} else if err != nil {
		return err
	}
	if f.first.Terminal = true; f.first.Prompt != "" {
		if _, err := s.Send(ctx, f.first); err != nil {
			return err
		}
	}
	return s.Attach(ctx, e.Session)
}

func sayReady(out *ui.Stream) func(sandbox.Sandbox) {
	return func(s sandbox.Sandbox) {
		out.Line("Sandbox %q of %s is ready. Network mode: %s.", s.Branch(), s.Repo, s.Mode())
	}
}

func printPlan(e *env, p plan.Plan, format string) error {
	if len(p.Settings.Packages) > 0 {
		e.Warn(`this lacks the image with your packages, which only a real "cage create" builds`)
	}
	if p.Object.Namespace = e.namespace; p.Request.Fork.Path != "" {
		p.Object.Spec.Upstream = p.Request.Fork.URL()
	}
	if format == "json" {
		return ui.JSON(e.Out, p.Object)
	}
	document, err := yaml.Marshal(p.Object)
	if err != nil {
		return err
	}
	_, err = e.Out.Write(document)
	return err
}
