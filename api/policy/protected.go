package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// DefaultProtectedPaths returns the patterns, as in .gitignore, that every sandbox protects unless its spec lifts them.
// A name that its tool reads only at the root is anchored there, which spares templates and test data.
func DefaultProtectedPaths() []string {
	return slices.Concat(
		// What CI is told to run, with the repository's secrets.
		strings.Fields(`.github/workflows/ .github/actions/ *.gitlab-ci.yml *.gitlab-ci.yaml .gitlab/ci/ .gitlab-ci/
			.gitea/workflows/ .gitea/actions/ .forgejo/workflows/ .forgejo/actions/ .circleci/ .buildkite/ buildkite.y*ml /buildkite/pipeline.*
			/.travis.yml /.drone.* /.woodpecker.y*ml /.woodpecker/ Jenkinsfile /Jenkinsfile.* *.Jenkinsfile
			azure-pipelines*.y*ml .azure-pipelines/ .azure-pipelines.y*ml /bitbucket-pipelines.yml
			/appveyor.yml /.appveyor.yml /.cirrus.* /.semaphore/ /.teamcity/ /.tekton/ /.harness/ /.builds/ /.build.yml
			cloudbuild.y*ml cloudbuild.json buildspec.y*ml /codemagic.yaml /bitrise.yml
			/.zuul.yaml /zuul.yaml /.zuul.d/ /zuul.d/ /.prow.yaml /.prow/ .readthedocs.y*ml netlify.toml vercel.json
			/atlantis.yaml /digger.yml /.terrateam/`),
		// What decides who merges. Names match in any letter case, so "OWNERS" would take in every folder called owners.
		strings.Fields(`CODEOWNERS [!a-z]WNERS /OWNERS_ALIASES /.mergify.y*ml /.mergify/ .github/mergify.y*ml .kodiak.toml
			/bors.toml .github/bors.toml /rust-bors.toml /.bulldozer.yml /.policy.yml /.pullapprove.yml /.aviator/ /.cm/ .trunk/trunk.yaml
			.github/settings.yml /.asf.yaml .github/dependabot.y*ml .github/auto-merge.yml .github/auto-approve.yml .github/labeler.yml
			renovate.json renovate.json[5c] /.renovaterc*`),
		// What cage and the agents obey.
		strings.Fields(`.cage.yaml .cage.yml .claude/ .codex/ .gemini/ .agents/ .mcp.json **/.cursor/mcp.json **/.cursor/hooks.json .github/hooks/`),
		// What a laptop runs unasked, once the branch is checked out or opened.
		strings.Fields(`.envrc .husky/ .githooks/ .pre-commit-config.y*ml /prek.toml /.overcommit.yml /.git-hooks/
			/lefthook.* /.lefthook* /lefthook-local.* .config/lefthook*
			.devcontainer/ .devcontainer.json **/.vscode/tasks.json **/.vscode/settings.json **/.vscode/mcp.json *.code-workspace
			.idea/workspace.xml .idea/watcherTasks.xml .zed/settings.json .zed/tasks.json .exrc .nvimrc .nvim.lua .lazy.lua .dir-locals*.el
			mise.toml .mise.toml mise.*.toml .mise.*.toml .rtx.toml .mise/ /mise/config*.toml /mise/conf.d/ **/.config/mise*.toml **/.config/mise/`),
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
	case neverMatches(pattern):
		return errors.New("it can never match a path in a repository")
	}
	return nil
}

func neverMatches(pattern string) bool {
	name := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(trimSpaces(pattern), "./"), "/"), "/")
	return !doublestar.ValidatePattern(PathGlob(pattern)) ||
		slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." || part == ".." })
}

// PathGlob turns a pattern as in .gitignore into a glob from the repository's root. It also takes "./a" for "/a".
func PathGlob(pattern string) string {
	return anchor(strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`).Replace(pattern))
}

// ProtectedGlobs is PathGlob for patterns that protect. A stored pattern may have been written as a glob from
// the root, in which {a,b} means a or b and "a/" covers a file called a too. So both readings are protected.
func ProtectedGlobs(patterns ...string) (globs []string) {
	for _, pattern := range patterns {
		stored := strings.TrimLeft(strings.TrimPrefix(pattern, "./"), "/")
		if strings.HasSuffix(pattern, "/") {
			stored += "**"
		}
		var readings []string
		for _, glob := range []string{PathGlob(pattern), anchor(pattern), stored} {
			if strings.HasSuffix(stored, "/**") && glob+"*" == stored {
				glob = stored
			}
			isNew := glob != "" && doublestar.ValidatePattern(glob) && !slices.Contains(readings, glob) && !slices.Contains(readings, "**/"+glob)
			if isNew || readings == nil {
				readings = append(readings, glob)
			}
		}
		globs = append(globs, readings...)
	}
	return globs
}

// anchor relies on a glob's covering all that is in the folders that it matches.
func anchor(pattern string) string {
	name, folder := strings.CutSuffix(trimSpaces(pattern), "/")
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if len(part) > 2 && strings.Trim(part, "*") == "" {
			parts[i] = "**"
		}
	}
	if len(parts) == 1 {
		parts = slices.Insert(parts, 0, "**")
	}
	if last := len(parts) - 1; parts[last] == "**" { // In a glob, "a/**" would match a itself.
		parts[last] = "*"
	}
	if folder {
		parts = append(parts, "*")
	}
	return strings.TrimLeft(strings.TrimPrefix(strings.Join(parts, "/"), "./"), "/")
}

// trimSpaces drops the spaces at the end that no backslash keeps.
func trimSpaces(pattern string) string {
	trimmed := strings.TrimRight(pattern, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != pattern {
		return trimmed + " "
	}
	return trimmed
}
