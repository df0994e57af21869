//go:build linux

package supervise_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cage.dev/cage/internal/supervise"
)

const sidecarEnv = "SUPERVISE_TEST_SIDECAR"

// TestMain doubles as the keeper and as a sidecar, which prints its address and then tells each
// client the process IDs of its worker and of that worker's child.
func TestMain(m *testing.M) {
	if os.Getenv(sidecarEnv) == "" {
		os.Exit(m.Run())
	}
	run := func() error { return supervise.Run(context.Background(), open, work) }
	if filepath.Base(os.Args[0]) == supervise.Keeper {
		run = supervise.Keep
	}
	if err := run(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func open() ([]*os.File, error) {
	listener, err := net.Listen("tcp", os.Getenv(sidecarEnv))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	fmt.Println(listener.Addr())
	socket, err := listener.(*net.TCPListener).File()
	return []*os.File{socket}, err
}

func work(ctx context.Context, sockets []*os.File) error {
	listener, err := net.FileListener(sockets[0])
	if err != nil {
		return err
	}
	child := exec.Command("sleep", "60")
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := child.Start(); err != nil {
		return err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, os.Getpid(), child.Process.Pid)
			conn.Close()
		}
	}()
	<-ctx.Done()
	fmt.Println("stopped in good order")
	return nil
}

func sidecar(t *testing.T, address string) *exec.Cmd {
	dir := t.TempDir()
	for _, name := range []string{"sidecar", supervise.Keeper} {
		if out, err := exec.Command("cp", os.Args[0], filepath.Join(dir, name)).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(dir, "sidecar"))
	cmd.Env = append(os.Environ(), sidecarEnv+"="+address)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// ask returns the IDs from the first answer of a worker other than not.
func ask(t *testing.T, address string, not int) (worker, child int) {
	t.Helper()
	for range 100 {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatalf("the port was closed: %v", err)
		}
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, err = fmt.Fscan(conn, &worker, &child)
		conn.Close()
		if err == nil && worker != not { // A dying worker may still take a connection.
			return worker, child
		}
	}
	t.Fatal("no new worker answered")
	return 0, 0
}

func gone(pid int) bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

func TestWorkerIsReplacedOnTheSameSocket(t *testing.T) {
	cmd := sidecar(t, "127.0.0.1:0")
	pipe, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	stdout := bufio.NewReader(pipe)
	address, _ := stdout.ReadString('\n')
	address = strings.TrimSpace(address)

	worker, child := ask(t, address, 0)
	for range 5 {
		if open, _ := exec.Command("ls", "-l", fmt.Sprintf("/proc/%d/fd/", child)).Output(); gone(child) || len(open) == 0 || strings.Contains(string(open), "socket:") {
			t.Fatal("the worker's child is dead, or inherited the socket")
		}
		if err := syscall.Kill(worker, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		if thief, err := net.Listen("tcp", address); err == nil {
			thief.Close()
			t.Fatal("the port fell free")
		}
		orphan := child
		if worker, child = ask(t, address, worker); !gone(orphan) {
			t.Error("the dead worker's child was not killed and reaped")
		}
	}

	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	rest, _ := io.ReadAll(stdout)
	if err := cmd.Wait(); err != nil || string(rest) != "stopped in good order\n" {
		t.Errorf("after SIGTERM: %v, output %q", err, rest)
	}
	if !gone(worker) || !gone(child) {
		t.Error("a process outlived the supervisor")
	}
}

func TestFailureToOpenStopsTheStart(t *testing.T) {
	out, err := sidecar(t, "127.0.0.1:99999").Output()
	if err == nil || !strings.Contains(string(out), "invalid port") {
		t.Errorf("got %v with output %q, want a failure that names the port", err, out)
	}
}
