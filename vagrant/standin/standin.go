// Package standin gives tests a host with stand-ins for Vagrant, libvirt and
// ssh, and a guest with stand-ins for snap, MicroK8s and the system's tools.
// The provisioning script that runs there is the real one.
package standin

import (
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed standin.sh
var script string

const (
	played = `apt-get cloud-init df findmnt hostname hostnamectl ip nft openssl passwd qemu-img qemu-system-aarch64
		qemu-system-x86_64 snap ssh sshd sudo systemctl update-ca-certificates vagrant virsh`
	// borrowed are the only real programs on PATH, so that no test can change this machine.
	borrowed = "awk bash cat chmod cp flock grep ln mkdir mv printenv rm sed sha256sum sleep tail tar touch uname"
)

// Host is one test's host and guest. Its files are named in standin.sh.
type Host struct {
	t   *testing.T
	Dir string
}

// New returns a host that has everything installed, and no VM.
func New(t *testing.T) Host {
	t.Helper()
	h := Host{t, t.TempDir()}
	for name, content := range map[string]string{
		"status": "not_created", "plugins": "vagrant-libvirt\nvagrant-qemu\n", "address": "127.0.0.1",
		"plugin-version": "0.4.1", "calls": "", "mounts": "", "images": "", "free-mib": "51200",
		"Corefile":        ".:53 {\n    forward . /etc/resolv.conf\n    cache 30\n}\n",
		"guest/etc/hosts": "", "guest/etc/hostname": "ubuntu",
		"guest/etc/ssh/sshd_config.d/50-box.conf": "PasswordAuthentication yes\n",
	} {
		h.Write(name, content)
	}
	h.Program("standin.sh", script)
	for dir := range strings.FieldsSeq("path boxes volumes addons guest/home guest/run") {
		h.must(os.MkdirAll(h.Path(dir), 0o755))
	}
	for name := range strings.FieldsSeq(played) {
		h.must(os.Symlink(h.Path("standin.sh"), h.Path("path/"+name)))
	}
	for name := range strings.FieldsSeq(borrowed) {
		path, err := exec.LookPath(name)
		h.must(err)
		h.must(os.Symlink(path, h.Path("path/"+name)))
	}
	return h
}

func (h Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// Env is the whole environment of a program that runs on this host.
func (h Host) Env() []string {
	return []string{"PATH=" + h.Path("path"), "HOME=" + h.Dir, "STANDIN=" + h.Dir}
}

// Path makes a name absolute.
func (h Host) Path(name string) string { return filepath.Join(h.Dir, name) }

// Write replaces a file.
func (h Host) Write(name, content string) {
	h.t.Helper()
	h.must(os.MkdirAll(filepath.Dir(h.Path(name)), 0o755))
	h.must(os.WriteFile(h.Path(name), []byte(content), 0o644))
}

// Program writes a script. Another process does the writing, because a file
// that a parallel test's fork holds open cannot be run.
func (h Host) Program(name, content string) {
	h.t.Helper()
	cmd := exec.Command("sh", "-c", `cat >"$0" && chmod 755 "$0"`, h.Path(name))
	cmd.Stdin = strings.NewReader(content)
	h.must(cmd.Run())
}

// Read returns a file's content, or "" if there is none.
func (h Host) Read(name string) string {
	h.t.Helper()
	content, err := os.ReadFile(h.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		h.must(err)
	}
	return string(content)
}

// Count returns how many calls have started with prefix, such as "snap install".
func (h Host) Count(prefix string) int { return strings.Count("\n"+h.Read("calls"), "\n"+prefix) }

// Fail makes the next call that starts with prefix fail.
func (h Host) Fail(prefix string) { h.Write("fail", prefix) }

// Ignore makes the next such call succeed without doing anything.
func (h Host) Ignore(prefix string) { h.Write("ignore", prefix) }
