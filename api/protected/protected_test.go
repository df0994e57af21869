package protected_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/protected"
)

func paths(t testing.TB, protect []string, lift ...string) protected.Paths {
	t.Helper()
	for i := range lift {
		lift[i] = policy.PathGlob(lift[i])
	}
	p, err := protected.New(protect, lift)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func defaults() []string { return policy.ProtectedGlobs(policy.DefaultProtectedPaths()...) }

// expect checks each of a list of paths, as a file and as a link.
func expect(t *testing.T, p protected.Paths, asFile, asLink bool, list ...string) {
	t.Helper()
	for _, path := range list {
		if file, link := p.Covers(path, false), p.Covers(path, true); file != asFile || link != asLink {
			t.Errorf("%q is covered as a file: %t, as a link: %t; want %t, %t", path, file, link, asFile, asLink)
		}
	}
}

func TestCovers(t *testing.T) {
	p := paths(t, append(defaults(), "/Deploy/", "**/hooks/*.sh", "{ci/jobs,tools}/*.yml", "caf\u00e9.sh"))
	expect(t, p, true, true,
		".github/workflows/ci.yml", ".github/workflows/a/b\n.yml", ".github/workflows", ".claude/settings.json", ".envrc", ".envrc/x",
		".GITHUB/Workflows/ci.yml", ".hu\u017fky/pre-commit", ".env\u200crc", "cafe\u0301.sh", `.vscode\tasks.json`, ".envrc. ", ".mcp.json::$DATA",
		"deploy/prod/app.yml", "a/b/hooks/run.sh", "ci/jobs/test.yml")
	expect(t, p, false, true, ".github", "web/.Claude", ".vscode", "a/hooks", "ci", "ci/jobs", "tools")
	expect(t, p, false, false, "README.md", "src", ".github/workflows-old/ci.yml", ".envrc.example", "deployment")
}

func TestDefaults(t *testing.T) {
	for _, pattern := range policy.DefaultProtectedPaths() {
		if err := policy.CheckPathPattern(pattern); err != nil {
			t.Errorf("%s: %v", pattern, err)
		}
	}
	p := paths(t, defaults())
	expect(t, p, true, true, strings.Fields(`.gitlab-ci.yml ci/test.gitlab-ci.yml .gitea/workflows/a.yml .forgejo/workflows/a.yml .circleci/config.yml
		.buildkite/pipeline.yml .travis.yml .drone.yml .woodpecker.yaml Jenkinsfile api/Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml
		CODEOWNERS .github/CODEOWNERS docs/CODEOWNERS OWNERS pkg/OWNERS .mergify.yml .github/.kodiak.toml renovate.json .github/renovate.json5
		.cage.yaml .claude/settings.local.json .claude/skills/a/SKILL.md .claude/commands/a.md .claude/agents/a.md web/.claude/settings.json
		.codex/config.toml .gemini/settings.json .mcp.json .pre-commit-config.yaml lefthook.yml .lefthook-local.toml .config/lefthook.json
		.githooks/pre-commit .devcontainer/devcontainer.json .vscode/settings.json mise.toml .config/mise/config.toml web/.envrc`)...)
	expect(t, p, false, false, strings.Fields(`CLAUDE.md AGENTS.md Makefile package.json docs bin lib node_modules config src/current
		app/views/owners/index.html owners internal/jenkinsfile.go cmd/lefthook.go docs/lefthook.md mise.go testdata/.travis.yml
		.github/ISSUE_TEMPLATE/bug.md .github/pull_request_template.md .vscode/extensions.json`)...)
}

func TestLifting(t *testing.T) {
	p := paths(t, defaults(), ".github/workflows/docs.yml", ".claude/commands/", "*.md")
	expect(t, p, false, false, ".github/workflows/docs.yml", ".claude/commands/a.txt", ".husky/README.md")
	expect(t, p, true, true, ".github/workflows/ci.yml", ".github/workflows/DOCS.yml", ".github/workflows/docs.yml.", ".github/workflows/do\u200ccs.yml",
		".github/workflows", ".claude/commands", ".claude/settings.json", ".envrc:a.md")
	expect(t, p, false, true, ".github")
}

func TestBadGlobIsAnError(t *testing.T) {
	for _, glob := range []string{"[a", "{a,b", "/", `a\`} {
		_, protectErr := protected.New([]string{glob}, nil)
		if _, liftErr := protected.New(nil, []string{glob}); protectErr == nil || liftErr == nil {
			t.Errorf("%q passed", glob)
		}
	}
}

// cases makes patterns and the paths to try them on.
func cases(count int) (patterns, files []string) {
	random := rand.New(rand.NewPCG(11, 4))
	join := func(most int, glue string, part func() string) string {
		parts := make([]string, 1+random.IntN(most))
		for i := range parts {
			parts[i] = part()
		}
		return strings.Join(parts, glue)
	}
	oneOf := func(choices ...string) func() string {
		return func() string { return choices[random.IntN(len(choices))] }
	}
	atom := oneOf("a", "a", "b", "b", "A", "*", "*", "?", "[ab]", "[!a]", "[^A-Z]", "[+-a]", ".c", `\*`, `\ `, `\\`, " ", "{a,b}", ",")
	segment := func() string {
		return oneOf("**", "***", "a", "b", "*", join(3, "", atom), join(2, "", atom), atom())()
	}
	for range count {
		patterns = append(patterns, oneOf("", "", "/")()+join(3, "/", segment)+oneOf("", "", "/", " ")())
	}
	for range 300 {
		files = append(files, join(4, "/", oneOf("a", "a", "b", "b", "A", "ab", "ba", "aab", "a.c", "*", "a a", "{a,b}", "a,")))
	}
	return patterns, slices.Compact(slices.Sorted(slices.Values(files)))
}

func TestPatternsMeanWhatTheyDoToGit(t *testing.T) {
	patterns, files := cases(400)
	patterns = slices.DeleteFunc(patterns, func(pattern string) bool { return policy.CheckPathPattern(pattern) != nil })
	if len(patterns) < 300 {
		t.Fatalf("only %d patterns are accepted", len(patterns))
	}
	// Each pattern has a folder of its own, so that one run of git judges them all.
	dir := t.TempDir()
	var asked strings.Builder
	for i, pattern := range patterns {
		folder := filepath.Join(dir, fmt.Sprint(i))
		if err := os.Mkdir(folder, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(folder, ".gitignore"), []byte(pattern+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			fmt.Fprintf(&asked, "%d/%s\x00", i, file)
		}
	}
	git := exec.Command("sh", "-c", "git init -q && git -c core.ignoreCase=false check-ignore --no-index --stdin -z")
	git.Dir, git.Env, git.Stdin = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}, strings.NewReader(asked.String())
	out, err := git.Output()
	if err != nil {
		t.Fatal(err)
	}
	ignored := map[string]bool{}
	for path := range strings.SplitSeq(string(out), "\x00") {
		ignored[path] = true
	}
	for i, pattern := range patterns {
		protecting, lifting := paths(t, policy.ProtectedGlobs(pattern)), paths(t, []string{"**"}, pattern)
		for _, file := range files {
			want := ignored[fmt.Sprintf("%d/%s", i, file)]
			if lifted := !lifting.Covers(file, false); lifted != want || want && !protecting.Covers(file, false) {
				t.Errorf("%q on %q: git ignores it: %t, it is lifted: %t, protected: %t", pattern, file, want, lifted, protecting.Covers(file, false))
				break
			}
		}
	}
}

func TestStoredPatternsProtectWhatTheyDid(t *testing.T) {
	patterns, files := cases(400)
	for _, pattern := range append(patterns, "!a", "#a", "./a/", "{a/b,b}/*", "{/a,b}") {
		// The first release took a pattern for a glob from the root.
		glob := strings.TrimLeft(strings.TrimPrefix(pattern, "./"), "/")
		if strings.HasSuffix(pattern, "/") {
			glob += "**"
		}
		before, now := paths(t, []string{glob}), paths(t, policy.ProtectedGlobs(pattern))
		for _, file := range append(files, "!a", "#a") {
			if isLink := len(file)%2 == 0; before.Covers(file, isLink) && !now.Covers(file, isLink) {
				t.Errorf("%q no longer protects %q (a link: %t)", pattern, file, isLink)
				break
			}
		}
	}
}

func BenchmarkCovers(b *testing.B) {
	p := paths(b, defaults())
	for b.Loop() {
		p.Covers("services/billing/internal/invoice/render_test.go", false)
	}
}
