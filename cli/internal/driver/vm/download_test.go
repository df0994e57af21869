//go:build linux

package vm

import (
	"net/url"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestABadImageIsNeverBooted(t *testing.T) {
	for _, tt := range []struct {
		name  string
		spoil func(*rig)
		want  string
	}{
		{"changed", func(r *rig) { r.site.files[imagePath] += "!" }, "has the checksum " + sum(image+"!") + ", not " + sum(image)},
		{"missing", func(r *rig) { delete(r.site.files, imagePath) }, "404"},
		{"no list", func(r *rig) { delete(r.site.files, "/SHA256SUMS") }, "--box-checksum"},
		{"not listed", func(r *rig) { r.site.files["/SHA256SUMS"] = sum(image) + " other.img\n" }, "does not list it"},
		{"the flag beats the list", func(r *rig) { r.o.Box, r.o.BoxChecksum = r.site.url+imagePath, sum("x") }, "not " + sum("x")},
		{"a changed file", func(r *rig) { r.o.Box, r.o.BoxChecksum = r.host.Path("status"), sum("x") }, "not " + sum("x")},
		{"a cloud image for VirtualBox", func(r *rig) { r.o.Provider, r.o.Box = VirtualBox, r.site.url+imagePath }, "needs a Vagrant box"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			tt.spoil(r)
			r.upFails(tt.want)
			r.called(0, "vagrant", "qemu-img")
			r.must(r.m.Destroy(t.Context()))
		})
	}
}

func TestADownloadResumes(t *testing.T) {
	r := newRig(t)
	r.site.cutAt = 10
	r.upFails("unexpected EOF")
	r.up()
	r.holds("boxes/"+r.m.id()+"-box", image)
	if diff := cmp.Diff([]string{"bytes=0-", "bytes=10-"}, r.site.ranges); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if _, err := os.Stat(r.m.path(downloadsDir)); err == nil {
		t.Error("the download was kept")
	}
}

func TestASpoiltPartIsDropped(t *testing.T) {
	r := newRig(t)
	r.host.Write("an instance/node/downloads/"+sum(image), "spoilt")
	r.upFails("has the checksum")
	r.up()
}

func TestABoxIsAddedAsItIs(t *testing.T) {
	r := newRig(t)
	r.site.files["/own.box"] = "a box"
	r.o = Options{Provider: VirtualBox, Box: r.site.url + "/own.box", BoxChecksum: sum("a box")}.WithDefaults()
	r.up()
	r.holds("boxes/"+r.m.id()+"-box", "a box")
	r.holds("an instance/node/vm.json", `"cloudImage": false`)
	r.called(0, "qemu-img")
}

func TestChecksumsComeOnlyOverTLSOrLoopback(t *testing.T) {
	for address, want := range map[string]bool{
		"https://example.com/a": true, "http://127.0.0.1:8/a": true, "http://[::1]/a": true,
		"http://example.com/a": false, "http://127.0.0.1.example.com/a": false, "http://192.0.2.1/a": false,
	} {
		u, _ := url.Parse(address)
		if err := checkTrusted(u); (err == nil) != want {
			t.Errorf("checkTrusted(%s) = %v", address, err)
		}
	}
}
