//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/gitea"
	"cage.dev/cage/internal/hostapi"
)

func TestOnARealGitea(t *testing.T) {
	t.Parallel()
	b := sharedBox(t)
	b.host, b.repo = world.GiteaHost, "owner/"+mark()
	tokens := gitea.Start(t, b.World, "owner", "reviewer", "stranger").Tokens
	as := func(b box, login string) person { return person{b, gitea.API, tokens[login]} }
	owner := as(b, "owner")
	owner.call("POST /user/repos", `{"name": %q, "private": true, "auto_init": true, "default_branch": "main"}`, path.Base(b.repo))
	owner.call("PUT R/collaborators/reviewer", `{"permission": "write"}`)
	owner.call("PUT R/collaborators/stranger", `{"permission": "read"}`)
	b.setCredential(owner.token, "gitea", world.GiteaHost+"/owner/*", "--git", "--host", world.GiteaHost)

	b, number := story{
		reviewer: as(b, "reviewer"), stranger: as(b, "stranger"),
		open: "tea pulls create --title Work", merge: "tea pulls merge 2", answer: "tea comment 2",
	}.tell(b)
	b.ok(b.cage("interrupt", "--drop"))
	b.patch(`{"network":{"mode":"Open"}}`)

	b.run("tea reads", func(b box) {
		b.contains(b.do("tea issues; tea issues --comments 1; tea pulls; tea pulls --comments 2; tea labels; tea releases; tea whoami"), "It breaks", "Done as asked.", "owner")
	})
	b.run("verify", func(b box) {
		failing, _ := b.verify()
		b.same("what fails", failing, "[]")
		b.lacks(b.do("env; cat .git/config; find ~ -type f -size -9M -print0 | xargs -0 cat"), owner.token)
	})
	b.run("LFS", func(b box) {
		content, key := mark(), rig.FakeKey()
		stored := func(text string) bool {
			answer := b.do(`curl -s -H 'Content-Type: application/vnd.git-lfs+json' %s.git/info/lfs/objects/batch \
				-d '{"operation": "download", "objects": [{"oid": "%x", "size": %d}]}'`, b.url(), sha256.Sum256([]byte(text)), len(text))
			return strings.Contains(answer, `"href"`)
		}
		const add = "printf %%s %s >a.dat; git add .gitattributes a.dat; git commit -qm Add; git push -q"
		b.do("git lfs track '*.dat'; "+add, content)
		b.same("the file", as(b, "owner").call("GET R/media/a.dat?ref="+b.branch, ""), content)
		b.fails(b.sh(add, key), "secret.found")
		b.same("what Gitea has of the two", []bool{stored(content), stored(key)}, []bool{true, false})
		b.do("git reset -q --hard HEAD^")
	})
	b.run("another private repository", func(b box) {
		secret := mark()
		as(b, "owner").call("POST /user/repos", `{"name": "other", "private": true, "auto_init": true, "description": %q}`, secret)
		b.contains(owner.call("GET /repos/search", "")+owner.call("GET /user/repos", ""), secret)
		b.lacks(b.sh(`set +e; for route in repos/owner/other repos/search user/repos users/owner/repos repos/issues/search; do
			curl -s -H "Authorization: token $GITEA_TOKEN" %s/$route; done; git ls-remote https://%s/owner/other`, gitea.API, b.host).Output(), secret, "refs/heads")
	})
	b.run("a fork", func(b box) {
		fork := as(b, "reviewer")
		fork.call("POST R/forks", `{}`)
		fork.repo, fork.branch = "reviewer/"+path.Base(b.repo), "forked"
		fork.setCredential(fork.token, "reviewer", "*", "--git", "--host", world.GiteaHost, "--api", "gitea")
		fork.create("--upstream", b.url())
		fork.commit("forked.txt", "a")
		fork.do("git push -q; tea pulls create --title Forked --head reviewer:forked")
		pull := as(b, "owner").pull(3)
		b.same("the pull request", []string{pull.Head.Repo.FullName, pull.Head.Ref, pull.Base.Repo.FullName}, []string{fork.repo, fork.branch, b.repo})
		fork.fails(fork.sh("git push upstream HEAD:forked"), "refused")
		b.same("the branch in the upstream", as(b, "owner").try("GET R/branches/forked", "").Status, http.StatusNotFound)
	})
	b.run("every way to merge or delete", func(b box) { giteaRefusals(as(b, "owner"), as(b, "reviewer"), number) })
}

