//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

// downloads counts what the sandbox has fetched of tools and of packages.
func (b box) downloads() (tools, packages int) {
	for _, r := range b.audit() {
		switch r.Host {
		case "nodejs.org":
			tools++
		case sites.UsualNPMHost:
			packages++
		}
	}
	return tools, packages
}

func (b box) awaitCache() {
	b.Helper()
	b.eventually(func() error {
		if list := b.Cage(b.bounded(), "cache", "list", "--repo", b.url()).Output(); !strings.Contains(list, "Ready") {
			return fmt.Errorf("the caches are:\n%s", list)
		}
		return nil
	})
}

func TestTheSecondBranchStartsWarm(t *testing.T) {
	first := newRepo(t).serves("node").onMain(with(nodeProject(), files{"old": ""}))
	poison := mark()
	// The first sandbox's own setup leaves its mark in every place that is reused, and so does its branch.
	_, err := first.World.Commit(forge.Commit{Repo: first.repo, Branch: first.branch, Files: files{"package.json": strings.Replace(nodeProject()["package.json"],
		`{"test"`, `{"postinstall": "echo `+poison+` | tee node_modules/mark ~/.npm/mark ~/.local/share/mise/mark /tmp/mark /mark", "test"`, 1)}})
	first.must(err)
	first.create("--adopt")
	first.same("the control", first.do("cat node_modules/mark"), poison)
	defer first.Cage(first.bounded(), "cache", "clear", "--repo", first.url())
	first.awaitCache()
	first.same("the sandboxes that are listed", strings.Count(first.ok(first.Cage(first.bounded(), "list", "--repo", first.url())), "\n"), 1)

	_, err = first.World.Commit(forge.Commit{Repo: first.repo, Branch: "main", Files: files{"new": ""}, Delete: []string{"old"}})
	first.must(err)
	second := first.on("second").create()
	second.same("its downloads", fmt.Sprint(second.downloads()), "0 0")
	second.contains(second.do("npm test"), sites.Greeting)
	second.do("test -e new -a ! -e old; ! ls node_modules/mark ~/.npm/mark ~/.local/share/mise/mark /tmp/mark /mark 2>/dev/null | grep .")
	second.same("its state", second.do("git branch; git status --porcelain"), "* second")
	second.commit("work", "1")
	second.do("git push -q")

	first.run("other dependencies are not mixed with those of the cache", func(b box) {
		_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "bare", Files: files{"package.json": "{}", ".npmrc": "ignore-scripts=true"}})
		b.must(err)
		b = b.on("third").create("--base", "bare")
		b.same("its downloads", fmt.Sprint(b.downloads()), "0 0")
		b.do("test ! -e node_modules")
	})
	first.run("another repository gets none of it", func(b box) {
		b = b.anotherRepo().onMain(nodeProject()).create()
		defer b.Cage(b.bounded(), "cache", "clear", "--repo", b.url())
		if tools, packages := b.downloads(); tools == 0 || packages == 0 {
			b.Errorf("it fetched %d and %d files", tools, packages)
		}
	})
	first.run("clearing it leaves the sandboxes whole", func(b box) {
		b.contains(b.Cage(b.bounded(), "cache", "clear", "--repo", b.url()).Output(), "Removed 1 cache")
		b.lacks(b.ok(b.kubectl("get", "pvc", "-l", "cage.dev/role=cache", "-o", "jsonpath={..annotations}")), b.repo)
		second.do("npm test")
	})
}

func TestARepositoryIsDownloadedOnce(t *testing.T) {
	b := newRepo(t)
	var text strings.Builder
	for range 40_000 {
		text.WriteString(mark() + "\n")
	}
	b.colleague("main", "words.txt", text.String())
	served := func() int64 {
		storage, err := b.World.Storage(b.repo)
		b.must(err)
		return storage.Served
	}
	b.create()
	once := served()
	// An agent has no way to the mirror, whatever it does to its own copy or tries to push.
	b.commit("leak.txt", rig.FakeKey())
	refused := b.do("git rev-parse HEAD")
	b.refused("secret.found", "git push")
	b.do("truncate -s 99 .git/objects/pack/*.pack")
	tip := b.colleague("main", "news.txt", "news")

	second := b.on("second").create()
	second.same("its commit", second.do("git fsck --full; ! git cat-file -e %s 2>/dev/null; git rev-parse HEAD", refused), tip)
	second.commit("work.txt", "a")
	second.lands("git push")
	if size := int64(text.Len()); once < size/2 || served() > size {
		b.Errorf("of %d bytes of text, one sandbox has fetched %d, and two %d", size, once, served())
	}
}
