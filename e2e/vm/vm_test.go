//go:build vm

// Package vm boots the real Vagrantfile with real Vagrant and libvirt, under emulation, and
// runs sandboxes there. Only the MicroK8s snap is a stand-in. Run it with "make test-vm".
package vm

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
)

// lab is the host that hack/vm-lab.sh has made.
type lab struct {
	*testing.T
	home string
	env  []string
}

func (l lab) try(stdin, program string, args ...string) rig.Result {
	cmd := exec.CommandContext(l.Context(), program, args...)
	cmd.Env = l.env
	return rig.Run(cmd, stdin)
}

func (l lab) ok(r rig.Result) string {
	l.Helper()
	if err := r.Err(); err != nil {
		l.Fatal(err)
	}
	return strings.TrimSpace(r.Stdout)
}

func (l lab) cage(args ...string) rig.Result { return l.try("", "../../bin/cage", args...) }

func (l lab) host(script string) string {
	l.Helper()
	return l.ok(l.try("", "bash", "-ec", script))
}

func (l lab) sshConfig() string { return filepath.Join(l.home, "default/node/ssh_config") }

// guest runs a script as root in the VM.
func (l lab) guest(script string) string {
	l.Helper()
	return l.ok(l.try(script, "ssh", "-F", l.sshConfig(), "-T", "default", "sudo bash -e"))
}

func (l lab) matches(got string, patterns ...string) {
	l.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(got) {
			l.Errorf("want %s in:\n%s", pattern, got)
		}
	}
}

func (l lab) run(name string, test func(lab)) {
	l.Run(name, func(t *testing.T) {
		l.T = t
		test(l)
	})
}

// up runs "cage up", which must succeed.
func (l lab) up(flags ...string) string {
	l.Helper()
	result := l.cage(append([]string{"up"}, flags...)...)
	l.Log("\n" + result.Output())
	if result.Status != 0 {
		l.Fatalf("cage up failed; the log ends:\n%s", l.host(`tail -n 40 "$CAGE_HOME/default/node/vm.log"`))
	}
	return result.Stderr
}

// serveProxy is the guest's only way to snapd and MicroK8s. The lab has no other network to listen on.
func (l lab) serveProxy() (url string) {
	dir := l.TempDir()
	l.ok(rig.Run(exec.Command("snap/pack.sh", dir), ""))
	listener, err := net.Listen("tcp4", ":3128")
	if err != nil {
		l.Fatal(err)
	}
	proxy := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, filepath.Join(dir, filepath.Base(r.URL.Path)))
	})}}
	proxy.Start()
	l.Cleanup(proxy.Close)
	return "http://192.168.121.1:3128"
}

