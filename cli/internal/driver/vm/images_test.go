//go:build linux

package vm

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/imagestore"
)

func TestTheGuestGetsTheProxyAndTheCAs(t *testing.T) {
	r := newRig(t)
	// environment is what MicroK8s starts containerd with.
	environment := func() string {
		cmd := exec.Command("bash", "-ec", `set -a; . "$0"; printf '%s|' "$HTTPS_PROXY" "$NO_PROXY" "$SSL_CERT_DIR"`, r.host.Path("guest/var/snap/microk8s/current/args/containerd-env"))
		cmd.Env = r.host.Env()
		out, err := cmd.Output()
		r.must(err)
		return string(out)
	}
	restarts := func(want int) {
		t.Helper()
		if got := r.host.Count("snap restart microk8s.daemon-containerd"); got != want {
			t.Errorf("containerd was restarted %d times, want %d", got, want)
		}
	}
	r.up()
	restarts(1)

	const proxy, cas = "http://me:a'$(b);c@proxy.example.com:3128", "first\n\nsecond\n"
	r.network.Pulls = policy.Uplink{Proxy: proxy, NoProxy: []string{"a.example", "*.b.example"}, ExtraCAs: cas}
	r.up()
	r.up()
	restarts(2)
	if diff := cmp.Diff(proxy+"|a.example,*.b.example|/etc/ssl/certs:"+guestCADir+"|", environment()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := r.host.Read("guest" + guestCADir + "/extra.pem"); got != cas {
		t.Errorf("the CAs are %q", got)
	}
	r.holds("guest/etc/cage/snapd-env", "https_proxy="+proxy+"\n")
	r.holds("guest/usr/local/share/ca-certificates/cage.crt", cas)
	if log, err := os.ReadFile(r.m.Log()); err != nil || strings.Contains(string(log), "proxy.example.com") {
		t.Errorf("the log holds the proxy's URL: %v", err)
	}

	r.network.Pulls = policy.Uplink{}
	r.up()
	restarts(3)
	if got := environment(); got != "|||" {
		t.Errorf("with the settings cleared, containerd has %q", got)
	}
}

func TestChangingTheGuestsImages(t *testing.T) {
	r := newRig(t)
	r.up()
	change := func() error {
		r.steps = nil
		request := imagestore.Request{Load: []string{"a$(b)/c:1"}, Archive: strings.NewReader("archive")}
		return r.m.ChangeImages(t.Context(), request, func(name string) { r.steps = append(r.steps, name) })
	}
	r.host.Program("guest/opt/cage/cage-guest", "#!/bin/bash\n{ echo \"$@\"; cat; } >$STANDIN/request; echo 'step: Loading' >&2")
	r.must(change())
	if diff := cmp.Diff([]string{"change\n" + `{"load":["a$(b)/c:1"]}archive`, "Loading"}, append([]string{r.host.Read("request")}, r.steps...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAHalfImportedImageIsNotStored(t *testing.T) {
	r := newRig(t)
	r.up()
	r.host.Write("images", `REF TYPE DIGEST SIZE PLATFORMS LABELS
cage.local/agent:whole oci sha256:a 1.0 MiB linux/amd64 cage.dev/imported=true,io.cri-containerd.pinned=pinned
cage.local/agent:half  oci sha256:b 1.0 MiB linux/amd64 -
example.com/pulled:1   oci sha256:c 1.0 MiB linux/amd64 -
`)
	got, err := r.m.StoredImages(t.Context())
	r.must(err)
	if diff := cmp.Diff([]string{"cage.local/agent:whole", "example.com/pulled:1"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
