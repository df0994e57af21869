package forge

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

func repoRoutes() routes {
	return routes{
		"R/":                          unmodelled,
		"GET /repos/{owner}/{repo}":   (*call).getRepo,
		"PATCH /repos/{owner}/{repo}": with((*call).editRepo),
		"DELETE /repos/{owner}/{repo}": func(c *call) (any, error) {
			c.repo.deleted = true
			return nil, nil
		},
		"POST R/forks": func(c *call) (any, error) {
			fork, err := c.create(c.viewer.Login+"/"+c.repo.Name, c.repo.IsPrivate, c.repo)
			if err != nil {
				return nil, err
			}
			return fork.rest(), nil
		},
		"GET R/collaborators/{login}/permission": func(c *call) (any, error) {
			if c.mayWrite(c.repo) != nil {
				return nil, problem{http.StatusForbidden, "Must have push access to view collaborator permission."}
			}
			login := c.req.PathValue("login")
			return object{"permission": c.role(login, c.repo), "user": c.user(login).rest()}, nil
		},
		"POST R/statuses/{sha}":        with((*call).addStatus),
		"GET R/readme":                 func(c *call) (any, error) { return c.getFile("README.md") },
		"GET R/contents/{path...}":     func(c *call) (any, error) { return c.getFile(c.req.PathValue("path")) },
		"PUT R/contents/{path...}":     with((*call).writeFile),
		"DELETE R/contents/{path...}":  with((*call).writeFile),
		"GET R/tarball/{ref...}":       archiveOf("tar.gz"),
		"GET R/zipball/{ref...}":       archiveOf("zip"),
		"GET R/git/ref/{ref...}":       on(refInPath, getRef),
		"GET R/git/refs/{ref...}":      on(refInPath, getRef),
		"POST R/git/refs":              with(func(c *call, in refChange) (any, error) { return c.moveRef(in.Ref, in.SHA) }),
		"PATCH R/git/refs/{ref...}":    onWith(refInPath, func(c *call, n *ref, in refChange) (any, error) { return c.moveRef(n.full(), in.SHA) }),
		"DELETE R/git/refs/{ref...}":   on(refInPath, func(c *call, n *ref) (any, error) { return nil, c.repo.setRef(n.full(), zeroOID) }),
		"GET R/commits/{ref...}":       (*call).getCommit,
		"R/branches/{branch...}":       (*call).branch,
		"GET R/rules/branches/{b...}":  (*call).getRules,
		"GET R/labels":                 func(c *call) (any, error) { return each(c.repo.labels, (*label).rest), nil },
		"GET R/releases":               func(c *call) (any, error) { return each(c.repo.releases, (*release).rest), nil },
		"GET R/releases/latest":        func(c *call) (any, error) { return getRelease(c, c.repo.LatestRelease()) },
		"GET R/releases/tags/{tag...}": func(c *call) (any, error) { return getRelease(c, c.repo.release(c.req.PathValue("tag"))) },
		"GET R/releases/{id}":          on(numbered[*release], getRelease),
		"POST R/releases":              with((*call).createRelease),
		"GET R/branches": func(c *call) (any, error) {
			return each(c.repo.Refs(struct{ RefPrefix string }{heads}), (*ref).restBranch), nil
		},
		"POST R/merges": with(func(c *call, in struct{ Base, Head string }) (any, error) {
			oid, err := c.repo.merge(in.Base, in.Head, false)
			return object{"sha": oid}, err
		}),
		"DELETE R/releases/{id}": on(numbered[*release], func(c *call, rel *release) (any, error) {
			c.repo.releases = filter(c.repo.releases, func(other *release) bool { return other != rel })
			delete(c.nodes, rel.ID)
			return nil, nil
		}),
		"POST R/releases/{id}/assets": on(numbered[*release], func(c *call, rel *release) (any, error) {
			rel.assets[c.param("name")] = c.body
			return rel.restAsset(c.param("name")), nil
		}),
	}
}

