//go:build linux

package runner

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/session"
)

var reference = regexp.MustCompile(`\$(\w+|\{\w+\})`)

// Environment returns the variables to set, in order, in a process whose PATH is path. As in a shell, a value may use
// $HOME, $PATH and the variables before it; any other $ is text. A PATH in the session never takes a folder away:
// cage's programs and the image's must stay within reach.
func Environment(s session.Session, path string) []session.Variable {
	var env []session.Variable
	known := map[string]string{"HOME": layout.HomeDir, "PATH": path}
	for _, v := range s.Env {
		v.Value = reference.ReplaceAllStringFunc(v.Value, func(text string) string { return cmp.Or(known[strings.Trim(text, "${}")], text) })
		if known[v.Name] = v.Value; v.Name != "PATH" {
			env = append(env, v)
		}
	}
	folders := []string{layout.KitBinDir, layout.HomeDir + "/.local/bin"}
	for _, folder := range strings.Split(known["PATH"]+":"+path, ":") {
		if folder != "" && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return append(env, session.Variable{Name: "PATH", Value: strings.Join(folders, ":")})
}
