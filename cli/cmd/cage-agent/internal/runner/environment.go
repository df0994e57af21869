//go:build linux

package runner

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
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
	if len(s.Denied) > 0 {
		folders = slices.Insert(folders, 1, layout.RailsDir)
	}
	for _, folder := range strings.Split(known["PATH"]+":"+path, ":") {
		if folder != "" && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return append(env, session.Variable{Name: "PATH", Value: strings.Join(folders, ":")})
}

// SetEnvironment gives this process the variables of the session, and of the tools as they are installed now.
func (a Agent) SetEnvironment() error {
	env, path := a.toolEnvironment(os.Getenv("PATH"))
	if _, err := os.Stat("/etc/npmrc"); err != nil { // Only cage's image has told npm where the agent can write.
		env = append(env, session.Variable{Name: "NPM_CONFIG_PREFIX", Value: a.Home + "/.local"})
	}
	var err error
	for _, v := range append(env, Environment(a.Session, path)...) {
		err = errors.Join(err, os.Setenv(v.Name, v.Value))
	}
	return errors.Join(err, os.Setenv("CAGE_PATH", os.Getenv("PATH")), a.compileLocales()) // For login shells, which lose PATH.
}

var localeName = regexp.MustCompile(`(?i)^([a-z]{2,3}_[a-z]{2})\.utf-?8$`)

// compileLocales provides the locales that the session names. The image has only their sources: compiled, they take 230 MB.
func (a Agent) compileLocales() error {
	dir := a.path("locales")
	for _, v := range a.Env {
		name := localeName.FindStringSubmatch(v.Value)
		if name == nil || (v.Name != "LANG" && !strings.HasPrefix(v.Name, "LC_")) {
			continue
		}
		compiled := filepath.Join(dir, v.Value)
		if _, err := os.Stat(compiled + "/LC_CTYPE"); err != nil && os.MkdirAll(dir, 0o755) == nil {
			_ = exec.Command("localedef", "--inputfile", name[1], "--charmap", "UTF-8", compiled).Run() // Programs say so if it is missing.
		}
		if err := os.Setenv("LOCPATH", dir); err != nil {
			return err
		}
	}
	return nil
}
