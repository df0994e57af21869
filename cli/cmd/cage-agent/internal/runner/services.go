//go:build linux

package runner

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"cage.dev/cage/api/session"
)

// Listening returns nil if something in the pod takes connections on a port.
func Listening(ctx context.Context, port string) error {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return err
	}
	return conn.Close()
}

// awaitServices returns once every service listens on all its ports.
func (a Agent) awaitServices(ctx context.Context, progress io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, session.ServiceTimeout)
	defer cancel()
	for _, service := range a.Services {
		for _, port := range service.Ports {
			listens := func(ctx context.Context) (bool, error) { return Listening(ctx, strconv.Itoa(int(port))) == nil, nil }
			if up, _ := listens(ctx); up {
				continue
			}
			fmt.Fprintf(progress, "cage: waiting for service %s on port %d\n", service.Name, port)
			if wait.PollUntilContextCancel(ctx, 200*time.Millisecond, false, listens) != nil {
				return fmt.Errorf("service %s does not listen on port %d", service.Name, port)
			}
		}
	}
	return nil
}
