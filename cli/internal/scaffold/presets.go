package scaffold

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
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
		d.Found = append(d.Found, ecosystem)
	}
	return found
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
	d.addPackage("Go", "golang-go")
	own, err := askGo(ctx, d.machine)
	if err != nil {
		d.leave("Go's hosts: %v", err)
		return
	}
	usual, _ := askGo(ctx, d.machine.without("GO", "GOENV=off")) // If this fails, the settings count as the user's.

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
	case own.GOPROXY == usual.GOPROXY:
		d.allowMirror(source, proxies[0], public)
	default:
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
	d.allowNamedIn("Python", pipOption, d.repo.named("requirements*.txt"))
	d.allowNamedIn("Python", pythonIndexTable, d.repo.named("pyproject.toml"))
	d.allowNamedIn("Python", pythonIndex, d.repo.named("Pipfile", "uv.toml", "uv.lock"))
}

func (d *drafter) askPip(ctx context.Context) {
	const source = `Python, from "pip config"`
	out, err := d.machine.ask(ctx, "python3", "-I", "-m", "pip", "config", "list")
	if err != nil {
		d.leave("pip's hosts: %v", err)
		return
	}
	settings, matches := map[string][]string{}, pipSetting.FindAllStringSubmatch(out, -1)
	for _, section := range []string{"global", "install", ":env:"} { // The last one wins.
		for _, m := range matches {
			if m[1] == section {
				settings[m[2]] = d.splitAddresses(source, strings.ReplaceAll(m[3], `\n`, " "), " ")
			}
		}
	}
	// No setting names the default index, or the other host that has its files.
	const defaults = "from pip._internal.models.index import PyPI as i; print(i.simple_url, i.file_storage_domain)"
	out, err = d.machine.ask(ctx, "python3", "-I", "-c", defaults)
	usual := strings.Fields(out)
	isUsual := func(address string) bool {
		return len(usual) > 0 && strings.TrimSuffix(address, "/") == strings.TrimSuffix(usual[0], "/")
	}
	index, extra := settings["index-url"], settings["extra-index-url"]
	if len(index) == 0 || slices.ContainsFunc(slices.Concat(index, extra), isUsual) {
		if err != nil {
			d.leave("pip's default hosts: %v", err)
		}
		for _, address := range usual {
			d.allowMirror("Python, pip's default", withScheme(address), public)
		}
	}
	d.useMirrors(source, "PIP_INDEX_URL", " ", slices.DeleteFunc(index, isUsual), chosen)
	d.useMirrors(source, "PIP_EXTRA_INDEX_URL", " ", extra, chosen)
}

func (d *drafter) apt(ctx context.Context) {
	lists := d.repo.named("Aptfile", "apt.txt")
	if len(lists) == 0 && !d.repo.has("debian/control") {
		return
	}
	d.Found = append(d.Found, "apt")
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
	for _, file := range d.repo.named("Gemfile", "pom.xml", "build.gradle*", "composer.json", "mix.exs", "*.csproj", "Package.swift", "pubspec.yaml") {
		d.leave("%s: cage has no preset for this package manager", file)
	}
}