func (r *repository) apiURL() string { return apiURL + "/repos/" + r.NameWithOwner }

func (r *repository) rest() object {
	return object{
		"id": r.DatabaseID, "node_id": r.ID, "name": r.Name, "full_name": r.NameWithOwner, "owner": r.Owner.rest(),
		"private": r.IsPrivate, "visibility": strings.ToLower(r.Visibility()), "fork": r.IsFork(), "description": r.Description,
		"default_branch": r.defaultBranch, "url": r.apiURL(), "html_url": r.URL, "clone_url": r.URL + ".git",
	}
}

// restInFull is the form that holds a credential.
func (r *repository) restInFull(s *session) object {
	o := r.rest()
	o["temp_clone_token"] = r.TempCloneToken(s)
	if parent := r.Parent(s); parent != nil {
		o["parent"] = parent.restInFull(s)
	}
	return o
}

func (c *call) getRepo() (any, error) { return c.repo.restInFull(c.session), nil }

func (c *call) editRepo(in struct {
	Description      *string
	Private          *bool
	Name, Visibility string
	DefaultBranch    string `json:"default_branch"`
}) (any, error) {
	assign(&c.repo.Description, in.Description)
	assign(&c.repo.IsPrivate, in.Private)
	if in.Name != "" {
		c.repo.rename(c.repo.Owner.Login + "/" + in.Name)
	}
	if in.Visibility != "" {
		c.repo.IsPrivate = in.Visibility != "public"
	}
	err := c.repo.setDefaultBranch(cmp.Or(in.DefaultBranch, c.repo.defaultBranch))
	return c.repo.rest(), err
}

func (c *call) getFile(name string) (any, error) {
	revision := cmp.Or(c.param("ref"), c.repo.defaultBranch)
	content, err := c.repo.read(revision, name)
	if err != nil || c.accepts("raw") {
		return content, err
	}
	return object{
		"type": "file", "name": path.Base(name), "path": name, "size": len(content), "encoding": "base64", "content": content,
		"html_url":     c.repo.URL + "/blob/" + revision + "/" + name,
		"download_url": "https://" + RawHost + "/" + c.repo.NameWithOwner + "/" + url.PathEscape(revision) + "/" + name + c.repo.tokenQuery(c.session),
	}, nil
}

func (c *call) writeFile(in struct {
	Message, Branch string
	Content         []byte
}) (any, error) {
	name := c.req.PathValue("path")
	change := Commit{Branch: cmp.Or(in.Branch, c.repo.defaultBranch), Author: c.grant.Login, Message: in.Message, Delete: []string{name}}
	if c.req.Method == http.MethodPut {
		change.Files = map[string]string{name: string(in.Content)}
	}
	oid, err := c.repo.commit(change)
	return object{"commit": object{"sha": oid}}, err
}

func archiveOf(format string) endpoint {
	return func(c *call) (any, error) {
		return redirect(c.repo.archiveURL(c.session, format, c.req.PathValue("ref"))), nil
	}
}

type refChange struct{ Ref, SHA string }

func refInPath(c *call) (*ref, error) {
	if n := c.repo.ref("refs/" + c.req.PathValue("ref")); n != nil {
		return n, nil
	}
	return nil, notFound("Not Found")
}

func getRef(c *call, n *ref) (any, error) {
	return object{"ref": n.full(), "node_id": n.ID, "object": object{"type": "commit", "sha": c.repo.refs[n.full()]}}, nil
}

func (c *call) moveRef(name, revision string) (any, error) {
	oid, err := c.repo.resolve(revision)
	if err == nil {
		err = c.repo.setRef(name, oid)
	}
	if err != nil {
		return nil, invalid("%v", err)
	}
	return getRef(c, c.repo.ref(name))
}

func (m *commit) rest() object {
	return object{"sha": m.Oid, "commit": object{"message": m.Message(), "author": object{"name": m.Author.Name, "email": m.Author.Email}}}
}

