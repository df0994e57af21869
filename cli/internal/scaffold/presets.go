package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
)

var (
	pipOption   = regexp.MustCompile(`(?m)^\s*(?:-i|-f|--index-url|--extra-index-url|--find-links)[ =]+["']?(https?://[^\s"']+)`)
	pythonIndex = regexp.MustCompile(`(?m)(?:^\s*|[{,] *)(?:url|registry|index-url)\s*=\s*["'](https?://[^"']+)`)
	// The tables of pyproject.toml that name an index. Others have a url too, such as a home page.
	pythonIndexTable = regexp.MustCompile(`(?m)^\[\[(?:tool\.uv\.index|tool\.poetry\.source|tool\.pdm\.source)\]\][^\[]*?^\s*url\s*=\s*["'](https?://[^"']+)`)
	pipSetting       = regexp.MustCompile(`(?m)^(global|install|:env:)\.((?:extra-)?index-url)=['"](.*)['"]$`)
)

// uses reports whether the repository has one of the files, and notes the ecosystem as found.
func (d *drafter) uses(ecosystem string, patterns ...string) bool {
	found := len(d.repo.named(patterns...)) > 0
	if found {
		d.found(ecosystem)
	}
	return found
}

// leaveFailure lists a tool of the user's that could not say how it is set up. One that is not installed has no settings.
func (d *drafter) leaveFailure(tool string, err error) {
	if err != nil && !errors.Is(err, exec.ErrNotFound) {
		d.leave("your settings for %s: %v", tool, err)
	}
}

type goSettings struct{ GOPROXY, GOSUMDB, GOPRIVATE string }

func askGo(ctx context.Context, m machine) (s goSettings, err error) {
	out, err := m.ask(ctx, "go", "env", "-json", "GOPROXY", "GOSUMDB", "GOPRIVATE")
	if err == nil {
		err = json.Unmarshal([]byte(out), &s)
	}
	return s, err
}

func (d *drafter) golang(ctx context.Context) {
	if !d.uses("Go", "go.mod") {
		return
	}
	own, err := askGo(ctx, d.machine)
	usual, _ := askGo(ctx, d.machine.without("GO", "GOENV=off")) // If this fails, the settings count as the user's.
	if d.leaveFailure("Go", err); err != nil || own.GOPROXY == usual.GOPROXY {
		d.allowReads("Go's default", policy.GoProxy, policy.GoArchives+policy.GoArchivesPath)
	}
	if err != nil {
		d.allowReads("Go's default", policy.GoChecksums)
		return
	}

	const source = `Go, from "go env"`
	var proxies []string
	for _, proxy := range d.splitAddresses(source, own.GOPROXY, ",| ") {
		if proxy != "direct" && proxy != "off" {
			proxies = append(proxies, withScheme(proxy))
		}
	}
	switch {
	case len(proxies) == 0:
		d.leave("%s: GOPROXY names no proxy, so each module's own host needs a rule", source)
	case own.GOPROXY != usual.GOPROXY:
		d.useMirrors(source, "GOPROXY", ",", proxies, chosen)
	}

	// GOSUMDB is NAME, NAME+KEY, or either with a URL.
	switch words := strings.Fields(own.GOSUMDB); {
	case own.GOSUMDB == "off":
		d.leave("%s: GOSUMDB=off; a module that go.sum lacks is checked in the sandbox, and the checksum database has no rule", source)
	case len(words) > 0:
		name, _, _ := strings.Cut(words[0], "+")
		if len(words) > 1 {
			name = words[1]
		}
		if own.GOSUMDB == usual.GOSUMDB {
			d.allowMirror(source, withScheme(name), public)
		} else if _, ok := d.allowMirror(source, withScheme(name), chosen); ok {
			d.leave("%s: your GOSUMDB; its host has a rule, so add the variable to env", source)
		}
	}
	if own.GOPRIVATE != "" {
		d.leave("%s: your GOPRIVATE; add this project's part of it to env, and those repositories to git.readRepos", source)
	}
}

func withScheme(address string) string {
	if strings.Contains(address, "://") {
		return address
	}
	return "https://" + address
}

func (d *drafter) python(ctx context.Context) {
	if !d.uses("Python", "pyproject.toml", "requirements*.txt", "setup.py", "Pipfile") {
		return
	}
	d.askPip(ctx)
	d.addBrowser(d.repo.named("pyproject.toml", "requirements*.txt"))
	d.allowNamedIn("Python", pipOption, d.repo.named("requirements*.txt"))
	d.allowNamedIn("Python", pythonIndexTable, d.repo.named("pyproject.toml"))
	d.allowNamedIn("Python", pythonIndex, d.repo.named("Pipfile", "uv.toml", "uv.lock"))
}

