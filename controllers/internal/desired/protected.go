package desired

import (
	"fmt"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"cage.dev/cage/api/policy"
)

// protect adds the default protected paths and the spec's, and what the spec lifts from them.
func (s Sandbox) protect(d *policy.Dispatcher) (faults []error) {
	git := s.Object.Spec.Git
	for _, pattern := range slices.Concat(policy.DefaultProtectedPaths(), git.ProtectedPaths) {
		// A stored pattern may start with "!" or "#", which then stand for themselves.
		globs := policy.ProtectedGlobs(pattern)
		if globs[0] == "" || !doublestar.ValidatePattern(globs[0]) {
			faults = append(faults, fmt.Errorf("git.protectedPaths: %q is not a pattern as in .gitignore", pattern))
			continue
		}
		d.ProtectedPaths = append(d.ProtectedPaths, globs...)
	}
	for _, pattern := range git.UnprotectedPaths {
		if err := policy.CheckPathPattern(pattern); err != nil {
			faults = append(faults, fmt.Errorf("git.unprotectedPaths: %q: %w", pattern, err))
			continue
		}
		d.UnprotectedPaths = append(d.UnprotectedPaths, policy.PathGlob(pattern))
	}
	return faults
}
