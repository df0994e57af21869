//go:build release

package release

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/vagrant/standin"
)

// testVMDriver runs all of "cage up" for a VM. Vagrant, snap and MicroK8s's
// commands are stand-ins, and behind them is the local instance's real cluster.
func testVMDriver(u user) {
	host := standin.New(u.T)
	kubeconfig := u.ok(u.cage("status", "--kubeconfig"))
	kubectl := filepath.Join(u.Bin, "tools", "kubectl")
	k := func(args string) string { return u.sh("/", kubectl+" --kubeconfig "+kubeconfig+" "+args) }
	host.Write("kubeconfig", u.sh("/", "cat "+kubeconfig))
	var node struct{ Supervisor struct{ PID int } }
	u.readJSON(filepath.Join(u.Home, u.Instance, "node/node.json"), &node)
	// MicroK8s has a pause image of its own, so the local driver's is hidden.
	host.Program("ctr", fmt.Sprintf("#!/bin/bash\nset -o pipefail\n%s/tools/ctr --address /proc/%d/root%s --namespace k8s.io \"$@\" | sed /pause/d\n",
		u.Bin, node.Supervisor.PID, "/run/cage-node/containerd.sock"))
	ctr := func(args string) string { return u.sh("/", host.Path("ctr")+" "+args) }

	const image = "QFI\xfb and the rest of a disk"
	host.Write("cloud.img", image)
	vm := user{u.T, &rig.Rig{Program: u.Program, Instance: "vm", Home: u.Home, World: u.World}}
	cage := func(args ...string) rig.Result {
		cmd := vm.Command(u.Context(), args...)
		cmd.Env = []string{
			"PATH=" + host.Path("path") + ":" + os.Getenv("PATH"), "STANDIN=" + host.Dir, "STANDIN_CTR=" + host.Path("ctr"), "STANDIN_KUBECTL=" + kubectl,
			"CAGE_HOME=" + u.Home, "HOME=" + os.Getenv("HOME"), "XDG_CACHE_HOME=" + os.Getenv("XDG_CACHE_HOME"), "CAGE_UBUNTU_URL=http://127.0.0.1:1",
		}
		return rig.Run(cmd, "")
	}

	operator := k("-n cage-system get deploy cage-operator -o jsonpath={..image}")
	k("-n cage-system delete deploy cage-operator --cascade=foreground")
	ctr("images remove " + operator)
	ctr("images tag " + k("get pod -o jsonpath={.items[0].spec.initContainers[0].image}") + " cage.local/sidecar:old")
	pod := k("get pod -o jsonpath={.items[0].metadata.uid}{..restartCount}")

	host.Fail("microk8s ctr images import --local")
	failed := cage("up", "--provider", "qemu", "--box", host.Path("cloud.img"), "--box-checksum", fmt.Sprintf("%x", sha256.Sum256([]byte(image))), "--extra-ca", u.World.CAFile)
	u.contains(failed.Stderr, "Importing the operator image", "error: in the VM: import "+operator, "running this again resumes")
	var state struct{ APIPort int }
	u.readJSON(filepath.Join(u.Home, "vm/node/vm.json"), &state)
	u.forward(fmt.Sprintf("127.0.0.1:%d", state.APIPort), strings.TrimPrefix(k("config view -o jsonpath={..server}"), "https://"))

	resumed := cage("up")
	u.Log("\n" + resumed.Stderr)
	u.ok(resumed)
	u.contains(ctr("images list name=="+operator), "io.cri-containerd.pinned=pinned")
	if stored := ctr("images list --quiet"); strings.Contains(stored, "sidecar:old") {
		u.Errorf("an old image remains:\n%s", stored)
	}
	vm.pushFromASandbox("acme/vm")
	if now := k("get pod -o jsonpath='{range .items[*]}{.metadata.uid}{..restartCount} {end}'"); !strings.Contains(now, pod) {
		u.Errorf("the sandbox that was running, %s, is not among %s", pod, now)
	}
	derived := u.ok(cage("image", "build", "hello", "sudo"))
	u.ok(cage("--repo", "https://github.com/acme/vm", "create", "packages", "--image", derived))
	u.contains(u.ok(cage("--repo", "https://github.com/acme/vm", "exec", "packages", "--", "hello")), "Hello, world!")
	if again := cage("image", "build", "sudo", "hello"); again.Output() != derived+"\n" {
		u.Errorf("building it again gave:\n%s", again.Output())
	}
	// An OCI archive, with a name as skopeo writes it.
	ctr("images tag " + operator + " copy:1")
	ctr("images export " + host.Path("copy.tar") + " copy:1")
	ctr("images remove copy:1")
	u.ok(cage("image", "load", host.Path("copy.tar")))
	u.contains(u.ok(cage("image", "list")), "docker.io/library/copy:1", derived)
	u.ok(cage("image", "remove", "copy:1"))
	u.contains(u.ok(cage("status")), "vagrant (qemu VM)")
	u.contains(u.ok(cage("doctor")), "ok    VM", "ok    images")

	ctr("images remove " + k("get pod -o jsonpath={.items[0].spec.initContainers[0].image}"))
	u.contains(cage("doctor").Stdout, "FAIL  images       the node lacks cage.local/sidecar:", "repair the instance with: cage -I vm up")

	u.ok(cage("--repo", "https://github.com/acme/vm", "exec", "fix", "--", "touch", "unsaved.txt"))
	u.contains(cage("destroy").Stderr, "unsaved.txt", "--force")
	if host.Count("vagrant destroy") != 0 {
		u.Error("the VM was destroyed unasked")
	}
	u.ok(cage("destroy", "--force"))
	u.contains(host.Read("status"), "not_created")
}

func (u user) readJSON(path string, into any) {
	u.Helper()
	document, err := os.ReadFile(path)
	u.must(err)
	u.must(json.Unmarshal(document, into))
}

// forward does what QEMU does with a forwarded port.
func (u user) forward(from, to string) {
	listener, err := net.Listen("tcp", from)
	u.must(err)
	u.Cleanup(func() { listener.Close() })
	pipe := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src) // Either end may go.
		dst.Close()
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial("tcp", to)
			if err != nil {
				in.Close()
				continue
			}
			go pipe(in, out)
			go pipe(out, in)
		}
	}()
}
