package images

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"

	"cage.dev/cage/api/plain"
	"cage.dev/cage/cli/internal/hosttool"
)

var (
	//go:embed confine.sh
	confineScript string
	//go:embed install.sh
	installScript string
)

// installConfined unpacks system in the new folder root, runs dpkg there as plan says,
// and writes the scrubbed changes to w. The packages' scripts run as the root of a user
// namespace, with no network, and see no process or file of the host but archives.
func installConfined(ctx context.Context, w io.Writer, system io.Reader, root, archives string, plan [][]string) (err error) {
	if err := makeConfinedDir(root); err != nil {
		return err
	}
	defer func() {
		// Only the namespace's root may delete what its other users own.
		remove, removeErr := confined(context.WithoutCancel(ctx), "rm", "-rf", "--", root+"/system")
		if removeErr == nil {
			removeErr = remove.Run()
		}
		if err == nil && removeErr != nil {
			err = fmt.Errorf("remove %s: %w", root, removeErr)
		}
	}()
	args := []string{"sh", "-c", confineScript, "confine", root, archives, installScript}
	for _, run := range plan {
		args = append(args, strings.Join(run, " "))
	}
	cmd, err := confined(ctx, args...)
	if err != nil {
		return err
	}
	cmd.Stdin = system
	return scrubOutput(ctx, w, cmd, nil, func(_ error, diagnostics []byte) error {
		return errors.New("the installation, in a user namespace with no network, failed: " + dpkgError(string(diagnostics)))
	})
}

// dpkgError returns dpkg's first error, which names the package, after what that package said last.
func dpkgError(output string) string {
	before, after, found := strings.Cut(output, "\ndpkg: error processing ")
	if !found {
		output, _, _ = strings.Cut(output, "tar: Exiting with failure status") // The line before has the cause.
		return hosttool.LastWords([]byte(output))
	}
	subject, after, _ := strings.Cut(after, "\n")
	cause, _, _ := strings.Cut(after, "\n")
	return plain.Clip(subject+cause, 400) + " (" + hosttool.LastWords([]byte(before)) + ")"
}
