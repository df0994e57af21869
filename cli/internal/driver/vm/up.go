package vm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/guest"
	"cage.dev/cage/cli/internal/images"
	"cage.dev/cage/cli/internal/imagestore"
)

const (
	apiPort = 16443
	// guestCADir is where provision.sh keeps the extra CAs.
	guestCADir = "/etc/cage/extra-cas"
)

// Cluster is a running MicroK8s that has cage's images.
type Cluster struct {
	Kubeconfig []byte
	Images     images.Refs
	// Ranges are the addresses of its pods and Services.
	Ranges []string
}

// Network is how the cluster reaches the outside.
type Network struct {
	// DNS, if valid, is its upstream resolver.
	DNS netip.Addr
	// Pulls is how it reaches registries and packages, and how its image is downloaded.
	Pulls policy.Uplink
}

// Up makes, boots or updates the VM. Each part looks at what exists first, so a repeat resumes.
func (m Machine) Up(ctx context.Context, o Options, network Network, engine bool, step func(name string)) (Cluster, error) {
	lock, err := m.lock()
	if err != nil {
		return Cluster{}, err
	}
	defer lock.Close()
	if info, err := os.Stat(m.Log()); err == nil && info.Size() > 8<<20 {
		_ = os.Rename(m.Log(), m.Log()+".1") // A long log harms nothing.
	}
	api, err := m.boot(ctx, o, network.Pulls, step)
	if err != nil {
		return Cluster{}, err
	}
	if err := m.setUp(ctx, network, step); err != nil {
		return Cluster{}, err
	}
	refs, err := m.buildImages(ctx, engine, step)
	if err != nil {
		return Cluster{}, err
	}
	ranges, err := m.provision(ctx, "ranges", call{logged: true})
	if err != nil {
		return Cluster{}, err
	}
	kubeconfig, err := m.provision(ctx, "kubeconfig", call{logged: true})
	if err == nil {
		kubeconfig, err = hostKubeconfig(kubeconfig, m.Name, api)
	}
	return Cluster{Kubeconfig: kubeconfig, Images: refs, Ranges: strings.Fields(string(ranges))}, err
}

// setUp brings the guest as far as a running MicroK8s.
func (m Machine) setUp(ctx context.Context, network Network, step func(name string)) error {
	run := func(name, provision, stdin string) error {
		step(name)
		_, err := m.provision(ctx, provision, call{stdin: strings.NewReader(stdin), logged: true})
		return err
	}
	if err := run("Securing the VM", "secure", pullSettings(network.Pulls)); err != nil {
		return err
	}
	if err := m.sendPrograms(ctx, step); err != nil {
		return err
	}
	if err := run("Setting up MicroK8s", "microk8s", ""); err != nil {
		return err
	}
	addons := "addons"
	if network.DNS.IsValid() {
		addons += " " + network.DNS.WithZone("").String()
	}
	return run("Enabling RBAC, DNS and storage", addons, "")
}

// pullSettings is the variables for containerd, snapd and apt, one a line, then an empty line and the CAs.
// It goes by stdin, since a proxy's URL may hold a password.
func pullSettings(pulls policy.Uplink) string {
	return strings.Join(append(imagestore.PullEnv(pulls, guestCADir), "", pulls.ExtraCAs), "\n")
}

// boot returns the API's address once the guest answers.
func (m Machine) boot(ctx context.Context, o Options, uplink policy.Uplink, step func(string)) (string, error) {
	s, err := m.readState()
	if err != nil {
		return "", err
	}
	status, err := m.status(ctx, s)
	if err != nil {
		return "", err
	}
	if status == notCreated {
		if s, err = m.define(ctx, s, o, uplink, step); err != nil {
			return "", err
		}
	}
	if !status.running() {
		step("Booting the VM")
		s.CPUs, s.MemoryMiB = o.CPUs, o.MemoryMiB
		if err := m.start(ctx, &s, status); err != nil {
			return "", err
		}
	} else if s.CPUs != o.CPUs || s.MemoryMiB != o.MemoryMiB {
		step("The new CPUs and memory apply after the next down and up")
	}
	address, err := m.reach(ctx, s)
	if err != nil {
		return "", err
	}
	s.API = netip.AddrPortFrom(address, apiPort).String()
	if address.IsLoopback() {
		s.API = netip.AddrPortFrom(address, uint16(s.APIPort)).String()
	}
	if err := m.writeState(s); err != nil {
		return "", err
	}
	return s.API, os.RemoveAll(m.path(downloadsDir))
}

