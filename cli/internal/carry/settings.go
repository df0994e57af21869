package carry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/cli/internal/gitrun"
)

// settings are an agent's, whose keys are its own business.
type settings = map[string]any

// leftBehind lists the agents' settings that hold or fetch a credential, or need what only the user's machine has.
func leftBehind() []string {
	return strings.Fields(`env apiKeyHelper awsAuthRefresh awsCredentialExport otelHeadersHelper forceLoginMethod sandbox
		mcpServers mcp_servers model_providers profile profiles notify projects shell_environment_policy`)
}

// fitSettings lays what the agent needs in a sandbox over the user's version of the same file. Other files stay as they are.
func (s *Stage) fitSettings(name string, content []byte, home string, agent *profile.Profile) []byte {
	if agent == nil {
		return content
	}
	i := slices.IndexFunc(agent.Files, func(f profile.File) bool { return f.Path == name })
	decode, encode := decodeJSON, func(v any) ([]byte, error) { return json.MarshalIndent(v, "", "  ") }
	switch {
	case i >= 0 && path.Ext(name) == ".toml":
		decode, encode = toml.Unmarshal, toml.Marshal
	case i < 0 || path.Ext(name) != ".json":
		return content
	}
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	own, needed := settings{}, settings{}
	err := errors.Join(
		decode(bytes.ReplaceAll(content, []byte(home+"/"), []byte(layout.HomeDir+"/")), &own), // Hooks name their scripts.
		decode([]byte(agent.Files[i].Content), &needed),
	)
	if err != nil || own == nil {
		s.Skipped(name, "it is not valid "+strings.ToUpper(path.Ext(name)[1:])) // The error may quote a secret.
		return nil
	}
	for _, key := range leftBehind() {
		if own[key] != nil {
			delete(own, key)
			s.Skipped(name, fmt.Sprintf("only its %q, which is for your machine or may hold a credential", key))
		}
	}
	overlay(own, needed)
	content, _ = encode(own) // It was read in that format.
	return content
}

func decodeJSON(document []byte, v any) error {
	document, err := hujson.Standardize(document) // People leave comments and last commas.
	if err != nil {
		return err
	}
	return json.Unmarshal(document, v)
}

func overlay(below, above settings) {
	for key, value := range above {
		inner, innerOK := below[key].(settings)
		if section, ok := value.(settings); ok && innerOK {
			overlay(inner, section)
		} else {
			below[key] = value
		}
	}
}

// gitSetting matches those that are taste. The rest name keys, helpers, hosts and programs that a sandbox lacks.
var gitSetting = regexp.MustCompile(`^(alias|advice|blame|color|column|log|pretty|rebase|rerere|status)\.|^(branch\.sort|commit\.verbose|` +
	`core\.(abbrev|quotepath|whitespace)|diff\.(algorithm|colormoved|context|mnemonicprefix|renames)|fetch\.prune|help\.autocorrect|` +
	`init\.defaultbranch|merge\.(conflictstyle|ff)|pull\.(ff|rebase)|tag\.sort)$`)

// addGitSettings adds to the stage's .gitconfig those settings of a file that make sense in a sandbox.
func (s *Stage) addGitSettings(ctx context.Context, file string) {
	git := gitrun.Tree(s.Dir)
	list, err := git.Run(ctx, "config", "--file", file, "--includes", "--null", "--list")
	for setting := range strings.SplitSeq(list, "\x00") {
		key, value, hasValue := strings.Cut(setting, "\n")
		if !hasValue {
			value = "true"
		}
		switch {
		case err != nil || !gitSetting.MatchString(key):
		case len(s.Scanner.Bytes([]byte(setting))) > 0:
			s.Skipped(".gitconfig", fmt.Sprintf("only its %q, which holds a secret", key))
		default:
			_, err = git.Run(ctx, "config", "--file", filepath.Join(s.Dir, ".gitconfig"), "--", key, value)
		}
	}
	if s.Files++; err != nil {
		s.Skipped(".gitconfig", err.Error())
	}
}
