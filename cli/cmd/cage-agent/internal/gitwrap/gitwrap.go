// Package gitwrap stands before git. It makes "git push --dry-run" tell the truth, and
// has the push scanner start while a commit is made. It is a courtesy, not a guard.
package gitwrap

import (
	"context"
	"fmt"
	"net/http"
	"path"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
)

// ForetellVerb is cage-agent's for Foretell.
const ForetellVerb = "foretell"

// Wrapper returns a script that stands for git, first on PATH in the folder dir, beside cage-agent. It sends what may be a dry run against
// host through the helper. It need not parse flags: the helper leaves a real push as it is, and a wrong forecast does no harm.
func Wrapper(dir, workspace, host string) string {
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
case " $* " in
" add "* | *" commit "*)
	case $PWD/ in
	` + plain.Command(workspace) + `/*) (` + plain.Command(path.Join(dir, path.Base(layout.AgentBinary)), ForetellVerb) + ` </dev/null >/dev/null 2>&1 &) ;;
	esac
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

// Foretell tells the dispatcher that a push to r is likely to follow.
func Foretell(ctx context.Context, r repo.Repo) error {
	_, err := inside.Send(ctx, http.MethodGet, inside.Dispatcher(r.CloneURL(), policy.PushSoonEndpoint), nil)
	return err
}