// define readies all that a first boot needs, in place of what an earlier try left.
func (m Machine) define(ctx context.Context, old state, o Options, uplink policy.Uplink, step func(string)) (state, error) {
	if err := m.removeBox(ctx, old); err != nil {
		return state{}, err
	}
	step("Getting the VM's image")
	source, err := m.fetch(ctx, o, transportFor(uplink))
	if err != nil {
		return state{}, err
	}
	s := state{Options: o, ID: m.id(), Arch: runtime.GOARCH, BootSeconds: 600}
	if o.Emulate {
		s.BootSeconds *= 3
	}
	if o.Provider == Libvirt && runtime.GOARCH == "arm64" {
		s.Firmware = armFirmware
	}
	if err := s.choosePorts(); err != nil {
		return state{}, err
	}
	err = m.prepare(ctx, &s, source)
	return s, err
}

func (m Machine) start(ctx context.Context, s *state, from status) error {
	s.API = ""
	if err := s.choosePorts(); err != nil {
		return err
	}
	if err := m.writeState(*s); err != nil {
		return err
	}
	args := []string{"up", "--provider", s.Provider, "--no-provision"}
	if from != notCreated { // Its disk holds work.
		args = append(args, "--no-destroy-on-error")
	}
	_, err := m.vagrant(ctx, s.Provider, args...)
	return err
}

// choosePorts keeps each forwarded port unless something else has taken it.
func (s *state) choosePorts() error {
	if s.Provider != QEMU && s.Provider != VirtualBox {
		return nil
	}
	for _, port := range []*int{&s.SSHPort, &s.APIPort} {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
		if err != nil {
			listener, err = net.Listen("tcp", "127.0.0.1:0")
		}
		if err != nil {
			return fmt.Errorf("find a free port: %w", err)
		}
		defer listener.Close() // Held, so that the two differ.
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	return nil
}

func (m Machine) buildImages(ctx context.Context, engine bool, step func(string)) (images.Refs, error) {
	var refs images.Refs
	step("Assembling the images in the VM")
	output, err := m.provision(ctx, fmt.Sprint("images ", engine), call{logged: true, watch: guest.NewDiagnostics(step)})
	if err != nil {
		return refs, err
	}
	if err := json.Unmarshal(output, &refs); err != nil || refs.Operator == "" || refs.Sidecar == "" || refs.Agent == "" {
		return refs, errors.New("the VM did not name its images")
	}
	return refs, nil
}

// hostKubeconfig takes only certificates and a token from the guest's kubeconfig:
// other fields could make the host run a command or read a file.
func hostKubeconfig(document []byte, name, api string) ([]byte, error) {
	guest, err := clientcmd.Load(document)
	if err != nil {
		return nil, errors.New("the VM's kubeconfig cannot be read") // The cause could quote a key.
	}
	current := cmp.Or(guest.Contexts[guest.CurrentContext], &clientcmdapi.Context{})
	cluster, user := guest.Clusters[current.Cluster], guest.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil || len(cluster.CertificateAuthorityData) == 0 || (len(user.ClientKeyData) == 0 && user.Token == "") {
		return nil, errors.New("the VM's kubeconfig lacks a CA or a credential")
	}
	name = "cage-" + name
	config := clientcmdapi.NewConfig()
	// The server's certificate has that name, whatever address the guest gets.
	config.Clusters[name] = &clientcmdapi.Cluster{Server: "https://" + api, TLSServerName: "kubernetes", CertificateAuthorityData: cluster.CertificateAuthorityData}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{ClientCertificateData: user.ClientCertificateData, ClientKeyData: user.ClientKeyData, Token: user.Token}
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	config.CurrentContext = name
	return clientcmd.Write(*config)
}
