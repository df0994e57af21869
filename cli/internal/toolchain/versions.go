package toolchain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// versionSource says where a file names a version. What that text means is mise's to say.
type versionSource struct {
	tool, file string
	// pattern finds the text, as its first group. Without a group, a match stands for implied.
	pattern, implied string
}

// versionSources lists a tool's pins before its ranges. mise reads its own files itself, and they come before all of these.
func versionSources() []versionSource {
	const (
		whole       = `(?m)^[ \t]*([^#\s]+)`
		gradleJava  = `(?:JavaLanguageVersion\.of\(|jvmToolchain\(|JavaVersion\.VERSION_(?:1_)?|sourceCompatibility\s*=\s*['"]?(?:1\.)?)(\d+)`
		packageJSON = "package.json"
	)
	in := func(object, key string) string { return `"` + object + `"\s*:\s*\{[^}]*"` + key + `"\s*:\s*"([^"]+)"` }
	var sources []versionSource
	add := func(tool, pattern string, files ...string) {
		for _, file := range files {
			sources = append(sources, versionSource{tool: tool, file: file, pattern: pattern})
		}
	}
	add("node", whole, ".nvmrc", ".node-version")
	add("node", in("volta", "node"), packageJSON)
	add("node", `"name"\s*:\s*"node"\s*,\s*"version"\s*:\s*"([^"]+)"`, packageJSON) // In devEngines.
	add("node", in("engines", "node"), packageJSON)
	add("bun", whole, ".bun-version")
	for _, tool := range []string{"npm", "pnpm", "yarn", "bun"} {
		add(tool, `"packageManager"\s*:\s*"`+tool+`@([^"+]+)`, packageJSON)
	}
	add("python", whole, ".python-version")
	add("python", `(?m)^(?:requires-python|python)\s*=\s*["']([^"']+)`, "pyproject.toml")
	add("python", `(?m)^python_version\s*=\s*["']([^"']+)`, "Pipfile")
	add("python", `^python-(\S+)`, "runtime.txt")
	add("go", whole, ".go-version")
	add("go", `(?m)^toolchain\s+go(\d\S*)`, "go.mod")
	add("go", `(?m)^go\s+(\d\S*)`, "go.work", "go.mod")
	add("rust", `(?m)^\s*channel\s*=\s*["']([^"']+)`, "rust-toolchain.toml", "rust-toolchain")
	add("rust", `^\s*(\w\S*)\s*$`, "rust-toolchain")
	add("ruby", `(?m)^[ \t]*(?:ruby-)?([^#\s]+)`, ".ruby-version")
	add("ruby", `(?m)^\s*ruby[ (]+["']([^"']+)`, "Gemfile")
	add("java", `(?m)^[ \t]*(?:1\.)?([^#\s]+)`, ".java-version")
	add("java", `(?m)^java=(\d+)`, ".sdkmanrc")
	add("java", `<(?:java\.version|maven\.compiler\.(?:release|source)|release)>(?:1\.)?(\d+)<`, "pom.xml")
	add("java", gradleJava, "build.gradle.kts", "build.gradle")
	add("maven", `(?m)^maven=(\S+)`, ".sdkmanrc")
	add("gradle", `(?m)^gradle=(\S+)`, ".sdkmanrc")
	return append(sources,
		versionSource{"pnpm", "pnpm-lock.yaml", `(?m)^lockfileVersion: '?6`, "8"},
		versionSource{"yarn", "yarn.lock", `(?m)^__metadata:`, "4"},
	)
}

// UsualVersion is that of a tool which a project needs and has no version for. The image has a Python.
func UsualVersion(tool string) string {
	if tool == "python" {
		return ""
	}
	usual := map[string]string{"node": "24", "pnpm": "10", "yarn": "1", "rust": "stable", "ruby": "3.4", "java": "21", "maven": "3"}
	return cmp.Or(usual[tool], "latest")
}

func (p *Project) readVersions(f folder) {
	for _, source := range versionSources() {
		text := f.text(source.file)
		if text == "" || p.Version(source.tool) != "" {
			continue
		}
		match := regexp.MustCompile(source.pattern).FindStringSubmatch(text)
		if match == nil {
			continue
		}
		if version := Version(source.tool, cmp.Or(source.implied, match[len(match)-1])); version != "" {
			p.Tools = append(p.Tools, Tool{source.tool, version, f.path(source.file)})
		} else {
			p.Skipped = append(p.Skipped, fmt.Sprintf("%s: %.40q is not a version of %s", f.path(source.file), match[len(match)-1], source.tool))
		}
	}
}

var (
	pin    = regexp.MustCompile(`^[A-Za-z0-9][\w.+/-]{0,63}$`)
	number = regexp.MustCompile(`\d{1,9}(\.\d{1,9}){0,2}`)
)

const (
	// System, as a version, is the image's own.
	System = "system"
	// imagePython is the version of Debian's, which needs no download.
	imagePython = "3.13"
)

// Version returns what to ask mise for, or "". mise takes no range, so one becomes
// a release line that is in wide use and that it allows, or else the version that it starts at.
func Version(tool, text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "v")
	switch {
	case tool == "node" && slices.Contains([]string{"lts/*", "lts", "node", "stable"}, text):
		return UsualVersion(tool)
	case pin.MatchString(text) && !strings.HasSuffix(text, ".x"):
		return text
	}
	lines := map[string]string{"node": "24 22 20 18", "python": imagePython + " 3.12 3.14 3.11 3.10 3.9", "ruby": "3.4 3.3 3.2"}
	if allowed, err := semver.NewConstraint(text); err == nil {
		for line := range strings.FieldsSeq(lines[tool]) {
			if allowed.Check(semver.MustParse(line + ".999")) { // Its last release, whatever that is.
				return strings.Replace(line, imagePython, System, 1)
			}
		}
	}
	return number.FindString(text)
}

// Name returns mise's name for a tool that people also call otherwise.
func Name(text string) string {
	if strings.Contains(text, ":") {
		return text
	}
	text = strings.ToLower(text)
	return cmp.Or(map[string]string{"nodejs": "node", "node.js": "node", "golang": "go", "python3": "python", "jdk": "java", "mvn": "maven"}[text], text)
}
