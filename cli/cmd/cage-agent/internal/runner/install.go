//go:build linux

package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"unicode"

	"cage.dev/cage/api/profile"
)

// imagePrefix has the agents of cage's own image. One in the home folder comes before it on PATH.
const imagePrefix = "/usr/local"

// install provides the version of the agent that its profile names.
func (a Agent) install(ctx context.Context, progress io.Writer) error {
	p, home := a.Profile, filepath.Join(a.Home, ".local")
	if p.Node != "" && a.Mise != "" && a.node(ctx) == "node" {
		if err := a.run(ctx, progress, a.Mise, "install", "node@"+p.Node); err != nil {
			return fmt.Errorf("install Node.js %s for the agent: %w", p.Node, err)
		}
	}
	name, wanted := p.Split()
	_, absent := exec.LookPath(p.Command[0])
	has := cmp.Or(versionIn(home, name), versionIn(imagePrefix, name))
	builtIn := profile.BuiltIn(a.Agent)
	usual := builtIn != nil && builtIn.Package == p.Package // Whichever version the user's own image has will do.
	npm := func(verb, argument string) error {
		return a.run(ctx, progress, "npm", verb, "--global", "--prefix", home, "--no-audit", "--no-fund", "--", argument)
	}
	switch {
	case name == "", absent == nil && (wanted == "" || wanted == has), absent == nil && usual && versionIn(home, name) == "":
		return nil
	case wanted != "" && wanted == versionIn(imagePrefix, name) && wanted != has:
		return npm("uninstall", name)
	}
	fmt.Fprintf(progress, "cage: installing %s into the home folder\n", p.Package)
	err := npm("install", p.Package)
	if isTag := wanted != "" && !unicode.IsDigit(rune(wanted[0])); err != nil && isTag && versionIn(home, name) != "" {
		fmt.Fprintf(progress, "cage: that failed, so it stays at %s\n", has)
	} else if err != nil {
		return fmt.Errorf("install %s: %w", p.Package, err)
	}
	return nil
}

func versionIn(prefix, name string) string {
	var installed struct{ Version string }
	document, _ := os.ReadFile(filepath.Join(prefix, "lib/node_modules", name, "package.json"))
	_ = json.Unmarshal(document, &installed) // It is not there.
	return installed.Version
}

// node returns the program of the Node.js that the profile names, or that on PATH if mise does not have it.
func (a Agent) node(ctx context.Context) string {
	if where := a.askMise(ctx, "where", "node@"+a.Profile.Node); len(where) == 1 {
		return filepath.Join(where[0], "bin/node")
	}
	return "node"
}
