package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"cage.dev/cage/cli/internal/driver/local/cgroup"
)

// Namespaces are those that the supervisor must be started in.
const Namespaces = unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// The descriptors that it inherits.
const (
	listenerFD = 3 // A TCP listener on the host's loopback.
	uplinkFD   = 4 // The network namespace that traffic leaves from.
)

// Run reads a Spec from stdin and runs the node until ctx ends or SIGTERM arrives.
func Run(ctx context.Context, dataDir string) error {
	ctx, stop := signal.NotifyContext(ctx, unix.SIGTERM, unix.SIGINT)
	defer stop()
	// PID 1 of a container could get here by mistake, and must not have its mounts covered.
	if kind, err := unix.IoctlRetInt(uplinkFD, unix.NS_GET_NSTYPE); err != nil || kind != unix.CLONE_NEWNET {
		return errors.New("the supervisor was given no uplink")
	}
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return fmt.Errorf("read the node's spec: %w", err)
	}
	logs, err := os.OpenRoot(filepath.Join(dataDir, LogDir))
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	node := node{spec: spec, children: newChildren(logs, fail)}
	if err := node.start(running, dataDir); err != nil {
		fail(err)
	}
	wait.UntilWithContext(running, func(context.Context) {
		if err := trimLogs(logs, logLimit); err != nil {
			slog.Warn("trim logs", "error", err)
		}
	}, time.Minute)
	node.stopAll()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

type node struct {
	*children
	spec Spec
}

func (n node) start(ctx context.Context, dataDir string) error {
	unix.Umask(0o022)
	if err := isolateMounts(); err != nil {
		return err
	}
	secrets, admin, err := credentials(dataDir)
	if err != nil {
		return err
	}
	if err := errors.Join(closeInherited(), unix.Sethostname([]byte(nodeName))); err != nil {
		return err
	}
	if err := cgroup.Create(n.spec.CgroupRoot); err != nil {
		return err
	}
	if err := buildNetwork(); err != nil {
		return err
	}
	if err := n.startUplink(ctx); err != nil {
		return err
	}
	if err := furnish(dataDir, n.spec); err != nil {
		return err
	}
	for _, f := range append(n.spec.configFiles(), secrets...) {
		if err := writeFile(config(f.name), f.content, 0o600); err != nil {
			return err
		}
	}
	listener, err := net.FileListener(os.NewFile(listenerFD, "listener"))
	if err != nil {
		return err
	}
	go forward(listener)
	client, err := NewClient(admin)
	if err != nil {
		return err
	}
	return n.startKubernetes(ctx, client)
}

// startKubernetes starts each component when what it needs is there. Started
// sooner, it would lose more time than that in its own back-off.
func (n node) startKubernetes(ctx context.Context, client kubernetes.Interface) error {
	go n.keep(ctx, n.spec.containerd())
	go n.keep(ctx, etcd())
	await(ctx, "etcd", func() error { return dial("tcp", etcdAddress) })
	go n.keep(ctx, apiServer())
	await(ctx, "API server", func() error { return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() })
	await(ctx, "old statuses withdrawn", func() error { return forgetReadiness(ctx, client) })
	go n.keep(ctx, controllerManager())
	go n.keep(ctx, scheduler())
	await(ctx, "containerd", func() error { return dial("unix", RuntimeSocket) })
	// A volume that cannot be mounted stops only its own sandbox, so the node goes on.
	slog.Info("opened the volumes", "result", n.run(ctx, volumeTool("open", volumeDir), nil))
	go n.keep(ctx, volumeTool("volumes", volumeDir, config("volumes.kubeconfig")))
	go n.keep(ctx, kubelet())
	await(ctx, "uplink", func() error { _, err := netlink.LinkByName(tapName); return err })
	await(ctx, "kubelet", func() error { return CheckNode(ctx, client) })
	await(ctx, "controllers", func() error { return checkControllers(ctx, client) })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	close(n.started)
	return os.WriteFile(StartedFile, nil, 0o600)
}

// startUplink runs slirp4netns in the uplink's network, among mounts that are
// still the host's: its resolver follows the host's resolv.conf as that changes.
func (n node) startUplink(ctx context.Context) error {
	own, err := os.Open("/proc/self/ns/net")
	if err != nil {
		return err
	}
	entered := make(chan error)
	onOwnThread(func() {
		err := errors.Join(unix.Unshare(unix.CLONE_NEWNS), unix.Setns(uplinkFD, unix.CLONE_NEWNET))
		entered <- err
		if err == nil {
			n.keep(ctx, n.spec.slirp(), own)
		}
	})
	if err := <-entered; err != nil {
		return fmt.Errorf("enter the uplink's network namespace: %w", err)
	}
	return nil
}

// closeInherited closes what leaked from the callers of `cage up`, such as a
// pipe whose reader would wait for ever. Go's own descriptors are close-on-exec.
func closeInherited() error {
	unix.CloseOnExec(listenerFD)
	unix.CloseOnExec(uplinkFD)
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && fd > uplinkFD && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return err
}

// await returns when check passes or ctx ends. A long wait is logged with its reason.
func await(ctx context.Context, what string, check func() error) {
	began, tries := time.Now(), 0
	_ = wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		err := check()
		if tries++; err == nil || tries%200 == 0 {
			slog.Info("waited", "for", what, "time", time.Since(began).Round(time.Millisecond), "error", err)
		}
		return err == nil, nil
	})
}

func dial(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	return conn.Close()
}
