package forge

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

type ref struct {
	identity
	Name, Prefix string
}

// ref returns the ref with a full name, or nil.
func (r *repository) ref(name string) *ref {
	if r.refs[name] == "" {
		return nil
	}
	if r.refNodes[name] == nil {
		parts := strings.SplitAfterN(name, "/", 3)
		short := parts[len(parts)-1]
		n := &ref{Name: short, Prefix: strings.TrimSuffix(name, short)}
		n.identity = r.forge.register("REF", n, r)
		r.refNodes[name] = n
	}
	return r.refNodes[name]
}

func (r *repository) DefaultBranchRef() *ref { return r.ref(heads + r.defaultBranch) }

func (r *repository) Ref(a struct{ QualifiedName string }) *ref {
	return cmp.Or(r.ref(a.QualifiedName), r.ref(heads+a.QualifiedName), r.ref("refs/tags/"+a.QualifiedName))
}

func (r *repository) Refs(a struct{ RefPrefix string }) []*ref {
	return each(filter(slices.Sorted(maps.Keys(r.refs)), func(name string) bool { return strings.HasPrefix(name, a.RefPrefix) }), r.ref)
}

func (n *ref) full() string             { return n.Prefix + n.Name }
func (n *ref) Target() (*commit, error) { return n.repo.commitAt(n.full()) }

// AssociatedPullRequests come from this ref, and go to any repository.
func (n *ref) AssociatedPullRequests(s *session, a listArguments) (found []*pullRequest) {
	for _, r := range s.visible() {
		found = append(found, filter(r.PullRequests(a), func(p *pullRequest) bool { return p.HeadRef() == n })...)
	}
	return found
}

type comparison struct{ AheadBy, BehindBy int }

func (c comparison) Status() string {
	switch {
	case c.AheadBy > 0 && c.BehindBy > 0:
		return "DIVERGED"
	case c.AheadBy > 0:
		return "AHEAD"
	case c.BehindBy > 0:
		return "BEHIND"
	}
	return "IDENTICAL"
}

func (n *ref) Compare(a struct{ HeadRef string }) (c comparison, err error) {
	branch := a.HeadRef[strings.Index(a.HeadRef, ":")+1:]
	counts, err := n.repo.git("rev-list", "--left-right", "--count", n.full()+"..."+branch, "--")
	if err == nil {
		_, err = fmt.Sscan(counts, &c.BehindBy, &c.AheadBy)
	}
	return c, err
}

type branchProtectionRule struct {
	identity
	Pattern string
}

func (r *repository) protect(branch string, on bool) *branchProtectionRule {
	if delete(r.protected, branch); on {
		rule := &branchProtectionRule{Pattern: branch}
		rule.identity = r.forge.register("BPR", rule, r)
		r.protected[branch] = rule
	}
	return r.protected[branch]
}

func (r *repository) BranchProtectionRules() []*branchProtectionRule {
	return each(slices.Sorted(maps.Keys(r.protected)), func(branch string) *branchProtectionRule { return r.protected[branch] })
}

// protection returns a classic rule whose pattern covers a branch, or nil.
func (r *repository) protection(branch string) *branchProtectionRule {
	return find(r.BranchProtectionRules(), func(rule *branchProtectionRule) bool {
		matches, _ := path.Match(rule.Pattern, branch) // A name need not be a valid pattern.
		return matches || rule.Pattern == branch
	})
}

func (n *ref) BranchProtectionRule() *branchProtectionRule { return n.repo.protection(n.Name) }
func (n *ref) RefUpdateRule() *branchProtectionRule        { return n.repo.protection(n.Name) }

type repositoryRule struct{ Type string }

func (n *ref) Rules() []repositoryRule { return n.repo.rules(n.Name) }

func (r *repository) rules(branch string) []repositoryRule {
	return each(r.ruled[branch], func(kind string) repositoryRule { return repositoryRule{strings.ToUpper(kind)} })
}

type commit struct {
	Oid, AbbreviatedOid, MessageHeadline, MessageBody string
	AuthoredDate, CommittedDate                       time.Time
	Author                                            gitActor
	Repository                                        *repository
}

type gitActor struct {
	Name, Email string
	User        *user
}

func (c *commit) Authors() []gitActor { return []gitActor{c.Author} }
func (c *commit) Message() string {
	return strings.TrimSpace(c.MessageHeadline + "\n\n" + c.MessageBody)
}
func (c *commit) History() ([]*commit, error) { return c.Repository.log(c.Oid) }

// log lists commits, newest first. Its arguments are trusted.
func (r *repository) log(args ...string) (commits []*commit, err error) {
	out, err := r.git(slices.Concat([]string{"log", "-z", "--format=%H%n%ct%n%an%n%ae%n%s%n%b"}, args, []string{"--"})...)
	for entry := range strings.SplitSeq(out, "\x00") {
		if f := strings.SplitN(entry, "\n", 6); len(f) == 6 {
			seconds, _ := strconv.ParseInt(f[1], 10, 64)
			when := time.Unix(seconds, 0).UTC()
			commits = append(commits, &commit{f[0], f[0][:7], f[4], strings.TrimSpace(f[5]), when, when, gitActor{f[2], f[3], r.forge.users[f[2]]}, r})
		}
	}
	return commits, err
}

func (r *repository) commitAt(revision string) (*commit, error) {
	oid, err := r.resolve(revision)
	if err != nil {
		return nil, err
	}
	commits, err := r.log("-1", oid)
	if err != nil {
		return nil, err
	}
	return commits[0], nil
}

type blob struct {
	Text     string
	ByteSize int
}

type tree struct{ Entries []treeEntry }

type treeEntry struct{ Name, Path, Type, Oid string }

// Object is a commit, or for REVISION:PATH a blob or a tree.
func (r *repository) Object(a struct{ Expression, Oid string }) any {
	if revision, path, ok := strings.Cut(a.Expression, ":"); ok {
		if content, err := r.read(revision, path); err == nil {
			return blob{string(content), len(content)}
		}
		listing, err := r.git("ls-tree", "--end-of-options", a.Expression)
		if err != nil {
			return nil
		}
		var t tree
		for line := range strings.Lines(listing) {
			f := strings.Fields(line)
			t.Entries = append(t.Entries, treeEntry{f[3], strings.TrimPrefix(path+"/"+f[3], "/"), f[1], f[2]})
		}
		return t
	}
	c, _ := r.commitAt(cmp.Or(a.Oid, a.Expression)) // GitHub answers null.
	return c
}
