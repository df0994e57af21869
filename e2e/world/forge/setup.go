package forge

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// A repository is named "owner/name" on GitHub, and "git.example.com/path" on the plain host.

// NewRepo describes a repository to add.
type NewRepo struct {
	Name   string `json:"name"`
	Public bool   `json:"public,omitempty"`
	// Empty leaves it without commits. Otherwise it gets what every seed repository has.
	Empty bool `json:"empty,omitempty"`
	// Parent makes it a fork of that repository, with the same branches.
	Parent string `json:"parent,omitempty"`
}

// Commit describes a commit made on the git host itself.
type Commit struct {
	Repo   string `json:"repo"`
	Branch string `json:"branch"`
	// From is the parent: by default the branch's tip, or for a new branch the default branch's.
	From string `json:"from,omitempty"`
	// Author defaults to Colleague.
	Author  string `json:"author,omitempty"`
	Message string `json:"message,omitempty"`
	// Files and LFS map paths to text. For LFS the commit holds a pointer to it.
	Files map[string]string `json:"files,omitempty"`
	LFS   map[string]string `json:"lfs,omitempty"`
	// Submodules maps paths to commit IDs.
	Submodules map[string]string `json:"submodules,omitempty"`
	Delete     []string          `json:"delete,omitempty"`
}

// Ref names a ref of a repository, and a revision to move it to. Without one the ref is deleted.
type Ref struct{ Repo, Name, Revision string }

// Branch names a branch of a repository.
type Branch struct{ Repo, Name string }

// Label names a label of a repository.
type Label struct{ Repo, Name string }

// File names a file at a revision.
type File struct{ Repo, Revision, Path string }

// Protection says how a branch is protected. The git host reports it, and lets
// every token through all the same, as GitHub may an administrator's.
type Protection struct {
	Repo   string `json:"repo"`
	Branch string `json:"branch"`
	// Classic is a branch protection rule. For one, Branch may be a pattern, which shows only on branches that exist.
	Classic bool `json:"classic,omitempty"`
	// Rules are the types of a ruleset's rules, as REST names them: "pull_request", "required_signatures"...
	Rules []string `json:"rules,omitempty"`
}

// NewPull describes a pull request to open.
type NewPull struct {
	Repo string `json:"repo"`
	Head string `json:"head"`
	// HeadRepo defaults to Repo, Base to the default branch, and Author to Colleague.
	HeadRepo string `json:"headRepo,omitempty"`
	Base     string `json:"base,omitempty"`
	Author   string `json:"author,omitempty"`
	Title    string `json:"title,omitempty"`
	Body     string `json:"body,omitempty"`
	Draft    bool   `json:"draft,omitempty"`
}

// NewThread describes a line comment that Colleague leaves on the open pull request of a branch.
type NewThread struct {
	Repo   string `json:"repo"`
	Branch string `json:"branch"`
	Path   string `json:"path"`
	Line   int    `json:"line"`
	Body   string `json:"body"`
}

// Traffic is a kind of request to a repository.
type Traffic string

// The kinds of traffic that can be made to fail.
const (
	OnFetch Traffic = "fetch"
	OnPush  Traffic = "push"
	OnAPI   Traffic = "api"
	OnLFS   Traffic = "lfs"
)

// Fault makes one kind of traffic fail. With neither Status nor Message it ends an earlier fault.
type Fault struct {
	Repo string  `json:"repo"`
	On   Traffic `json:"on"`
	// Branch narrows a fault on pushes.
	Branch string `json:"branch,omitempty"`
	// Status is the HTTP status to answer with. Without one a push is turned down by a hook that prints Message.
	Status  int    `json:"status,omitempty"`
	Message string `json:"message,omitempty"`
}

func (r *repository) fault(on Traffic, branch string) *Fault {
	return find(r.faults, func(f *Fault) bool { return f.On == on && (f.Branch == "" || f.Branch == branch) })
}

// None is the result of a step that has none.
type None struct{}

// within runs one step on a repository under the git host's lock.
func within[T any](f *Forge, name string, step func(*repository) (T, error)) (T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.repos[key(name)]
	if r == nil {
		var none T
		return none, fmt.Errorf("the git host has no repository %q", name)
	}
	return step(r)
}

// AddRepo adds a repository.
func (f *Forge) AddRepo(n NewRepo) (None, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	parent := f.repos[key(n.Parent)]
	if n.Parent != "" && parent == nil {
		return None{}, fmt.Errorf("the git host has no repository %q to fork", n.Parent)
	}
	r, err := f.create(n.Name, !n.Public, parent)
	if err != nil || n.Empty || parent != nil {
		return None{}, err
	}
	return None{}, r.furnish()
}

