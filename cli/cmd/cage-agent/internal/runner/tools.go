//go:build linux

package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/internal/toolchain"
	"cage.dev/cage/internal/stored"
)

const (
	toolsRecord  = "tools.json"
	toolsVersion = 1
)

// installedTools is what mise's shims cannot give: programs that a package manager adds later, and Java's folder.
type installedTools struct {
	Version  int      `json:"version"`
	Folders  []string `json:"folders,omitempty"`
	JavaHome string   `json:"javaHome,omitempty"`
}

// miseConfig is one of mise's files. The project's own come before it.
type miseConfig struct {
	Tools   map[string]string `toml:"tools"`
	Aliases map[string]string `toml:"tool_alias"`
}

// project is empty in an image without mise, which has the tools that its maker chose.
func (a Agent) project() toolchain.Project {
	if a.Mise == "" {
		return toolchain.Project{}
	}
	return toolchain.Read(os.DirFS(a.Workspace))
}

// wantsTools reports whether there is anything for mise to do.
func (a Agent) wantsTools(p toolchain.Project) bool {
	own := slices.ContainsFunc(toolchain.MiseFiles(), func(name string) bool { return exists(filepath.Join(a.Workspace, name)) })
	return len(a.Tools)+len(p.Tools) > 0 || (own && a.Mise != "")
}

// toolEnvironment returns the variables for the installed tools, and path with their folders.
func (a Agent) toolEnvironment(path string) ([]session.Variable, string) {
	var env []session.Variable
	var system []string
	for name, version := range a.Tools { // Only a variable comes before the project's files.
		if version == toolchain.System {
			system = append(system, name)
		} else if !strings.ContainsAny(name, ":-") {
			env = append(env, session.Variable{Name: "MISE_" + strings.ToUpper(name) + "_VERSION", Value: version})
		}
	}
	if len(system) > 0 {
		env = append(env, session.Variable{Name: "MISE_DISABLE_TOOLS", Value: strings.Join(system, ",")})
	}
	tools, _ := stored.Read[installedTools](a.path(toolsRecord), toolsVersion) // The shims work without it.
	if tools.JavaHome != "" {
		env = append(env, session.Variable{Name: "JAVA_HOME", Value: tools.JavaHome})
	}
	if len(tools.Folders) > 0 {
		path = strings.Join(slices.Concat([]string{layout.ShimDir}, tools.Folders, []string{path}), ":")
	}
	return env, path
}

// installTools has mise install the spec's tools and the project's, and puts them in this process's environment.
func (a Agent) installTools(ctx context.Context, p toolchain.Project, out io.Writer) error {
	if a.Mise == "" {
		return errors.New("this image has no mise, which installs them")
	}
	config := miseConfig{Tools: map[string]string{}, Aliases: map[string]string{"yarn": "npm:@yarnpkg/cli-dist"}}
	for _, tool := range p.Tools {
		config.Tools[tool.Name] = tool.Version
		if named := a.Tools[tool.Name]; named != "" && named != tool.Version && tool.File != "" {
			fmt.Fprintf(out, "cage: tools has %s %s, which wins over the %s of %s\n", tool.Name, named, tool.Version, tool.File)
		}
	}
	maps.Copy(config.Tools, a.Tools)
	maps.DeleteFunc(config.Tools, func(_, version string) bool { return version == toolchain.System })
	if strings.HasPrefix(config.Tools["yarn"]+".", "1.") { // Yarn 1 is another package.
		config.Aliases["yarn"] = "npm:yarn"
	}
	document, err := toml.Marshal(config)
	if err == nil {
		err = stored.WriteFile(filepath.Join(a.Home, ".config/mise/conf.d/cage.toml"), document)
	}
	if err != nil {
		return err
	}
	failure := a.run(ctx, out, a.Mise, "install")
	if failure != nil {
		failure = fmt.Errorf("mise could not install %s", a.missingTools(ctx))
	}
	tools := installedTools{Version: toolsVersion, Folders: a.askMise(ctx, "bin-paths")}
	if i := slices.IndexFunc(tools.Folders, func(dir string) bool { return exists(dir + "/javac") }); i >= 0 {
		tools.JavaHome = filepath.Dir(tools.Folders[i])
	}
	return errors.Join(failure, stored.Write(a.path(toolsRecord), tools), a.SetEnvironment())
}

// askMise returns the lines of an answer that needs no network, or none.
func (a Agent) askMise(ctx context.Context, args ...string) []string {
	cmd := exec.CommandContext(ctx, a.Mise, args...)
	cmd.Dir, cmd.Env = a.Workspace, append(os.Environ(), "MISE_OFFLINE=1")
	answer, _ := cmd.Output()
	return strings.FieldsFunc(string(answer), func(r rune) bool { return r == '\n' })
}

func (a Agent) missingTools(ctx context.Context) string {
	var missing map[string][]struct {
		Version string `json:"requested_version"`
	}
	_ = json.Unmarshal([]byte(strings.Join(a.askMise(ctx, "ls", "--current", "--missing", "--json"), "")), &missing) // mise has said why.
	var names []string
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		for _, wanted := range missing[name] {
			names = append(names, name+" "+wanted.Version)
		}
	}
	return cmp.Or(strings.Join(names, ", "), "them")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
