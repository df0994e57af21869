package command

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	var check func(*cobra.Command)
	check = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if !cmd.Hidden && !strings.Contains(cmd.Example, strings.TrimPrefix(cmd.CommandPath(), "cage")) {
				t.Errorf("%s has no example of itself", cmd.CommandPath())
			}
			check(cmd)
		}
	}
	check(tree())
}
