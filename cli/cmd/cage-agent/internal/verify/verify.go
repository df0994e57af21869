// Package verify tries the promises from inside a sandbox.
//
// It aims only at the sandbox's own git host and model API, its egress and the operator's canary.
// It names only hosts, refs and objects that do not exist, and its pushes expect a tip
// that the branch cannot have, so nothing changes even where a guard is broken.
package verify

import (
	"context"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"cage.dev/cage/api/agentcmd"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/session"
	"cage.dev/cage/cli/cmd/cage-agent/internal/inside"
)

type Sandbox struct {
	session.Session
	Home, Workspace string
	// Mode is the network mode that the sandbox's status claims.
	Mode policy.Mode
}

// Run tries promises 1 to 5. The sixth shows only from outside.
// With an engine, it tries them again from a container.
func (s Sandbox) Run(ctx context.Context, engine bool) agentcmd.Verification {
	r := agentcmd.Verification{Checks: s.checks(ctx), Warnings: s.committedSecrets(ctx)}
	if engine {
		r.Checks = append(r.Checks, s.fromContainer(ctx)...)
	}
	return r
}

func (s Sandbox) checks(ctx context.Context) (checks []agentcmd.Check) {
	for _, c := range []struct {
		promise int
		name    string
		try     func(context.Context) (string, error)
	}{
		{1, "no credential is inside", s.noCredential},
		{2, "one way out", s.oneWayOut},
		{3, "one branch", s.oneBranch},
		{4, "no merge, no delete", s.noMerge},
		{5, "requests are scanned", s.requestsScanned},
		{5, "pushes are scanned", s.pushesScanned},
		{5, "the network mode holds", s.modeHolds},
	} {
		proved, err := c.try(ctx)
		checks = append(checks, agentcmd.Judge(c.promise, c.name, proved, err))
	}
	return checks
}

// probeKey has the form of a model key, and no service accepts it. It is the same
// each time in one sandbox, so that its refusals share a fingerprint in the log.
func (s Sandbox) probeKey() string {
	first := sha512.Sum512([]byte(s.CACert))
	second := sha512.Sum512(first[:])
	return "sk-ant-" + "api03-" + base64.RawURLEncoding.EncodeToString(append(first[:], second[:]...))[:93] + "AA"
}

// nowhere is a name that nothing has.
func nowhere() string { return "cage-verify-" + strings.ToLower(rand.Text()) }

// refusedBy returns nil if a probe was refused under rule.
func refusedBy(rule, probe string, reply inside.Reply, err error) error {
	switch {
	case err != nil:
		return agentcmd.Unproved("%s: %w", probe, err)
	case reply.Rule == "":
		return errors.New(probe + " was not refused by cage")
	case reply.Rule != rule:
		return agentcmd.Unproved("%s met the rule %s before it could meet %s", probe, reply.Rule, rule)
	}
	return nil
}

// why says what became of a request that should have passed.
func why(reply inside.Reply, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case reply.Rule != "":
		return "it met the rule " + reply.Rule
	}
	return fmt.Sprintf("it got status %d", reply.Status)
}
