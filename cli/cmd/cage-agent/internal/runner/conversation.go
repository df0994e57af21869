//go:build linux

package runner

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"cage.dev/cage/internal/stored"
)

// hookLag allows for a file system's coarse clock, by which a hook can seem to have written before the prompt that caused it.
const hookLag = time.Second

// conversationFile holds the ID that cage began a conversation with, until a hook of the profile's records another.
func (a Agent) conversationFile() string { return a.path("conversation-" + a.Agent) }

// conversation returns the ID of the conversation that was last open, or "".
func (a Agent) conversation() string {
	id, _ := os.ReadFile(a.conversationFile()) // There is none before the first.
	info, err := os.Stat(a.conversationFile())
	if err == nil && filepath.Base(a.Profile.Command[0]) == "claude" {
		if typed, at := a.lastClaudePrompt(); typed != "" && (len(id) == 0 || at.After(info.ModTime().Add(hookLag))) {
			return typed
		}
	}
	return string(id)
}

// lastClaudePrompt returns the conversation into which a user last typed in the workspace, and when. Claude Code's own
// history makes up for a hook that did not run: in a home folder that is older than the hook, or where hooks are off.
func (a Agent) lastClaudePrompt() (id string, at time.Time) {
	history, _ := os.ReadFile(filepath.Join(a.Home, ".claude", "history.jsonl")) // Nobody may have typed yet.
	for _, line := range slices.Backward(bytes.Split(history, []byte("\n"))) {
		var prompt struct {
			SessionID, Project string
			Timestamp          int64
		}
		if json.Unmarshal(line, &prompt) == nil && prompt.Project == a.Workspace {
			return prompt.SessionID, time.UnixMilli(prompt.Timestamp)
		}
	}
	return "", time.Time{}
}

func (a Agent) newConversation() (string, error) {
	id := uuid.NewString()
	return id, stored.WriteFile(a.conversationFile(), []byte(id))
}
