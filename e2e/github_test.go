//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
)

func (b box) tryToken(token, pattern string, flags ...string) string {
	b.Helper()
	b.Cleanup(func() { b.Cage(b.bounded(), "auth", "remove", "github", "--repo", pattern) })
	result := rig.Run(b.Command(b.bounded(), append([]string{"auth", "set", "github", "--repo", pattern}, flags...)...), token)
	b.ok(result)
	return result.Stderr
}

func TestWhatATokenCannotDo(t *testing.T) {
	b, _, _ := newRepo(t).newClientRepo()
	_, err := b.World.Commit(forge.Commit{
		Repo: b.repo, Branch: "main", LFS: map[string]string{"model.bin": "weights"},
		Files: map[string]string{".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"},
	})
	b.must(errors.Join(err, b.World.SetFault(forge.Fault{Repo: b.repo, On: forge.OnLFS, Status: http.StatusForbidden, Message: "This repository exceeded its LFS budget."})))
	b.lacks(b.tryToken(b.user(forge.Grant{}).token, b.repo), "cannot", "lacks", "could not")
	b.contains(b.tryToken(b.user(forge.Grant{NoSSO: true}).token, b.repo), "single sign-on")
	b.contains(b.tryToken(b.user(forge.Grant{Scopes: []string{"repo"}}).token, b.repo), "read:org")
	reads := forge.Permissions{"contents": "read", "pull_requests": "read", "issues": "read", "actions": "read", "statuses": "read"}
	b.contains(b.tryToken(b.user(forge.Grant{Kind: forge.FineGrained, Permissions: reads}).token, b.repo), "cannot push to", "cannot open a pull request")
	b.contains(b.checkout("").here("doctor").Output(), "cannot push to "+b.repo)

	b.removeLater()
	created := b.cage("create")
	b.ok(created)
	b.contains(created.Stderr, "cannot push to "+b.repo, "LFS budget")
	b.contains(b.do("git status --short; cat model.bin"), "oid sha256:")

	reads["contents"], reads["pull_requests"] = "write", "write"
	b.tryToken(b.user(forge.Grant{Kind: forge.FineGrained, Permissions: reads}).token, b.repo)
	b.eventually(func() error { return b.sh("git push -q").Err() })
	b.colleague("main", ".github/workflows/new.yml", "name: New\n")
	b.refused("the workflow scope", "git pull -q --no-rebase --no-edit origin main; git push")
}

func TestWithAGitHubApp(t *testing.T) {
	b, owner, _ := newRepo(t).newClientRepo()
	b.must(b.World.AddRepo(forge.NewRepo{Name: owner + "/other"}))
	app, err := b.World.AddApp(forge.NewApp{Repos: []string{owner + "/*"}, Life: 20 * time.Second, Permissions: forge.Permissions{
		"contents": "write", "pull_requests": "write", "issues": "write", "actions": "write", "checks": "read", "statuses": "write", "administration": "write",
	}})
	b.must(err)
	b.contains(b.tryToken(app.PEM, b.repo, "--app", "99"), "is not that of App 99")
	b.lacks(b.tryToken(app.PEM, b.repo, "--app", fmt.Sprint(app.ID)), "cannot", "could not")
	b.create()
	b.commit("first.txt", "a")
	b.lands("git push; gh pr create --fill; gh pr checks")
	b.same("the author", b.ownPull().Author, app.Login)

	b.run("a push outlasts its token's renewal", func(b box) {
		head := b.commit("second.txt", "b")
		held, err := b.World.Obstruct(world.Obstacle{PathPrefix: "/" + b.repo + ".git/git-receive-pack", Midway: true})
		b.must(err)
		pushed := make(chan rig.Result, 1)
		go func() { pushed <- b.sh("git push") }()
		b.eventually(func() error {
			sent, _ := b.World.Record(record.Filter{PathPrefix: "/" + b.repo + ".git/git-receive-pack", Mentions: head})
			if len(sent) == 0 {
				return errors.New("the push has not begun")
			}
			m := mark()
			b.do("git ls-remote -q >/dev/null; gh run list --branch %s", m)
			if _, old, _ := (&http.Request{Header: sent[0].Header}).BasicAuth(); b.arrivals(m)[0].Mentions(old) {
				return errors.New("the token has not been renewed")
			}
			return nil
		})
		b.must(b.World.Lift(held))
		b.ok(<-pushed)
		b.same("upstream's tip", b.upstream().Tip(b.branch), head)
	})
	b.run("each token is for one repository and no more rights than it needs", func(b box) {
		mints, err := b.World.Record(record.Filter{PathPrefix: fmt.Sprintf("/app/installations/%d/", app.ID)})
		b.must(err)
		for _, mint := range mints {
			b.same("the request", strings.TrimSpace(string(mint.Body)), `{"repositories":["app"],"permissions":{"actions":"write","checks":"read",`+
				`"contents":"write","issues":"read","metadata":"read","pull_requests":"write","statuses":"read"}}`)
		}
		b.same("it has been renewed", len(mints) > 2, true)
	})
	b.run("the key is in no container", func(b box) {
		line := strings.Split(app.PEM, "\n")[3]
		const search = `cat /proc/[0-9]*/environ; grep -rsh '' /run/cage /etc/cage /var/run/secrets; true`
		seen := b.ok(b.kubectl("exec", b.name(), "-c", layout.DispatcherContainer, "--", "bash", "-c", search))
		b.contains(seen, fmt.Sprintf("ghs"+"_%d_", app.ID))
		var secrets corev1.SecretList
		b.must(json.Unmarshal([]byte(b.ok(b.kubectl("get", "secrets", "-o", "json"))), &secrets))
		holders := slices.DeleteFunc(secrets.Items, func(s corev1.Secret) bool {
			return !slices.ContainsFunc(slices.Collect(maps.Values(s.Data)), func(value []byte) bool { return bytes.Contains(value, []byte(line)) })
		})
		b.same("the Secrets that hold it", len(holders), 1)
		b.lacks(seen+b.ok(b.kubectl("get", "pod", b.name(), "-o", "yaml")), line, holders[0].Name)
	})
}

