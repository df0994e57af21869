package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
	"k8s.io/client-go/kubernetes"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/cli/internal/driver/local/cgroup"
	"cage.dev/cage/cli/internal/driver/local/pki"
	"cage.dev/cage/cli/internal/driver/local/supervisor"
	"cage.dev/cage/cli/internal/hosttool"
	"cage.dev/cage/cli/internal/imagestore"
)

// Serve is the node's supervisor. Only Up starts it.
func Serve(ctx context.Context, args []string) error {
	if len(args) != 1 || os.Getpid() != 1 {
		return fmt.Errorf("%s is started by \"cage up\", not by hand", ServeCommand)
	}
	return supervisor.Run(ctx, filepath.Join(args[0], dataDir))
}

// Up returns once the node is Ready, holds the images and can provide volumes.
// It is safe to repeat, also after an interruption. It restarts a running node
// only if the uplink has changed, or its CA was renewed.
func (n Node) Up(ctx context.Context, o Options) error {
	if err := n.Check(); err != nil {
		return err
	}
	netns, want, err := openUplink(o)
	if err != nil {
		return err
	}
	defer netns.Close()
	if err := os.MkdirAll(filepath.Join(n.path(dataDir), supervisor.LogDir), 0o700); err != nil {
		return err
	}
	return n.locked(ctx, func(s state) error { return n.up(ctx, s, o, netns, want) })
}

func (n Node) up(ctx context.Context, s state, o Options, netns *os.File, want uplink) error {
	authority, err := pki.Open(filepath.Join(n.path(dataDir), supervisor.AuthorityFile))
	if err != nil {
		return err
	}
	if !s.Supervisor.alive() || s.Supervisor.dying() || s.Uplink != want || authority.Renewed {
		o.Step("Starting Kubernetes")
		if err := n.stop(ctx, s); err != nil {
			return err
		}
		s.Uplink, s.Pulls = want, digestOf(o.Pulls)
		if s, err = n.start(s, netns, o.Pulls); err != nil {
			return err
		}
	} else if s.Pulls != digestOf(o.Pulls) {
		o.Step("Image pulls take the new proxy and CAs after the next down and up")
	}
	client, err := n.writeKubeconfig(authority, s.Port)
	if err != nil {
		return err
	}
	// Images are imported while the control plane starts.
	if err := n.waitForRuntime(ctx, s); err != nil {
		return err
	}
	store, err := n.store(s)
	if err != nil {
		return err
	}
	if err := store.Ensure(ctx, o.Images, o.Step); err != nil {
		if !s.Supervisor.alive() {
			return n.stopped()
		}
		return err
	}
	if err := n.waitUntilReady(ctx, s, client); err != nil {
		return err
	}
	if err := prune(ctx, store, client, o.Images); err != nil {
		return err
	}
	return n.noteImages(ctx, s, store)
}

// digestOf is "" for no settings, as in the state of a node from before them.
func digestOf(pulls policy.Uplink) string {
	if env := imagestore.PullEnv(pulls, ""); len(env) > 0 {
		return policy.Digest(fmt.Append(nil, env, pulls.ExtraCAs))
	}
	return ""
}

// locked keeps two commands from changing one node at once.
func (n Node) locked(ctx context.Context, change func(state) error) error {
	lock := flock.New(n.path(lockFile))
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil {
		return fmt.Errorf("lock instance %q: %w", n.Name, err)
	}
	defer lock.Close()
	s, err := n.readState()
	if err != nil {
		return err
	}
	return change(s)
}

func openUplink(o Options) (*os.File, uplink, error) {
	if o.DNS.IsValid() && (!o.DNS.Is4() || !o.DNS.IsGlobalUnicast()) {
		return nil, uplink{}, fmt.Errorf("the resolver %s is not an IPv4 address that pods can reach", o.DNS)
	}
	path := o.UplinkNetns
	switch {
	case path == "":
		path = "/proc/thread-self/ns/net"
	case !strings.Contains(path, "/"):
		path = filepath.Join("/run/netns", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, uplink{}, fmt.Errorf("open the uplink's network namespace: %w", err)
	}
	var info unix.Stat_t
	kind, err := unix.IoctlRetInt(int(file.Fd()), unix.NS_GET_NSTYPE)
	if err != nil || kind != unix.CLONE_NEWNET || unix.Fstat(int(file.Fd()), &info) != nil {
		file.Close()
		return nil, uplink{}, fmt.Errorf("%s is not a network namespace", path)
	}
	return file, uplink{Netns: info.Ino, DNS: o.DNS}, nil
}

// start launches the supervisor, and returns the state that it has recorded.
func (n Node) start(s state, netns *os.File, pulls policy.Uplink) (state, error) {
	listener, port, err := listen(s.Port)
	if err != nil {
		return state{}, fmt.Errorf("open the API's port: %w", err)
	}
	defer listener.Close()
	s.Port = port
	spec, err := n.spec(s.Uplink)
	if err != nil {
		return state{}, err
	}
	spec.Pulls = pulls
	self, err := os.Executable()
	if err != nil {
		return state{}, err
	}
	log, err := os.OpenFile(n.supervisorLog(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return state{}, err
	}
	defer log.Close()

	cmd := exec.Command(self, ServeCommand, n.Dir)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + hosttool.SystemPath}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{listener, netns}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: supervisor.Namespaces}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return state{}, err
	}
	if err := cmd.Start(); err != nil {
		return state{}, fmt.Errorf("start the supervisor: %w", err)
	}
	defer func() {
		stdin.Close()
		go cmd.Wait() //nolint:errcheck // This only reaps it. Its log tells why it ended.
	}()
	// The supervisor does nothing until it has its spec, and ends if stdin closes
	// first. So no interruption leaves one running that is not on record.
	if s.Supervisor, err = findProcess(cmd.Process.Pid); err != nil {
		return state{}, n.stopped()
	}
	if err := n.writeState(s); err != nil {
		return state{}, err
	}
	if json.NewEncoder(stdin).Encode(spec) != nil {
		return state{}, n.stopped()
	}
	return s, nil
}

func (n Node) spec(u uplink) (supervisor.Spec, error) {
	tools, toolsErr := n.findTools()
	version, versionErr := cgroup.Detect()
	root, rootErr := n.cgroupRoot()
	return supervisor.Spec{Tools: tools, Cgroup: version, CgroupRoot: root, DNS: u.DNS}, errors.Join(toolsErr, versionErr, rootErr)
}

// writeKubeconfig publishes a new one, and returns a client that uses it. Earlier copies stay valid.
func (n Node) writeKubeconfig(authority *pki.Authority, port int) (kubernetes.Interface, error) {
	kubeconfig, err := authority.Kubeconfig("cage-"+n.Name, "https://127.0.0.1:"+strconv.Itoa(port), pki.Admin())
	if err != nil {
		return nil, err
	}
	if err := n.publish(kubeconfigFile, kubeconfig); err != nil {
		return nil, err
	}
	return supervisor.NewClient(kubeconfig)
}

// listen opens the preferred loopback port, or any if that is taken.
func listen(preferred int) (*os.File, int, error) {
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: preferred}
	listener, err := net.ListenTCP("tcp4", address)
	if err != nil {
		address.Port = 0
		listener, err = net.ListenTCP("tcp4", address)
	}
	if err != nil {
		return nil, 0, err
	}
	defer listener.Close()
	file, err := listener.File()
	return file, listener.Addr().(*net.TCPAddr).Port, err
}
