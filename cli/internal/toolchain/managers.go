package toolchain

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// language has package managers, of which the first that fits a folder is the one.
type language struct {
	name     string
	managers []manager
}

type manager struct {
	// A folder is its if it has that file, with a match for the pattern in it.
	file, pattern string
	// tool is what it needs beside its language's, if anything.
	tool     string
	commands func(folder) (install, test string)
}

func (m manager) manages(f folder) bool {
	return f.has(m.file) && (m.pattern == "" || f.mentions(m.pattern, m.file))
}

func (f folder) mentions(pattern string, files ...string) bool {
	return slices.ContainsFunc(files, func(name string) bool { return regexp.MustCompile(pattern).MatchString(f.text(name)) })
}

func managers() []language {
	const named = `"packageManager"\s*:\s*"`
	return []language{
		{"node", []manager{
			{"pnpm-lock.yaml", "", "pnpm", node("pnpm", " --frozen-lockfile")},
			{"yarn.lock", "(?m)^__metadata:", "yarn", node("yarn", " --immutable")},
			{"yarn.lock", "", "yarn", node("yarn", " --frozen-lockfile")},
			{"bun.lock", "", "bun", node("bun", " --frozen-lockfile")},
			{"bun.lockb", "", "bun", node("bun", " --frozen-lockfile")},
			{"package.json", named + "pnpm@", "pnpm", node("pnpm", "")},
			{"package.json", named + "yarn@", "yarn", node("yarn", "")},
			{"package.json", named + "bun@", "bun", node("bun", " --no-save")},
			// It follows the lockfile as "npm ci" does, and keeps what is installed already.
			{"package.json", "", "", node("npm", " --no-save --no-audit --no-fund")},
		}},
		{"python", []manager{
			{"uv.lock", "", "uv", python("uv sync --frozen", "uv run ")},
			{"poetry.lock", "", "poetry", python("poetry install", "poetry run ")},
			{"pyproject.toml", `(?m)^\[tool\.poetry[.\]]`, "poetry", python("poetry install", "poetry run ")},
			{"pyproject.toml", `(?m)^\[(tool\.uv[.\]]|dependency-groups\])`, "uv", python("uv sync", "uv run ")},
			{"Pipfile", "", "pipenv", python("pipenv install --dev", "pipenv run ")},
			{"requirements.txt", "", "", requirements},
			{"requirements-dev.txt", "", "", requirements},
			{"pyproject.toml", `(?m)^\[project\]`, "", python("pip install -e '.[dev,test,tests]'", "")},
			{"setup.py", "", "", python("pip install -e '.[dev,test,tests]'", "")},
		}},
		{"go", []manager{{"go.mod", "", "", always("go mod download", "go test ./...")}}},
		{"rust", []manager{{"Cargo.toml", "", "", always("cargo fetch", "cargo test")}}},
		{"ruby", []manager{{"Gemfile", "", "", bundler}}},
		{"java", []manager{
			{"mvnw", "", "", always("./mvnw --batch-mode --quiet test-compile", "./mvnw test")},
			{"gradlew", "", "", always("./gradlew --no-daemon testClasses", "./gradlew test")},
			{"pom.xml", "", "maven", always("mvn --batch-mode --quiet test-compile", "mvn test")},
			{"build.gradle.kts", "", "gradle", always("gradle --no-daemon testClasses", "gradle test")},
			{"build.gradle", "", "gradle", always("gradle --no-daemon testClasses", "gradle test")},
		}},
	}
}

func always(install, test string) func(folder) (string, string) {
	return func(folder) (string, string) { return install, test }
}

func node(program, options string) func(folder) (string, string) {
	return func(f folder) (install, test string) {
		switch {
		case f.mentions(`"scripts"\s*:\s*\{(\s*"[^"]*"\s*:\s*"(\\.|[^"\\])*"\s*,)*\s*"test"\s*:`, "package.json"):
			test = program + " run test"
		case program == "bun":
			test = "bun test"
		}
		return program + " install" + options, test
	}
}

// python's tests run in the package manager's environment, which run enters.
func python(install, run string) func(folder) (string, string) {
	return func(f folder) (string, string) {
		switch {
		case f.mentions(`\bpytest\b`, append(requirementFiles(), "pyproject.toml", "setup.py", "setup.cfg", "Pipfile")...):
			return install, run + "python -m pytest"
		case f.has("manage.py"):
			return install, run + "python manage.py test"
		}
		return install, run + "python -m unittest"
	}
}

func requirementFiles() []string {
	return strings.Fields("requirements.txt requirements-dev.txt requirements_dev.txt dev-requirements.txt requirements-test.txt test-requirements.txt")
}

func requirements(f folder) (string, string) {
	files := slices.DeleteFunc(requirementFiles(), func(name string) bool { return !f.has(name) })
	return python("pip install -r "+strings.Join(files, " -r "), "")(f)
}

func bundler(f folder) (install, test string) {
	switch {
	case f.has("spec"):
		test = "bundle exec rspec"
	case f.has("bin/rails"):
		test = "bin/rails test"
	case f.has("Rakefile"):
		test = "bundle exec rake test"
	}
	return "bundle install", test
}

// Language names the one that a file of a package manager's belongs to, or is "".
func Language(file string) string {
	for _, language := range managers() {
		if slices.ContainsFunc(language.managers, func(m manager) bool { return m.file == path.Base(file) }) {
			return language.name
		}
	}
	return ""
}
