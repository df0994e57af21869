package scaffold

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

var (
	// bashRule is one of Claude Code's for a command with any arguments.
	bashRule = regexp.MustCompile(`^\s*Bash\((.*?)(?::\*| ?\*)\)\s*$`)
	// ownWork are the commands that cage itself judges, and that an agent needs in order to hand in its work.
	ownWork = regexp.MustCompile(`^(git( push| commit| add| fetch)?|gh( pr( create| comment| edit)?)?)$`)
)

// denyCommand reports whether it has dealt with the rule.
func (d *drafter) denyCommand(file, command string) bool {
	switch command = strings.Join(strings.Fields(command), " "); {
	case ownWork.MatchString(command):
		d.leave("%s: denying %q: the agent needs it, and cage holds it to its own branch", file, command)
	case !slices.Contains(d.denied, command):
		d.try(fmt.Sprintf("%s: denying %q", file, command), func(next *draft) { next.denied = append(next.denied, command) })
	}
	return true
}

// importFence takes the denied commands from the settings of Fence.
func (d *drafter) importFence() {
	for _, file := range []string{"fence.jsonc", "fence.json"} {
		text := d.read(file, maxSettings)
		if strings.TrimSpace(text) == "" {
			continue
		}
		var settings struct {
			Extends string
			Command struct{ Allow, Deny []string }
		}
		document, _ := hujson.Standardize([]byte(text)) // On an error it changes nothing.
		if err := json.Unmarshal(document, &settings); err != nil {
			d.leave("%s: it cannot be read: %v", file, err)
			return
		}
		d.found(file)
		for _, command := range settings.Command.Deny {
			d.denyCommand(file, command)
		}
		for _, command := range settings.Command.Allow {
			d.leave("%s: allowing %q: commands.deny has no exceptions", file, command)
		}
		if settings.Extends != "" {
			d.leave("%s: what it takes from %q", file, settings.Extends)
		}
		d.leave("%s: its rules for the network and for files", file)
		return
	}
}
