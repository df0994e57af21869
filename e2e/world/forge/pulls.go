package forge

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

type pullRequest struct {
	topic
	HeadRepository                                   *repository
	HeadRefName, HeadRefOid, BaseRefName, BaseRefOid string
	IsDraft, IsInMergeQueue                          bool
	AutoMergeRequest                                 *autoMergeRequest
	MergedBy                                         *user
	MergedAt                                         *time.Time
	MergeCommit                                      *commit
	Reviews                                          []*pullRequestReview
	ReviewThreads                                    []*pullRequestReviewThread
	// reviewers are logins, and teams as ORGANIZATION/SLUG.
	reviewers []string
	// conflicts is what came of merging the ends that were tried last.
	tried     string
	conflicts bool
}

type autoMergeRequest struct {
	EnabledBy   *user
	EnabledAt   time.Time
	MergeMethod string
}

func (r *repository) openPull(author *user, head *repository, n NewPull) (*pullRequest, error) {
	base := cmp.Or(n.Base, r.defaultBranch)
	switch {
	case head.refs[heads+n.Head] == "":
		return nil, invalid("Head ref must be a branch: %s has no %q", head.NameWithOwner, n.Head)
	case r.refs[heads+base] == "":
		return nil, invalid("Base ref must be a branch: %s has no %q", r.NameWithOwner, base)
	case head.refs[heads+n.Head] == r.refs[heads+base]:
		return nil, invalid("No commits between %s and %s", base, n.Head)
	case slices.ContainsFunc(r.pulls, func(p *pullRequest) bool {
		return !p.Closed() && p.HeadRepository == head && p.HeadRefName == n.Head && p.BaseRefName == base
	}):
		return nil, invalid("A pull request already exists for %s:%s.", head.Owner.Login, n.Head)
	}
	p := &pullRequest{HeadRepository: head, HeadRefName: n.Head, BaseRefName: base, IsDraft: n.Draft}
	p.topic = r.newTopic(p, "PR", "pull", author, n.Title, n.Body)
	r.pulls = append(r.pulls, p)
	return p, p.follow()
}

// pullFrom opens a pull request whose head is BRANCH or OWNER:BRANCH.
func (s *session) pullFrom(r *repository, n NewPull) (*pullRequest, error) {
	head := r
	if owner, branch, ok := strings.Cut(n.Head, ":"); ok {
		n.Head = branch
		if head = find(append([]*repository{r}, r.Forks(s)...), func(fork *repository) bool { return fork.Owner.Login == owner }); head == nil {
			return nil, invalid("%s has no fork of %s", owner, r.NameWithOwner)
		}
	}
	return r.openPull(s.viewer, head, n)
}

func (r *repository) openPullOf(branch string) (*pullRequest, error) {
	p := find(r.pulls, func(p *pullRequest) bool { return !p.Closed() && p.HeadRepository == r && p.HeadRefName == branch })
	if p == nil {
		return nil, fmt.Errorf("%s has no open pull request from branch %q", r.NameWithOwner, branch)
	}
	return p, nil
}

// follow keeps an open pull request at its branches' tips, and runs CI on each new head.
func (p *pullRequest) follow() error {
	if p.Closed() {
		return nil
	}
	p.BaseRefOid = cmp.Or(p.repo.refs[heads+p.BaseRefName], p.BaseRefOid)
	tip := p.HeadRepository.refs[heads+p.HeadRefName]
	if tip == "" {
		return p.setState("CLOSED")
	}
	if tip == p.HeadRefOid {
		return nil
	}
	name := fmt.Sprintf("refs/pull/%d/head", p.Number)
	if _, err := p.repo.git("fetch", "--no-tags", p.HeadRepository.dir, "+"+tip+":"+name); err != nil {
		return err
	}
	p.HeadRefOid, p.repo.refs[name] = tip, tip
	p.repo.addRun(p.HeadRefName, tip, "pull_request")
	return nil
}

func (p *pullRequest) arm(by *user, method string) {
	p.AutoMergeRequest = &autoMergeRequest{by, now(), cmp.Or(method, "MERGE")}
}

// merge lands a squash or a rebase as one commit.
func (p *pullRequest) merge(by *user, method string) error {
	if p.Closed() {
		return invalid("Pull request #%d is not open", p.Number)
	}
	base := p.BaseRefOid
	oid, err := p.repo.merge(p.BaseRefName, p.HeadRefOid, !strings.EqualFold(cmp.Or(method, "MERGE"), "MERGE"))
	if err != nil {
		return err
	}
	p.State, p.BaseRefOid, p.AutoMergeRequest = "MERGED", base, nil
	p.MergedBy, p.MergedAt, p.ClosedAt = by, new(now()), new(now())
	p.MergeCommit, err = p.repo.commitAt(oid)
	return err
}

