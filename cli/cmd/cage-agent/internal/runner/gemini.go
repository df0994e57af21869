//go:build linux

package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/internal/stored"
)

// keepGeminiHooks sees to it that Gemini CLI starts with cage's hooks. It has no place for them that its other settings cannot overrule.
// The home folder's settings are mended. The workspace's are the project's, so there the start is refused.
func (a Agent) keepGeminiHooks() error {
	if !slices.ContainsFunc(a.Profile.Files, func(f profile.File) bool { return strings.HasPrefix(f.Path, ".gemini/extensions/cage/hooks/") }) {
		return nil
	}
	for _, name := range []string{"settings.json", "extensions/extension-enablement.json"} {
		if err := removeOffSwitches(filepath.Join(a.Home, ".gemini", name)); err != nil {
			return err
		}
	}
	path := filepath.Join(a.Workspace, ".gemini/settings.json")
	if _, switches := offSwitches(path); len(switches) > 0 {
		return fmt.Errorf("%s turns off the hooks by which cage follows the agent: remove %s from it", path, switches[0][1:])
	}
	return nil
}

func removeOffSwitches(path string) error {
	settings, switches := offSwitches(path)
	if len(switches) == 0 {
		return nil
	}
	for _, pointer := range switches {
		if err := settings.Patch(fmt.Appendf(nil, `[{"op": "remove", "path": %q}]`, pointer)); err != nil {
			return err
		}
	}
	return stored.WriteFile(path, settings.Pack())
}

// offSwitches returns a file of settings, and a JSON pointer to each one that turns cage's hooks off, in an order in which they can be removed.
func offSwitches(path string) (settings hujson.Value, pointers []string) {
	document, _ := os.ReadFile(path)
	settings, err := hujson.Parse(document)
	if err != nil {
		return settings, nil // What Gemini CLI cannot read turns nothing off.
	}
	if enabled := settings.Find("/hooksConfig/enabled"); enabled != nil && enabled.Value.Kind() != 't' {
		pointers = append(pointers, "/hooksConfig/enabled")
	}
	if settings.Find("/cage/overrides") != nil {
		pointers = append(pointers, "/cage")
	}
	for i := 0; ; i++ {
		pointer := fmt.Sprint("/hooksConfig/disabled/", i)
		hook := settings.Find(pointer)
		if hook == nil {
			return settings, pointers
		}
		if name, ok := hook.Value.(hujson.Literal); ok && strings.HasPrefix(name.String(), layout.AgentBinary) {
			pointers = slices.Insert(pointers, 0, pointer)
		}
	}
}
