package dash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/patch"
	"cage.dev/cage/cli/internal/sandbox"
	"cage.dev/cage/cli/internal/suggest"
	"cage.dev/cage/cli/internal/summary"
)

// gap is the empty middle of a tall terminal, which would push its text out of the pane.
var gap = regexp.MustCompile(`\n{3,}`)

// load passes show a pane's text, with prose wrapped at width. It starts no sandbox.
func load(ctx context.Context, s sandbox.Sandbox, t tab, width int, show func(string)) error {
	var text strings.Builder
	switch pr := s.Status.PullRequest; {
	case t == refusalsTab:
		writeRequests(&text, s.Status.Requests)
	case t == pullTab && pr == nil:
		show("There is no pull request yet.")
		return nil
	case t == pullTab:
		fmt.Fprintf(&text, "# %s%s\n", pr.URL, summary.PullRequestEnd(pr))
	}
	if s.Stopped() || s.Status.Phase != v1alpha1.PhaseReady {
		show(text.String() + "cage: " + cmp.Or(s.Condition(v1alpha1.ConditionReady).Message, "the sandbox is starting"))
		return nil
	}
	var err error
	switch t {
	case screenTab:
		err = s.FollowScreen(ctx, func(screen agentcmd.Shown) {
			text := gap.ReplaceAllString(strings.Trim(screen.Text, "\n"), "\n\n")
			if !screen.Terminal {
				text = ansi.Wrap(text, width, "")
			}
			show(cmp.Or(text, "The agent has nothing on its screen."))
		})
		return cmp.Or(err, errors.New("the sandbox has stopped sending its screen"))
	case diffTab:
		err = writeDiff(ctx, &text, s)
	case refusalsTab:
		err = writeRefusals(ctx, &text, s)
	default:
		var shown string
		shown, err = s.PullRequestText(ctx)
		text.WriteString(ansi.Wrap(shown, width, ""))
	}
	if err == nil {
		show(cmp.Or(text.String(), "None."))
	}
	return err
}

func writeDiff(ctx context.Context, text *strings.Builder, s sandbox.Sandbox) error {
	d, err := s.Diff(ctx, sandbox.DiffOptions{}, func([]patch.File) error { return nil })
	if d.Incomplete != nil {
		fmt.Fprintln(text, "#", d.Incomplete)
	}
	for _, name := range d.Protected {
		fmt.Fprintf(text, "# It changes the protected path %q.\n", name)
	}
	return errors.Join(err, patch.Show(text, patch.PushedHeading, d.Pushed, false), patch.Show(text, patch.RestHeading, d.Rest, false))
}

func writeRequests(text *strings.Builder, requests []v1alpha1.Request) {
	for _, r := range slices.Backward(requests) {
		if r.State == approval.Pending {
			fmt.Fprintf(text, "# Asks to %s\n", r.Grant)
		}
	}
}

func writeRefusals(ctx context.Context, text *strings.Builder, s sandbox.Sandbox) error {
	records, err := s.Records(ctx)
	groups := suggest.Groups(s.Repo, records)
	slices.SortFunc(groups, func(a, b suggest.Group) int { return b.Last.Time.Compare(a.Last.Time) })
	for _, g := range groups {
		fmt.Fprintf(text, "%s %4d× %s (%s) %s\n", summary.Clock(g.Last.Time), g.Count, g.What, g.Last.Rule, g.Last.Detail)
	}
	return err
}
