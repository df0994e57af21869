//go:build e2e

package volumes

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"cage.dev/cage/api/layout"
)

func TestAMirrorIsCopiedWholeOrNotAtAll(t *testing.T) {
	for change, copies := range map[string]bool{"true": true, "ln -s /etc/passwd link": false, "mkfifo pipe": false, "rm " + layout.ShareableName: false} {
		source, d := disk(t.TempDir()), disk(t.TempDir())
		must(t, os.MkdirAll(source.mirror(), 0o755))
		must(t, os.WriteFile(filepath.Join(source.mirror(), layout.ShareableName), []byte(time.Now().Format(time.RFC3339)), 0o600))
		sh(t, source.mirror(), "mkdir objects; echo pack >objects/a; "+change)
		hold, err := d.holdDispatcher()
		must(t, err)
		sh(t, string(d), "! flock --nonblock --shared "+layout.DispatcherSubPath+" true")
		if d.copyMirror(source) != copies || exists(d.mirror()) != copies || exists(d.draftMirror()) {
			t.Errorf("after %q the volume has:\n%s", change, sh(t, string(d), "find ."))
		} else if copies {
			sh(t, d.mirror(), "diff -r . "+source.mirror()+`; test -z "$(find . -uid 0)"`)
		}
		must(t, hold.Close())
	}
}