func (p *pullRequest) updateBranch() error {
	_, err := p.HeadRepository.merge(p.HeadRefName, p.BaseRefOid, false)
	return err
}

func (p *pullRequest) retarget(base *string) error {
	if base != nil && p.repo.refs[heads+*base] == "" {
		return invalid("Base ref must be a branch: %s has no %q", p.repo.NameWithOwner, *base)
	}
	assign(&p.BaseRefName, base)
	return p.follow()
}

func (p *pullRequest) Merged() bool                      { return p.State == "MERGED" }
func (p *pullRequest) IsCrossRepository() bool           { return p.HeadRepository != p.repo }
func (p *pullRequest) HeadRepositoryOwner() organization { return p.HeadRepository.Owner }
func (p *pullRequest) BaseRepository() *repository       { return p.repo }
func (p *pullRequest) BaseRef() *ref                     { return p.repo.ref(heads + p.BaseRefName) }
func (p *pullRequest) HeadRef() *ref                     { return p.HeadRepository.ref(heads + p.HeadRefName) }

func (p *pullRequest) Mergeable() string {
	if ends := p.BaseRefOid + p.HeadRefOid; p.tried != ends {
		_, err := p.repo.git("merge-tree", "--write-tree", p.BaseRefOid, p.HeadRefOid)
		p.tried, p.conflicts = ends, err != nil
	}
	if p.conflicts {
		return "CONFLICTING"
	}
	return "MERGEABLE"
}

// MergeStateStatus is BLOCKED before a protected branch, which makes gh arm auto-merge instead of merging.
func (p *pullRequest) MergeStateStatus() string {
	switch checks := p.StatusCheckRollup(); {
	case p.Mergeable() != "MERGEABLE":
		return "DIRTY"
	case p.repo.isProtected(p.BaseRefName):
		return "BLOCKED"
	case checks != nil && checks.State != "SUCCESS":
		return "UNSTABLE"
	}
	return "CLEAN"
}

func (r *repository) isProtected(branch string) bool {
	return r.protection(branch) != nil || len(r.ruled[branch]) > 0
}

type pullRequestCommit struct{ Commit *commit }

func (p *pullRequest) Commits() ([]pullRequestCommit, error) {
	commits, err := p.repo.log("--reverse", p.BaseRefOid+".."+p.HeadRefOid)
	return each(commits, func(c *commit) pullRequestCommit { return pullRequestCommit{c} }), err
}

func (p *pullRequest) diff(options ...string) ([]byte, error) {
	return p.repo.output(nil, slices.Concat([]string{"diff", "--no-renames"}, options, []string{p.BaseRefOid + "..." + p.HeadRefOid})...)
}

type changedFile struct {
	Path                 string
	Additions, Deletions int
}

func (changedFile) ChangeType() string { return "MODIFIED" }

func (p *pullRequest) Files() (files []changedFile) {
	out, _ := p.diff("--numstat", "-z") // Unrelated histories have no diff.
	for entry := range strings.SplitSeq(string(out), "\x00") {
		if f := strings.SplitN(entry, "\t", 3); len(f) == 3 {
			added, _ := strconv.Atoi(f[0])
			deleted, _ := strconv.Atoi(f[1])
			files = append(files, changedFile{f[2], added, deleted})
		}
	}
	return files
}

func (p *pullRequest) ChangedFiles() int { return len(p.Files()) }

func (p *pullRequest) Additions() (n int) {
	for _, f := range p.Files() {
		n += f.Additions
	}
	return n
}

func (p *pullRequest) Deletions() (n int) {
	for _, f := range p.Files() {
		n += f.Deletions
	}
	return n
}

var closes = regexp.MustCompile(`(?i)(?:closes|fixes) ([\w.-]+/[\w.-]+)?#(\d+)`)

// ClosingIssuesReferences follows the body's text, into other repositories too.
func (p *pullRequest) ClosingIssuesReferences(s *session) (issues []*issue) {
	for _, m := range closes.FindAllStringSubmatch(p.Body, -1) {
		number, _ := strconv.Atoi(m[2])
		if r := s.repos[key(cmp.Or(m[1], p.repo.NameWithOwner))]; r != nil && s.sees(r) {
			issues = append(issues, filter(r.issues, func(i *issue) bool { return i.Number == number })...)
		}
	}
	return issues
}
