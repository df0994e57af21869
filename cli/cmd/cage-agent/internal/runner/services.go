//go:build linux

package runner

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/session"
)

// patience is how long a service has to take a connection, and to answer on it.
const patience = 5 * time.Second

// slowStarters are the servers that listen before they can serve, by their usual ports. Until then, their answer to question holds notYet.
var slowStarters = map[string]struct{ question, notYet string }{
	"5432": {"\x00\x00\x00\x17\x00\x03\x00\x00user\x00postgres\x00\x00", "\x00C57P03\x00"}, // PostgreSQL's StartupMessage, and the error cannot_connect_now.
	"6379": {"PING\r\n", "-LOADING"},
}

func dial(ctx context.Context, port string) (net.Conn, error) {
	return (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", port))
}

// Listening returns nil if something in the pod takes connections on a port.
func Listening(ctx context.Context, port string) error {
	conn, err := dial(ctx, port)
	if err != nil {
		return err
	}
	return conn.Close()
}

// stillStarting reports whether the server at conn says so. Any other answer, or none, may be another program's.
func stillStarting(conn net.Conn, port string) bool {
	server, known := slowStarters[port]
	if !known {
		return false
	}
	answer := make([]byte, 512)
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, server.question)
	n, _ := conn.Read(answer)
	return strings.Contains(string(answer[:n]), server.notYet)
}

// unready says what keeps a service's port from being used, or "".
func unready(ctx context.Context, port string) string {
	conn, err := dial(ctx, port)
	if err != nil {
		return "does not listen"
	}
	defer conn.Close()
	if stillStarting(conn, port) {
		return "is still starting"
	}
	return ""
}

// awaitServices returns once every service is ready on all its ports.
func (a Agent) awaitServices(ctx context.Context, progress io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, session.ServiceTimeout)
	defer cancel()
	for _, service := range a.Services {
		for _, port := range service.Ports {
			var why string
			ready := func(ctx context.Context) (bool, error) {
				why = unready(ctx, strconv.Itoa(int(port)))
				return why == "", nil
			}
			if up, _ := ready(ctx); up {
				continue
			}
			fmt.Fprintf(progress, "cage: waiting for service %s on port %d\n", service.Name, port)
			if wait.PollUntilContextCancel(ctx, 200*time.Millisecond, false, ready) != nil {
				return fmt.Errorf("service %s %s on port %d", service.Name, why, port)
			}
		}
	}
	return nil
}
