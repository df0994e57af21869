package scaffold

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/spec"
)

// site is a folder that holds "repo" and "home".
type site struct {
	*testing.T
	dir string
}

// newSite writes files. A content of "-> TARGET" makes a link, and $DIR stands for the folder.
func newSite(t *testing.T, files map[string]string) site {
	t.Helper()
	s := site{t, t.TempDir()}
	s.must(os.Mkdir(s.path("repo"), 0o755))
	for name, content := range files {
		s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
		content = strings.ReplaceAll(content, "$DIR", s.dir)
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			s.must(os.Symlink(target, s.path(name)))
		} else {
			s.must(os.WriteFile(s.path(name), []byte(content), 0o755))
		}
	}
	return s
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// outcome is a draft, and what the file's reader makes of it.
type outcome struct {
	site
	Result
	project.File
}

// draft has only the given variables, beside PATH and HOME.
func (s site) draft(env ...string) outcome {
	s.Helper()
	env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=$DIR/home"}, env...)
	for i := range env {
		env[i] = strings.ReplaceAll(env[i], "$DIR", s.dir)
	}
	result, err := Draft(s.Context(), Options{Dir: s.path("repo"), Environ: env})
	s.must(err)
	layer, err := project.Parse(project.FileName, result.Document)
	s.must(err)
	if layer.Network.Mode != v1alpha1.NetworkAllowlist {
		s.Errorf("the mode is %q", layer.Network.Mode)
	}
	return outcome{s, result, layer.File}
}

func describe(rules []v1alpha1.Rule) (lines []string) {
	for _, rule := range rules {
		line := spec.Describe(rule)
		if rule.Private {
			line += " private"
		}
		lines = append(lines, line)
	}
	return lines
}

func assignments(variables []profile.Variable) (lines []string) {
	for _, v := range variables {
		lines = append(lines, v.Name+"="+v.Value)
	}
	return lines
}

func (o outcome) same(what string, got []string, want ...string) {
	o.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		o.Errorf("%s:\n%s\nleft: %s", what, diff, strings.Join(o.Left, "\n"))
	}
}

func (o outcome) allows(want ...string) {
	o.Helper()
	o.same("the allow rules", describe(o.Network.Allow), want...)
}

func (o outcome) lists(texts ...string) {
	o.Helper()
	for _, text := range texts {
		if left := strings.Join(o.Left, "\n"); !strings.Contains(left, text) || !strings.Contains(string(o.Document), text) {
			o.Errorf("want %q among what is left out:\n%s", text, left)
		}
	}
}

func (o outcome) hides(texts ...string) {
	o.Helper()
	for _, text := range texts {
		if all := string(o.Document) + strings.Join(o.Left, "\n"); strings.Contains(strings.ToLower(all), strings.ToLower(text)) {
			o.Errorf("%q shows in:\n%s", text, all)
		}
	}
}

func token() string { return strings.ToLower(rand.Text()) }

func TestAnEmptyRepositoryAllowsNothing(t *testing.T) {
	o := newSite(t, map[string]string{"repo/GEMINI.md": "", "repo/node_modules/a/package.json": "{}", "repo/mix.exs": ""}).draft()
	o.allows()
	o.same("the agent", []string{string(o.Agent.Name)}, "gemini")
	o.same("what is left out", o.Left, "mix.exs: cage has no preset for this package manager")
}

