package command

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/cli/internal/spec"
)

// sandboxFlags describe a new sandbox, for "create" and "run".
type sandboxFlags struct {
	spec.Options
	carry, adopt, yes bool
}

func (f *sandboxFlags) register(flags *pflag.FlagSet) {
	f.registerSettings(flags)
	flags.BoolVar(&f.carry, "carry", false, "copy your instructions, skills and commands for the agent, never your credentials")
	flags.BoolVarP(&f.yes, "yes", "y", false, "say yes to every question: accept .cage.yaml, adopt the branch, leave unpushed commits behind")
	flags.BoolVar(&f.adopt, "adopt", false, "go on from the branch as it is, whoever made it and whatever it started from")
}

// registerSettings adds the flags that win over the files.
func (f *sandboxFlags) registerSettings(flags *pflag.FlagSet) {
	flags.StringVar(&f.Base, "base", "", "branch, tag or commit (`ref`) to start from (default: the default branch)")
	flags.StringVar(&f.Agent, "agent", "", "claude (default), codex, gemini, none, or the `name` or file of a profile of yours")
	flags.StringVar(&f.Network, "network", "", "`mode`: restrict-writes (default), allowlist or open")
	flags.StringArrayVar(&f.Allow, "allow", nil, "`host` or *.suffix to allow (repeatable)")
	flags.StringArrayVar(&f.Deny, "deny", nil, "`host` or *.suffix to deny (repeatable)")
	flags.StringVar(&f.Image, "image", "", "agent's image (`ref`), with a shell and git")
	flags.StringVar(&f.CPU, "cpu", "", "most `cores` that the agent can use (default 2)")
	flags.StringVar(&f.Memory, "memory", "", "most memory (`size`) that the agent can use (default 4Gi)")
	flags.StringVar(&f.Disk, "disk", "", "`size` of the volume with /workspace, the home folder and /tmp (default 20Gi)")
}

type createFlags struct {
	sandboxFlags
	attach, dryRun bool
	output         string
	timeout        time.Duration
}

func (a *app) newCreate() *cobra.Command {
	var f createFlags
	cmd := &cobra.Command{
		Use:   "create BRANCH",
		Short: "Make a sandbox for a branch",
		Long: `Make a sandbox for a branch, and return when it can be attached, with the repository
at /workspace and the setup script done. Flags win over .cage.yaml and your configuration.
It asks before it takes over a branch with someone else's commits, starts without commits
that you have not pushed, or uses a .cage.yaml that you have not accepted. It gets the
workspace that "kubectl delete" left on that branch, and never one that "cage delete" keeps.
With --repo and a folder, the sandbox needs no forge: "cage pull" brings its branch home.`,
		Example: `  cage create fix-login --attach
  cage create fix-login --repo https://github.com/acme/app --network allowlist --allow '*.example.com'
  cage create experiment --repo .
  cage create fix-login --dry-run -o yaml`,
		Args:              needs("BRANCH"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			f.Branch = args[0]
			return a.create(cmd.Context(), f)
		},
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.BoolVar(&f.attach, "attach", false, "attach when it is ready")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the AgentSandbox, and make nothing")
	flags.StringVarP(&f.output, "output", "o", "", "`format` for --dry-run: yaml (default) or json")
	flags.DurationVar(&f.timeout, "timeout", defaultPatience, "how long to wait")
	return cmd
}

func (a *app) create(ctx context.Context, f createFlags) error {
	if !slices.Contains([]string{"", "yaml", "json"}, f.output) || (f.output != "" && !f.dryRun) {
		return usageError{errors.New("-o takes yaml or json, and goes with --dry-run")}
	}
	p, err := a.plan(ctx, f.sandboxFlags)
	if err != nil {
		return err
	}
	if _, ok := a.terminal(); f.attach && !ok && !f.dryRun {
		return a.needsTerminal(f.Branch)
	}
	if err := a.configure(ctx, &p, !f.dryRun); err != nil {
		return err
	}
	if f.dryRun {
		if len(p.settings.Packages) > 0 {
			a.say("cage: warning: this lacks the image with your packages, which only a real \"cage create\" builds")
		}
		if f.output == "json" {
			return printJSON(a.Out, p.AgentSandbox)
		}
		document, err := yaml.Marshal(p.AgentSandbox)
		if err == nil {
			_, err = a.Out.Write(document)
		}
		return err
	}
	c, err := a.connect()
	if err != nil {
		return err
	}
	if err := a.build(ctx, c, &p, f.timeout, a.Out); f.attach && errors.Is(err, errSetup) {
		a.say("cage: warning: %v", err)
	} else if err != nil {
		return err
	}
	if f.attach {
		return a.attach(ctx, c, p.Sandbox)
	}
	a.say("Enter it with: %s", a.line("attach", f.Branch))
	return nil
}
