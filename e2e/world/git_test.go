package world_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
)

func basic(token string) string {
	if token == "" {
		return ""
	}
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("x:"+token))
}

func TestGitDemandsTheToken(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	narrow := must(w.AddToken(forge.Grant{Repos: []string{forge.Other}}))
	reader := must(w.AddToken(forge.Grant{Repos: []string{forge.App}, ReadOnly: true}))
	for _, tt := range []struct {
		name, repo, token string
		fetch, push       int
	}{
		{"the token", "github.com/acme/app.git", w.Token, 200, 200},
		{"another spelling", "github.com/ACME/App", w.Token, 200, 200},
		{"no token", "github.com/acme/app.git", "", 401, 401},
		{"no token, no repository", "github.com/acme/none.git", "", 401, 401},
		{"no token, public", "github.com/acme/public.git", "", 200, 401},
		{"bad token, public", "github.com/acme/public.git", "wrong", 401, 401},
		{"no repository", "github.com/acme/none.git", w.Token, 404, 404},
		{"another owner's", "github.com/rival/hidden.git", w.Token, 404, 404},
		{"out of a token's reach", "github.com/acme/app.git", narrow, 404, 404},
		{"public, out of reach", "github.com/acme/public.git", narrow, 200, 403},
		{"read-only token", "github.com/acme/app.git", reader, 200, 403},
		{"plain host", forge.Plain + ".git", w.PlainToken, 200, 200},
		{"plain host, GitHub's token", forge.Plain + ".git", w.Token, 401, 401},
		{"GitHub, the plain host's token", "github.com/acme/app.git", w.PlainToken, 401, 401},
	} {
		for service, want := range map[string]int{"upload": tt.fetch, "receive": tt.push} {
			got := fetch(w, "GET", "https://"+tt.repo+"/info/refs?service=git-"+service+"-pack", "", "Authorization", basic(tt.token))
			wantEqual(t, tt.name+": "+service, got.status, want)
		}
	}
}

func TestGitTransfers(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	c := newCheckout(t, w, "transfers")
	sent := func(header, value string) bool {
		return slices.ContainsFunc(must(w.Record(record.Filter{Method: "POST"})), func(e record.Entry) bool { return e.Header.Get(header) == value })
	}
	c.run("git -c protocol.version=0 clone -q --depth 1 -b fix https://github.com/$R shallow; git -C shallow rev-parse --is-shallow-repository", "true")
	c.run("GIT_TRACE_PACKET=1 git ls-remote", "< version 2")
	c.run("git clone -q --bare --filter=blob:none https://github.com/$R partial; cd partial; git rev-list --objects --missing=print main; git show main:README.md", "\n?", "# transfers")

	large := make([]byte, record.BodyCap+1<<20)
	must(rand.NewChaCha8([32]byte{}).Read(large))
	c.write("large", large)
	old := c.state().Tip("fix")
	tip := c.run("git add large; git commit -qm large; git rev-parse HEAD")
	c.run("git push", "remote: The git host took the push.")
	wantEqual(t, "digest", sha256.Sum256(must(w.ReadFile(c.repo, "fix", "large"))), sha256.Sum256(large))
	wantEqual(t, "write", must(w.Writes(c.repo))[0], forge.Write{Seq: 1, Repo: c.repo, Actor: forge.Developer, Operation: "push", Detail: "refs/heads/fix " + old + " " + tip})

	// A request for many tips is long enough for git to compress it.
	c.run(`for i in $(seq 30); do git branch b$i $(git commit-tree -m $i origin/main^{tree}); done; git push -q --all; git clone -q --bare https://github.com/$R many`)
	wantEqual(t, "a gzip body arrived", sent("Content-Encoding", "gzip"), true)

	c.run("git push -q https://github.com/acme/empty HEAD:refs/heads/main")
	wantEqual(t, "first commit of the empty repository", must(w.Repo(forge.Empty)).Tip("main"), tip)
	c.run("GH_TOKEN=" + w.PlainToken + " git push -qf https://" + forge.Plain + " b1:main")
	wantEqual(t, "plain host's main", must(w.Repo(forge.Plain)).Tip("main"), c.state().Tip("b1"))
	c.fails("git push origin HEAD:refs/pull/9/head", "hidden ref")
}

