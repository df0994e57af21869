package rules

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/api/approval"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/refusal"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/dispatcher/internal/wire"
)

// Kind is what a request to a git host asks for. The zero Kind is refused.
type Kind int

// The kinds.
const (
	// Write is anything that is none of the others.
	Write Kind = iota
	// Read is a GET or HEAD that is not git's.
	Read
	// Fetch is either request of a git fetch.
	Fetch
	// PushRefs asks for the refs before a push.
	PushRefs
	// Push carries ref updates and a pack.
	Push
	// LFSBatch asks where LFS objects are, or where to put them.
	LFSBatch
	// LFSObject downloads an object from the address that the dispatcher gave for it.
	LFSObject
	// LFSUpload sends one there.
	LFSUpload
	// Clone asks for the mirror's packs.
	Clone
	// PushSoon says that a commit is being made.
	PushSoon
	// LFSLocks is any request of LFS's locking API.
	LFSLocks
)

// Endpoints, which follow a repository's address.
const (
	RefsEndpoint  = "/info/refs"
	BatchEndpoint = "/info/lfs/objects/batch"
)

var gitPath = regexp.MustCompile(`^(/.+?)(/info/refs|/git-upload-pack|/git-receive-pack|/info/lfs/(?:objects/batch|locks.*)|` +
	policy.LFSObjectPattern + "|" + policy.CloneEndpoint + "|" + policy.PushSoonEndpoint + ")$")

// Request is the part of an HTTP request that routing reads. Path is still escaped.
type Request struct{ Method, Host, Path, Query string }

// Route is a request that the rules allow.
type Route struct {
	Kind Kind
	// Rule is OwnRepo, ReadRepo or AnonymousRead.
	Rule string
	// Repo and Endpoint, with its query, are set for every Kind but Read. A request
	// that gets the token goes to these, never to the path that the agent wrote.
	Repo     repo.Repo
	Endpoint string
}

// Granted reports whether the request gets the sandbox's token.
func (r Route) Granted() bool { return r.Rule == OwnRepo || r.Rule == ReadRepo }

// ReadGrants returns what would give the route the token of a sandbox on own, if anything would.
func (r Route) ReadGrants(own repo.Repo) []approval.Grant {
	if r.Kind == Read || r.Repo.Host != own.Host {
		return nil
	}
	return []approval.Grant{{ReadRepo: r.Repo.URL()}}
}

// DecideRoute judges a request to a git host other than the API's.
// anonymousReads says whether the network rules let it read a public host.
func DecideRoute(p policy.Dispatcher, r Request, anonymousReads bool) (Route, *refusal.Error) {
	route := classify(r)
	refuse := func(rule, what, why, hint string) (Route, *refusal.Error) {
		return Route{Kind: route.Kind}, &refusal.Error{Rule: rule, What: what, Why: why, Hint: hint}
	}
	request, isPush := r.Method+" "+r.Host+r.Path, route.Kind == Push || route.Kind == PushRefs
	switch {
	case !servesHost(p.Repo, r.Host):
		return refuse(ForgeHost, request, "a git host is reached only on the port of its repositories", "use "+p.Repo.URL())
	case route.Kind == Write:
		return refuse(ForgeWrite, request, "this host can only be read", "push with git, and leave the pull request to "+cmp.Or(p.Host().Program(), "the user"))
	case route.Kind == LFSLocks:
		return refuse(LFSLock, request, "a sandbox does not use LFS locks", "go on without locking")
	case route.Kind == LFSUpload && DecideUpload(p, route.Repo) != nil:
		return Route{Kind: route.Kind}, DecideUpload(p, route.Repo)
	case isPush && route.Repo != p.Repo:
		return refuse(OtherRepo, "push to "+route.Repo.String(),
			fmt.Sprintf("this sandbox can push only to branch %q of %s", p.Branch, p.Repo), "push there, then open a pull request")
	case isPush && !p.Push:
		return refuse(ReadOnly, "push to "+route.Repo.String(), "this sandbox is read-only", "keep the commits in the workspace, and tell the user")
	case route.Kind != Read && route.Repo == p.Repo:
		route.Rule = OwnRepo
	case route.Kind != Read && slices.Contains(p.ReadRepos, route.Repo):
		route.Rule = ReadRepo
	case anonymousReads:
		route.Rule = AnonymousRead
	case route.Kind == Read:
		return refuse(NoAnonymousReads, request, "the network rules allow only this sandbox's own repositories on this host", "use git on this repository")
	default:
		kind, refused := refuse(NoAnonymousReads, request, "the network rules allow only this sandbox's repository and those in git.readRepos on this host",
			"if it is private, ask the user to add "+route.Repo.URL()+" to git.readRepos")
		refused.Grants = route.ReadGrants(p.Repo)
		return kind, refused
	}
	return route, nil
}

// DecideUpload lets a sandbox add LFS objects only where it can push.
func DecideUpload(p policy.Dispatcher, to repo.Repo) *refusal.Error {
	if p.Push && to == p.Repo {
		return nil
	}
	return &refusal.Error{Rule: NoLFSUpload, What: "LFS upload to " + to.String(), Why: "this sandbox cannot push there",
		Hint: "keep the file in the workspace, and tell the user"}
}

// ReadPath returns the path under which lie all the requests of the read that asks for path.
func ReadPath(path string) string {
	if match := gitPath.FindStringSubmatch(path); match != nil {
		return match[1]
	}
	return path
}

// servesHost keeps the dispatcher from other ports of a git host, which may be on a private network.
func servesHost(own repo.Repo, host string) bool {
	name, err := policy.CanonicalHost(host)
	return host == own.Host || err == nil && name == host && (host == repo.GitHub || strings.HasSuffix(host, "."+repo.GitHub))
}

func classify(r Request) Route {
	reads := slices.Contains([]string{"GET", "HEAD"}, r.Method)
	other := Route{Kind: Write}
	if reads {
		other.Kind = Read
	}
	match := gitPath.FindStringSubmatch(r.Path)
	if match == nil {
		return other
	}
	target, err := repo.New(r.Host, match[1])
	if err != nil {
		return other
	}
	route := Route{Repo: target, Endpoint: match[2]}
	query, _ := url.ParseQuery(r.Query) // A malformed pair is left out.
	service := query.Get("service")
	switch call := r.Method + " " + route.Endpoint; {
	case call == "GET "+RefsEndpoint && service == wire.UploadPack:
		route.Kind, route.Endpoint = Fetch, RefsEndpoint+"?service="+service
	case call == "GET "+RefsEndpoint && service == wire.ReceivePack:
		route.Kind = PushRefs
	case call == "POST /"+wire.UploadPack:
		route.Kind = Fetch
	case call == "POST /"+wire.ReceivePack:
		route.Kind = Push
	case call == "POST "+BatchEndpoint:
		route.Kind = LFSBatch
	case strings.HasPrefix(call, "GET "+policy.LFSObjectEndpoint):
		route.Kind = LFSObject
	case strings.HasPrefix(call, "PUT "+policy.LFSObjectEndpoint):
		route.Kind = LFSUpload
	case call == "GET "+policy.CloneEndpoint:
		route.Kind = Clone
	case call == "GET "+policy.PushSoonEndpoint:
		route.Kind = PushSoon
	case strings.HasPrefix(route.Endpoint, "/info/lfs/locks"):
		route.Kind = LFSLocks
	default:
		return other
	}
	return route
}
