//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

func TestAnOrdinaryMachineToOrdinaryTools(t *testing.T) {
	b := newRepo(t)
	public, err := b.World.Repo("acme/public")
	b.must(err)
	module := func(name string) string {
		return "[submodule \"" + name + "\"]\n\tpath = " + name + "\n\turl = ../" + name + "\n"
	}
	_, err = b.World.Commit(forge.Commit{
		Repo: b.repo, Branch: "main", Files: files{".gitmodules": module("public")}, Submodules: files{"public": public.Refs["refs/heads/main"]},
	})
	b.must(err)
	b.create("--agent", "none")

	for name, script := range map[string]string{
		"submodules":        "test -e public/README.md",
		"global npm":        `test -z "${NPM_CONFIG_PREFIX-}"; npm install --global ` + sites.NPMPackage + `; test -d ~/.local/lib/node_modules/` + sites.NPMPackage,
		"corepack":          "corepack enable; command -v yarn",
		"native modules":    `printf '#include <%s.h>\n' Python yaml ffi zlib openssl/ssl | gcc -fsyntax-only $(pkg-config --cflags python3) -xc -`,
		"archives":          "cd $(mktemp -d); echo a >a; zip -q a.zip a; unzip -qo a.zip; for z in xz zst bz2; do tar caf a.tar.$z a; tar xf a.tar.$z; done",
		"small tools":       `python --version; file --version; patch --version; wget -qO- ` + echoURL + `/get; TERM=xterm; command -v "$(git var GIT_EDITOR)" vi`,
		"who and what runs": `test $USER = $(id -un); lsof -p $$; ss -lnt; fuser -V; rsync --version`,
		"shared memory":     "head -c 200M /dev/zero >/dev/shm/fill; rm /dev/shm/fill",
		"a private /tmp":    "test $(stat -c %a /tmp) = 1777",
		"its own servers": `timeout 60 python -m http.server 8123 &>/dev/null &
			for host in localhost 0.0.0.0 app.localhost $HOSTNAME $(hostname -i); do curl -fs --retry 20 --retry-delay 1 --retry-connrefused http://$host:8123/; done; kill $!`,
	} {
		b.run(name, func(b box) { b.do("%s", script) })
	}

	b.run("port-forward reaches a server on any address of the sandbox's", func(b box) {
		for i, host := range []string{"localhost", "::1", "$HOSTNAME"} {
			const script = `setsid -f timeout 100 node -e 'require("http").createServer((_, r) => r.end("up")).listen(517%d, process.argv[1])' %s &>/dev/null`
			b.do(script, i, host)
			address := strings.Fields(b.readLine(b.start(b.command("port-forward", fmt.Sprint("0:517", i)))))[1]
			b.same("the answer", b.onHost("/", "curl -s --noproxy '*' --retry 20 --retry-delay 1 --retry-all-errors "+address), "up")
		}
	})

	b.run("attach passes modified keys, and names the branch", func(b box) {
		term := b.terminal(b.command("attach"))
		term.expect(" " + b.branch + " ")
		term.expect("$ ")
		term.send(`printf '\e[>4;2m'; stty raw; echo go$?; head -c 3 | od -An -tx1; stty sane` + "\r")
		term.expect("go0")
		term.send("\x1b[27;2;13~")
		term.expect("1b 5b")
	})

	b.run("a worktree beside the workspace is kept, and counts as work", func(b box) {
		b.do("git worktree add -q ../beside; cd ../beside; echo draft >notes")
		b.ok(b.cage("stop"))
		b.ok(b.cage("start"))
		b.same("its state", b.do("cd ../beside; git status --porcelain"), "?? notes")
		b.fails(b.cage("delete"), "/beside")
	})
}

func TestTheHintOfARefusedForcePushWorks(t *testing.T) {
	b := newBox(t)
	b.commit("mine", "1")
	b.do("git push -q")
	review, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: b.branch, Files: files{"theirs": "2"}})
	b.must(err)
	b.onMain(files{"newer": "3"})
	b.do("git pull -q && git rebase -q origin/main && git commit -q --amend -m Reworded")
	refusal := b.refused("git.force-push", "git push --force").Output()
	b.do("%s && git push -q", regexp.MustCompile(`git pull [^;]+`).FindString(refusal))
	b.do("git merge-base --is-ancestor %s origin/%s; cat mine theirs newer", review, b.branch)
}
