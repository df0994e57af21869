package podinit

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/cli/cmd/cage-agent/internal/rails"
)

// hookEvents has, for each agent's file, the events that tell its state. Each has a pattern for the tools or notices that it is about.
var hookEvents = map[string]map[string]string{
	layout.ClaudeHooksName: {
		"SessionStart": "", "UserPromptSubmit": "", "Stop": "", "StopFailure": "", "PostToolUse": "", "PostToolUseFailure": "",
		"PreToolUse": "AskUserQuestion|ExitPlanMode", "Notification": "permission_prompt|elicitation_dialog",
	},
	layout.CodexHooksName: {
		"SessionStart": "", "UserPromptSubmit": "", "Stop": "", "Interrupt": "", "PostToolUse": "", "PreToolUse": "request_user_input",
	},
}

// writeHooks writes the settings by which Claude Code and Codex call "cage-agent hook". Gemini CLI's are in its profile.
func writeHooks(dir string, denied []string) (err error) {
	type hook struct {
		Type    string `json:"type"`
		Command string `json:"command"`
	}
	type group struct {
		Matcher string `json:"matcher,omitempty"`
		Hooks   []hook `json:"hooks"`
	}
	for name, events := range hookEvents {
		hooks := map[string][]group{}
		for event, matcher := range events {
			hooks[event] = []group{{matcher, []hook{{"command", layout.AgentBinary + " hook"}}}}
		}
		settings := struct {
			Hooks       map[string][]group  `json:"hooks"`
			Permissions map[string][]string `json:"permissions,omitempty"`
		}{Hooks: hooks}
		if name == layout.ClaudeHooksName && len(denied) > 0 {
			settings.Permissions = map[string][]string{"deny": rails.ForClaude(denied)}
		}
		document, _ := json.Marshal(settings) // It holds only text.
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), document, 0o644))
	}
	return err
}
