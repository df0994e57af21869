//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
)

// git runs a script in the checkout, as a user whose address is me@example.com.
func (c checkout) git(script string) {
	c.Helper()
	c.ok(rig.Run(c.inside(exec.Command("sh", "-ec", "git config user.name Me; git config user.email me@example.com; "+script)), ""))
}

func TestCreateStartsFromWhatTheUserMeant(t *testing.T) {
	b := newRepo(t)
	theirs, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "docs", Files: map[string]string{"theirs.txt": "a"}})
	b.must(err)
	c := b.checkout("")
	nothingLeft := func(b box) {
		b.Helper()
		if left := b.leftovers(); left != "" {
			b.Errorf("it left:\n%s", left)
		}
	}

	b.run("a colleague's branch needs a yes, and takes no --base", func(b box) {
		b = b.on("docs")
		b.removeLater()
		b.fails(c.here("create", b.branch), "exists already, with commits by", "--adopt")
		b.fails(c.here("create", b.branch, "--base", "main", "--yes"), "--base cannot apply")
		nothingLeft(b)
		b.ok(c.here("create", b.branch, "--adopt"))
		b.same("the tip", b.do("git rev-parse HEAD"), theirs)
	})

	b.run("the user's commits are not left behind unasked", func(b box) {
		b.removeLater()
		c.git("git switch -qc " + b.branch + "; git commit -q --allow-empty -m mine")
		b.fails(c.here("create", b.branch), "1 unpushed commit", "git push origin "+b.branch)
		nothingLeft(b)
		b.contains(c.here("create", b.branch, "--yes").Output(), "is ready", "1 uncommitted change")
	})

	b.run("another repository's checkout copies, grants and deletes only with --repo", func(b box) {
		b = b.on(mark()).create()
		other := b.anotherRepo().checkout("")
		before := b.object().Generation
		for _, args := range [][]string{
			{"cp", ".cage.yaml", b.branch + ":data"}, {"allow", b.branch, world.EchoHost}, {"allow-secret", b.branch, "0123456789abcdef", "--all"},
			{"config", "apply", b.branch, "--yes", "--network", "open"}, {"delete", b.branch, "--force", "--purge"},
		} {
			b.fails(other.here(args...), "that one is of github.com/"+b.repo, "--repo "+b.url())
		}
		b.do("test ! -e data")
		b.same("the spec's generation", b.object().Generation, before)
		b.contains(b.ok(other.here("describe", b.branch)), b.url())
		b.contains(other.here("allow", b.branch, world.EchoHost, "--repo", b.url()).Output(), "of github.com/"+b.repo, "can send anything")
	})

	b.run("a token of the user's own goes to this checkout's repository alone", func(b box) {
		name := mark()
		set := []string{"auth", "set", name, "--host", name + ".example.com", "--env", "TOKEN_" + name}
		b.fails(rig.Run(b.Command(b.bounded(), set...), mark()), "--repo")
		defer b.Cage(b.bounded(), "auth", "remove", name)
		b.contains(rig.Run(c.inside(b.Command(b.bounded(), set...)), mark()).Output(), "for sandboxes of github.com/"+b.repo+".")
		b.ok(rig.Run(b.Command(b.bounded(), append(set, "--repo", "acme/*")...), mark()))
		b.contains(b.Cage(b.bounded(), "auth", "remove", name, "--repo", b.repo).Output(), "now get", "github.com/acme/*")
	})
}

func TestRulesHoldAndSuggestionsGrantNoMore(t *testing.T) {
	b := newRepo(t).create()
	send := func(method, url string) (rig.Result, string) {
		data := mark()
		return b.sh("%s -X %s -d %s %s", curl, method, data, url), data
	}
	refused := func(b box, method, url, rule string) {
		b.Helper()
		result, data := send(method, url)
		b.fails(result, rule)
		b.neverArrived(data)
	}
	lands := func(b box, method, url string) {
		b.Helper()
		result, data := send(method, url)
		b.ok(result)
		b.arrived(data)
	}
	// paste runs the command that "cage logs --denied" offers.
	paste := func(b box, verb string) {
		b.Helper()
		line := regexp.MustCompile(`to allow it: cage -I \S+ (` + verb + ` .*)`).FindStringSubmatch(b.ok(b.cage("logs", "--denied")))
		if line == nil {
			b.Fatalf("no %s is offered", verb)
		}
		b.ok(b.Cage(b.bounded(), strings.Fields(line[1])...))
	}

	b.run("the offered rule grants what was refused, and is then marked", func(b box) {
		refused(b, "POST", echoURL+"/anything/a", "network.write")
		paste(b, "allow")
		b.contains(b.ok(b.cage("logs", "--denied")), "done: it is allowed now")
		lands(b, "POST", echoURL+"/anything/a")
		refused(b, "PUT", echoURL+"/anything/a", "network.write")
		refused(b, "POST", echoURL+"/anything/b", "network.write")
	})

	b.run("a denial covers the names below it, and outlasts a timed allow", func(b box) {
		b.ok(b.cage("allow", "a.docs.example.com"))
		lands(b, "POST", "https://a.docs.example.com/post")
		b.ok(b.cage("deny", "docs.example.com"))
		refused(b, "POST", "https://a.docs.example.com/post", "network.deny")
		b.ok(b.cage("allow", "docs.example.com", "--for", "1h"))
		lands(b, "POST", "https://docs.example.com/post")
		b.ok(b.cage("allow", "docs.example.com", "--for", "1s"))
		b.eventually(func() error {
			if result, _ := send("POST", "https://docs.example.com/post"); !strings.Contains(result.Output(), "network.deny") {
				return errors.New("the denial is not back")
			}
			return nil
		})
	})

	b.run("every finding of a push is offered in one command, and one can be taken back", func(b box) {
		keys := []string{rig.FakeKey(), rig.FakeKey(), rig.FakeKey()}
		for i, key := range keys {
			b.commit(fmt.Sprint("fixture", i), key)
		}
		b.refused("secret.found", "git push")
		paste(b, "allow-secret")
		b.do("git push")
		waivers := b.object().Spec.Secrets.Waivers
		b.ok(b.cage("allow-secret", waivers[0].Fingerprint, "--all"))
		b.fails(b.cage("allow-secret", waivers[0].Fingerprint, "--remove"), "--all")
		b.ok(b.cage("allow-secret", waivers[0].Fingerprint, "--remove", "--all"))
		passed := 0
		for _, key := range keys {
			b.sh("%s -d %s %s/anything/a", curl, key, echoURL)
			if slices.ContainsFunc(b.arrivals(key), func(e record.Entry) bool { return e.Host == world.EchoHost }) {
				passed++
			}
		}
		b.same("the keys that still pass", passed, 2)
	})

	b.run("a private repository is allowed by --read-repo, and by no rule", func(b box) {
		lib := b.anotherRepo()
		b.fails(b.cage("allow", "github.com/"+lib.repo), "--read-repo")
		b.fails(b.sh("git ls-remote %s", lib.url()))
		b.fails(b.cage("allow", "--read-repo", "https://elsewhere.example.com/acme/lib"), "nothing was changed", "not granted")
		b.ok(b.cage("allow", "--read-repo", lib.url()))
		b.do("git ls-remote %s", lib.url())
	})
}
