package scaffold

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/toolchain"
)

// devContainer is the part of devcontainer.json that a sandbox can use.
type devContainer struct {
	file string

	Image                   string
	Features                map[string]feature
	ContainerEnv, RemoteEnv map[string]string
	DockerComposeFile       words
	// Service is the one of the compose file's that the sandbox stands for.
	Service string

	OnCreateCommand, UpdateContentCommand, PostCreateCommand commands
}

// feature is an object of options, or a version.
type feature struct{ Version string }

func (f *feature) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &f.Version) != nil {
		_ = json.Unmarshal(data, (*struct{ Version string })(f)) // Another shape names no version.
	}
	return nil
}

// words are a list, or one text.
type words []string

func (w *words) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(w))
}

// commands are a shell command, the arguments of one, or an object of either.
type commands []string

func (c *commands) UnmarshalJSON(data []byte) error {
	var named map[string]commands
	if json.Unmarshal(data, &named) == nil {
		for _, name := range slices.Sorted(maps.Keys(named)) {
			*c = append(*c, named[name]...)
		}
		return nil
	}
	err := json.Unmarshal(data, (*words)(c))
	if data[0] == '[' {
		*c = commands{plain.Command(*c...)}
	}
	return err
}

func (d *drafter) readDevContainer() (dev devContainer) {
	files := []string{".devcontainer/devcontainer.json", ".devcontainer.json"}
	i := slices.IndexFunc(files, d.repo.has)
	if i < 0 {
		if d.repo.has(".devcontainer") {
			d.leave(".devcontainer: it has no devcontainer.json at its top")
		}
		return dev
	}
	var keys map[string]json.RawMessage
	document, _ := hujson.Standardize([]byte(d.read(files[i], maxSettings))) // On an error it changes nothing.
	if err := cmp.Or(json.Unmarshal(document, &keys), json.Unmarshal(document, &dev)); err != nil {
		d.leave("%s: it cannot be read: %v", files[i], err)
		return devContainer{}
	}
	dev.file = files[i]
	d.found(dev.file)
	used := strings.Fields("$schema name image features containerEnv remoteEnv dockerComposeFile service onCreateCommand updateContentCommand postCreateCommand")
	if rest := slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(key string) bool { return slices.Contains(used, key) }); len(rest) > 0 {
		d.leave("%s: %s", dev.file, strings.Join(rest, ", "))
	}
	return dev
}

var (
	devFeature = regexp.MustCompile(`/(node|python|go|rust|ruby|java|bun|uv|poetry|pnpm)(?:[:@][^/]*)?$`)
	// The tag of Microsoft's images may start with the image's own version, as in 1-3.12-bookworm.
	devImage = regexp.MustCompile(`(?:^|[/-])(node|python|go|golang|rust|ruby|java):(?:\d(?:\.\d+\.\d+)?-|dev-)?(\d+(?:\.\d+)*)`)
	// needsRoot matches the commands that were written for an image of their own.
	needsRoot = regexp.MustCompile(`\b(sudo|apt|apt-get|docker|chown)\b|\.devcontainer/|/workspaces/|\$\{`)
)

// devTools are those that the image and the features stand for.
func (d *drafter) devTools(dev devContainer) (tools []toolchain.Tool) {
	add := func(name, version string) {
		name = toolchain.Name(name)
		if version = toolchain.Version(name, version); version == "" || version[0] > '9' || version == "1" { // Such as "os-provided".
			version = toolchain.UsualVersion(name)
		}
		tools = append(tools, toolchain.Tool{Name: name, Version: cmp.Or(version, toolchain.System), File: dev.file})
	}
	for _, id := range slices.Sorted(maps.Keys(dev.Features)) {
		if match := devFeature.FindStringSubmatch(id); match != nil {
			add(match[1], dev.Features[id].Version)
		} else if !dockerFeature.MatchString(id) {
			d.leave("%s: the feature %s", dev.file, id)
		}
	}
	if match := devImage.FindStringSubmatch(dev.Image); match != nil {
		add(match[1], match[2])
	} else if dev.Image != "" {
		d.leave("%s: the image %s", dev.file, dev.Image)
	}
	return tools
}

func (d *drafter) importDevContainer(dev devContainer) {
	for _, env := range []map[string]string{dev.RemoteEnv, dev.ContainerEnv} {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			value := strings.NewReplacer("${containerWorkspaceFolder}", layout.WorkspaceDir, "${containerEnv:PATH}", "$PATH").Replace(env[name])
			if strings.Contains(value, "${") || d.holdsSecret(name+"="+value) {
				d.leave("%s: %s (a secret, or from your environment)", dev.file, name)
			} else {
				d.setEnv(name, value)
			}
		}
	}
	for _, command := range slices.Concat(dev.OnCreateCommand, dev.UpdateContentCommand, dev.PostCreateCommand) {
		switch {
		case d.holdsSecret(command):
			d.leave("%s: a command that holds a secret", dev.file)
		case needsRoot.MatchString(command):
			d.leave("%s: %q, which may need root or its own image", dev.file, command)
		case command != "":
			d.addSetup(dev.file, command)
		}
	}
}
