//go:build linux

package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func TestTheFilterLeavesOnlyTheSocketsThatTheFirewallSees(t *testing.T) {
	if os.Getenv("FILTERED") == "" {
		child := exec.Command(os.Args[0], "-test.run", t.Name())
		child.Env = []string{"FILTERED=1"}
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	if err := filter.Install(); err != nil {
		t.Fatal(err)
	}
	for family, want := range map[int]error{unix.AF_INET: nil, unix.AF_UNIX: nil, unix.AF_VSOCK: unix.ENOSYS, unix.AF_ALG: unix.ENOSYS} {
		if _, err := unix.Socket(family, unix.SOCK_STREAM, 0); !errors.Is(err, want) {
			t.Errorf("family %d: %v", family, err)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno != unix.ENOSYS {
		t.Errorf("io_uring: %v", errno)
	}
}

func TestListeningReadsTheKernelsTable(t *testing.T) {
	listener, err := net.Listen("tcp4", loopback(0))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, dialErr := dial(listener.Addr().String())
	table, err := os.Open("/proc/net/tcp")
	if err := errors.Join(dialErr, err); err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	defer table.Close()
	if ports := listening(table); !slices.Contains(ports, listener.Addr().(*net.TCPAddr).Port) || slices.Contains(ports, client.LocalAddr().(*net.TCPAddr).Port) {
		t.Errorf("for %s it read %v", listener.Addr(), ports)
	}
}

func TestAProjectsOwnTrustIsKept(t *testing.T) {
	process := specs.Process{Env: []string{"SSL_CERT_FILE=/etc/ssl/cert.pem", "NODE_EXTRA_CA_CERTS=/app/test.pem", "JAVA_TOOL_OPTIONS=-Xmx1g"}}
	trustInProcess(&process)
	for _, want := range []string{
		"SSL_CERT_FILE=/dev/cage/ca-bundle.crt", "PIP_CERT=/dev/cage/ca-bundle.crt", "NODE_EXTRA_CA_CERTS=/app/test.pem",
		"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=/dev/cage/cacerts.p12 -Xmx1g",
	} {
		if !slices.Contains(process.Env, want) {
			t.Errorf("want %s in %q", want, process.Env)
		}
	}
}
