package scaffold

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// waitLimit bounds a tool's answer.
const waitLimit = time.Minute

// machine is the user's tools and their settings, out of the repository's reach.
type machine struct {
	env  []string
	repo *repository
}

// newMachine drops from the environment all that points into the repository, as
// direnv or an active virtual environment leave it: PATH entries, NODE_OPTIONS and the like.
func newMachine(environ []string, repo *repository) machine {
	m := machine{repo: repo}
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(` :=,;"'`, r) })
		switch {
		case name == "PATH":
			dirs := slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool { return !filepath.IsAbs(dir) || repo.holds(dir) })
			m.env = append(m.env, "PATH="+strings.Join(dirs, ":"))
		case strings.HasPrefix(value, "https://") || strings.HasPrefix(value, "http://"),
			!strings.Contains(value+"/", repo.dir+"/") && !slices.ContainsFunc(append(words, value), repo.holds):
			m.env = append(m.env, variable)
		}
	}
	return m
}

// getenv ignores letter case, as npm does.
func (m machine) getenv(name string) string {
	for _, variable := range slices.Backward(m.env) {
		if key, value, _ := strings.Cut(variable, "="); strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// without returns m less the variables whose names start with prefix, and with others added.
func (m machine) without(prefix string, others ...string) machine {
	m.env = slices.DeleteFunc(slices.Clone(m.env), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), prefix) })
	m.env = append(m.env, others...)
	return m
}

// ask runs a tool in the root folder, where it finds no project whose toolchain,
// plug-ins or hooks it could load. Its errors are not repeated: they may quote a password.
func (m machine) ask(ctx context.Context, tool string, args ...string) (string, error) {
	for _, dir := range filepath.SplitList(m.getenv("PATH")) {
		program, err := exec.LookPath(filepath.Join(dir, tool))
		if err != nil || m.repo.holds(program) {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, waitLimit)
		defer cancel()
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Dir, cmd.WaitDelay = "/", time.Second
		// No toolchain is fetched, and Go starts no upload of its telemetry.
		cmd.Env = append(slices.Clone(m.env), "GOTOOLCHAIN=local", "GOWORK=off", "GO_TELEMETRY_CHILD=2", "COREPACK_ENABLE_NETWORK=0")
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("asking %s failed (%w)", tool, err)
		}
		return string(out), nil
	}
	return "", exec.ErrNotFound
}

// file returns one of the user's own files, or "".
func (m machine) file(parts ...string) string {
	name := filepath.Join(parts...)
	if !filepath.IsAbs(name) || m.repo.holds(name) {
		return ""
	}
	text, _ := os.ReadFile(name) // Most people have none.
	return string(text)
}