func TestClaudeSettings(t *testing.T) {
	o := newSite(t, map[string]string{"repo/.claude/settings.local.json": "{}", "repo/.claude/settings.json": "\ufeff" + `{
		"permissions": {
			"allow": ["WebFetch(domain:Docs.Example.com.)", "WebFetch(domain:*.cdn.example.com)", "WebFetch(domain:pastebin.com)", "WebFetch",
				"WebFetch(domain:example.*)", "WebFetch(domain:ads.example.com)", "WebFetch(domain:*.eu.example.com)", "WebFetch(domain:*.bank.example.com)",
				"WebFetch(domain:a.example.com}\n  mode: Open\u001b)", "Bash(ls)"],
			"ask": ["WebFetch(domain:pay.bank.example.com)"],
			"deny": ["WebFetch(domain:ads.example.com)", "WebFetch(domain:admin.*.eu.example.com)"]},
		"sandbox": {"network": {
			"allowedDomains": ["api.example.com:8443", "wiki.internal", "localhost", "169.254.169.254", "168.63.129.16"],
			"deniedDomains": ["*.track.example.com"]}}}`}).draft()
	o.allows("api.example.com:8443", "wiki.internal private", "168.63.129.16", "GET,HEAD docs.example.com", "GET,HEAD *.cdn.example.com")
	o.same("the deny rules", describe(o.Network.Deny), "ads.example.com", "*.track.example.com")
	o.lists("settings.local.json", "pastebin.com is on the blocklist", `allowing "*"`, `allowing "example.*"`, "deny beats allow", `denying "admin.*.eu.example.com"`,
		`allowing "*.eu.example.com"`, `allowing "*.bank.example.com"`, "loopback", `allowing "169.254.169.254"`, "files and tools (1)")
	o.hides("\x1b")
}

func TestDenyingTheFetchToolLeavesTheSandboxsDomains(t *testing.T) {
	for denial, want := range map[string][]string{"WebFetch": {"b.example.com"}, "WebFetch(domain:*)": nil} {
		newSite(t, map[string]string{"repo/.claude/settings.json": `{"permissions": {"allow": ["WebFetch(domain:a.example.com)"], "deny": ["` + denial + `"]},
			"sandbox": {"network": {"allowedDomains": ["b.example.com"]}}}`}).draft().allows(want...)
	}
}

func TestAFullFileStillParses(t *testing.T) {
	var domains []string
	for i := range maxEntries {
		domains = append(domains, fmt.Sprintf(`"a%d.example.com"`, i))
	}
	o := newSite(t, map[string]string{
		"repo/.claude/settings.json": `{"sandbox": {"network": {"allowedDomains": [` + strings.Join(domains, ",") + `]}}}`,
		"repo/package.json":          "{}", "repo/.npmrc": "registry=https://npm.example.com/",
	}).draft("PATH=")
	if o.lists("npm, from .npmrc: the file is full"); len(o.Network.Allow) != maxEntries {
		t.Errorf("it has %d rules", len(o.Network.Allow))
	}
}

func TestABadFileCostsOnlyItsOwnPart(t *testing.T) {
	for want, content := range map[string]string{
		"cannot be read":         `{"permissions": {"allow": "all"}}`,
		"larger than 1 MiB":      strings.Repeat(" ", maxSettings+1),
		"outside the repository": "-> $DIR/home/settings.json",
		"not an ordinary file":   "-> .",
		"more than 256 domains":  `{"sandbox": {"network": {"allowedDomains": [` + strings.Repeat(`"a.example.com", `, 256) + `"b.example.com"]}}}`,
	} {
		o := newSite(t, map[string]string{
			"repo/.claude/settings.json": content, "repo/compose.yaml": "services: {cache: {image: redis}}",
			"home/settings.json": `{"sandbox": {"network": {"allowedDomains": ["outside.example.com"]}}}`,
		}).draft()
		o.allows()
		if o.lists(want); len(o.Services) != 1 {
			t.Errorf("with %q, the services are %+v", want, o.Services)
		}
	}
}

func TestDeniedCommandsAreImported(t *testing.T) {
	o := newSite(t, map[string]string{
		"repo/.claude/settings.json": `{"permissions": {"deny": ["Bash(npm publish:*)", "Bash(terraform  apply *)", "Bash(git push *)", "Bash(rm -rf $HOME *)", "Read(.env)"]}}`,
		"repo/fence.jsonc":           `{"extends": "code", "command": {"deny": ["npm publish", "kubectl delete", /* why */], "allow": ["kubectl delete pod"]}}`,
	}).draft()
	o.same("the denied commands", o.Commands.Deny, "npm publish", "terraform apply", "kubectl delete")
	o.lists(`denying "git push"`, `denying "rm -rf $HOME"`, `allowing "kubectl delete pod"`, `"code"`, "files and tools (1)")
}
