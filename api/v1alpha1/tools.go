package v1alpha1

import (
	"fmt"
	"regexp"
)

// Tools maps the names that mise has for tools to their versions.
//
// +kubebuilder:validation:MaxProperties=32
type Tools map[string]string

var (
	toolName    = regexp.MustCompile(`^[a-z][a-z0-9-]{0,39}(:[A-Za-z0-9@][A-Za-z0-9@/._-]{0,99})?$`)
	toolVersion = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+/-]{0,63}$`)
)

// CheckTool returns an error unless both are plain names, which mean nothing to a shell or to mise's templates.
func CheckTool(name, version string) error {
	switch {
	case !toolName.MatchString(name):
		return fmt.Errorf("%.80q is not a tool's name, such as node or npm:prettier", name)
	case !toolVersion.MatchString(version):
		return fmt.Errorf("%.80q is not a version of %s, such as 22, 22.13.1, latest or system; a range cannot be used", version, name)
	}
	return nil
}
