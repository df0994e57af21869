package podinit

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"cage.dev/cage/api/layout"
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
func writeHooks(dir string) (err error) {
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
		document, _ := json.Marshal(map[string]map[string][]group{"hooks": hooks}) // It holds only text.
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), document, 0o644))
	}
	return err
}
