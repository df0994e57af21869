// Package review is "gh pr threads": it lets the agent read and answer the line
// comments on its own pull request, for which gh has no command.
package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/repo"
)

const usage = `Read and answer the line comments on this branch's pull request.

USAGE
  gh pr threads [list] [--all] [--json]
  gh pr threads reply ID (--body TEXT | --body-file FILE)

FLAGS
  -a, --all              Include resolved threads
      --json             Print a JSON array
  -b, --body TEXT        The reply
  -F, --body-file FILE   Read the reply from a file, or from standard input with "-"
`

type Deps struct {
	Host githost.Host
	// Upstream, if set, has the pull request.
	Repo, Upstream repo.Repo
	Branch         string
	// Client reaches the host, and Token is what the agent holds for it.
	Client *http.Client
	Token  string
	In     io.Reader
	Out    io.Writer
	Err    io.Writer
}

// Run runs the command with the arguments that follow "gh pr threads".
func Run(ctx context.Context, d Deps, args []string) error {
	command := "list"
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		command, args = args[0], args[1:]
	}
	var err error
	switch command {
	case "list":
		err = list(ctx, d, args)
	case "reply":
		err = reply(ctx, d, args)
	case "help":
		err = pflag.ErrHelp
	default:
		err = usageError(fmt.Sprintf("unknown command %q", command))
	}
	if errors.Is(err, pflag.ErrHelp) {
		_, err = io.WriteString(d.Out, usage)
	}
	return err
}

func usageError(cause string) error {
	return fmt.Errorf(`%s; see "gh pr threads --help"`, plain.Line(cause))
}

func parse(flags *pflag.FlagSet, args []string) ([]string, error) {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		return nil, usageError(err.Error())
	}
	return flags.Args(), err
}

func list(ctx context.Context, d Deps, args []string) error {
	var all, asJSON bool
	flags := pflag.NewFlagSet("list", pflag.ContinueOnError)
	flags.BoolVarP(&all, "all", "a", false, "")
	flags.BoolVar(&asJSON, "json", false, "")
	operands, err := parse(flags, args)
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		return usageError(fmt.Sprintf("unexpected argument %q", operands[0]))
	}
	number, err := findPullRequest(ctx, d)
	if err != nil {
		return fmt.Errorf("find the pull request: %w", err)
	}
	threads, err := fetchThreads(ctx, d, number)
	if err != nil {
		return fmt.Errorf("read the threads of pull request #%d: %w", number, err)
	}
	total := len(threads)
	threads = slices.DeleteFunc(threads, func(t thread) bool { return t.IsResolved && !all })
	switch {
	case asJSON:
		return printJSON(d.Out, threads)
	case total == 0:
		fmt.Fprintf(d.Err, "Pull request #%d has no review threads.\n", number)
	case len(threads) < total:
		fmt.Fprintf(d.Err, "Resolved threads not shown: %d. Add --all to see them.\n", total-len(threads))
	}
	return printThreads(d.Out, threads)
}