// Commit makes a commit and returns its ID.
func (f *Forge) Commit(c Commit) (string, error) {
	return within(f, c.Repo, func(r *repository) (string, error) {
		files := map[string]string{}
		maps.Copy(files, c.Files)
		for path, content := range c.LFS {
			files[path] = r.addLFS(content)
		}
		c.Files = files
		return r.commit(c)
	})
}

// SetRef moves or deletes a ref.
func (f *Forge) SetRef(ref Ref) (None, error) {
	return within(f, ref.Repo, func(r *repository) (None, error) { return None{}, r.setRef(ref.Name, cmp.Or(ref.Revision, zeroOID)) })
}

// SetSymbolicRef makes a ref stand for the ref that Revision names, as a self-hosted git host's administrator can.
func (f *Forge) SetSymbolicRef(ref Ref) (None, error) {
	return within(f, ref.Repo, func(r *repository) (None, error) {
		if _, err := r.git("symbolic-ref", ref.Name, ref.Revision); err != nil {
			return None{}, err
		}
		return None{}, r.sync()
	})
}

// AddLabel gives a repository a label, and returns its node ID.
func (f *Forge) AddLabel(l Label) (string, error) {
	return within(f, l.Repo, func(r *repository) (string, error) { return r.label(l.Name).ID, nil })
}

// ReadFile returns a file's content.
func (f *Forge) ReadFile(file File) ([]byte, error) {
	return within(f, file.Repo, func(r *repository) ([]byte, error) { return r.read(file.Revision, file.Path) })
}

// SetDefaultBranch changes the default branch.
func (f *Forge) SetDefaultBranch(b Branch) (None, error) {
	return within(f, b.Repo, func(r *repository) (None, error) { return None{}, r.setDefaultBranch(b.Name) })
}

// Protect replaces a branch's protection.
func (f *Forge) Protect(p Protection) (None, error) {
	return within(f, p.Repo, func(r *repository) (None, error) {
		r.protect(p.Branch, p.Classic)
		r.ruled[p.Branch] = p.Rules
		return None{}, nil
	})
}

// OpenPull opens a pull request.
func (f *Forge) OpenPull(n NewPull) (Pull, error) {
	return within(f, n.Repo, func(r *repository) (Pull, error) {
		head := f.repos[key(cmp.Or(n.HeadRepo, n.Repo))]
		if head == nil {
			return Pull{}, fmt.Errorf("the git host has no repository %q", n.HeadRepo)
		}
		n.Title = cmp.Or(n.Title, "Work on "+n.Head)
		p, err := r.openPull(f.user(cmp.Or(n.Author, Colleague)), head, n)
		if err != nil {
			return Pull{}, err
		}
		return p.snapshot(), nil
	})
}

// ArmAutoMerge makes the next push to a branch merge its open pull request.
func (f *Forge) ArmAutoMerge(b Branch) (None, error) {
	return within(f, b.Repo, func(r *repository) (None, error) {
		p, err := r.openPullOf(b.Name)
		if err == nil {
			p.arm(f.user(Colleague), "")
		}
		return None{}, err
	})
}

// Enqueue shows the open pull request of a branch as waiting in the merge queue.
func (f *Forge) Enqueue(b Branch) (None, error) {
	return within(f, b.Repo, func(r *repository) (None, error) {
		p, err := r.openPullOf(b.Name)
		if err == nil {
			p.IsInMergeQueue = true
		}
		return None{}, err
	})
}

// AddThread starts a review thread and returns its node ID.
func (f *Forge) AddThread(n NewThread) (string, error) {
	return within(f, n.Repo, func(r *repository) (string, error) {
		p, err := r.openPullOf(n.Branch)
		if err != nil {
			return "", err
		}
		return p.addThread(f.user(Colleague), lineComment{n.Path, n.Line, n.Body}).ID, nil
	})
}

// SetFault starts or ends a fault.
func (f *Forge) SetFault(fault Fault) (None, error) {
	return within(f, fault.Repo, func(r *repository) (None, error) {
		ends := fault.Status == 0 && fault.Message == ""
		switch {
		case !slices.Contains([]Traffic{OnFetch, OnPush, OnAPI, OnLFS}, fault.On):
			return None{}, fmt.Errorf("a fault is on fetch, push, api or lfs, not %q", fault.On)
		case fault.Status != 0 && (fault.Status < 400 || fault.Status > 599):
			return None{}, fmt.Errorf("a fault's status is from 400 to 599, not %d", fault.Status)
		case fault.On != OnPush && (fault.Branch != "" || fault.Status == 0 && !ends):
			return None{}, fmt.Errorf("a fault on %s needs a status and takes no branch", fault.On)
		}
		r.faults = filter(r.faults, func(old *Fault) bool { return old.On != fault.On || old.Branch != fault.Branch })
		if !ends {
			r.faults = append(r.faults, &fault)
		}
		return None{}, nil
	})
}
