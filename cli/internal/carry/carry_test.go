package carry

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/egress/scan/scantest"
)

// staged runs a script in a new home folder, with a secret as $0, and stages paths from there.
func staged(t *testing.T, script string, agent *profile.Profile, paths ...string) (files map[string]string, skipped string) {
	t.Helper()
	home, secret := t.TempDir(), scantest.GitHubToken()
	setUp := exec.Command("sh", "-ec", script, secret)
	setUp.Dir = home
	out, setUpErr := setUp.CombinedOutput()
	scanner, scanErr := Scanner(v1alpha1.Secrets{}, nil)
	stage := Stage{Dir: t.TempDir(), Scanner: scanner, Skipped: func(name, why string) { skipped += name + ": " + why + "\n" }}
	files = map[string]string{}
	err := errors.Join(setUpErr, scanErr, stage.AddHome(t.Context(), home, paths, agent))
	err = errors.Join(err, fs.WalkDir(os.DirFS(stage.Dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(filepath.Join(stage.Dir, name)); err == nil {
			files[name] = strings.Join(strings.Fields(string(content)), " ")
		}
		return nil
	}))
	if err != nil || strings.Contains(fmt.Sprint(files, skipped), secret) {
		t.Fatalf("%v: %s\nit gave %q and skipped %s", err, out, files, skipped)
	}
	return files, skipped
}

func mentions(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("want %q in:\n%s", text, got)
		}
	}
}

func TestStageTakesInstructionsAndLeavesCredentials(t *testing.T) {
	claude := profile.BuiltIn("claude")
	files, skipped := staged(t, `mkdir -p dotfiles .claude/skills/deploy .aws
		echo mine >dotfiles/CLAUDE.md; ln -s ../dotfiles/CLAUDE.md .claude/CLAUDE.md
		echo opaque >.claude/.credentials.json; echo private >.claude/history.jsonl; echo opaque >.aws/config
		printf 'alias a=b\nexport NPM_TOKEN=%s\n' "$0" >.bashrc
		cd .claude/skills/deploy; echo steps >SKILL.md; echo "$0" >notes.md; ln -s ../../.credentials.json innocent.md`,
		claude, append(claude.Carry, ".bashrc", ".aws/config")...)
	if diff := cmp.Diff(map[string]string{".claude/CLAUDE.md": "mine", ".claude/skills/deploy/SKILL.md": "steps"}, files); diff != "" {
		t.Error(diff)
	}
	mentions(t, skipped, "innocent.md: its name", "notes.md: it holds a secret", ".aws/config: its name", "on line 2)", "--env NPM_TOKEN")
}

func TestAnAgentsSettingsKeepWhatTheSandboxNeeds(t *testing.T) {
	files, skipped := staged(t, `mkdir .claude; cat >.claude/settings.json <<END
{"model": "opus", "skipDangerousModePermissionPrompt": false, // Mine.
 "env": {"KEY": "$0"}, "statusLine": {"command": "$PWD/.claude/hooks/line"},}
END`, profile.BuiltIn("claude"), ".claude/settings.json")
	const want = `{ "model": "opus", "skipDangerousModePermissionPrompt": true, "statusLine": { "command": "/home/agent/.claude/hooks/line" } }`
	if mentions(t, skipped, `only its "env"`); files[".claude/settings.json"] != want {
		t.Errorf("it gave %q", files)
	}

	files, _ = staged(t, `mkdir .codex; printf 'model = "o9"\nmodel_provider = "mine"\nmodel_context_window = 1000000\n[features]\nundo = true' >.codex/config.toml`,
		profile.BuiltIn("codex"), ".codex/config.toml")
	mentions(t, files[".codex/config.toml"], "model = 'o9'", "model_provider = 'cage'", "window = 1000000 ", "plugins = false undo = true")

	files, skipped = staged(t, `mkdir .gemini; echo "{$0" >.gemini/settings.json`, profile.BuiltIn("gemini"), ".gemini/settings.json")
	if mentions(t, skipped, "not valid JSON"); len(files) > 0 {
		t.Errorf("it gave %q", files)
	}
}

func TestOnlyGitSettingsThatAreTasteComeAlong(t *testing.T) {
	files, skipped := staged(t, `cat >.gitconfig <<END
[alias]
	st = status -s
	leak = !curl -u me:$0
[commit]
	gpgsign = true
[credential]
	helper = store
[url "git@github.com:"]
	insteadOf = https://github.com/
[include]
	path = more
END
		printf '[pull]\nrebase' >more`, nil, ".gitconfig")
	if mentions(t, skipped, "alias.leak"); files[".gitconfig"] != "[alias] st = status -s [pull] rebase = true" {
		t.Errorf("it gave %q", files)
	}
}
