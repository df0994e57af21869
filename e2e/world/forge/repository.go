package forge

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

var repoName = regexp.MustCompile(`^(` + regexp.QuoteMeta(PlainHost) + `/)?[\w-]+/[\w.-]+$`)

type repository struct {
	identity
	Name, NameWithOwner, Description, URL, SSHURL string
	Owner                                         organization
	IsPrivate                                     bool
	allowed

	forge              *Forge
	dir, defaultBranch string
	deleted            bool
	served             atomic.Int64
	parent             *repository
	refs               map[string]string
	refNodes           map[string]*ref
	protected          map[string]*branchProtectionRule
	ruled              map[string][]string
	lfs                map[string][]byte
	faults             []*Fault
	cloneToken         string
	numbered           int
	issues             []*issue
	pulls              []*pullRequest
	labels             []*label
	releases           []*release
	runs               []*workflowRun
	statuses           map[string][]*statusContext // by commit, the latest of each context
}

// allowed answers the settings that are on in every repository.
type allowed struct{}

func (allowed) HasIssuesEnabled() bool   { return true }
func (allowed) MergeCommitAllowed() bool { return true }
func (allowed) RebaseMergeAllowed() bool { return true }
func (allowed) SquashMergeAllowed() bool { return true }
func (allowed) AutoMergeAllowed() bool   { return true }

