package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/spec"
)

func (a *app) newAllow() *cobra.Command {
	var (
		o                   spec.RuleOptions
		allowance, readRepo string
	)
	cmd := a.ruleCommand(&cobra.Command{
		Use:   "allow BRANCH HOST[:PORT]",
		Short: "Let a sandbox reach a host",
		Long: `Let a sandbox reach a host or *.suffix, and return when that is in force. Without
--method, the agent can send anything there. It undoes a "cage deny" with the same
arguments; with --for, only for that long. --allowance and --read-repo take no HOST.`,
		Example: `  cage allow fix-login api.example.com --for 30m
  cage allow fix-login '*.example.com' --method GET,HEAD --path /docs
  cage allow fix-login db.internal.example.com:5432 --tcp --private
  cage allow fix-login --allowance 256Ki
  cage allow fix-login --read-repo https://github.com/acme/lib`,
	}, &o, a.allow)
	forHost, runForHost := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if allowance+readRepo == "" {
			return forHost(cmd, args)
		}
		return needs("BRANCH")(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case allowance != "":
			return a.setAllowance(cmd.Context(), args[0], allowance)
		case readRepo != "":
			return a.allowRepo(cmd.Context(), args[0], readRepo)
		}
		return runForHost(cmd, args)
	}
	cmd.Flags().BoolVar(&o.Private, "private", false, "let the host be on a private address")
	cmd.Flags().BoolVar(&o.TCP, "tcp", false, "pass any protocol to HOST:PORT, unscanned")
	cmd.Flags().StringVar(&allowance, "allowance", "", "let reads of unlisted hosts carry out this `size` in all, such as 256Ki")
	cmd.Flags().StringVar(&readRepo, "read-repo", "", "let git fetch the private repository at this `URL`, on the same git host")
	for _, other := range []string{"for", "method", "path", "private", "tcp"} {
		cmd.MarkFlagsMutuallyExclusive("allowance", "read-repo", other)
	}
	return cmd
}

func (a *app) allow(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, rule v1alpha1.Rule) error {
	err := a.changeRules(ctx, c, s, "Allowed", rule, func(network *v1alpha1.Network) error {
		grant, err := rule.Compile()
		if err == nil {
			err = settings.FloorOf(s.AgentSandbox).CheckGrant(grant)
		}
		if err != nil {
			return err
		}
		return spec.Allow(network, s.Repo, rule)
	})
	switch {
	case err != nil:
	case spec.OnForge(rule, s.Repo):
		a.say("On a git host that gives only anonymous reads of what is public. For a private repository: %s", a.lineFor(ctx, s)("allow", s.Branch(), "--read-repo", "URL"))
	case len(rule.Methods) == 0 && !rule.RawTCP:
		a.say("The agent can send anything there, your source code too. A rule with --method GET,HEAD would grant only reads.")
	}
	return err
}

func (a *app) setAllowance(ctx context.Context, name, text string) error {
	size, err := spec.Allowance(text)
	if err != nil {
		return usageError{fmt.Errorf("--allowance %w", err)}
	}
	c, s, err := a.findOwn(ctx, name)
	if err != nil {
		return err
	}
	if s.Mode() != v1alpha1.NetworkRestrictWrites {
		return fmt.Errorf("sandbox %q has the network mode %s, and only RestrictWrites has an allowance", s.Branch(), s.Mode())
	}
	what := "Set the read allowance to " + size.String()
	if now := s.Status.ReadAllowance; now != nil {
		what += fmt.Sprintf(", of which %.1f KiB are spent,", float64(now.Spent)/1024)
	}
	return a.enforce(ctx, c, s, what, func(sb *v1alpha1.AgentSandboxSpec) error {
		sb.Network.ReadAllowance = size
		return nil
	})
}

func (a *app) allowRepo(ctx context.Context, name, address string) error {
	r, err := repo.Parse(address)
	if err != nil {
		return usageError{fmt.Errorf("--read-repo: %w", err)}
	}
	c, s, err := a.findOwn(ctx, name)
	if err != nil {
		return err
	}
	return a.enforce(ctx, c, s, "Allowed fetches of "+r.String(), func(sb *v1alpha1.AgentSandboxSpec) error {
		if !slices.Contains(sb.Git.ReadRepos, r.URL()) {
			sb.Git.ReadRepos = append(sb.Git.ReadRepos, r.URL())
		}
		return nil
	})
}

func (a *app) newDeny() *cobra.Command {
	return a.ruleCommand(&cobra.Command{
		Use:     "deny BRANCH HOST[:PORT]",
		Short:   "Keep a sandbox from a host",
		Long:    "Keep a sandbox from a host and every name below it, end its open connections there, and return when that is in force.",
		Example: "  cage deny fix-login tracker.example.com\n  cage deny fix-login api.example.com --method DELETE",
	}, &spec.RuleOptions{}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, rule v1alpha1.Rule) error {
		return a.changeRules(ctx, c, s, "Denied", rule, func(network *v1alpha1.Network) error {
			spec.Deny(network, rule)
			return nil
		})
	})
}

// ruleCommand completes a command that adds one rule.
func (a *app) ruleCommand(cmd *cobra.Command, o *spec.RuleOptions, add func(context.Context, *cluster.Cluster, cluster.Sandbox, v1alpha1.Rule) error) *cobra.Command {
	var rule v1alpha1.Rule
	cmd.Flags().Duration("for", 0, "end the rule after this `duration`, such as 30m")
	cmd.Flags().StringSliceVar(&o.Methods, "method", nil, "only these HTTP `methods`")
	cmd.Flags().StringVar(&o.Path, "path", "", "only this `prefix` of paths")
	cmd.Args = cobra.MatchAll(needs("BRANCH", "HOST"), func(cmd *cobra.Command, args []string) (err error) {
		o.Target = args[1]
		if o.Until, err = until(cmd); err == nil {
			rule, err = spec.Rule(*o)
		}
		return err
	})
	return a.onOwnSandbox(cmd, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error { return add(ctx, c, s, rule) })
}

func (a *app) changeRules(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, verb string, rule v1alpha1.Rule, change func(*v1alpha1.Network) error) error {
	err := a.enforce(ctx, c, s, verb+" "+spec.Describe(rule), func(sb *v1alpha1.AgentSandboxSpec) error {
		spec.Prune(&sb.Network, time.Now())
		if rule.ExpiresAt == nil {
			spec.Own(s.AgentSandbox, rule)
		}
		return hint.With(change(&sb.Network), "nothing was changed; docs/network.md explains the rules")
	})
	lasting := func(r v1alpha1.Rule) bool { return r.ExpiresAt == nil && spec.SameMatch(rule)(r) }
	if err == nil && rule.ExpiresAt != nil && slices.ContainsFunc(slices.Concat(s.Spec.Network.Allow, s.Spec.Network.Deny), lasting) {
		a.say("After that, its lasting rule for %s applies.", rule.Host)
	}
	return err
}

// until reads --for as a time, which is zero without the flag.
func until(cmd *cobra.Command) (time.Time, error) {
	if !cmd.Flags().Changed("for") {
		return time.Time{}, nil
	}
	lasts, err := cmd.Flags().GetDuration("for")
	if err != nil || lasts <= 0 {
		return time.Time{}, errors.New("--for takes a duration above zero, such as 30m")
	}
	return time.Now().Add(lasts), nil
}