func serveImage(t *testing.T, path string) string {
	image, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	const name = "noble-server-cloudimg-amd64.img"
	sum := sha256.Sum256(image)
	mux := http.NewServeMux()
	mux.HandleFunc("/SHA256SUMS", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%x *%s\n", sum, name) })
	mux.HandleFunc("/"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestTheWholeVM(t *testing.T) {
	if os.Getenv("CAGE_LAB") == "" {
		t.Fatal(`run this with "make test-vm"`)
	}
	home := os.Getenv("CAGE_LAB")
	l := lab{T: t, home: filepath.Join(home, "with space")}
	l.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "CAGE_HOME=" + l.home, "CAGE_UBUNTU_URL=" + serveImage(t, os.Getenv("CAGE_TEST_IMAGE"))}
	// A user whose ssh forwards an agent to every host.
	l.host(`mkdir ~/.ssh; echo "ForwardAgent yes" >~/.ssh/config; ssh-agent -a ~/agent >/dev/null`)
	l.env = append(l.env, "SSH_AUTH_SOCK="+home+"/agent")
	if routes := l.host("ip route"); routes != "" {
		t.Fatalf("the lab has routes: %s", routes)
	}
	l.matches(l.cage("up").Stderr, "cannot use hardware virtualization", "--emulate")
	l.host(`mkdir -p ~/.vagrant.d; echo 'Vagrant.configure("2") { |c|
		c.vm.synced_folder ENV["HOME"], "/host", type: "rsync"; c.vm.network "forwarded_port", guest: 80, host: 8080 }' >~/.vagrant.d/Vagrantfile`)
	l.matches(l.cage("up", "--emulate", "--cpus", "2", "--memory", "4G", "--disk", "20G").Stderr, "adds the synced folder .* and the open port 8080")
	l.host(`test -z "$(virsh -q list --all)"; rm ~/.vagrant.d/Vagrantfile`)
	l.matches(l.cage("up").Stderr, "cannot install snapd; behind a proxy")
	l.matches(l.cage("doctor").Stdout, "^ok +host", "^FAIL +VM .*MicroK8s is not installed")
	l.matches(l.up("--proxy", l.serveProxy()), "Trying a sandbox", "is ready", "run in a VM")
	l.up("--proxy", "")
	address := l.guest(`ip -4 -o address show eth0 | awk -F '[ /]+' '{print $4}'`)

	l.run("it has the sizes asked for", func(l lab) {
		l.matches(l.guest("hostname; nproc; grep MemTotal /proc/meminfo; df -BG --output=size /"), `^cage$`, `^2$`, `MemTotal: +(39|40)\d{5} kB`, `^ *20G$`)
	})
	l.run("no folder is shared", func(l lab) {
		if domain := l.host("virsh dumpxml 1"); strings.Contains(domain, "<filesystem") || strings.Contains(domain, "<graphics") {
			l.Errorf("the domain is:\n%s", domain)
		}
		l.guest(`test ! -e /vagrant; ! grep -E " (9p|virtiofs|nfs4?) " /proc/mounts`)
	})
	l.run("no agent is forwarded, even on request", func(l lab) {
		l.matches(l.host("ssh-add -l || true"), "no identities")
		l.matches(l.ok(l.try("", "ssh", "-F", l.sshConfig(), "-A", "-o", "IdentityAgent=SSH_AUTH_SOCK", "default", `echo "[$SSH_AUTH_SOCK]"`)), `^\[\]$`)
	})
	l.run("there is no password login", func(l lab) {
		l.matches(l.guest("cat /etc/ssh/sshd_config.d/10-careless.conf; passwd -S vagrant"), "PasswordAuthentication yes", "^vagrant L ")
		l.matches(l.try("", "ssh", "-F", l.sshConfig(), "-o", "PubkeyAuthentication=no", "-o", "LogLevel=ERROR", "default", "true").Stderr, `denied \(publickey\)`)
	})
	l.run("the host listens only on loopback and the private bridge", func(l lab) {
		listeners := l.host("ss -Hlntu | awk '{print $5}'")
		l.matches(listeners, `^192\.168\.121\.1:53$`)
		for line := range strings.Lines(listeners) {
			l.matches(line, `^(127\.0\.0\.1|192\.168\.121\.1|0\.0\.0\.0%virbr\d+):|:3128$`)
		}
	})
	l.run("the firewall", func(l lab) { testFirewall(l, address) })
	l.run("the promises and the limits hold", func(l lab) {
		output := l.try("", "../../hack/promises.sh", "default")
		l.Log("\n" + output.Output())
		l.matches(l.ok(output), "^--- PASS: TestPromise6", "^--- PASS: TestLimitOfMemory")
	})
	l.run("doctor finds nothing wrong", func(l lab) {
		l.matches(l.ok(l.cage("doctor")), "^ok +VM", "^ok +volumes")
		l.matches(l.ok(l.cage("instances")), `^default \(current\) +running +vagrant`)
		l.matches(l.cage("up", "--disk", "30G").Stderr, "--disk cannot change")
	})

	project := filepath.Join(home, "project")
	l.host("git init -q -b main " + project + "; git -C " + project + " -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m First")
	inProject := func(command string) string {
		return l.host(`cage=$(realpath ../../bin/cage); cd ` + project + `; "$cage" ` + command)
	}
	inProject("create fix --repo . --agent none --disk 1Gi")
	l.matches(inProject(`exec fix -- sh -c 'echo kept >file; cat /proc/self/attr/current; stat -fc %T /sys/fs/cgroup'`), `\(enforce\)`, "^cgroup2fs$")
	l.ok(l.cage("down"))
	l.matches(l.cage("list").Stderr, "is stopped")
	if output := l.up("--memory", "5G"); strings.Contains(output, "Getting") {
		t.Error("the second boot got the image again")
	}
	l.matches(l.guest("systemctl is-active cage-firewall; grep MemTotal /proc/meminfo"), "^active$", `MemTotal: +(49|50|51)\d{5} kB`)
	l.matches(inProject(`exec fix -- sh -c 'cat file; df --output=avail -BG .'`), "^kept$", "^ *1G$")

	const remains = "virsh -q list --all; virsh -q vol-list default; find ~/.vagrant.d/boxes -type f; ls \"$CAGE_HOME\""
	l.matches(l.host(remains), "cage-default-.*running", "vagrant_box_image", "disk.img$")
	l.matches(l.cage("destroy").Stderr, "--force")
	l.ok(l.cage("destroy", "--force"))
	if left := l.host(remains); left != "" {
		t.Errorf("destroy left:\n%s", left)
	}
}

// A network namespace behind a veth stands for a pod.
const addPod = `ip netns add pod
ip link add pod0 type veth peer name eth0 netns pod
ip address add 10.1.0.1/24 dev pod0; ip link set pod0 up
ip -n pod address add 10.1.0.2/24 dev eth0; ip -n pod link set eth0 up; ip -n pod route add default via 10.1.0.1
echo 1 >/proc/sys/net/ipv4/ip_forward
nft 'add table ip test; add chain ip test out { type nat hook postrouting priority 100; }; add rule ip test out ip saddr 10.1.0.0/24 masquerade'`

const defineTry = `try() { if timeout 5 $via bash -c "exec 3<>/dev/tcp/$1/$2" 2>/dev/null; then echo -n "open "; else echo -n "closed "; fi; }` + "\n"

func testFirewall(l lab, address string) {
	service := httptest.NewUnstartedServer(http.NotFoundHandler())
	defer service.Close()
	listener, err := net.Listen("tcp", "192.168.121.1:8080")
	if err != nil {
		l.Fatal(err)
	}
	service.Listener.Close()
	service.Listener = listener
	service.Start()
	l.guest(addPod + "\nsystemd-run -q systemd-socket-activate -a -l 25000 true; until ss -Hlnt sport = 25000 | grep -q .; do sleep 1; done")
	look := func() string {
		return l.guest(defineTry+`via="ip netns exec pod"; try 192.168.121.1 8080; try 192.168.121.1 53; try 10.1.0.1 22; try 10.1.0.1 25000; try 10.1.0.1 16443`) +
			"; " + l.host(defineTry+"try "+address+" 10250; try "+address+" 16443")
	}
	l.matches(look(), "^closed open closed closed open; closed open$")
	l.guest("nft delete table inet cage") // The control.
	l.matches(look(), "^open open open open open; open open$")
	l.guest("nft -f /etc/cage/firewall.nft")
}