func (f *Forge) create(name string, private bool, parent *repository) (*repository, error) {
	if !repoName.MatchString(name) {
		return nil, invalid("the repository name %q is neither OWNER/NAME nor %s/OWNER/NAME", name, PlainHost)
	}
	if old := f.repos[key(name)]; old != nil && !old.deleted && key(old.NameWithOwner) == key(name) {
		return nil, invalid("the repository %q already exists", name)
	}
	r := &repository{
		Owner: organization{f.user(path.Dir(name))}, IsPrivate: private, statuses: map[string][]*statusContext{},
		forge: f, defaultBranch: "main", parent: parent, refs: map[string]string{}, refNodes: map[string]*ref{},
		protected: map[string]*branchProtectionRule{}, ruled: map[string][]string{}, lfs: map[string][]byte{},
	}
	r.identity = f.register("R", r, r)
	r.dir = filepath.Join(f.dir, fmt.Sprint(r.DatabaseID, ".git"))
	if err := os.Mkdir(r.dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := r.git("init", "--bare", "--template=", "--initial-branch="+r.defaultBranch); err != nil {
		return nil, err
	}
	r.rename(name)
	if parent == nil {
		return r, nil
	}
	if _, err := r.git("fetch", parent.dir, "refs/heads/*:refs/heads/*"); err != nil {
		return nil, err
	}
	return r, r.sync()
}

// rename leaves the old name leading to r, until another repository takes it.
func (r *repository) rename(name string) {
	r.Name, r.NameWithOwner, r.URL, r.SSHURL = path.Base(name), name, "https://"+GitHubHost+"/"+name, "git@"+GitHubHost+":"+name+".git"
	r.forge.repos[key(name)] = r
}

func (r *repository) IsEmpty() bool          { return len(r.refs) == 0 }
func (r *repository) IsFork() bool           { return r.parent != nil }
func (r *repository) IsInOrganization() bool { return true }

func (r *repository) Visibility() string {
	if r.IsPrivate {
		return "PRIVATE"
	}
	return "PUBLIC"
}

func (r *repository) Parent(s *session) *repository {
	if !s.sees(r.parent) {
		return nil
	}
	return r.parent
}

func (r *repository) Forks(s *session) []*repository {
	return filter(s.visible(), func(fork *repository) bool { return fork.parent == r })
}

func (r *repository) ViewerPermission(s *session) string {
	if s.mayWrite(r) != nil {
		return "READ"
	}
	return "ADMIN"
}

// TempCloneToken is a real credential: it reads the repository.
func (r *repository) TempCloneToken(s *session) string {
	if r.IsPrivate && r.cloneToken == "" {
		r.cloneToken = s.issue("TEMP", Grant{Repos: []string{r.NameWithOwner}, ReadOnly: true})
	}
	return r.cloneToken
}

func (r *repository) AssignableUsers(s *session) []*user {
	return []*user{s.user(Developer), s.user(Colleague)}
}

func (r *repository) SuggestedActors(s *session) []*user { return r.AssignableUsers(s) }
func (r *repository) Collaborators(s *session) []*user   { return r.AssignableUsers(s) }

type numberArgument struct{ Number int }

func (r *repository) PullRequest(a numberArgument) (*pullRequest, error) {
	if p := find(r.pulls, func(p *pullRequest) bool { return p.Number == a.Number }); p != nil {
		return p, nil
	}
	return nil, notFound("Could not resolve to a PullRequest with the number of %d.", a.Number)
}

func (r *repository) Issue(a numberArgument) (*issue, error) {
	if i := find(r.issues, func(i *issue) bool { return i.Number == a.Number }); i != nil {
		return i, nil
	}
	return nil, notFound("Could not resolve to an issue or pull request with the number of %d.", a.Number)
}

func (r *repository) IssueOrPullRequest(a numberArgument) (discussed, error) {
	if p, err := r.PullRequest(a); err == nil {
		return p, nil
	}
	return r.Issue(a)
}

// listArguments narrow and order a list of issues or pull requests.
type listArguments struct {
	States, Labels           []string
	HeadRefName, BaseRefName string
	OrderBy                  struct{ Direction string }
}

func list[T discussed](items []T, a listArguments) []T {
	items = filter(items, func(item T) bool {
		t := item.core()
		return (len(a.States) == 0 || slices.Contains(a.States, t.State)) && (len(a.Labels) == 0 || slices.ContainsFunc(a.Labels, t.hasLabel))
	})
	if a.OrderBy.Direction == "DESC" {
		slices.Reverse(items)
	}
	return items
}

func (r *repository) Issues(a listArguments) []*issue { return list(r.issues, a) }

func (r *repository) PullRequests(a listArguments) []*pullRequest {
	return filter(list(r.pulls, a), func(p *pullRequest) bool {
		return cmp.Or(a.HeadRefName, p.HeadRefName) == p.HeadRefName && cmp.Or(a.BaseRefName, p.BaseRefName) == p.BaseRefName
	})
}

type label struct {
	identity
	Name, Color string
}

// label returns the label of a name, and makes it if need be.
func (r *repository) label(name string) *label {
	l := r.Label(struct{ Name string }{name})
	if l == nil {
		l = &label{Name: name, Color: "ededed"}
		l.identity = r.forge.register("LA", l, r)
		r.labels = append(r.labels, l)
	}
	return l
}

func (r *repository) Labels() []*label { return r.labels }

func (r *repository) Label(a struct{ Name string }) *label {
	return find(r.labels, func(l *label) bool { return strings.EqualFold(l.Name, a.Name) })
}

type release struct {
	identity
	Name, TagName, Description, URL string
	PublishedAt                     time.Time
	assets                          map[string][]byte
}

func (r *repository) addRelease(tag, name, description string) *release {
	rel := &release{Name: name, TagName: tag, Description: description, URL: r.URL + "/releases/tag/" + tag, PublishedAt: now(), assets: map[string][]byte{}}
	rel.identity = r.forge.register("RE", rel, r)
	r.releases = slices.Insert(r.releases, 0, rel)
	return rel
}

func (r *repository) release(tag string) *release {
	return find(r.releases, func(rel *release) bool { return rel.TagName == tag })
}

func (r *repository) Releases() []*release                        { return r.releases }
func (r *repository) Release(a struct{ TagName string }) *release { return r.release(a.TagName) }
func (r *repository) LatestRelease() *release                     { return find(r.releases, (*release).IsLatest) }
func (rel *release) IsLatest() bool                               { return slices.Index(rel.repo.releases, rel) == 0 }
