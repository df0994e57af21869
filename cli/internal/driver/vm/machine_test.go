//go:build linux

package vm

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"

	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/hint"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/vagrant/standin"
)

const (
	imagePath = "/noble-server-cloudimg-" + runtime.GOARCH + ".img"
	image     = qcow2Magic + " and the rest of a disk"

	guestKubeconfig = `{"apiVersion": "v1", "kind": "Config", "current-context": "microk8s",
"clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:16443", "certificate-authority-data": "Y2E=", "proxy-url": "http://guest.invalid"}}],
"users": [{"name": "u", "user": {"client-certificate-data": "Y2VydA==", "client-key-data": "a2V5", "exec": {"command": "from-the-guest"}, "tokenFile": "/from-the-guest"}}],
"contexts": [{"name": "microk8s", "context": {"cluster": "c", "user": "u"}}]}`
)

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// site is a mirror of Ubuntu's images.
type site struct {
	url string
	mu  sync.Mutex
	// files are served by path. ranges holds the Range of each request for the image.
	files  map[string]string
	ranges []string
	// cutAt, if set, ends the next answer after that many bytes.
	cutAt int
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	content, ok := s.files[r.URL.Path]
	if r.URL.Path == imagePath {
		s.ranges = append(s.ranges, r.Header.Get("Range"))
	}
	switch {
	case !ok:
		http.NotFound(w, r)
	case r.URL.Path == imagePath && s.cutAt > 0:
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		fmt.Fprint(w, content[:s.cutAt])
		s.cutAt = 0
	default:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}
}

// rig is a Machine among stand-ins.
type rig struct {
	*testing.T
	host    standin.Host
	site    *site
	m       Machine
	o       Options
	network Network
	// steps are those of the last up.
	steps []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, host: standin.New(t), o: Options{Provider: QEMU}.WithDefaults()}
	r.site = &site{files: map[string]string{imagePath: image, "/SHA256SUMS": sum("x") + " *other.img\n" + sum(image) + " *" + imagePath[1:] + "\n"}}
	server := httptest.NewServer(r.site)
	t.Cleanup(server.Close)
	r.site.url = server.URL
	r.m = Machine{Name: "test", Dir: r.host.Path("an instance/node"), BinDir: r.host.Path("bin"), Env: append(r.host.Env(), MirrorVariable+"="+server.URL)}
	for _, name := range guest.Programs() {
		r.host.Write("bin/"+name, "#!/bin/bash\necho "+name+" \"$@\" >>$STANDIN/calls\n")
	}
	r.host.Write("bin/cage-guest", `#!/bin/bash
echo "step: Importing" >&2
echo '{"operator": "o", "sidecar": "s", "agent": "a"}'`)
	r.host.Write("kubeconfig", guestKubeconfig)
	return r
}

func (r *rig) tryUp(ctx context.Context) (Cluster, error) {
	r.steps = nil
	return r.m.Up(ctx, r.o, r.network, false, func(name string) { r.steps = append(r.steps, name) })
}

func (r *rig) up() Cluster {
	r.Helper()
	cluster, err := r.tryUp(r.Context())
	r.must(err)
	return cluster
}

func (r *rig) upFails(want string) {
	r.Helper()
	_, err := r.tryUp(r.Context())
	r.failed(err, want)
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v\n%s", err, r.host.Read("calls"))
	}
}

func (r *rig) failed(err error, want string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error()+" "+hint.Of(err), want) {
		r.Fatalf("got the error %v (hint %q), want %q", err, hint.Of(err), want)
	}
}

func (r *rig) called(times int, prefixes ...string) {
	r.Helper()
	for _, prefix := range prefixes {
		if got := r.host.Count(prefix); got != times {
			r.Errorf("%q was called %d times, want %d:\n%s", prefix, got, times, r.host.Read("calls"))
		}
	}
}

func (r *rig) holds(name, want string) {
	r.Helper()
	if got := r.host.Read(name); !strings.Contains(got, want) {
		r.Errorf("%s lacks %q:\n%s", name, want, got)
	}
}