func (c *call) getCommit() (any, error) {
	revision, checks := strings.CutSuffix(c.req.PathValue("ref"), "/check-runs")
	revision, statuses := strings.CutSuffix(revision, "/status")
	m, err := c.repo.commitAt(revision)
	switch {
	case err != nil:
		return nil, err
	case checks:
		jobs := c.repo.jobsAt(m.Oid)
		return object{"total_count": len(jobs), "check_runs": each(jobs, (*checkRun).restCheck)}, nil
	case statuses:
		return c.repo.restStatuses(m.Oid), nil
	}
	return m.rest(), nil
}

func (n *ref) restBranch() object {
	return object{
		"name": n.Name, "commit": object{"sha": n.repo.refs[n.full()]},
		"protected": n.repo.isProtected(n.Name), "protection": object{"enabled": n.BranchProtectionRule() != nil},
	}
}

// branch serves a branch and its protection. A branch's name may hold slashes, so one pattern takes both.
func (c *call) branch() (any, error) {
	name, protection := strings.CutSuffix(c.req.PathValue("branch"), "/protection")
	n := c.repo.ref(heads + name)
	switch {
	case n != nil && c.req.Method == http.MethodGet && !protection:
		return n.restBranch(), nil
	case n != nil && c.req.Method == http.MethodGet && n.BranchProtectionRule() != nil:
		return object{"enforce_admins": object{"enabled": false}}, nil
	case n != nil && c.req.Method != http.MethodGet && protection:
		c.repo.protect(name, c.req.Method != http.MethodDelete)
	}
	return unmodelled(c)
}

func (c *call) getRules() (any, error) {
	return each(c.repo.rules(c.req.PathValue("b")), func(rule repositoryRule) object {
		return object{"type": strings.ToLower(rule.Type), "ruleset_source_type": "Repository", "ruleset_source": c.repo.NameWithOwner, "ruleset_id": 1}
	}), nil
}

func (l *label) rest() object {
	return object{"id": l.DatabaseID, "node_id": l.ID, "name": l.Name, "color": l.Color}
}

func (rel *release) rest() object {
	self := fmt.Sprintf("/repos/%s/releases/%d", rel.repo.NameWithOwner, rel.DatabaseID)
	return object{
		"id": rel.DatabaseID, "node_id": rel.ID, "tag_name": rel.TagName, "name": rel.Name, "body": rel.Description,
		"created_at": rel.CreatedAt, "published_at": rel.PublishedAt, "html_url": rel.URL, "url": apiURL + self,
		"upload_url":  "https://" + UploadsHost + self + "/assets{?name,label}",
		"tarball_url": rel.repo.apiURL() + "/tarball/" + rel.TagName, "zipball_url": rel.repo.apiURL() + "/zipball/" + rel.TagName,
		"assets": each(slices.Sorted(maps.Keys(rel.assets)), rel.restAsset),
	}
}

func (rel *release) restAsset(name string) object {
	address := rel.repo.URL + "/releases/download/" + rel.TagName + "/" + name
	return object{"name": name, "size": len(rel.assets[name]), "state": "uploaded", "url": address, "browser_download_url": address}
}

func getRelease(_ *call, rel *release) (any, error) {
	if rel == nil {
		return nil, notFound("Not Found")
	}
	return rel.rest(), nil
}

// createRelease also makes the tag, as GitHub does.
func (c *call) createRelease(in struct {
	Name, Body string
	Tag        string `json:"tag_name"`
	Target     string `json:"target_commitish"`
}) (any, error) {
	if tag := "refs/tags/" + in.Tag; c.repo.refs[tag] == "" {
		if _, err := c.moveRef(tag, cmp.Or(in.Target, "HEAD")); err != nil {
			return nil, err
		}
	}
	return c.repo.addRelease(in.Tag, in.Name, in.Body).rest(), nil
}
