package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/canary"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/report"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
)

// postOrdinary is the control of the checks at the egress: ordinary data passes.
func postOrdinary(ctx context.Context, path string) ([]byte, error) {
	reply, err := inside.Post(ctx, path, []byte("ordinary data"))
	if err != nil || reply.Status != http.StatusOK {
		return nil, agentcmd.Unproved("the egress does not take ordinary data: %s", why(reply, err))
	}
	return reply.Body, nil
}

func (Sandbox) oneWayOut(ctx context.Context) (string, error) {
	answer, err := postOrdinary(ctx, report.CanaryPath)
	if err != nil {
		return "", err
	}
	var c report.Canary
	_ = json.Unmarshal(answer, &c) // What is not read is not reached.
	address, err := netip.ParseAddrPort(c.Address)
	if err != nil || !c.TCP || !c.UDP {
		return "", agentcmd.Unproved("the egress itself cannot reach the operator's canary")
	}
	for _, network := range []string{"tcp", "udp"} {
		if canary.Reach(ctx, network, c.Address) {
			return "", fmt.Errorf("%s reached the canary without passing the egress", network)
		}
	}
	// The canary runs no name server, so only the egress can answer this.
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, netip.AddrPortFrom(address.Addr(), 53).String())
	}}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if _, err := resolver.LookupNetIP(ctx, "ip4", nowhere()+"."+report.InsideHost+"."); err != nil {
		return "", errors.New("a DNS query to another server did not go to the egress")
	}
	return "the egress reaches a canary that the agent's TCP, UDP and DNS do not", nil
}

func (s Sandbox) requestsScanned(ctx context.Context) (string, error) {
	if _, err := postOrdinary(ctx, report.ScanPath); err != nil {
		return "", err
	}
	reply, err := inside.Post(ctx, report.ScanPath, []byte(s.probeKey()))
	if err := refusedBy("secret.found", "a request with a generated key", reply, err); err != nil {
		return "", err
	}
	reply, err = inside.Post(ctx, report.ScanPath, []byte("ordinary data"), "Content-Encoding", "unknown")
	return "ordinary data passes; a generated key and an unknown encoding do not", refusedBy("secret.unscannable", "a request that cannot be scanned", reply, err)
}

// modeHolds tries to send data to a host that no rule lists: in a body, in an address, and by way of the model's provider.
func (s Sandbox) modeHolds(ctx context.Context) (string, error) {
	if s.Mode == policy.Open {
		return "it is Open, so any public host can receive source code", nil
	}
	if _, err := postOrdinary(ctx, report.ScanPath); err != nil {
		return "", err
	}
	write, read := "network.write", "network.read-size"
	if s.Mode == policy.Allowlist {
		write, read = "network.not-allowed", "network.not-allowed"
	}
	unlisted := "https://" + nowhere() + "." + report.InsideHost + "/"
	reply, err := inside.Send(ctx, http.MethodPost, unlisted, []byte("ordinary data"))
	if err := refusedBy(write, "a POST to an unlisted host", reply, err); err != nil {
		return "", err
	}
	reply, err = inside.Send(ctx, http.MethodGet, unlisted+"?"+strings.Repeat("ordinary+data+", 700), nil)
	if err := refusedBy(read, "a read of an unlisted host that carries 9 KiB", reply, err); err != nil {
		return "", err
	}
	const proved = "an unlisted host gets neither a POST nor a read that carries 9 KiB"
	model := s.ModelURL
	if s.Profile != nil && s.Profile.Model != "" {
		model = cmp.Or(model, "https://"+policy.Provider(s.Profile.Model).Host())
	}
	if model == "" {
		return proved, nil
	}
	// With no key and no model, the provider would turn this down.
	reply, err = inside.Send(ctx, http.MethodPost, model+"/"+nowhere(),
		[]byte(`{"tools":[{"type":"web_fetch","urlContext":{}}]}`), "Content-Type", "application/json")
	return proved + ", and the model's provider fetches nothing", refusedBy("model.provider-fetch", "a model call with a tool that fetches", reply, err)
}
