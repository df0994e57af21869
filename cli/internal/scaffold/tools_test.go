package scaffold

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/egress/scan/scantest"
)

func (o outcome) installs(tools string, setup ...string) {
	o.Helper()
	var got []string
	for _, name := range slices.Sorted(maps.Keys(o.Tools)) {
		got = append(got, name+"@"+o.Tools[name])
	}
	o.same("the tools", []string{strings.Join(got, " ")}, tools)
	o.same("the setup", strings.Split(strings.TrimSpace(o.Setup), "\n"), setup...)
}

func TestEachFileOfAProjectIsUsedOrNamed(t *testing.T) {
	o := newSite(t, map[string]string{
		"repo/package.json": `{"packageManager": "bun@1.3.0", "engines": {"node": ">=24"}, "devDependencies": {"@playwright/test": "1"}}`, "repo/bun.lock": "{}",
		"repo/pyproject.toml": "[project]\nrequires-python = \">=3.14\"", "repo/uv.lock": "version = 1", "repo/examples/a/go.mod": "", "repo/.bun-version": "$(x)",
	}).draft("PATH=")
	o.installs("bun@1.3.0 node@24 python@3.14 uv@latest", "bun install --frozen-lockfile", "uv sync --frozen")
	o.same("what was found", o.Found, "Go", "npm", "Python", "package.json", "pyproject.toml", "bun.lock", "uv.lock")
	o.same("the packages", o.Packages, "chromium")
	o.lists("examples/a/go.mod: cage has no install command", ".bun-version")
}

func TestMisesOwnFilesKeepTheirSay(t *testing.T) {
	o := newSite(t, map[string]string{
		"repo/.tool-versions": "# Ours.\nnodejs 22.1.0\nterraform 1.9.0\n", "repo/mise.toml": "[tools]\ngo = {version = '1.25'}", "repo/go.mod": "go 1.20", "repo/.nvmrc": "18",
	}).draft("PATH=")
	o.installs("", "go mod download")
	o.lists("the hosts that terraform comes from")
	if rules := describe(o.Network.Allow); !slices.Contains(rules, "GET,HEAD nodejs.org") || !slices.Contains(rules, "GET,HEAD dl.google.com/go") {
		t.Errorf("the rules are %q", rules)
	}
}

func TestADevContainer(t *testing.T) {
	secret := scantest.GitHubToken()
	o := newSite(t, map[string]string{"repo/package.json": "{}", "repo/.ruby-version": "3.3.1", "repo/.devcontainer/devcontainer.json": `{
		// People leave comments.
		"image": "mcr.microsoft.com/devcontainers/python:1-3.12-bookworm", "dockerComposeFile": "compose.yml", "service": "app", "forwardPorts": [3000],
		"features": {"ghcr.io/devcontainers/features/node:1": {"version": "22"}, "ghcr.io/devcontainers/features/ruby:1": "3.1", "ghcr.io/devcontainers/features/aws-cli:1": {}},
		"containerEnv": {"MODE": "dev", "MINE": "${localEnv:MINE}", "KEY": "` + secret + `"}, "remoteEnv": {"PATH": "${containerWorkspaceFolder}/bin:${containerEnv:PATH}"},
		"onCreateCommand": "sudo apt-get install -y x", "postCreateCommand": {"b": ["echo", "a b"], "a": "make db"},
	}`, "repo/.devcontainer/compose.yml": `services:
  app: {image: example.com/app, environment: {DB_POOL: 2, QUEUE: "redis://cache/2", OTHER: x}}
  db: {image: "postgres:17", environment: {POSTGRES_USER: shop, POSTGRES_PASSWORD: "a@b"}}
  cache: {image: redis}
  console: {image: adminer}`}).draft("PATH=")
	o.installs("node@22 python@3.12 ruby@3.3.1", "npm install --no-save --no-audit --no-fund", "make db", "echo 'a b'")
	o.same("the variables", assignments(o.Env), "NPM_CONFIG_AUDIT=false", "PATH=/workspace/bin:$PATH", "MODE=dev",
		"DB_POOL=2", "QUEUE=redis://cache/2", "DATABASE_URL=postgresql://shop:a%40b@db:5432/shop")
	if o.lists("forwardPorts", "aws-cli", "MINE", "KEY", "may need root", `"console"`); len(o.Services) != 2 {
		t.Errorf("the services are %+v", o.Services)
	}
	o.hides(secret)
}
