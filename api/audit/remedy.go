package audit

import (
	"net"
	"strconv"
	"strings"
)

// Finding is a secret, or something that could not be scanned, which the user can allow by its fingerprint.
type Finding struct {
	Fingerprint string `json:"fingerprint"`
	// Rule is the scanner's name for the kind of secret.
	Rule string `json:"rule"`
	// Where names the file or the part of the request. It may quote the agent.
	Where string `json:"where,omitempty"`
}

// Need is the narrowest allow rule that would have let a request through, less its host and port.
type Need struct {
	// Methods is empty only with RawTCP.
	Methods    []string `json:"methods,omitempty"`
	PathPrefix string   `json:"pathPrefix,omitempty"`
	Private    bool     `json:"private,omitempty"`
	RawTCP     bool     `json:"rawTCP,omitempty"`
}

// AllowCommand returns the arguments of the cage command that grants what r needs, or nil if it needs nothing.
func (r Record) AllowCommand(branch string) []string {
	if r.Needs == nil || r.Host == "" || r.Host[0] == '-' {
		return nil
	}
	target := r.Host
	if r.Needs.RawTCP || (r.Port != 80 && r.Port != 443) {
		target = net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port)))
	}
	args := []string{"allow", branch, target}
	if len(r.Needs.Methods) > 0 {
		args = append(args, "--method", strings.Join(r.Needs.Methods, ","))
	}
	if r.Needs.PathPrefix != "" {
		args = append(args, "--path", r.Needs.PathPrefix)
	}
	if r.Needs.RawTCP {
		args = append(args, "--tcp")
	}
	if r.Needs.Private {
		args = append(args, "--private")
	}
	return args
}
