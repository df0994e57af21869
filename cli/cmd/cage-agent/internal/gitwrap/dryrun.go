package gitwrap

import (
	"bufio"
	"context"
	"io"
	"os/exec"
	"strings"

	"cage.dev/cage/api/policy"
)

const (
	transport = "cage"
	// HelperName is the program that git looks for on PATH.
	HelperName = "git-remote-" + transport
)

// Helper is the remote helper of gitremote-helpers(7). It passes all to git's own for https, except the word for a dry run.
//
// In a dry run git lists the server's refs and sends nothing, so no server can object. This helper sends the push
// after all, with an option that has the dispatcher judge it and stop there. git still runs the project's hooks as it would.
func Helper(ctx context.Context, args []string, in io.Reader, out, diagnostics io.Writer) error {
	git := exec.CommandContext(ctx, "git", append([]string{"remote-https"}, args...)...)
	git.Stdout, git.Stderr = out, diagnostics
	commands, err := git.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		defer commands.Close()
		_ = translate(commands, bufio.NewReader(in)) // How git ends says all that there is to say.
	}()
	return git.Run()
}

func translate(to io.Writer, from *bufio.Reader) error {
	for {
		line, err := from.ReadString('\n')
		if err != nil {
			return err
		}
		if line == "option dry-run true\n" {
			line = "option push-option " + policy.DryRunOption + "\n"
		}
		if _, err := io.WriteString(to, line); err != nil {
			return err
		}
		if strings.HasPrefix(line, "stateless-connect ") { // What follows is not in lines.
			_, err := io.Copy(to, from)
			return err
		}
	}
}
