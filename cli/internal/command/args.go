package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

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

// takesAll gives cmd the flag --all, which stands in place of its branches.
func takesAll(cmd *cobra.Command, usage string) {
	all := cmd.Flags().Bool("all", false, usage)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case *all && len(args) > 0:
			return errors.New("--all takes no BRANCH")
		case !*all && len(args) == 0:
			return errors.New("BRANCH is missing")
		case slices.Contains(args, ""):
			return errors.New("an argument is empty")
		}
		return nil
	}
}

// apart refuses the first flag together with any of the others.
func apart(flag string, others ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, _ []string) error {
		if i := slices.IndexFunc(others, cmd.Flags().Changed); i >= 0 && cmd.Flags().Changed(flag) {
			return fmt.Errorf("--%s and --%s cannot be used together", flag, others[i])
		}
		return nil
	}
}

func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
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

// group makes parent a command that only holds others.
func group(parent *cobra.Command, children ...*cobra.Command) *cobra.Command {
	parent.AddCommand(children...)
	return parent
}

// untilCtrlC drops the error of a command that the user ends with Ctrl-C.
func untilCtrlC(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // That is how it ends.
	}
	return err
}