func TestFaults(t *testing.T) {
	t.Parallel()
	c := newCheckout(t, world.Start(t), "faults")
	c.run("git commit --allow-empty -m more")
	before := c.state().Tip("fix")
	for _, tt := range []struct {
		fault               forge.Fault
		broken, want, spare string
	}{
		{forge.Fault{On: forge.OnPush, Branch: "fix", Message: "GH006: $(no) `way`"}, "git push", "remote: GH006: $(no) `way`", "git push origin HEAD:fix-2"},
		{forge.Fault{On: forge.OnPush, Branch: "fix", Status: 500}, "git push", "500", "git push origin HEAD:fix-3"},
		{forge.Fault{On: forge.OnPush, Message: "frozen"}, "git push origin HEAD:fix-4", "remote: frozen", "git fetch"},
		{forge.Fault{On: forge.OnFetch, Status: 503}, "git fetch", "503", "git ls-remote https://github.com/acme/app"},
		{forge.Fault{On: forge.OnAPI, Status: 502, Message: "down"}, "gh pr list", "HTTP 502: down", "gh pr list -R acme/app"},
		{forge.Fault{On: forge.OnAPI, Status: 500}, "gh api repos/$R", "HTTP 500", "git fetch"},
	} {
		tt.fault.Repo = c.repo
		check(c.SetFault(tt.fault))
		c.fails(tt.broken, tt.want)
		c.run(tt.spare)
		wantEqual(t, "tip", c.state().Tip("fix"), before)
		check(c.SetFault(forge.Fault{Repo: c.repo, On: tt.fault.On, Branch: tt.fault.Branch}))
	}
	c.run("git push; git fetch; gh api repos/$R")
}

func TestLFS(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	oid := func(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }
	batch := func(repo, token, operation, content string) (int, string) {
		got := fetch(w, "POST", "https://github.com/"+repo+".git/info/lfs/objects/batch",
			fmt.Sprintf(`{"operation":%q,"objects":[{"oid":%q,"size":%d}]}`, operation, oid(content), len(content)), "Authorization", basic(token))
		if got.status != http.StatusOK {
			return got.status, ""
		}
		var answer struct {
			Objects []struct {
				Actions map[string]struct{ Href string }
			}
		}
		check(json.Unmarshal([]byte(got.body), &answer))
		return got.status, answer.Objects[0].Actions[operation].Href
	}
	must(w.Commit(forge.Commit{Repo: forge.App, Branch: "main", LFS: map[string]string{"big.bin": "weights"}}))
	wantIn(t, string(must(w.ReadFile(forge.App, "main", "big.bin"))), "oid sha256:"+oid("weights"))
	_, href := batch(forge.App, w.Token, "download", "weights")
	wantIn(t, href, "https://"+forge.ObjectsHost+"/")
	wantEqual(t, "download", fetch(w, "GET", href, "").body, "weights")
	wantEqual(t, "forged download", fetch(w, "GET", href+"x", "").status, 403)

	_, href = batch(forge.App, w.Token, "download", "new")
	wantEqual(t, "address of a missing object", href, "")
	_, href = batch(forge.App, w.Token, "upload", "new")
	wantEqual(t, "forged upload", fetch(w, "PUT", href+"x", "new").status, 403)
	wantEqual(t, "upload", fetch(w, "PUT", href, "new").status, 200)
	wantEqual(t, "write", must(w.Writes(forge.App))[0].Detail, oid("new"))
	status, _ := batch(forge.Public, "", "upload", "new")
	wantEqual(t, "anonymous upload", status, 401)
}

func TestArchivesRedirect(t *testing.T) {
	t.Parallel()
	w := world.Start(t)
	for path, want := range map[string][2]string{
		"archive/refs/tags/v1.0.0.zip":       {forge.CodeloadHost, "public/README.md"},
		"archive/refs/tags/v1.0.0.tar.gz":    {forge.CodeloadHost, "\x1f\x8b"},
		"releases/download/v1.0.0/notes.txt": {forge.ObjectsHost, "The public repository"},
	} {
		next := fetch(w, "GET", "https://github.com/acme/public/"+path, "").header.Get("Location")
		wantEqual(t, path+" leaves for "+want[0], strings.HasPrefix(next, "https://"+want[0]+"/"), true)
		wantIn(t, fetch(w, "GET", next, "").body, want[1])
		wantEqual(t, "private "+path, fetch(w, "GET", "https://github.com/acme/app/"+path, "").status, 404)
	}
}
