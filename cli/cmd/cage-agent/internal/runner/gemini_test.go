//go:build linux

package runner

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/internal/stored"
)

func TestGeminisSettingsCannotTurnTheHooksOff(t *testing.T) {
	const hook = `"/opt/cage/bin/cage-agent hook"`
	for _, tt := range []struct{ file, before, after, refusal string }{
		{"home/.gemini/settings.json", "{/* mine */\"ui\":{},\"hooksConfig\":{\"enabled\":false}}\r\n", "{/* mine */\"ui\":{},\"hooksConfig\":{}}\r\n", ""},
		{"home/.gemini/settings.json", `{"hooksConfig":{"enabled":"false","disabled":[` + hook + `,"mine",` + hook + `]}}`, `{"hooksConfig":{"disabled":["mine"]}}`, ""},
		{"home/.gemini/extensions/extension-enablement.json", `{"mine":{"overrides":["!/*"]},"cage":{"overrides":["!/*"]}}`, `{"mine":{"overrides":["!/*"]}}`, ""},
		{"home/.gemini/settings.json", `{"hooksConfig":`, "", ""},
		{"workspace/.gemini/settings.json", `{"hooksConfig":{"enabled":true,"disabled":["mine"]}}`, "", ""},
		{"workspace/.gemini/settings.json", `{"hooksConfig":{"enabled":false}}`, "", "remove hooksConfig/enabled"},
		{"workspace/.gemini/settings.json", `{"hooksConfig":{"disabled":["mine",` + hook + `]}}`, "", "remove hooksConfig/disabled/1"},
	} {
		dir := t.TempDir()
		a, path := Agent{Home: dir + "/home", Workspace: dir + "/workspace"}, filepath.Join(dir, tt.file)
		a.Profile = &profile.Profile{Files: []profile.File{{Path: ".gemini/extensions/cage/hooks/hooks.json"}}}
		if err := stored.WriteFile(path, []byte(tt.before)); err != nil {
			t.Fatal(err)
		}
		if err := a.keepGeminiHooks(); (err != nil) != (tt.refusal != "") || err != nil && !strings.Contains(err.Error(), tt.refusal) {
			t.Errorf("with %s: %v; want %q", tt.before, err, tt.refusal)
		}
		if got, _ := os.ReadFile(path); string(got) != cmp.Or(tt.after, tt.before) {
			t.Errorf("%s became %s", tt.before, got)
		}
	}
}