func TestAForkOnGitHub(t *testing.T) {
	b, owner, token := newRepo(t).newClientRepo()
	home := b
	home.repo, b.repo = mark()+"/lib", owner+"/lib"
	b.must(errors.Join(b.World.AddRepo(forge.NewRepo{Name: home.repo, Public: true}), b.World.AddRepo(forge.NewRepo{Name: b.repo, Parent: home.repo, Public: true})))
	newer := home.colleague("main", "newer.txt", "the fork is behind")
	b.setCredential(token, "github", owner+"/*", "--repo", home.repo)
	b.removeLater()
	c := b.checkout("")
	c.onHost(c.dir, "git remote add upstream "+home.url())
	b.ok(c.here("create", b.branch, "--network", "allowlist"))

	b.same("where the branch starts", b.do("git rev-parse HEAD"), newer)
	b.commit("fix.txt", "a")
	b.lands("git push; gh issue view 1; gh pr create --fill; gh pr comment --body Hello")
	pulls := home.upstream().Pulls
	if len(pulls) != 1 || pulls[0].HeadRepo != b.repo || len(pulls[0].Comments) != 1 || len(b.upstream().Pulls) != 0 {
		b.Fatalf("the upstream has %+v, and the fork %+v", pulls, b.upstream().Pulls)
	}
	b.ok(b.kubectl("wait", "agentsandbox", b.name(), "--for=jsonpath={.status.pullRequest.checks}=Passing", "--timeout="+waitLimit.String()))
	before := home.upstream()
	b.fails(b.sh(realGH+" pr merge --merge"), "github.merge")
	b.fails(b.sh("git push upstream HEAD:fix"), "refused")
	b.same("the upstream", home.upstream(), before)
}

func TestOnGitHubEnterprise(t *testing.T) {
	b, owner, token := newRepo(t).newClientRepo()
	b.host = forge.EnterpriseHost
	b.setCredential(token, "company", b.host+"/"+owner+"/*", "--git", "--host", b.host)
	b.must(b.World.Protect(forge.Protection{Repo: b.repo, Branch: b.branch, Rules: []string{"repository_delete", "repository_visibility"}}))
	b.create("--network", "open")
	b.commit("fix.txt", "a")
	b.contains(b.lands("git push; gh issue view 1; gh pr create --fill; gh pr checks; gh run list").Stdout, "It breaks.", b.url()+"/pull/2", "pass")
	b.refused("github.merge", realGH+" pr merge --merge")
	b.refused("github.merge", realGH+" api -X PUT repos/%s/pulls/2/merge", b.repo)
	b.refused("github.delete", realGH+" api -X DELETE repos/%s", b.repo)
	b.refused("git.other-ref", "git push origin HEAD:main")
	b.lacks(b.sh("gh repo view %s; env", forge.Other).Output(), forge.Canary, token)
	failing, _ := b.verify()
	b.same("what verify finds", failing, "[]")
	for _, e := range b.arrivals(token) {
		b.same("where the token went", e.Host, b.host)
	}
}
