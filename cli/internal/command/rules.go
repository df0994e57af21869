package command

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"cage.dev/cage/api/spend"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/spec"
)

func newAllow(e *env) *cobra.Command {
	var (
		f                   ruleFlags
		allowance, readRepo string
		budget              []string
	)
	forHost := []string{"for", "method", "path", "private", "tcp"}
	cmd := &cobra.Command{
		Use:   "allow BRANCH HOST[:PORT]",
		Short: "Let a sandbox reach a host",
		Long: `Let a sandbox reach a host or *.suffix, and return when that is in force. Without
--method, the agent can send anything there. It undoes a "cage deny" with the same
arguments; with --for, only for that long. --allowance, --budget and --read-repo take no HOST.
An agent that has stopped for its budget goes on once that is raised.`,
		Example: `  cage allow fix-login api.example.com --for 30m
  cage allow fix-login '*.example.com' --method GET,HEAD --path /docs
  cage allow fix-login db.internal.example.com:5432 --tcp --private
  cage allow fix-login --allowance 256Ki
  cage allow fix-login --budget 40usd
  cage allow fix-login --read-repo https://github.com/acme/lib`,
		Args: cobra.MatchAll(apart("allowance", forHost...), apart("read-repo", append(forHost, "allowance")...),
			apart("budget", append(forHost, "allowance", "read-repo")...), func(cmd *cobra.Command, args []string) error {
				for _, limit := range budget {
					if err := new(spend.Budget).Set(limit); err != nil {
						return fmt.Errorf("--budget: %w", err)
					}
				}
				if allowance+readRepo != "" || budget != nil {
					return needs("BRANCH")(cmd, args)
				}
				return f.parse(cmd, args)
			}),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case budget != nil:
				return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error { return setBudget(ctx, e, s, budget) })(cmd, args)
			case allowance != "":
				size, err := spec.Allowance(allowance)
				if err != nil {
					return hint.Usage(fmt.Errorf("--allowance %w", err))
				}
				return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error { return setAllowance(ctx, e, s, size) })(cmd, args)
			case readRepo != "":
				r, err := spec.Repo(readRepo)
				if err != nil {
					return hint.Usage(fmt.Errorf("--read-repo: %w", err))
				}
				return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
					change, err := s.AllowRepo(ctx, r)
					return sayChange(e, "Allowed fetches of "+r.String(), change, err)
				})(cmd, args)
			}
			return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error { return allow(ctx, e, s, f.rule) })(cmd, args)
		},
	}
	f.register(cmd.Flags())
	cmd.Flags().BoolVar(&f.Private, "private", false, "let the host be on a private address")
	cmd.Flags().BoolVar(&f.TCP, "tcp", false, "pass any protocol to HOST:PORT, unscanned")
	cmd.Flags().StringVar(&allowance, "allowance", "", "let reads of unlisted hosts send this `size` in all, such as 256Ki")
	cmd.Flags().StringArrayVar(&budget, "budget", nil, "let model calls use this `amount` in all: 40usd, 10M tokens or none, or any of them with /day")
	cmd.Flags().StringVar(&readRepo, "read-repo", "", "let git fetch this private `repository`, on the same git host")
	return cmd
}

func allow(ctx context.Context, e *env, s sandbox.Sandbox, rule v1alpha1.Rule) error {
	change, err := s.Allow(ctx, rule)
	if err := sayRule(e, "Allowed", rule, change, err); err != nil {
		return err
	}
	if spec.OnForge(rule, s.Repo) {
		e.Say("On a git host that gives only anonymous reads of what is public. For a private repository: %s", s.Command("allow", "--read-repo", "URL"))
	} else if len(rule.Methods) == 0 && !rule.RawTCP {
		e.Say("The agent can send anything there, your source code too. A rule with --method GET,HEAD would allow only reads.")
	}
	return nil
}

func setAllowance(ctx context.Context, e *env, s sandbox.Sandbox, size *resource.Quantity) error {
	what := "Set the read allowance to " + size.String()
	if now := s.Status.ReadAllowance; now != nil {
		what += fmt.Sprintf(", of which %.1f KiB are spent,", float64(now.Spent)/1024)
	}
	change, err := s.SetAllowance(ctx, size)
	return sayChange(e, what, change, err)
}

func newDeny(e *env) *cobra.Command {
	var f ruleFlags
	cmd := &cobra.Command{
		Use:        "deny BRANCH HOST[:PORT]",
		Short:      "Keep a sandbox from a host",
		Long:       "Keep a sandbox from a host and every name below it, end its open connections there, and return when that is in force.",
		Example:    "  cage deny fix-login tracker.example.com\n  cage deny fix-login api.example.com --method DELETE",
		SuggestFor: []string{"block"},
		Args:       f.parse,
		RunE: e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			change, err := s.Deny(ctx, f.rule)
			return sayRule(e, "Denied", f.rule, change, err)
		}),
	}
	f.register(cmd.Flags())
	return cmd
}

type ruleFlags struct {
	spec.RuleOptions
	rule v1alpha1.Rule
}

func (f *ruleFlags) register(flags *pflag.FlagSet) {
	flags.Duration("for", 0, "end the rule after this `duration`, such as 30m")
	flags.StringSliceVar(&f.Methods, "method", nil, "only these HTTP `methods`")
	flags.StringVar(&f.Path, "path", "", "only this `prefix` of paths")
}

func (f *ruleFlags) parse(cmd *cobra.Command, args []string) (err error) {
	if err := needs("BRANCH", "HOST")(cmd, args); err != nil {
		return err
	}
	f.Target = args[1]
	if f.Until, err = until(cmd); err != nil {
		return err
	}
	f.rule, err = spec.Rule(f.RuleOptions)
	return err
}

func sayRule(e *env, verb string, rule v1alpha1.Rule, change sandbox.Change, err error) error {
	if err := sayChange(e, verb+" "+spec.Describe(rule), change, err); err != nil {
		return err
	}
	network := change.Sandbox.Spec.Network
	lasting := func(r v1alpha1.Rule) bool { return r.ExpiresAt == nil && spec.SameMatch(rule)(r) }
	if rule.ExpiresAt != nil && slices.ContainsFunc(slices.Concat(network.Allow, network.Deny), lasting) {
		e.Say("After that, its lasting rule for %s applies.", rule.Host)
	}
	return nil
}

// sayChange says what was changed and when it applies, unless that failed.
func sayChange(e *env, what string, change sandbox.Change, err error) error {
	if err != nil {
		return err
	}
	when := "It applies when the sandbox starts."
	if change.InForce {
		when = "It is in force."
	}
	e.Say("%s in sandbox %q of %s. %s", what, change.Sandbox.Branch(), change.Sandbox.Repo, when)
	return nil
}
