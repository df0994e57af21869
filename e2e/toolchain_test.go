//go:build e2e

package e2e

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/toolchains"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

// files maps paths to text.
type files = map[string]string

// serves has the world serve some of the real toolchains.
func (b box) serves(names ...string) box {
	b.Helper()
	if runtime.GOARCH != "amd64" {
		b.Skip("the toolchains are packed for amd64")
	}
	for _, name := range names {
		site, err := toolchains.Site(b.Context(), b.Bin, name)
		b.must(err)
		b.must(b.World.Publish(site))
	}
	return b
}

// onMain commits files to the default branch.
func (b box) onMain(content files) box {
	b.Helper()
	_, err := b.World.Commit(forge.Commit{Repo: b.repo, Branch: "main", Files: content})
	b.must(err)
	return b
}

// nodeProject asks for a Node.js that is not Debian's, and has a dependency and a test.
func nodeProject() files {
	return files{
		".nvmrc": "v22\n", ".gitignore": "node_modules\n.env\n",
		"package.json": `{"scripts": {"test": "node test.js"}, "dependencies": {"` + sites.NPMPackage + `": "1.0.0"}}`,
		"test.js":      `require("assert").equal(process.version, "v22.19.0"); console.log(require("` + sites.NPMPackage + `"))`,
	}
}

func TestAProjectGetsItsToolsWithNoSettings(t *testing.T) {
	b := newRepo(t).serves("node").onMain(nodeProject()).create()
	b.contains(b.do("npm test"), sites.Greeting)
	b.same("what git sees of it", b.do("git status --porcelain"), "")
	b.contains(b.cage("logs", "--denied").Output(), "Nothing has been refused")

	b.run("in a login shell, in another folder, over https, and not for the agents", func(b box) {
		b.same("the version", b.do("cd /tmp; bash -lc 'node --version'"), "v22.19.0")
		b.do(`node -e 'fetch("%s/get").then(r => process.exit(r.ok ? 0 : 1))'`, echoURL)
		b.do(`mkdir -p ~/.local/bin; ln -s /bin/false ~/.local/bin/node; codex --version; gemini --version; rm ~/.local/bin/node`)
	})
	b.run("tools win over the project's files", func(b box) {
		b.patch(`{"tools": {"node": "system"}}`)
		b.eventually(func() error { return b.sh(`test $MISE_DISABLE_TOOLS`).Err() })
		b.contains(b.ok(b.cage("setup")), "node system, which wins over the 22 of .nvmrc")
		b.contains(b.do("node --version"), "v20.")
	})
	b.run("a version that does not exist", func(b box) {
		b.patch(`{"tools": {"node": "99.1.2"}}`)
		b.eventually(func() error { return b.sh(`[[ $MISE_NODE_VERSION == 99* ]]`).Err() })
		b.fails(b.cage("setup"), "could not install node 99.1.2")
		b.commit("notes", "The sandbox is usable.")
		b.do("git push -q")
	})
}

// project is a checkout with some files, which the default branch has too.
func (b box) project(content files) checkout {
	b.Helper()
	c := b.onMain(content).checkout("")
	b.onHost(c.dir, "rm .cage.yaml")
	for name, text := range content {
		b.ok(rig.Run(c.inside(exec.Command("install", "-D", "/dev/stdin", name)), text))
	}
	return c
}

// bare runs cage in the checkout, on a machine that has git and no language.
func (c checkout) bare(args ...string) rig.Result {
	bin := c.TempDir()
	c.onHost(bin, `ln -s "$(command -v git)" .`)
	cmd := c.inside(c.Command(c.Context(), args...))
	cmd.Env = append(cmd.Env, "PATH="+bin, "HOME="+bin, "CARGO_HOME=", "NPM_CONFIG_REGISTRY=")
	return rig.Run(cmd, "")
}

func TestInitChecksAProjectAndProposesWhatWasMissing(t *testing.T) {
	b := newRepo(t).serves("node")
	content := nodeProject()
	content["test.js"] += `; fetch("` + echoURL + `/get").then(r => process.exit(r.ok ? 0 : 1))`
	c := b.project(content)
	first := c.bare("init", "--check", "--yes")
	b.fails(first, sites.Greeting, "the tests failed: npm run test")
	_, rules, _ := strings.Cut(first.Stdout, "  allow:")
	b.same("the rules", strings.TrimSpace(rules), "# for GET echo.example.com/get\n    - {host: echo.example.com, methods: [GET, HEAD]}")

	c.write(strings.Replace(b.onHost(c.dir, "cat .cage.yaml"), "  allow:", "  allow:"+rules, 1))
	second := c.bare("init", "--check", "--yes")
	b.same("what is missing now", b.ok(second), "")
	b.contains(second.Stderr, "The tests pass")
	b.same("the sandboxes left", b.ok(c.here("list", "--json", "--repo", b.url())), "[]")
}
