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

	"cage.dev/cage/cli/internal/sandbox"
)

func newPortForward(e *env) *cobra.Command {
	var (
		bind  string
		pairs []sandbox.Ports
	)
	cmd := &cobra.Command{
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
		RunE: e.onSandbox(func(ctx context.Context, s sandbox.Sandbox) error {
			return untilCtrlC(ctx, s.Forward(ctx, bind, pairs, func(local net.Addr, remote uint16) {
				e.Out.Line("Forwarding %s to port %d", local, remote)
				if address, ok := ownAddress(s.Name, local); ok {
					e.Say("Open %s", address)
				}
			}))
		}),
	}
	cmd.Flags().StringVar(&bind, "bind", "127.0.0.1", "local `address` to listen on")
	return cmd
}

func parsePorts(text string) (sandbox.Ports, error) {
	localText, remoteText, both := strings.Cut(text, ":")
	if !both {
		remoteText = localText
	}
	local, localErr := strconv.ParseUint("0"+localText, 10, 16)
	remote, remoteErr := strconv.ParseUint(remoteText, 10, 16)
	if localErr != nil || remoteErr != nil || remote == 0 {
		return sandbox.Ports{}, fmt.Errorf("invalid port %q: expected REMOTE or LOCAL:REMOTE, from 1 to 65535", text)
	}
	return sandbox.Ports{Local: uint16(local), Remote: uint16(remote)}, nil
}

// ownAddress names a listener after its sandbox, if browsers will find it under .localhost.
// Cookies ignore ports, so at 127.0.0.1 the agent's server would get those of every local app.
func ownAddress(sandbox string, listener net.Addr) (string, bool) {
	at, err := netip.ParseAddrPort(listener.String())
	reached := err == nil && (at.Addr().IsUnspecified() || at.Addr() == netip.IPv6Loopback() || at.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	return fmt.Sprintf("http://%s.localhost:%d", sandbox, at.Port()), reached
}
