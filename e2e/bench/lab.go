//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"cage.dev/cage/e2e/rig"
)

// The origin's address is one for documentation, which the egress takes for public.
const (
	originAddress = "203.0.113.10"
	webHost       = "www.example.com"
	modelHost     = "model.example.com"
)

// waitLimit bounds each request, and each wait for a program.
const waitLimit = 2 * time.Minute

// settling is how long a program has been left alone when it counts as idle.
const settling = 10 * time.Second

// Isolate makes cmd the first process of new network, mount and process
// namespaces. Nothing that it starts can reach off the machine, or outlive it.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL,
	}
}

// Lab is an origin on loopback, and the proxies in front of it.
type Lab struct {
	bin, dir string
	report   Report
	origin   *origin
	// modelCall is the body of a call to the model.
	modelCall []byte
	peers     []peer
}

// NewLab sets up the namespaces that Isolate gave this process. It takes the
// programs from bin, and keeps its files in dir, which anyone may enter.
func NewLab(ctx context.Context, bin, dir string, report Report) (*Lab, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("the lab runs only in namespaces of its own")
	}
	l := &Lab{bin: bin, dir: dir, report: report}
	if err := l.write("hosts", "127.0.0.1 localhost\n"+originAddress+" "+webHost+" "+modelHost+"\n"); err != nil {
		return nil, err
	}
	const newCertificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 "
	for _, step := range []string{
		"mount -t proc proc /proc", "mount -t tmpfs tmpfs /dev/shm", "mount --bind hosts /etc/hosts",
		"ip link set lo up", "ip address add " + originAddress + "/32 dev lo",
		newCertificate + "-subj /CN=origin -addext subjectAltName=DNS:" + webHost + ",DNS:" + modelHost + " -out origin.crt -keyout origin.key",
		newCertificate + "-subj /CN=proxies -addext keyUsage=keyCertSign -out ca.crt -keyout ca.key",
	} {
		if err := l.run(ctx, strings.Fields(step)...); err != nil {
			return nil, err
		}
	}
	var err error
	if l.modelCall, err = newModelCall(ctx); err != nil {
		return nil, err
	}
	l.origin, err = startOrigin(l.path("origin.crt"), l.path("origin.key"))
	return l, err
}

func (l *Lab) path(name ...string) string { return filepath.Join(l.dir, filepath.Join(name...)) }

// write replaces a file in one step, as the kubelet does a policy.
func (l *Lab) write(name, content string) error {
	if err := os.WriteFile(l.path(name+".new"), []byte(content), 0o644); err != nil {
		return err
	}
	return os.Rename(l.path(name+".new"), l.path(name))
}

// command runs in the lab's folder, with an environment built from nothing.
func (l *Lab) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Env = l.dir, []string{"HOME=" + l.dir}
	return cmd
}

func (l *Lab) run(ctx context.Context, args ...string) error {
	if err := rig.Run(l.command(ctx, args...), "").Err(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(args, " "), err)
	}
	return nil
}

// launch starts a server and waits until it listens. It returns what stops it.
func (l *Lab) launch(ctx context.Context, name string, cmd *exec.Cmd, address string) (stop func(), err error) {
	var diagnostics strings.Builder
	cmd.Stderr = &diagnostics
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	ctx, ended := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Its diagnostics say more.
		ended()
		close(done)
	}()
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It may have ended.
		<-done
	}
	err = eventually(ctx, func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		stop()
		return nil, fmt.Errorf("start %s: %w\n%s", name, err, diagnostics.String())
	}
	return stop, nil
}

// eventually returns nil once check does, or its last error.
func eventually(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	for {
		if err := check(); err == nil || pause(ctx, 20*time.Millisecond) != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
