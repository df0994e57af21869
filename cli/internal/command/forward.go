package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"cage.dev/cage/cli/internal/cluster"
	"cage.dev/cage/cli/internal/hint"
)

// portPair is a local port, which is 0 for any, and a port in the sandbox.
type portPair struct{ local, remote uint16 }

func (a *app) newPortForward() *cobra.Command {
	var (
		bind  string
		pairs []portPair
	)
	cmd := a.onSandbox(&cobra.Command{
		Use:   "port-forward BRANCH [LOCAL:]REMOTE...",
		Short: "Reach a server in a sandbox from this machine",
		Long: `Reach a server in a sandbox from this machine, until Ctrl-C. A LOCAL of 0 takes any free port.
Open the address under .localhost that it prints: there a browser sends the server none
of the cookies of your other local apps.`,
		Example: "  cage port-forward fix-login 3000\n  cage port-forward fix-login 8080:3000 5173",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 || args[0] == "" {
				return errors.New("expected BRANCH and at least one port")
			}
			for _, arg := range args[1:] {
				pair, err := parsePorts(arg)
				if err != nil {
					return err
				}
				pairs = append(pairs, pair)
			}
			return nil
		},
	}, func(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox) error {
		return a.forward(ctx, c, s, bind, pairs)
	})
	cmd.Flags().StringVar(&bind, "bind", "127.0.0.1", "local `address` to listen on")
	return cmd
}

func parsePorts(text string) (portPair, error) {
	localText, remoteText, both := strings.Cut(text, ":")
	if !both {
		remoteText = localText
	}
	local, localErr := strconv.ParseUint("0"+localText, 10, 16)
	remote, remoteErr := strconv.ParseUint(remoteText, 10, 16)
	if localErr != nil || remoteErr != nil || remote == 0 {
		return portPair{}, fmt.Errorf("invalid port %q: expected REMOTE or LOCAL:REMOTE, from 1 to 65535", text)
	}
	return portPair{uint16(local), uint16(remote)}, nil
}

func (a *app) forward(ctx context.Context, c *cluster.Cluster, s cluster.Sandbox, bind string, pairs []portPair) error {
	if err := a.usable(ctx, c, s); err != nil {
		return err
	}
	listeners := make([]net.Listener, len(pairs))
	for i, pair := range pairs {
		listener, err := net.Listen("tcp", net.JoinHostPort(bind, strconv.Itoa(int(pair.local))))
		if err != nil {
			return hint.With(err, "choose another local port, as in 0:%d", pair.remote)
		}
		defer listener.Close()
		listeners[i] = listener
	}
	group, serving := errgroup.WithContext(ctx)
	for i, listener := range listeners {
		fmt.Fprintf(a.Out, "Forwarding %s to port %d\n", listener.Addr(), pairs[i].remote)
		if address, ok := ownAddress(s.Name, listener.Addr()); ok {
			a.say("Open %s", address)
		}
		context.AfterFunc(serving, func() { _ = listener.Close() })
		group.Go(func() error {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return err
				}
				go func() {
					defer conn.Close()
					if err := c.Forward(serving, s, pairs[i].remote, conn); err != nil {
						a.say("cage: warning: %v", err)
					}
				}()
			}
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil // Ctrl-C is how forwarding ends.
}

// ownAddress names a listener after its sandbox, if browsers will find it under .localhost.
// Cookies ignore ports, so at 127.0.0.1 the agent's server would get those of every local app.
func ownAddress(sandbox string, listener net.Addr) (string, bool) {
	at, err := netip.ParseAddrPort(listener.String())
	reached := err == nil && (at.Addr().IsUnspecified() || at.Addr() == netip.IPv6Loopback() || at.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	return fmt.Sprintf("http://%s.localhost:%d", sandbox, at.Port()), reached
}
