package toolchain

import (
	"strings"
	"testing"
	"testing/fstest"
)

type files = map[string]string

func read(contents files) Project {
	tree := fstest.MapFS{}
	for name, content := range contents {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return Read(tree)
}

func TestProjects(t *testing.T) {
	const npm = "npm install --no-save --no-audit --no-fund"
	for _, tt := range []struct {
		files                files
		tools, install, test string
	}{
		{files{"README.md": "", "docs/package.json": "{}", "a/b/go.mod": ""}, "", "", ""},
		{files{"package.json": `{"scripts": {"x": "echo \"}\"", "test": "jest"}}`}, "node@24", npm, "npm run test"},
		{files{"package.json": `{"jest": {"test": 1}, "engines": {"node": ">=18"}}`, ".nvmrc": "\ufeff# Ours.\r\nv22.13.1\r\n"}, "node@22.13.1", npm, ""},
		{files{"package.json": `{"packageManager": "pnpm@11.8.0+sha512.ab", "engines": {"node": "^20 || ^22"}}`, "pnpm-lock.yaml": ""},
			"node@22 pnpm@11.8.0", "pnpm install --frozen-lockfile", ""},
		{files{"package.json": "{}", "yarn.lock": "__metadata:\n", ".node-version": "lts/*"}, "node@24 yarn@4", "yarn install --immutable", ""},
		{files{"package.json": `{"volta": {"node": "20.1.0"}}`, "yarn.lock": ""}, "node@20.1.0 yarn@1", "yarn install --frozen-lockfile", ""},
		{files{
			"package.json": `{"packageManager": "bun@1.3.0", "engines": {"node": ">=24"}}`, "bun.lock": "{}",
			"pyproject.toml": "[project]\nrequires-python = \">=3.14\"", "uv.lock": "",
		}, "node@24 bun@1.3.0 python@3.14 uv@latest", "bun install --frozen-lockfile\nuv sync --frozen", "bun test && uv run python -m unittest"},
		{files{"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.9'\npytest = '*'"}, "python@system poetry@latest", "poetry install", "poetry run python -m pytest"},
		{files{"requirements.txt": "", "requirements-dev.txt": "", "manage.py": "", ".python-version": "3.10\n3.11"},
			"python@3.10", "pip install -r requirements.txt -r requirements-dev.txt", "python manage.py test"},
		{files{"go.mod": "module a\n\ngo 1.24\ntoolchain go1.25.9\n", "tools/go.mod": "go 1.20"}, "go@1.25.9", "go mod download", "go test ./..."},
		{files{"Cargo.toml": "", "rust-toolchain.toml": "[toolchain]\nchannel = \"1.96\""}, "rust@1.96", "cargo fetch", "cargo test"},
		{files{"Cargo.toml": ""}, "rust@stable", "cargo fetch", "cargo test"},
		{files{"Gemfile": `ruby "~> 3.2.1"`, "spec/a.rb": ""}, "ruby@3.2", "bundle install", "bundle exec rspec"},
		{files{"Gemfile": "ruby file: '.ruby-version'", ".ruby-version": "ruby-3.4.4", "bin/rails": ""}, "ruby@3.4.4", "bundle install", "bin/rails test"},
		{files{"pom.xml": "<maven.compiler.source>1.8</maven.compiler.source>"}, "java@8 maven@3", "mvn --batch-mode --quiet test-compile", "mvn test"},
		{files{"gradlew": "", "build.gradle.kts": "languageVersion = JavaLanguageVersion.of(17)"}, "java@17", "./gradlew --no-daemon testClasses", "./gradlew test"},
		{files{"-my api/go.mod": "go 1.22", "web/package.json": "{}", "web/.nvmrc": "20"},
			"go@1.22 node@20", "(cd './-my api' && go mod download)\n(cd ./web && " + npm + ")", "(cd './-my api' && go test ./...)"},
	} {
		p := read(tt.files)
		var tools []string
		for _, tool := range p.Tools {
			tools = append(tools, tool.Name+"@"+tool.Version)
		}
		if strings.Join(tools, " ") != tt.tools || strings.TrimSpace(p.Install()) != tt.install || p.Test() != tt.test {
			t.Errorf("%q\ngives %q, %q and %q", tt.files, tools, p.Install(), p.Test())
		}
	}
}

func TestRangesBecomeAVersionThatTheyAllow(t *testing.T) {
	for _, tt := range [][3]string{
		{"node", ">=12", "24"}, {"node", ">= 18 < 21", "20"}, {"node", "22.x", "22"}, {"node", "~22.13.0", "22.13.0"}, {"node", ">=26", "26"}, {"node", "*", "24"},
		{"node", "lts/iron", "lts/iron"}, {"python", ">=3.9,<3.13", "3.12"}, {"python", "~=3.11", "3.11"}, {"python", "==3.12.*", "3.12"},
		{"python", "3.13", "3.13"}, {"ruby", ">= 3.1", "3.4"}, {"node", "{{exec(command='x')}}", ""},
	} {
		if got := Version(tt[0], tt[1]); got != tt[2] {
			t.Errorf("%s %q gives %q, want %q", tt[0], tt[1], got, tt[2])
		}
	}
}

func TestAVersionThatIsNoneIsNamed(t *testing.T) {
	if p := read(files{".nvmrc": "$(reboot)"}); len(p.Tools) > 0 || len(p.Skipped) != 1 || !strings.HasPrefix(p.Skipped[0], ".nvmrc: ") {
		t.Errorf("it gives %+v", p)
	}
}
