package install

import (
	"context"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/settings"
	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/images"
)

// buildScript reads the proxy's URL, its exceptions and cage's programs from stdin: a pod's spec is no place for a password.
const buildScript = `read -r proxy; read -r direct
[ -z "$proxy" ] || export http_proxy="$proxy" https_proxy="$proxy" no_proxy="$direct"
mkdir -p /opt/cage /usr/local/share/ca-certificates
tar -x -C /opt/cage
if [ -s /opt/cage/extra.crt ]; then
	cp /opt/cage/extra.crt /usr/local/share/ca-certificates/
	! command -v update-ca-certificates >&2 || update-ca-certificates >&2
fi
/opt/cage/cage-setup images >&2
exec /opt/cage/cage-guest export`

// Build assembles the images in a pod, for a machine that cannot do so itself, and stores them in dir.
// programs is the folder of cage's Linux programs for s.Architecture.
func (h Helpers) Build(ctx context.Context, programs string, s settings.Settings, dir string, step func(string)) (set images.Set, err error) {
	onArchitecture := func(spec *corev1.PodSpec) {
		spec.NodeSelector = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: s.Architecture}
	}
	step("Starting a pod to build the images in")
	err = h.with(ctx, onArchitecture, func(pod helper) error {
		stdin, input := io.Pipe()
		defer stdin.Close()
		go func() {
			fmt.Fprintf(input, "%s\n%s\n", s.Uplink.Proxy, guest.NoProxy(s.Uplink))
			input.CloseWithError(guest.Pack(input, programs, guest.File{Name: "extra.crt", Content: s.Uplink.ExtraCAs}))
		}()
		archive, stdout := io.Pipe()
		diagnostics, ended := &guest.Diagnostics{Step: step}, make(chan error)
		go func() {
			err := pod.run(ctx, stdin, stdout, diagnostics, "sh", "-ec", buildScript)
			stdout.Close()
			ended <- err
		}()
		var importErr error
		if set, importErr = images.Import(archive, dir); importErr == nil {
			_, importErr = io.Copy(io.Discard, archive)
		}
		archive.Close()
		if err := <-ended; err != nil {
			return errors.Join(fmt.Errorf("in the building pod: %s (%w)", diagnostics.Last(), err), importErr)
		}
		return importErr
	})
	return set, err
}
