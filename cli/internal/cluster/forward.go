package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"

	"golang.org/x/crypto/ssh"

	"cage.dev/cage/api/agentcmd"
)

// Forward joins local to a port in the sandbox, until the sandbox's side closes. It goes through
// the agent's ssh server: Kubernetes' own forwarding misses a server on ::1 or on the pod's address.
func (c *Cluster) Forward(ctx context.Context, s Sandbox, port uint16, local net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	config := &ssh.ClientConfig{HostKeyCallback: ssh.InsecureIgnoreHostKey()} // The Kubernetes API has authenticated the pod.
	conn, channels, requests, err := ssh.NewClientConn(c.Dial(ctx, s, agentcmd.SSH), "", config)
	if err != nil {
		return fmt.Errorf("open a tunnel: %w", err)
	}
	tunnel := ssh.NewClient(conn, channels, requests)
	defer tunnel.Close()
	var remote net.Conn
	for _, host := range []string{"127.0.0.1", "::1", s.Status.PodName} {
		if remote, err = tunnel.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(int(port)))); err == nil {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("reach port %d: nothing in the sandbox listens there", port)
	}
	go func() {
		_, _ = io.Copy(remote, local) // Ends when the caller closes local.
		_ = remote.(ssh.Channel).CloseWrite()
	}()
	_, _ = io.Copy(local, remote) // Either side may hang up.
	return nil
}
