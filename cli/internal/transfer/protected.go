package transfer

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
)

// Protected returns the paths of those files, copied from source in a sandbox to target, that
// have a default protected path: in the workspace, or in the checkout where they now lie.
func Protected(source, target string, written []string) (paths []string) {
	var globs []string
	for _, glob := range policy.ProtectedGlobs(policy.DefaultProtectedPaths()...) {
		globs = append(globs, strings.ToLower(glob), strings.ToLower(glob)+"/**")
	}
	source = strings.TrimPrefix(path.Clean(source)+"/", layout.WorkspaceDir+"/")
	here := inCheckout(resolve(target))
	for _, name := range written {
		there, here := strings.ToLower(path.Join(source, name)), strings.ToLower(path.Join(here, name))
		if slices.ContainsFunc(globs, func(glob string) bool {
			return doublestar.MatchUnvalidated(glob, there) || doublestar.MatchUnvalidated(glob, here)
		}) {
			paths = append(paths, filepath.Join(target, name))
		}
	}
	return paths
}

// inCheckout spells an absolute path from the root of the checkout that it lies in, or gives its last name if there is none.
func inCheckout(absolute string) string {
	for dir := absolute; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return "." + strings.TrimPrefix(absolute, dir)
		}
	}
	return filepath.Base(absolute)
}
