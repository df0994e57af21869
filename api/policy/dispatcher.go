package policy

import (
	"fmt"
	"slices"

	"cage.dev/cage/api/repo"
)

// ForgePlaceholder is what the agent holds in place of the git token.
const ForgePlaceholder = "cage-placeholder-github"

// AnonymousReadsHeader is set to "1" by the egress, on a request to the
// dispatcher, when the network rules would let that request read a public host.
// Without it the dispatcher serves only the sandbox's own repositories.
// The egress drops every X-Cage-* header that the agent sent.
const AnonymousReadsHeader = "X-Cage-Anonymous-Reads"

// DryRunOption is the one push option that the dispatcher takes. It judges such a push, and sends nothing.
const DryRunOption = "cage-dry-run"

// ForcePush says which commits a push may discard.
type ForcePush string

// The force-push settings.
const (
	// ForceOwn discards only commits that this sandbox pushed.
	ForceOwn ForcePush = "Own"
	// ForceAlways discards any commit of the branch.
	ForceAlways ForcePush = "Always"
	// ForceNever discards none.
	ForceNever ForcePush = "Never"
)

// Dispatcher is the dispatcher's policy. Repo, Branch and Base never change in a running pod.
type Dispatcher struct {
	Header
	Repo   repo.Repo `json:"repo"`
	Branch string    `json:"branch"`
	// Base is the branch, tag or commit that Branch starts from; empty means the default branch.
	Base string `json:"base,omitempty"`
	// Token is empty when the sandbox has no git host credential.
	Token string `json:"token,omitempty"`
	// Username goes with Token in git's basic authentication.
	Username string `json:"username,omitempty"`
	// ReadRepos are other repositories on the same host that git may fetch with Token.
	ReadRepos []repo.Repo `json:"readRepos,omitempty"`
	// Push is false in a read-only sandbox, which changes nothing on the git host.
	Push      bool      `json:"push"`
	ForcePush ForcePush `json:"forcePush"`
	// ForcePushOver lists the tips over which a push may discard anything, whatever ForcePush says.
	ForcePushOver []string `json:"forcePushOver,omitempty"`
	// ProtectedPaths are globs from the repository's root, in which ** spans folders.
	ProtectedPaths []string `json:"protectedPaths,omitempty"`
	// UnprotectedPaths are globs of the same kind, for paths that a push can change all the same.
	UnprotectedPaths []string `json:"unprotectedPaths,omitempty"`
	// WriteIssues lets the agent open and comment on the repository's issues.
	WriteIssues bool `json:"writeIssues,omitempty"`
	// BotCommands lets the agent set the labels and write the comments that merge and deploy bots obey.
	BotCommands bool    `json:"botCommands,omitempty"`
	Secrets     Secrets `json:"secrets,omitzero"`
	Uplink      Uplink  `json:"uplink,omitzero"`
}

func DecodeDispatcher(document []byte) (Dispatcher, error) {
	p, err := Decode[Dispatcher](document, Version)
	if err == nil {
		err = p.check()
	}
	if err != nil {
		return Dispatcher{}, fmt.Errorf("read dispatcher policy: %w", err)
	}
	return p, nil
}

func (p Dispatcher) check() error {
	for _, r := range append([]repo.Repo{p.Repo}, p.ReadRepos...) {
		if canonical, err := repo.New(r.Host, r.Path); err != nil || canonical != r || r.Host != p.Repo.Host {
			return fmt.Errorf("repository %q is not in canonical form on the sandbox's git host", r)
		}
	}
	if !slices.Contains([]ForcePush{ForceOwn, ForceAlways, ForceNever}, p.ForcePush) {
		return fmt.Errorf("unknown forcePush %q", p.ForcePush)
	}
	return repo.CheckBranch(p.Branch)
}

// ForgeHosts returns the host patterns that a sandbox on r reaches only through
// the dispatcher. GitHub is among them on any git host: it takes uploads from anyone.
func ForgeHosts(r repo.Repo) []string {
	hosts := []string{repo.GitHub, "*." + repo.GitHub}
	if !MatchAny(hosts, r.Hostname()) {
		hosts = append(hosts, r.Hostname())
	}
	return hosts
}
