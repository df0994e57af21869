package plan

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cage.dev/cage/api/profile"
	"cage.dev/cage/cli/internal/carry"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/spec"
)

const (
	// ownConfigName is the user's configuration, in ConfigDir.
	ownConfigName = "config.yaml"
	// maxProfile bounds a profile's file, which goes into the AgentSandbox whole.
	maxProfile = 128 << 10
	schemaHint = `"cage config schema" describes every key`
)

// ConfigDir finds the user's configuration. It is never relative:
// that would trust a folder of the checkout, which an agent can write.
func ConfigDir(getenv func(string) string) string {
	if dir := getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "cage")
	}
	return filepath.Join("/", getenv("HOME"), ".config", "cage")
}

// ownConfig reads the user's configuration, which needs no accepting.
func (pl Planner) ownConfig() (*project.Layer, error) {
	document, err := project.ReadFile(os.DirFS(pl.ConfigDir), ownConfigName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("in %s: %w", pl.ConfigDir, err)
	}
	own, err := project.ParseOwn(filepath.Join(pl.ConfigDir, ownConfigName), document)
	return own, hint.Usage(hint.With(err, schemaHint))
}

// profile returns the bare name of an agent that is given by name or by file, and its profile if that is the user's own.
func (pl Planner) profile(agent string) (string, *profile.Profile, error) {
	if name, builtIn := spec.BuiltInAgent(agent); builtIn && (profile.BuiltIn(string(name)) == nil || slices.Contains(profile.InImage(), string(name))) {
		return string(name), nil, nil
	}
	path, named := agent, !strings.ContainsAny(agent, "/.")
	if named {
		path = filepath.Join(pl.ConfigDir, "agents", agent+".yaml")
	}
	file, err := os.Open(path)
	if named && errors.Is(err, fs.ErrNotExist) {
		if name, builtIn := spec.BuiltInAgent(strings.TrimSuffix(strings.TrimSuffix(agent, "-code"), "-cli")); builtIn {
			return string(name), nil, nil // As in claude-code, or one for which the user has no profile of their own.
		}
		return "", nil, hint.With(fmt.Errorf("unknown agent %q", agent), "choose %s or none, or write its profile to %s", profile.Listed(), path)
	} else if err != nil {
		return "", nil, fmt.Errorf("--agent: %w", err)
	}
	defer file.Close()
	own, err := readProfile(file)
	if err != nil {
		return "", nil, fmt.Errorf("read the profile %s: %w", path, err)
	}
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), own, nil
}

func readProfile(file io.Reader) (*profile.Profile, error) {
	document, err := io.ReadAll(io.LimitReader(file, maxProfile+1))
	if err != nil {
		return nil, err
	}
	if len(document) > maxProfile {
		return nil, fmt.Errorf("it is larger than %d KiB", maxProfile>>10)
	}
	return profile.Parse(document)
}

// checkEnv refuses a secret in the variables that the user gave. The agent can read those of the repository's file anyway.
func checkEnv(settings *project.Layer, own []profile.Variable) error {
	if len(own) == 0 {
		return nil
	}
	scanner, err := carry.Scanner(settings.Secrets, nil)
	if err != nil {
		return err
	}
	for _, v := range own {
		if found := scanner.Bytes([]byte(v.Name + "=" + v.Value)); len(found) > 0 {
			return hint.With(fmt.Errorf("%s: %s holds a secret (%s), which the agent could read", settings.Where("env", v.Name), v.Name, found[0].Rule),
				"%s", carry.AsCredential(v.Name))
		}
	}
	return nil
}