func (d *drafter) askPip(ctx context.Context) {
	const source = `Python, from "pip config"`
	out, err := d.machine.ask(ctx, "python3", "-I", "-m", "pip", "config", "list")
	d.leaveFailure("pip", err)
	settings, matches := map[string][]string{}, pipSetting.FindAllStringSubmatch(out, -1)
	for _, section := range []string{"global", "install", ":env:"} { // The last one wins.
		for _, m := range matches {
			if m[1] == section {
				settings[m[2]] = d.splitAddresses(source, strings.ReplaceAll(m[3], `\n`, " "), " ")
			}
		}
	}
	isUsual := func(address string) bool { return strings.TrimSuffix(address, "/") == "https://"+policy.PyPI+"/simple" }
	index, extra := settings["index-url"], settings["extra-index-url"]
	if len(index) == 0 || slices.ContainsFunc(slices.Concat(index, extra), isUsual) {
		d.allowReads("Python's default", policy.PyPI, policy.PyPIFiles)
	}
	d.useMirrors(source, "PIP_INDEX_URL", " ", slices.DeleteFunc(index, isUsual), chosen)
	d.useMirrors(source, "PIP_EXTRA_INDEX_URL", " ", extra, chosen)
	if i := slices.IndexFunc(d.env, func(v profile.Variable) bool { return v.Name == "PIP_INDEX_URL" }); i >= 0 && len(d.repo.named("uv.lock")) > 0 {
		d.setEnv("UV_DEFAULT_INDEX", d.env[i].Value)
	}
}

var (
	gemSource   = regexp.MustCompile(`(?m)^\s*source[ (]+["'](https?://[^"']+)`)
	mavenSource = regexp.MustCompile(`<(?:repository|pluginRepository)>(?s:.*?)<url>\s*(https?://[^<\s]+)`)
	// As in maven { url = uri("...") } and maven("...").
	gradleSource = regexp.MustCompile(`\bmaven\s*[({][^}"']*["'](https?://[^"']+)`)
	browserTool  = regexp.MustCompile(`(?m)(^|["'\s])(@playwright/test|(pytest-)?playwright|puppeteer)(["'=<>~\s]|$)`)
)

func (d *drafter) ruby(context.Context) {
	if !d.uses("Bundler", "Gemfile") {
		return
	}
	d.allowNamedIn("Bundler", gemSource, d.repo.named("Gemfile"))
	if slices.ContainsFunc(d.allow, func(r Rule) bool { return r.Host == "rubygems.org" }) {
		d.allowReads("Bundler's default", "index.rubygems.org")
	}
	for _, gem := range [][2]string{{"pg", "libpq-dev"}, {"mysql2", "default-libmysqlclient-dev"}} {
		if regexp.MustCompile(`(?m)^\s*gem ["']` + gem[0] + `["']`).MatchString(d.read("Gemfile", maxSettings)) {
			d.addPackage("Gemfile", gem[1])
		}
	}
}

func (d *drafter) java(context.Context) {
	maven, gradle := d.uses("Maven", "pom.xml"), d.uses("Gradle", "build.gradle*", "settings.gradle*")
	if maven || gradle {
		d.allowReads("Maven Central", "repo.maven.apache.org")
		d.allowNamedIn("Maven", mavenSource, d.repo.named("pom.xml"))
	}
	if gradle {
		d.allowReads("Gradle's plugins", "plugins.gradle.org", "plugins-artifacts.gradle.org")
		d.allowNamedIn("Gradle", gradleSource, d.repo.named("build.gradle*", "settings.gradle*"))
	}
	if len(d.repo.named("gradlew")) > 0 {
		hosts, _ := toolHosts("gradle")
		d.allowReads("Gradle's wrapper", append(hosts, "services.gradle.org")...)
	}
}

// addBrowser gives a project that drives one Debian's Chromium, whose libraries also suit the builds that such tools download.
func (d *drafter) addBrowser(manifests []string) {
	if i := slices.IndexFunc(manifests, func(file string) bool { return browserTool.MatchString(d.read(file, maxSettings)) }); i >= 0 {
		d.addPackage(manifests[i], "chromium")
		d.setEnv("PUPPETEER_EXECUTABLE_PATH", "/usr/bin/chromium")
		d.allowReads("Playwright's browsers", "cdn.playwright.dev", "playwright.download.prss.microsoft.com", "storage.googleapis.com/chrome-for-testing-public")
	}
}

func (d *drafter) apt(ctx context.Context) {
	lists := d.repo.named("Aptfile", "apt.txt")
	if len(lists) == 0 && !d.repo.has("debian/control") {
		return
	}
	d.found("apt")
	for _, file := range lists {
		for i, line := range strings.SplitN(d.read(file, maxSettings), "\n", 256) {
			line, _, _ = strings.Cut(line, "#")
			place := file + ", line " + strconv.Itoa(i+1)
			if words := strings.Fields(line); strings.ContainsAny(line, ":/\n") { // An address may hold a password.
				d.leave("%s: it is not a package's name", place)
			} else {
				for _, name := range words[:min(len(words), maxAlike)] {
					d.addPackage(place, name)
				}
			}
		}
	}
	out, err := d.machine.ask(ctx, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
	if err != nil {
		d.leave("apt's hosts: %v", err)
	}
	for _, address := range strings.Fields(out) {
		// apt has no default to compare with. A port is the one sign of a mirror of the company's.
		from := public
		if m, _ := parseMirror(address); strings.Contains(m.host, ":") {
			from = chosen
		}
		d.allowMirror("apt, from this machine's sources", address, from)
	}
}

func (d *drafter) unknownEcosystems() {
	for _, file := range d.repo.named("composer.json", "deno.json*", "environment.y*ml", "flake.nix", "mix.exs", "*.csproj", "Package.swift", "pubspec.yaml") {
		d.leave("%s: cage has no preset for this package manager", file)
	}
}
