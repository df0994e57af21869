package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// DefaultProtectedPaths returns the patterns, as in .gitignore, that every sandbox protects unless its spec lifts them.
func DefaultProtectedPaths() []string {
	return slices.Concat(
		// What CI is told to run, with the repository's secrets.
		strings.Fields(`.github/workflows/ .github/actions/ .gitlab-ci.yml .gitlab-ci.yaml *.gitlab-ci.yml .gitlab/ci/ .gitlab-ci/
			.gitea/workflows/ .gitea/actions/ .forgejo/workflows/ .forgejo/actions/ .circleci/ .buildkite/ buildkite.yml buildkite.yaml
			.travis.yml .drone.yml .drone.yaml .drone.star .drone.jsonnet .woodpecker.yml .woodpecker.yaml .woodpecker/ Jenkinsfile Jenkinsfile.*
			azure-pipelines*.yml azure-pipelines*.yaml .azure-pipelines/ .azure-pipelines.yml bitbucket-pipelines.yml
			appveyor.yml .appveyor.yml .cirrus.yml .cirrus.star .semaphore/ .teamcity/ .tekton/ .harness/ .builds/ /.build.yml
			cloudbuild.yaml cloudbuild.yml cloudbuild.json buildspec.yml buildspec.yaml codemagic.yaml bitrise.yml
			.zuul.yaml zuul.yaml .zuul.d/ zuul.d/ .prow.yaml .prow/ .readthedocs.yaml .readthedocs.yml netlify.toml vercel.json atlantis.yaml`),
		// What decides who merges.
		strings.Fields(`CODEOWNERS OWNERS OWNERS_ALIASES .mergify.yml .mergify/ .github/mergify.yml .kodiak.toml bors.toml .bulldozer.yml .policy.yml
			.aviator/ .cm/ .github/settings.yml .asf.yaml .github/dependabot.yml .github/dependabot.yaml .github/auto-merge.yml .github/labeler.yml
			renovate.json renovate.json5 .renovaterc .renovaterc.json .renovaterc.json5`),
		// What cage and the agents obey.
		strings.Fields(`.cage.yaml .cage.yml .claude/ .codex/ .gemini/ .agents/ .mcp.json **/.cursor/mcp.json **/.cursor/hooks.json`),
		// What a laptop runs unasked, once the branch is checked out or opened.
		strings.Fields(`.envrc .husky/ .githooks/ .pre-commit-config.yaml .pre-commit-config.yml .overcommit.yml
			lefthook.* .lefthook.* lefthook-local.* .lefthook-local.* .lefthook/ .config/lefthook.*
			.devcontainer/ .devcontainer.json **/.vscode/tasks.json **/.vscode/settings.json **/.vscode/mcp.json *.code-workspace
			.idea/workspace.xml .idea/startup.xml .idea/watcherTasks.xml .zed/settings.json .exrc .nvim.lua .dir-locals.el
			mise.toml .mise.toml mise.*.toml .mise.*.toml .mise/ /mise/config*.toml .config/mise.toml .config/mise/`),
	)
}

// CheckPathPattern returns an error if a new pattern would not do what it does in .gitignore.
func CheckPathPattern(pattern string) error {
	switch {
	case strings.HasPrefix(pattern, "!"):
		return errors.New(`it starts with "!": list what a push may change in git.unprotectedPaths`)
	case strings.HasPrefix(pattern, "#"):
		return errors.New(`it starts with "#", as a comment does: write \# for a name that starts so`)
	case strings.Contains(pattern, "[:"):
		return errors.New("it has a class such as [:digit:]: write a range such as [0-9]")
	case strings.Trim(pattern, "/. ") == "" || slices.Contains(strings.Split(pattern, "/"), "..") || !doublestar.ValidatePattern(PathGlob(pattern)):
		return errors.New("it can never match a path in a repository")
	}
	return nil
}

// PathGlob turns a pattern as in .gitignore into a glob from the repository's root. It also takes "./a" for "/a".
func PathGlob(pattern string) string {
	return anchor(strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(pattern))
}

// ProtectedGlobs is PathGlob for patterns that protect. Stored ones rely on {a,b} meaning a or b,
// which it does not in .gitignore, so such a pattern protects both readings.
func ProtectedGlobs(patterns ...string) (globs []string) {
	for _, pattern := range patterns {
		globs = append(globs, PathGlob(pattern))
		if expanding := anchor(pattern); expanding != PathGlob(pattern) && doublestar.ValidatePattern(expanding) {
			globs = append(globs, expanding)
		}
	}
	return globs
}

func anchor(pattern string) string {
	if !strings.HasSuffix(pattern, `\ `) {
		pattern = strings.TrimRight(pattern, " ")
	}
	name, folder := strings.CutSuffix(pattern, "/")
	if !strings.Contains(name, "/") {
		name = "**/" + name
	}
	if folder {
		name += "/**"
	}
	return strings.TrimLeft(strings.TrimPrefix(name, "./"), "/")
}
