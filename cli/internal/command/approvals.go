package command

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/summary"
	"cage.dev/cage/cli/internal/ui"
)

// requested is one element of "cage approvals --json". Scripts rely on its fields.
type requested struct {
	Repo   string `json:"repo"`
	Branch string `json:"branch"`
	v1alpha1.Request
	// Grants is Grant in words.
	Grants string `json:"grants"`
}

func newApprovals(e *env) *cobra.Command {
	var asJSON, answered bool
	cmd := &cobra.Command{
		Use:   "approvals [BRANCH]",
		Short: "List what agents were refused and you may allow, and answer",
		Long: `List the requests that wait for you: a host, a repository to read, a protected path, a force
push or a finding of the secret scan. Each says exactly what a yes would allow.`,
		Example:    "  cage approvals\n  cage approvals fix-login --answered",
		SuggestFor: []string{"approve", "requests", "pending"},
		RunE: e.onService(func(ctx context.Context, svc *sandbox.Service, args []string) error {
			found, err := svc.FindAll(ctx, args, false)
			if err != nil {
				return err
			}
			if answered {
				return printAnswers(ctx, e, svc, found)
			}
			return printRequests(e, found, asJSON)
		}),
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), apart("answered", "json")),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.Flags().BoolVar(&answered, "answered", false, "list the answers that hold instead")
	revoke := answerCommand(e, "revoke", "Take back an answer, the project's too", "Took back the answer on whether the agent may",
		func(ctx context.Context, s sandbox.Sandbox, grants []approval.Grant) (sandbox.Change, error) {
			return s.Revoke(ctx, grants)
		})
	return group(cmd, newAnswer(e, "allow", "Say yes to requests", "The agent may"), newAnswer(e, "deny", "Say no to requests", "The agent may not"), revoke)
}

func newAnswer(e *env, verb, short, said string) *cobra.Command {
	answer := sandbox.Answer{Deny: verb == "deny"}
	cmd := answerCommand(e, verb, short, said, func(ctx context.Context, s sandbox.Sandbox, grants []approval.Grant) (sandbox.Change, error) {
		return s.Answer(ctx, grants, answer)
	})
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) (err error) {
		answer.Until, err = until(cmd)
		return err
	})
	cmd.Flags().Duration("for", 0, "only for this `duration`, such as 30m (default: for as long as the sandbox lasts)")
	cmd.Flags().BoolVar(&answer.Project, "project", false, "for every sandbox of the repository, now and later")
	return cmd
}

func answerCommand(e *env, verb, short, said string, do func(context.Context, sandbox.Sandbox, []approval.Grant) (sandbox.Change, error)) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " BRANCH ID...",
		Short:   short,
		Example: "  cage approvals " + verb + " fix-login 3f9a0c1d5e7b",
		Args: func(cmd *cobra.Command, args []string) error {
			return needs("BRANCH", "ID")(cmd, args[:min(len(args), 2)])
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return e.onOwnSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
				grants, err := s.Requested(ctx, args[1:])
				if err != nil {
					return err
				}
				change, err := do(ctx, s, grants)
				for _, g := range grants {
					_ = e.done(err, "%s %s.", said, g) // It returns the error that it is given.
				}
				return sayChange(e, "That is recorded", change, err)
			})(cmd, args)
		},
	}
}

func printRequests(e *env, sandboxes []sandbox.Sandbox, asJSON bool) error {
	items := []requested{}
	for _, s := range sandboxes {
		for _, r := range s.Pending() {
			items = append(items, requested{s.Repo.URL(), s.Branch(), r, r.Grant.String()})
			if asJSON {
				continue
			}
			id := approval.ShortID(r.ID)
			fmt.Fprintln(e.Out, e.Out.Paint(ui.Yellow, plain.Line(id)), plain.Line(fmt.Sprintf("%s of %s asks to %s", s.Branch(), s.Repo, r.Grant)))
			e.Out.Line("  refused: %s  %s", localTime(r.Last.Time), r.Detail)
			if r.AgentsReason != "" {
				e.Out.Line("  in the agent's own words: %q", r.AgentsReason)
			}
		}
	}
	switch {
	case asJSON:
		return ui.JSON(e.Out, items)
	case len(items) == 0:
		e.Say("No request waits for you.")
	default:
		e.Say("Answer with: %s, or with deny. Add --for 1h or --project.", e.cage("approvals", "allow", "BRANCH", "ID"))
	}
	return nil
}

func printAnswers(ctx context.Context, e *env, svc *sandbox.Service, sandboxes []sandbox.Sandbox) error {
	rows := [][]string{{"ID", "FOR", "ANSWER", "REQUEST"}}
	add := func(scope string, approvals []v1alpha1.Approval) {
		for _, a := range approvals {
			if a.Holds(time.Now()) {
				rows = append(rows, []string{approval.ShortID(a.ID()), scope, summary.Answer(a), a.String()})
			}
		}
	}
	for i, s := range sandboxes {
		if !slices.ContainsFunc(sandboxes[:i], func(earlier sandbox.Sandbox) bool { return earlier.Repo == s.Repo }) {
			ofRepo, err := svc.Cluster.RepoApprovals(ctx, s.Repo)
			if err != nil {
				return err
			}
			add("all of "+s.Repo.String(), ofRepo)
		}
		add(s.Branch(), s.Spec.Approvals)
	}
	return e.Out.Table(rows)
}
