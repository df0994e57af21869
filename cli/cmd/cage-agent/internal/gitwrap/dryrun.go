// Package dryrun makes "git push --dry-run" tell the truth. It is a courtesy, not a guard.
//
// In a dry run git lists the server's refs and sends nothing, so no server can object. Here git
// gets a remote helper that sends the push after all, with an option that has the dispatcher judge
// it and stop there. git still takes it for a dry run, and runs the project's hooks as it would.
package dryrun

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
)

const (
	transport = "cage"
	// HelperName is the program that git looks for on PATH.
	HelperName = "git-remote-" + transport
)

// Wrapper returns a script that stands for git, first on PATH in the folder dir. It sends what may be a
// dry run against host through the helper. It need not parse flags: the helper leaves a real push as it is.
func Wrapper(dir, host string) string {
	address := "https://" + host + "/"
	setting := fmt.Sprintf("url.%s::%s.pushInsteadOf=%[2]s", transport, address)
	return `#!/bin/sh
case " $* " in
*" push "*)
	for cage_word; do
		case $cage_word in
		--dr* | -n* | -[!-]*n*)
			set -- -c ` + plain.Command(setting) + ` "$@"
			break
			;;
		esac
	done
	;;
esac
set -f
IFS=:
cage_later=:$PATH
for cage_dir in ${cage_later#*:` + plain.Command(dir) + `:}; do
	if [ -f "$cage_dir/git" ] && [ -x "$cage_dir/git" ] && ! [ "$cage_dir/git" -ef "$0" ]; then
		exec "$cage_dir/git" "$@"
	fi
done
echo "cage: error: this image has no git" >&2
exit 127
`
}

// Helper is the remote helper of gitremote-helpers(7). It passes all to git's own for https, except the word for a dry run.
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
