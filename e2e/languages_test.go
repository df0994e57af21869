//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

// language is a small project that pins a version, has a dependency, and tests for both.
type language struct {
	toolchains []string
	files      files
	// says is in the output of its tests.
	says string
}

func with(base files, more files) files {
	maps.Copy(base, more)
	return base
}

func nodeWith(manager string) language {
	manifest := `{"packageManager": "` + manager + `", "scripts": {"test": "node test.js"}, "dependencies": {"` + sites.NPMPackage + `": "1.0.0"}}`
	return language{[]string{"node", "node-managers"}, with(nodeProject(), files{"package.json": manifest}), sites.Greeting}
}

func pythonWith(more files) language {
	return language{[]string{"python"}, with(files{".python-version": "3.12\n", "test_it.py": `import ssl, sys, urllib.request
import practice_greeting

def test_it():
    assert sys.version_info[:3] == (3, 12, 9)
    assert practice_greeting.GREETING
    urllib.request.urlopen("https://` + sites.UsualPyPIHost + `/simple/pytest/")
`}, more), "1 passed"}
}

func javaWith(more files) language {
	return language{[]string{"java"}, with(files{"src/test/java/ItTest.java": `public class ItTest {
	@org.junit.Test public void version() { org.junit.Assert.assertEquals(17, Runtime.version().feature()); }
}`}, more), "BUILD SUCCESS"}
}

func languages(t *testing.T) map[string]language {
	sums, err := os.ReadFile("../go.sum")
	if err != nil {
		t.Fatal(err)
	}
	cmp := regexp.MustCompile(`(?m)^github.com/google/go-cmp (v0\.7\.0).*\n`).FindAllString(string(sums), -1)
	const plugin = "<plugin><artifactId>maven-%s-plugin</artifactId><version>%s</version></plugin>"
	return map[string]language{
		"npm":    {[]string{"node"}, nodeProject(), sites.Greeting},
		"pnpm10": nodeWith("pnpm@10.34.10"), "pnpm11": nodeWith("pnpm@11.29.1"), "pnpm12": nodeWith("pnpm@12.31.0"),
		"yarn1": nodeWith("yarn@1.22.22"), "yarn4": nodeWith("yarn@4.19.0"), "bun": nodeWith("bun@1.3.11"),
		"pip": pythonWith(files{"requirements.txt": "pytest\n" + sites.PyPIPackage}),
		"uv": pythonWith(files{"pyproject.toml": `[project]
name = "app"
version = "1"
dependencies = ["` + sites.PyPIPackage + `"]
[dependency-groups]
dev = ["pytest"]
[tool.uv]
environments = ["sys_platform == 'linux'"]`}),
		"poetry": pythonWith(files{"pyproject.toml": `[tool.poetry]
package-mode = false
[tool.poetry.dependencies]
python = "^3.12"
pytest = {version = "*", markers = "sys_platform == 'linux'"}
` + sites.PyPIPackage + ` = "*"
[[tool.poetry.source]]
name = "simple"
url = "https://` + sites.UsualPyPIHost + `/simple/"`}),
		"go": {[]string{"go"}, files{
			"go.mod": "module app\n\ngo 1.25.8\n\nrequire github.com/google/go-cmp v0.7.0\n", "go.sum": strings.Join(cmp, ""),
			"it_test.go": `package app
import ("runtime"; "testing"; "github.com/google/go-cmp/cmp")
func TestIt(t *testing.T) { if diff := cmp.Diff("go1.25.8", runtime.Version()); diff != "" { t.Error(diff) } }`,
		}, "ok  "},
		"rust": {[]string{"rust"}, files{
			"rust-toolchain.toml": "[toolchain]\nchannel = \"1.90.0\"\n",
			"Cargo.toml":          "[package]\nname = \"app\"\nversion = \"0.1.0\"\nrust-version = \"1.90\"\nedition = \"2024\"\n[dependencies]\ngreeting = \"1\"\n",
			"src/lib.rs":          `#[test] fn it() { assert_eq!(greeting::TEXT, "hello") }`,
		}, "1 passed"},
		"ruby": {[]string{"ruby"}, files{
			".ruby-version": "3.4.4\n", "Gemfile": "source 'https://rubygems.org'\nruby file: '.ruby-version'\ngem 'rake'\ngem 'minitest'\n",
			"Rakefile":        "require 'minitest/test_task'\nMinitest::TestTask.create\n",
			"test/test_it.rb": "require 'minitest/autorun'\nclass TestIt < Minitest::Test\n  def test_it = assert_equal('3.4.4', RUBY_VERSION)\nend\n",
		}, "1 assertions, 0 failures"},
		"maven": javaWith(files{"pom.xml": `<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>
<properties><maven.compiler.release>17</maven.compiler.release></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
<build><plugins>` + fmt.Sprintf(plugin+plugin+plugin, "resources", "3.3.1", "compiler", "3.13.0", "surefire", "2.22.3") + `</plugins></build></project>`}),
		"gradle": javaWith(files{"settings.gradle": "", "build.gradle": `plugins { id 'java' }
java.toolchain.languageVersion = JavaLanguageVersion.of(17)
repositories { mavenCentral() }
dependencies { testImplementation 'junit:junit:4.x' }`}),
	}
}

func TestLanguagesGoFromInitToGreen(t *testing.T) {
	for name, l := range languages(t) {
		t.Run(name, func(t *testing.T) {
			b := newRepo(t).serves(l.toolchains...)
			c := b.project(l.files)
			defer c.here("cache", "clear", "--repo", b.url())
			checked := c.bare("init", "--check", "--yes")
			b.same("the rules that init left out", b.ok(checked), "")
			b.contains(checked.Stderr, l.says)
			b.contains(b.onHost(c.dir, "cat .cage.yaml"), "mode: Allowlist")
		})
	}
}

func TestLanguagesOtherTools(t *testing.T) {
	t.Run("pnpm from npm and from corepack", func(t *testing.T) {
		b := newRepo(t).serves("node", "node-managers").onMain(nodeProject()).create()
		b.same("pnpm's version", b.do("npm install --global pnpm@11 >&2; cd /tmp; pnpm --version; npm uninstall --global pnpm >&2"), "11.29.1")
		// The simulated registry cannot sign as npm does.
		b.same("pnpm's version", b.do("cd /tmp; corepack enable; COREPACK_INTEGRITY_KEYS=0 corepack install --global pnpm@10.34.10 >&2; pnpm --version"), "10.34.10")
	})
	t.Run("pre-commit's hooks", func(t *testing.T) {
		b := newRepo(t).serves("python")
		hooks := b
		hooks.repo = "acme/" + mark()
		b.must(b.World.AddRepo(forge.NewRepo{Name: hooks.repo, Public: true}))
		hooks.onMain(files{
			".pre-commit-hooks.yaml": "- {id: greet, name: greet, language: python, entry: python -m greet}",
			"greet.py":               "import practice_greeting, sys\nsys.exit(practice_greeting.GREETING)",
			"setup.py":               "from setuptools import setup\nsetup(name='greet', py_modules=['greet'], install_requires=['" + sites.PyPIPackage + "'])",
		})
		c := b.project(files{".pre-commit-config.yaml": "repos:\n  - repo: " + hooks.url() + "\n    rev: main\n    hooks: [{id: greet}]\n"})
		checked := c.bare("init", "--yes", "--test", "touch a && git add a && ! git commit -m A")
		b.same("the rules that init left out", b.ok(checked), "")
		b.contains(checked.Stderr, sites.Greeting)
	})
}
