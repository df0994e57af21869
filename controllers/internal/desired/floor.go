package desired

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
)

// holdToFloor is the last step before the policies are stored, so nothing that a
// spec or a repository's exceptions say can come after it.
func (s Sandbox) holdToFloor(p *Policies, leftOut []error) {
	floor := s.Settings.Floor

	wanted := v1alpha1.NetworkMode(p.Egress.Mode)
	mode := floor.Mode(wanted)
	p.Egress.Mode = policy.Mode(mode)
	if mode != wanted && wanted != v1alpha1.NetworkRestrictWrites { // The default asks for nothing.
		leftOut = append(leftOut, fmt.Errorf("network.mode: the administrator's minimum policy allows nothing looser than %s", mode))
	}

	var grants []policy.Rule
	for _, rule := range p.Egress.Allow {
		if err := floor.CheckGrant(rule); err != nil {
			leftOut = append(leftOut, fmt.Errorf("network.allow[%s]: %w", rule.Name, err))
			continue
		}
		grants = append(grants, rule)
	}
	p.Egress.Allow, p.Egress.Deny = grants, append(floor.DenyRules(), p.Egress.Deny...)

	for i, api := range p.Egress.ModelAPIs {
		if api.Private && floor.NoPrivate {
			leftOut, p.Egress.ModelAPIs[i].Private = append(leftOut, fmt.Errorf("the model at %s: %w", api.Host, floor.CheckGrant(policy.Rule{Private: true}))), false
		}
	}

	if err := floor.CheckWaivers(); err != nil && len(p.Egress.Secrets.Waivers) > 0 {
		leftOut = append(leftOut, fmt.Errorf("%d exception(s) of the sandbox or its repository: %w", len(p.Egress.Secrets.Waivers), err))
		p.Egress.Secrets.Waivers, p.Dispatcher.Secrets.Waivers = nil, nil
	}
	p.LeftOut = joinFaults(leftOut)

	if err := floor.CheckRepo(s.Repo, p.Dispatcher.Token != "" || p.Dispatcher.App != 0); err != nil {
		p.Egress.Deny = append(p.Egress.Deny, settings.DenyRule(s.Repo.Hostname()))
		p.Fault = fmt.Errorf("repo: %w", err)
	}
}

// closeIfOversized replaces policies that no Secret could hold. Storing them would
// fail and leave the last ones in force, whatever the minimum policy has become since.
func closeIfOversized(p *Policies) {
	const room = corev1.MaxSecretSize - 160<<10 // The rest is for the minimum policy's deny rules.
	egress, _ := json.Marshal(p.Egress)         // Documents reports a failure.
	dispatcher, _ := json.Marshal(p.Dispatcher)
	session, _ := json.Marshal(p.Session)
	for _, file := range p.Settings {
		session = append(session, file.Content...)
	}
	if max(len(egress), len(dispatcher), len(session)) <= room {
		return
	}
	p.Egress.Mode, p.Dispatcher.Push, p.Dispatcher.WriteIssues = policy.Allowlist, false, false
	p.Egress.Allow, p.Egress.Deny, p.Egress.ModelAPIs, p.Egress.Credentials = nil, nil, nil, nil
	p.Egress.Secrets, p.Dispatcher.Secrets = policy.Secrets{}, policy.Secrets{}
	p.Dispatcher.ProtectedPaths, p.Dispatcher.UnprotectedPaths, p.Dispatcher.ReadRepos = nil, nil, nil
	p.Dispatcher.Upstream, p.Session.Env, p.Session.Profile, p.Settings = repo.Repo{}, nil, nil, nil
	p.Fault = fmt.Errorf("its rules, patterns, exceptions and credentials come to more than %d KiB; until that is fixed the sandbox can only read its repository", room>>10)
}