func (r *rig) list(dir string) []string {
	entries, err := os.ReadDir(r.host.Path(dir))
	r.must(err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (r *rig) server(c Cluster) string {
	config, err := clientcmd.RESTConfigFromKubeConfig(c.Kubeconfig)
	r.must(err)
	if config.ServerName != "kubernetes" || string(config.CAData)+string(config.CertData)+string(config.KeyData) != "cacertkey" || strings.Contains(string(c.Kubeconfig), "guest") {
		r.Errorf("the kubeconfig is:\n%s", c.Kubeconfig)
	}
	return config.Host
}

func TestAVMsLife(t *testing.T) {
	r := newRig(t)
	r.o.Provider = Libvirt
	r.host.Write("address", "192.0.2.7") // Never dialled: Running is asked only after Down.
	r.host.Write("volumes/another-vm.img", "")
	r.host.Write("boxes/another-box", "")
	r.must(r.m.CheckHost(t.Context(), r.o))

	cluster := r.up()
	later := []string{"Securing the VM", "Setting up MicroK8s", "Enabling RBAC, DNS and storage", "Assembling the images in the VM", "Importing"}
	first := slices.Insert(slices.Concat([]string{"Getting the VM's image", "Booting the VM"}, later), 3, "Copying cage's programs")
	if diff := cmp.Diff(first, r.steps); diff != "" {
		t.Errorf("steps (-want +got):\n%s", diff)
	}
	if got := r.server(cluster); got != "https://192.0.2.7:16443" || cluster.Images != (images.Refs{Operator: "o", Sidecar: "s", Agent: "a"}) {
		t.Errorf("got %s with %+v", got, cluster.Images)
	}
	r.called(1, "snap install microk8s --classic --channel=1.36/stable", "snap refresh --hold microk8s", "passwd --lock vagrant", "nft -f", "cage-setup images",
		"microk8s enable rbac", "microk8s enable dns", "systemctl restart cage-volumes", "hostnamectl set-hostname cage")
	if want := []string{"10.213.0.0/22", "10.152.183.0/24"}; !slices.Equal(cluster.Ranges, want) {
		t.Errorf("the ranges are %q, want %q", cluster.Ranges, want)
	}
	r.holds("guest/var/snap/microk8s/current/args/kubelet", "--cluster-dns=10.152.183.10")
	r.holds("guest/etc/cage/firewall.nft", "ip daddr 192.168.121.1 reject")
	if config := r.host.Read("an instance/node/ssh_config"); !strings.HasPrefix(config, "ForwardAgent no\n") {
		t.Errorf("Vagrant's setting comes first:\n%s", config)
	}
	box := tar.NewReader(strings.NewReader(r.host.Read("boxes/" + r.m.id() + "-box")))
	for _, want := range []string{boxMetadata, image, "seed\n"} {
		_, err := box.Next()
		r.must(err)
		if got, _ := io.ReadAll(box); string(got) != want {
			t.Errorf("the box holds %q, want %q", got, want)
		}
	}

	t.Log("a repeat boots, installs, copies and restarts nothing")
	r.up()
	if diff := cmp.Diff(later, r.steps); diff != "" {
		t.Errorf("steps (-want +got):\n%s", diff)
	}
	r.called(1, "vagrant up", "snap install", "hostnamectl", "snap restart microk8s.daemon-kubelite", "systemctl restart cage-volumes")
	r.called(0, "microk8s start", "microk8s refresh-certs", "microk8s kubectl -n kube-system rollout restart")

	t.Log("a newer cage sends its programs, and new sizes wait for a boot")
	r.host.Write("bin/cage-egress", "newer")
	r.o.CPUs = 7
	r.must(r.m.CheckChange(t.Context(), r.o))
	r.up()
	r.holds("guest/opt/cage/cage-egress", "newer")
	r.called(1, "vagrant up")
	if !strings.Contains(r.steps[0], "after the next down") {
		t.Errorf("the steps are %q", r.steps)
	}
	bigger := r.o
	bigger.DiskGiB++
	r.failed(r.m.CheckChange(t.Context(), bigger), "--disk cannot change")

	t.Log("after down, up finds the guest at its new address")
	r.must(r.m.Down(t.Context()))
	if running, err := r.m.Running(t.Context()); running || err != nil {
		t.Errorf("Running() = %t, %v", running, err)
	}
	r.host.Write("address", "192.0.2.8")
	if got := r.server(r.up()); got != "https://192.0.2.8:16443" || len(r.site.ranges) != 1 {
		t.Errorf("got %s after %d downloads", got, len(r.site.ranges))
	}
	r.called(1, "vagrant up --provider libvirt --no-provision --no-destroy-on-error", "vagrant box add", "snap install")
	r.holds("an instance/node/vm.json", `"cpus": 7`)

	t.Log("destroy removes what is this VM's, and no more")
	r.must(r.m.Destroy(t.Context()))
	r.holds("status", "not_created")
	if diff := cmp.Diff([]string{"another-box", "another-vm.img"}, append(r.list("boxes"), r.list("volumes")...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestUpResumesAfterAFailure(t *testing.T) {
	r := newRig(t)
	r.o.Provider = Libvirt
	for _, call := range []string{
		"qemu-img", "vagrant box add", "vagrant up", "nft", "snap install", "microk8s status", "microk8s enable dns", "microk8s config",
	} {
		r.host.Fail(call)
		want := map[string]string{"vagrant up": "vagrant up: it broke, as the test asked", "snap install": "cannot install MicroK8s", "nft": "cannot load the firewall", "microk8s status": "not ready"}[call]
		if want == "" {
			want = "as the test asked"
		}
		r.upFails(want)
		if r.host.Read("fail") != "" {
			t.Fatalf("up never reached %q", call)
		}
	}
	r.up()
	r.called(2, "vagrant up", "snap install")
	if len(r.site.ranges) != 1 {
		t.Errorf("the image was asked for %d times", len(r.site.ranges))
	}
}

func TestAnInterruptedBootResumes(t *testing.T) {
	r := newRig(t)
	r.host.Write("hang", "vagrant up")
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { _, err := r.tryUp(ctx); done <- err }()
	for tick := time.Tick(10 * time.Millisecond); r.host.Read("hang") != ""; {
		select {
		case err := <-done:
			t.Fatalf("up ended early: %v", err)
		case <-tick:
		}
	}
	r.failed(r.m.Destroy(t.Context()), "another cage is changing")
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	r.host.Fail("vagrant ssh-config") // The guest is still booting.
	r.up()
	r.called(1, "vagrant up")
}

func TestAGuestThatIsNotClosedIsRefused(t *testing.T) {
	for _, tt := range []struct{ name, file, content, want, never string }{
		{"shared folder", "mounts", "/home/vagrant/host\n", "mounted in the VM at /home/vagrant/host", "snap install"},
		{"password login", "guest/etc/ssh/sshd_config.d/0-first.conf", "PasswordAuthentication yes\n", `does not have "passwordauthentication no"`, "snap install"},
		{"default authorization", "ignore-launch-file", "", "runs kube-apiserver without --authorization-mode=RBAC,Node", "microk8s enable"},
		{"an add-on that only claims success", "ignore", "microk8s enable dns", "deploy/coredns does not start: Failed to pull image", "cage-setup"},
		{"images without names", "bin/cage-guest", "#!/bin/bash\necho {}", "did not name its images", "microk8s config"},
		{"an empty kubeconfig", "kubeconfig", "", "lacks a CA or a credential", "vagrant destroy"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			r.host.Write(tt.file, tt.content)
			r.upFails(tt.want)
			r.called(0, tt.never)
		})
	}
}

func TestUpMendsMicroK8s(t *testing.T) {
	r := newRig(t)
	r.up()
	if seen, err := r.m.Inspect(t.Context()); err != nil || seen != "50 GiB of disk free" {
		t.Errorf("Inspect() = %q, %v", seen, err)
	}
	r.host.Write("guest/var/snap/microk8s/current/var/lock/stopped.lock", "")
	r.host.Write("expiring", "")
	r.network.DNS = netip.MustParseAddr("192.0.2.53")
	r.up()
	r.called(1, "microk8s start", "microk8s refresh-certs", "microk8s kubectl -n kube-system rollout restart")
	r.holds("Corefile", "    forward . 192.0.2.53\n    cache 30\n")
	r.network.DNS = netip.Addr{}
	r.up()
	r.holds("Corefile", "    forward . /etc/resolv.conf\n")

	_, err := r.m.provision(t.Context(), "receive "+sum("whole"), call{stdin: strings.NewReader("who")})
	r.failed(err, "did not arrive whole")
	r.up()
	r.holds("guest/opt/cage/cage-gate", "cage-gate")

	r.host.Write("free-mib", "100")
	_, err = r.m.Inspect(t.Context())
	r.failed(err, "only 100 MiB free")
	r.host.Write("guest/var/snap/microk8s/current/args/kubelet", "--pod-max-pids=4096\n")
	_, err = r.m.Inspect(t.Context())
	r.failed(err, "runs kubelet without --authorization-mode=Webhook")
}

func TestAForwardedPortThatIsTakenIsReplaced(t *testing.T) {
	r := newRig(t)
	r.up()
	r.must(r.m.Down(t.Context()))
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer taken.Close()
	s, err := r.m.readState()
	r.must(err)
	s.APIPort = taken.Addr().(*net.TCPAddr).Port
	r.must(r.m.writeState(s))
	got := r.server(r.up())
	s, err = r.m.readState()
	if err != nil || got == "https://"+taken.Addr().String() || got != fmt.Sprintf("https://127.0.0.1:%d", s.APIPort) {
		t.Errorf("the server is %s, and the state %+v, %v", got, s, err)
	}
}

func TestCheckHostGivesTheRemedy(t *testing.T) {
	const virsh = "virsh --quiet --connect qemu:///system "
	for _, tt := range []struct{ name, remove, fail, provider, want string }{
		{name: "no Vagrant", remove: "path/vagrant", provider: Libvirt, want: "apt-get install vagrant"},
		{name: "no daemon", fail: virsh + "version", provider: Libvirt, want: "usermod -aG libvirt"},
		{name: "no KVM", fail: virsh + "domcapabilities", provider: Libvirt, want: "--emulate"},
		{name: "no plugin", provider: VMware, want: "vagrant plugin install vagrant-vmware-desktop"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t)
			if tt.remove != "" {
				r.must(os.Remove(r.host.Path(tt.remove)))
			}
			if tt.fail != "" {
				r.host.Fail(tt.fail)
			}
			r.failed(r.m.CheckHost(t.Context(), Options{Provider: tt.provider}), tt.want)
			if _, err := os.Stat(r.m.Dir); err == nil {
				t.Error("the check made the VM's folder")
			}
		})
	}
}

func TestCheckHostRefusesAnOldPluginAndTooMuchMemory(t *testing.T) {
	r := newRig(t)
	r.must(r.m.CheckHost(t.Context(), r.o))
	r.failed(r.m.CheckHost(t.Context(), Options{Provider: QEMU, MemoryMiB: hostMemoryMiB()}), "ask for less")
	r.host.Write("plugin-version", "0.3.12")
	r.failed(r.m.CheckHost(t.Context(), r.o), "vagrant plugin update vagrant-qemu")
	for host, want := range map[int]int{3800: 2048, 7800: 4096, 15900: 8192, 64000: 8192} {
		if got := defaultMemoryMiB(host); got != want {
			t.Errorf("a host with %d MiB gives the VM %d, want %d", host, got, want)
		}
	}
}

func TestEachSystemGetsItsOwnCommands(t *testing.T) {
	for _, tt := range []struct{ provider, osRelease, want string }{
		{Libvirt, "ID=debian\n", "run: sudo apt-get install vagrant vagrant-libvirt "},
		{Libvirt, "ID=ubuntu\nID_LIKE=debian\nUBUNTU_CODENAME=noble\n", "hashicorp.list && sudo apt-get update && sudo apt-get install vagrant libvirt-dev"},
		{Libvirt, "ID=fedora\n", "vagrant plugin install vagrant-libvirt"},
		{QEMU, "", "brew install"},
	} {
		if got := installAdvice(tt.provider, tt.osRelease); !strings.Contains(got, tt.want) {
			t.Errorf("for %q: got %s", tt.osRelease, got)
		}
	}
}

func TestAVMOfTheFirstReleaseGetsTheNodesSettings(t *testing.T) {
	r := newRig(t)
	const args = "guest/var/snap/microk8s/current/args/"
	r.host.Write(args+"kube-apiserver", "--authorization-mode=RBAC,Node\n")
	r.host.Write(args+"kubelet", "--authorization-mode=Webhook\n--pod-max-pids=4096")
	r.host.Write(args+"containerd-template.toml", "version = 2")
	r.host.Write(args+"cni-env", "IPv4_CLUSTER_CIDR=10.1.0.0/16\nIPv4_SERVICE_CIDR=10.152.183.0/24\n# IPv6_CLUSTER_CIDR=fd01::/64\n")
	r.must(os.MkdirAll(r.host.Path("guest/snap/bin"), 0o755))
	r.must(os.Symlink(r.host.Path("standin.sh"), r.host.Path("guest/snap/bin/microk8s")))
	if got := r.up().Ranges; !slices.Equal(got, []string{"10.1.0.0/16", "10.152.183.0/24"}) {
		t.Errorf("the ranges are %q", got)
	}
	r.called(0, "snap install", "microk8s disable")
	r.called(1, "snap restart microk8s.daemon-kubelite", "microk8s kubectl -n kube-system delete --ignore-not-found deploy/hostpath-provisioner")
	r.holds(args+"kubelet", "=4096\n--config=/etc/cage/kubelet.yaml\n")
	r.holds("guest/etc/cage/kubelet.yaml", "singleProcessOOMKill: true")
	r.holds(args+"containerd-template.toml", `BinaryName = "/etc/cage/runc"`)
}
