package command

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"cage.dev/cage/internal/goldentest"
)

const generatedMark = "<!-- Written by \"make generate\". -->\n\n"

// tree returns the commands, to be described and not run.
func tree() *cobra.Command { return newRoot(newEnv(Deps{}, nil)) }

func TestGeneratedCommandsPage(t *testing.T) {
	goldentest.Generated(t, "../../../docs/reference/cli.md", commandsPage())
}

func commandsPage() string {
	var page strings.Builder
	root := tree()
	fmt.Fprintf(&page, "%s# Commands\n\nEvery command takes these flags. [Limits](limits.md#exit-statuses) has the exit statuses, and\n"+
		"`cage completion --help` shows how to set up completion.\n\n```text\n%s```\n", generatedMark, root.PersistentFlags().FlagUsages())
	var describe func(*cobra.Command)
	describe = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if cmd.Hidden {
				continue
			}
			about := cmd.Long
			if about == "" {
				about = cmd.Short + "."
			}
			fmt.Fprintf(&page, "\n## %s\n\n%s\n\n```text\n%s %s\n%s```\n\n```sh\n%s\n```\n", cmd.CommandPath(), strings.ReplaceAll(about, "*", `\*`),
				parent.CommandPath(), cmd.Use, cmd.LocalNonPersistentFlags().FlagUsages(), strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n"))
			describe(cmd)
		}
	}
	describe(root)
	return page.String()
}
