package transfer

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/protected"
)

// Protected returns the paths of those files, copied from source in a sandbox to target, that
// have a default protected path: in the workspace, or in the checkout where they now lie.
func Protected(source, target string, written []string) (paths []string) {
	defaults, _ := protected.Of(nil, nil) // It fails only for a pattern of the caller's.
	source = strings.TrimPrefix(path.Clean(source)+"/", layout.WorkspaceDir+"/")
	here := inCheckout(resolve(target))
	for _, name := range written {
		if defaults.Covers(path.Join(source, name), false) || defaults.Covers(path.Join(here, name), false) {
			paths = append(paths, filepath.Join(target, name))
		}
	}
	return paths
}

// inCheckout formats an absolute path from the root of the checkout that it lies in, or gives its last name if there is none.
func inCheckout(absolute string) string {
	for dir := absolute; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return "." + strings.TrimPrefix(absolute, dir)
		}
	}
	return filepath.Base(absolute)
}
