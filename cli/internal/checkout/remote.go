package checkout

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"strings"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/repo"
)

func (c Checkout) remote(ctx context.Context, name string) (repo.Repo, error) {
	address, err := c.tree.Run(ctx, "remote", "get-url", name)
	if err != nil {
		return repo.Repo{}, ErrNoOrigin
	}
	if u, err := url.Parse(address); err == nil && u.Scheme == "https" {
		u.User = nil // People keep tokens there.
		address = u.String()
	}
	r, err := repo.Parse(unalias(ctx, address))
	if err != nil {
		return r, fmt.Errorf("%w: %w", ErrNoOrigin, err)
	}
	return r, nil
}

// Upstream returns the repository that gh would open this checkout's pull requests in, if that is not its origin.
func (c Checkout) Upstream(ctx context.Context) repo.Repo {
	upstream, _ := c.remote(ctx, "upstream")                            // Most checkouts have none.
	chosen, _ := c.tree.Run(ctx, "config", "remote.origin.gh-resolved") // "gh repo set-default" writes it.
	if chosen == "base" || upstream.Host != c.Repo.Host || strings.EqualFold(upstream.Path, c.Repo.Path) {
		return repo.Repo{}
	}
	return upstream
}

var sshAddress = regexp.MustCompile(`^(?:ssh://(?:[\w.-]+@)?(\w[\w.-]*)(?::[0-9]+)?/|(?:[\w.-]+@)?(\w[\w.-]*):)([^/].*)$`)

// unalias replaces an alias of the user's ssh configuration, such as github.com-work, by its host. A host that has a name
// of its own keeps that, whatever address ssh reaches it at: https needs the name, and sandboxes are stored under it.
func unalias(ctx context.Context, address string) string {
	parts := sshAddress.FindStringSubmatch(strings.TrimSpace(address))
	if parts == nil || parts[1]+parts[2] == repo.GitHub {
		return address
	}
	alias := parts[1] + parts[2]
	settings, _ := exec.CommandContext(ctx, "ssh", "-G", alias).Output() // Without ssh, there is no alias.
	_, host, _ := strings.Cut("\n"+string(settings), "\nhostname ")
	host, _, _ = strings.Cut(host, "\n")
	host, err := repo.CanonicalHost(host)
	isAlias := !strings.Contains(alias, ".") || strings.HasPrefix(alias, host+"-") || githost.Of(host, githost.Plain).Kind != githost.Plain
	if err != nil || !isAlias || strings.EqualFold(host, alias) {
		return address
	}
	return "git@" + host + ":" + parts[3]
}
