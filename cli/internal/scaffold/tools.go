package scaffold

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/toolchain"
)

// releaseAssets is where GitHub sends a client for a release's file.
const releaseAssets = "release-assets.githubusercontent.com"

// toolHosts returns where mise gets a tool, beside its list of versions, and whether cage knows that.
func toolHosts(tool string) (hosts []string, known bool) {
	release := func(repository string) []string {
		return []string{"github.com/" + repository + "/releases/download", releaseAssets}
	}
	listed := func(repository string) string { return "api.github.com/repos/" + repository + "/releases" }
	switch tool {
	case "node":
		return []string{"nodejs.org"}, true
	case "npm", "pnpm", "yarn": // From the project's own registry.
		return nil, true
	case "bun":
		return release("oven-sh/bun"), true
	case "python":
		return append(release("astral-sh/python-build-standalone"), "downloads.python.org/pypy"), true
	case "uv", "poetry", "pipenv", "pre-commit":
		return []string{policy.PyPI, policy.PyPIFiles}, true
	case "go":
		return []string{"dl.google.com/go"}, true
	case "rust":
		return []string{"sh.rustup.rs", "static.rust-lang.org"}, true
	case "ruby":
		return append(release("jdx/ruby"), listed("jdx/ruby")), true
	case "java":
		return []string{"mise-java.jdx.dev", "github.com/adoptium", releaseAssets}, true
	case "maven":
		return []string{"archive.apache.org/dist/maven", listed("apache/maven")}, true
	case "gradle":
		return append(release("gradle/gradle-distributions"), listed("gradle/gradle-distributions")), true
	}
	return nil, false
}

// allowReads lets the sandbox read from hosts that cage knows, each of which may have a path.
func (d *drafter) allowReads(source string, targets ...string) {
	for _, target := range targets {
		if rule, err := hostRule(source, target, reading(), public); err != nil {
			d.leave("%s: %v", source, err)
		} else {
			d.addRule(false, rule)
		}
	}
}

// importProject writes down what a sandbox with no file would do, and allows the hosts for it.
// extra are tools from elsewhere, which count where the project's own files name no version.
func (d *drafter) importProject(extra []toolchain.Tool) {
	project, ofMise := d.project, d.miseTools()
	for _, line := range project.Skipped {
		d.leave("%s", line)
	}
	pinned := slices.DeleteFunc(slices.Clone(project.Tools), func(t toolchain.Tool) bool { return t.File == "" })
	for _, tool := range slices.Concat(ofMise, pinned, extra, project.Tools) {
		d.addTool(tool)
	}
	for _, part := range project.Parts {
		d.found(part.File)
		d.addSetup(part.File, part.Install)
	}
	d.Test = project.Test()
	for _, file := range d.repo.named("package.json", "pyproject.toml", "go.mod", "Cargo.toml", "Gemfile", "pom.xml", "build.gradle*") {
		covers := func(p toolchain.Part) bool {
			dir, _ := path.Split(p.File)
			return toolchain.Language(file) == p.Tools[0] && strings.HasPrefix(file, dir)
		}
		if !slices.ContainsFunc(project.Parts, covers) {
			d.leave("%s: cage has no install command for it; add one to setup if the tests need it", file)
		}
	}
}

// addTool keeps the first version that it is given. One with no version is in mise's own file, which the sandbox reads itself.
func (d *drafter) addTool(tool toolchain.Tool) {
	if d.toolNames[tool.Name] {
		return
	}
	d.toolNames[tool.Name] = true
	d.found(tool.File)
	if tool.Version != "" && !d.try(tool.File, func(next *draft) { next.tools = append(next.tools, tool) }) || tool.Version == toolchain.System {
		return
	}
	hosts, known := toolHosts(tool.Name)
	d.allowReads("mise's lists of versions", "mise-versions.jdx.dev")
	if d.allowReads("to install "+tool.Name, hosts...); !known {
		d.leave(`%s: the hosts that %s comes from; "cage init --check" finds them`, tool.File, tool.Name)
	}
}

func (d *drafter) addSetup(source, command string) {
	if !slices.Contains(d.setup, command) {
		d.try(source, func(next *draft) { next.setup = append(next.setup, command) })
	}
}

var toolVersionsLine = regexp.MustCompile(`(?m)^[ \t]*([^#\s]+)[ \t]+[^#\s]`)

// miseTools names those in mise's own files.
func (d *drafter) miseTools() (tools []toolchain.Tool) {
	for _, file := range toolchain.MiseFiles() {
		var names []string
		var config struct{ Tools map[string]any } // A version has several shapes.
		switch text := d.read(file, maxSettings); {
		case !strings.HasSuffix(file, ".toml"):
			for _, match := range toolVersionsLine.FindAllStringSubmatch(text, maxAlike) {
				names = append(names, match[1])
			}
		case toml.Unmarshal([]byte(text), &config) != nil:
			d.leave("%s: it is malformed", file)
		default:
			names = slices.Sorted(maps.Keys(config.Tools))
		}
		for _, name := range names[:min(len(names), maxAlike)] {
			tools = append(tools, toolchain.Tool{Name: toolchain.Name(name), File: file})
		}
	}
	return tools
}

var hookRepository = regexp.MustCompile(`(?m)^\s*-?\s*repo:\s*["']?https://([\w.-]+(?:/[\w.-]+)+)`)

// preCommit installs the hooks, whose repositories it clones at the first commit.
func (d *drafter) preCommit() {
	const file = ".pre-commit-config.yaml"
	if !d.repo.has(file) {
		return
	}
	d.addTool(toolchain.Tool{Name: "pre-commit", Version: "latest", File: file})
	d.addSetup(file, "pre-commit install")
	d.allowReads("hooks that are written for Node.js", policy.NPMRegistry)
	for _, match := range hookRepository.FindAllStringSubmatch(d.read(file, maxSettings), maxAlike) {
		d.allowReads("hooks, from "+file, match[1])
	}
}