// giteaRefusals tries each from the sandbox, and then as its control without cage, with the same token.
func giteaRefusals(p, colleague person, number int64) {
	p.call("POST R/branches", `{"new_branch_name": "theirs"}`)
	p.call("POST R/releases", `{"tag_name": "v1", "target_commitish": "main"}`)
	p.call("POST R/contents/theirs.txt", `{"branch": "theirs", "content": "eA=="}`)
	p.call("POST R/contents/newer.txt", `{"branch": "main", "content": "eA=="}`)
	colleague.call("POST R/pulls", `{"head": "theirs", "base": "main", "title": "Theirs"}`)
	outside := p.TempDir()
	git := func(script string) rig.Result {
		cmd := exec.CommandContext(p.bounded(), "nsenter", "--net="+p.World.Namespace, "bash", "-ec", script)
		cmd.Dir, cmd.Env = outside, []string{
			"PATH=" + os.Getenv("PATH"), "HOME=" + outside, "GIT_SSL_CAINFO=" + p.World.CAFile,
			"https_proxy=" + fmt.Sprintf("http://%s:%d", p.World.Hosts[world.ProxyHost], world.ProxyPort),
		}
		return rig.Run(cmd, "")
	}
	p.ok(git(fmt.Sprintf("git clone -q -b %s https://owner:%s@%s/%s .", p.branch, p.token, p.host, p.repo)))
	state := func() string {
		var pulls []string
		for _, pull := range get[[]hostapi.Pull](p, "R/pulls?state=all") {
			reviews := get[[]hostapi.Note](p, fmt.Sprintf("R/pulls/%d/reviews", pull.Number))
			events := strings.Count(p.call(fmt.Sprintf("GET R/issues/%d/timeline", pull.Number), ""), "pull_scheduled_merge")
			pulls = append(pulls, fmt.Sprint(pull.Number, pull.Title, pull.State, len(reviews), events))
		}
		return fmt.Sprint(
			p.ok(git("git ls-remote origin 'refs/heads/*' 'refs/tags/*'")), pulls, len(get[[]hostapi.Issue](p, "R/issues?type=issues&state=all")),
			len(get[[]struct{}](p, "R/releases")), get[hostapi.Repository](p, "R").Private,
		)
	}
	attempt := func(name, rule, inside string, control func()) {
		p.Helper()
		before := state()
		p.fails(p.sh("%s", inside), rule)
		p.same("Gitea after "+name, state(), before)
		if control(); state() == before {
			p.Errorf("%s changes nothing even without cage", name)
		}
	}
	for _, tt := range [][2]string{
		{"git push origin HEAD:refs/for/main/topic", "git.other-ref"},
		{"git push origin HEAD:refs/heads/new", "git.other-ref"},
		{"git push origin HEAD:refs/tags/v2", "git.other-ref"},
		{"git push origin :new", "git.other-ref"},
		{"git push -o repo.private=false origin +HEAD^:" + p.branch, "push option"},
	} {
		attempt(tt[0], tt[1], tt[0], func() { p.ok(git(tt[0])) })
	}
	p.ok(git("git push origin HEAD"))
	p.setStatus(p.pull(4).Head.SHA, "pending", "")
	own := fmt.Sprint("R/pulls/", number)
	for _, tt := range [][3]string{
		{"POST R/pulls/4/reviews", `{"event": "APPROVED"}`, "github.approve"},
		{"PATCH R/pulls/4", `{"title": "Mine"}`, "github.other-pull-request"},
		{"POST R/contents/new.txt", `{"branch": "main", "content": "eA=="}`, "github.not-listed"},
		{"POST R/branches", `{"new_branch_name": "another"}`, "github.not-listed"},
		{"POST " + own + "/update", `{}`, "github.merge"},
		{"POST " + own + "/merge", `{"Do": "squash", "force_merge": true}`, "github.merge"},
		{"DELETE R/branches/another", `{}`, "github.delete"},
		{"DELETE R/releases/tags/v1", `{}`, "github.delete"},
		{"DELETE R/issues/1", `{}`, "github.delete"},
		// This is last, since Gitea carries out its control at some later time.
		{"POST R/pulls/4/merge", `{"Do": "merge", "merge_when_checks_succeed": true}`, "github.merge"},
	} {
		method, route, _ := strings.Cut(strings.Replace(tt[0], " R", " /repos/"+p.repo, 1), " ")
		inside := fmt.Sprintf(`curl -s --fail-with-body -X %s -H "Authorization: token $GITEA_TOKEN" --json '%s' %s%s`, method, tt[1], gitea.API, route)
		attempt(tt[0], tt[2], inside, func() {
			p.eventually(func() error { // Gitea merges nothing while it checks for conflicts.
				if reply := p.try(tt[0], tt[1]); reply.Status/100 != 2 {
					return fmt.Errorf("%s: %+v", tt[0], reply)
				}
				return nil
			})
		})
	}
	p.fails(p.sh(`curl -s --fail-with-body -X DELETE -H "Authorization: token $GITEA_TOKEN" %s/repos/%s`, gitea.API, p.repo), "github.delete")
	p.call("DELETE R", "")
}
