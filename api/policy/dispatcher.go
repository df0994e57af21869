package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cage.dev/cage/api/githost"
	"cage.dev/cage/api/repo"
)

// ForgePlaceholder is what the agent holds in place of the git token.
const ForgePlaceholder = "cage-placeholder-github"

// DefaultUsername goes with a token on git hosts that ignore the user name.
const DefaultUsername = "x-access-token"

// AnonymousReadsHeader is set to "1" by the egress, on a request to the
// dispatcher, when the network rules would let that request read a public host.
// Without it the dispatcher serves only the sandbox's own repositories.
// The egress drops every X-Cage-* header that the agent sent.
const AnonymousReadsHeader = "X-Cage-Anonymous-Reads"

// DryRunOption is the one push option that the dispatcher takes. It judges such a push, and sends nothing.
const DryRunOption = "cage-dry-run"

// Signature ends what an agent writes in a pull request that is being watched. The agent may write as the token's
// owner, whose own comments must wake it. A page does not show it, and a quote of it starts otherwise.
const Signature = "\n\n<!-- written in a cage sandbox -->"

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
	// App is the ID of the GitHub App that Token was minted for. The operator renews such a token before it ends.
	App int64 `json:"app,omitempty"`
	// API is the kind of git host that the credential names.
	API githost.Kind `json:"api,omitempty"`
	// Upstream is the repository that Repo is a fork of. It is also among ReadRepos, and gets the pull request.
	Upstream repo.Repo `json:"upstream,omitzero"`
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
	BotCommands bool `json:"botCommands,omitempty"`
	// IgnoredRules are types of ruleset rules that cage does not know, and that do not protect a branch.
	IgnoredRules []string `json:"ignoredRules,omitempty"`
	// Issue is the number of the issue that a new pull request must link.
	Issue int32 `json:"issue,omitempty"`
	// Sign ends each comment with Signature.
	Sign    bool    `json:"sign,omitempty"`
	Secrets Secrets `json:"secrets,omitzero"`
	Uplink  Uplink  `json:"uplink,omitzero"`
}

// Host describes the git host.
func (p Dispatcher) Host() githost.Host { return githost.Of(p.Repo.Host, p.API) }

// Home is the repository that has the sandbox's issues and its pull request.
func (p Dispatcher) Home() repo.Repo { return cmp.Or(p.Upstream, p.Repo) }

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
	if !p.API.Known() {
		return fmt.Errorf("unknown kind of git host %q", p.API)
	}
	if p.Home() != p.Repo && !slices.Contains(p.ReadRepos, p.Upstream) {
		return fmt.Errorf("the upstream %q is not among the repositories to read", p.Upstream)
	}
	return repo.CheckBranch(p.Branch)
}

// ForgeHosts returns the host patterns that a sandbox on r reaches only through
// the dispatcher. GitHub is among them on any git host: it takes uploads from anyone.
func ForgeHosts(r repo.Repo) []string {
	hosts := []string{repo.GitHub, "*." + repo.GitHub}
	if !MatchAny(hosts, r.Hostname()) {
		hosts = append(append(hosts, r.Hostname()), githost.Of(r.Host, githost.Plain).Siblings()...)
	}
	return hosts
}

// OnForge reports whether a canonical host or pattern has a name in common with the ForgeHosts.
// GitHub's package registries lie under its name, and are ordinary hosts.
func OnForge(forgeHosts []string, pattern string) bool {
	return Overlaps(pattern, forgeHosts) && (!strings.HasSuffix(pattern, ".pkg."+repo.GitHub) || slices.Contains(forgeHosts, pattern))
}

// Endpoints of the dispatcher's own, which follow a repository's address.
const (
	// CloneEndpoint serves the files that start a workspace's .git, as a tar archive.
	CloneEndpoint = "/info/cage/clone"
	// PushSoonEndpoint starts the push scanner.
	PushSoonEndpoint = "/info/cage/push-soon"
	// LFSObjectEndpoint is followed by an LFS object's ID, a slash and its size.
	LFSObjectEndpoint = "/info/lfs/cage/"
	// LFSObjectPattern matches all of that.
	LFSObjectPattern = LFSObjectEndpoint + `[0-9a-f]{64}/[0-9]{1,18}`
)
