package desired

import (
	"cmp"
	"slices"

	"cage.dev/cage/api/spend"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/profile"
	"cage.dev/cage/api/session"
)

// accounts picks, of the granted credentials, those with which the agent calls its model.
func (s Sandbox) accounts(granted []credential.Credential) []credential.Credential {
	spec := s.Object.Spec
	usable := slices.DeleteFunc(slices.Clone(granted), func(c credential.Credential) bool {
		return !c.Serves(s.Profile) || cmp.Or(spec.Agent.Provider, c.Name) != c.Name ||
			spec.Agent.Provider == "" && spec.Credentials != nil && !slices.Contains(spec.Credentials, c.Name)
	})
	if len(usable) == 0 || s.Profile.Model == "" {
		return usable
	}
	foreign := func(c credential.Credential) int { return map[bool]int{true: 1}[c.Name != s.Profile.Model] }
	return []credential.Credential{slices.MinFunc(usable, func(a, b credential.Credential) int {
		return cmp.Or(b.Fit(s.Repo)-a.Fit(s.Repo), foreign(a)-foreign(b))
	})}
}

// choices are what the spec and the credentials make of the agent. Those that it uses come first in held.
func (s Sandbox) choices(held []credential.Credential, p policy.Egress) profile.Choices {
	agent := s.Object.Spec.Agent
	choices := profile.Choices{Model: agent.Model, Version: agent.Version, Args: agent.Args, Denied: s.Object.Spec.Commands.Deny}
	for _, c := range held {
		if c.Kind == credential.MCP {
			choices.Servers = append(choices.Servers, c.ForAgent())
		} else if e := cmp.Or(c.Endpoint, &credential.Endpoint{}); c.Serves(s.Profile) && (choices.Accounts == nil || s.Profile.Model == "") {
			choices.Search = p.Mode == policy.Open && p.Budget == spend.Budget{} &&
				slices.ContainsFunc(c.Routes, func(r policy.Route) bool { return r.PathPrefix == policy.OpenAISearch })
			choices.Accounts = append(choices.Accounts, profile.Account{
				Provider: c.Provider(), URL: e.URL, Key: c.Placeholder(), Variable: c.Env, Region: e.Region, Project: e.Project, Model: e.Model,
			})
		}
	}
	return choices
}

// grantCredentials gives the egress the credentials, and lets the agent reach the model APIs and the MCP servers among them.
func (s Sandbox) grantCredentials(p *Policies, held []credential.Credential) {
	if p.Session.MissingKey != "" { // Its calls are masked and checked even so.
		held = append(slices.Clone(held), credential.Credential{Scope: credential.Scope{Name: s.Profile.Model, Kind: credential.Model}})
	}
	for _, c := range held {
		swaps := c.Swaps()
		if p.Egress.Credentials = append(p.Egress.Credentials, swaps...); swaps != nil {
			p.Session.Env = append(p.Session.Env, session.Variable{Name: c.Env, Value: c.Placeholder()})
		}
		for _, api := range c.ModelAPIs() {
			if !slices.Contains(p.Egress.ModelAPIs, api) {
				p.Egress.ModelAPIs = append(p.Egress.ModelAPIs, api)
			}
		}
		if c.Endpoint != nil && c.Serves(s.Profile) {
			p.Session.ModelURL = cmp.Or(p.Session.ModelURL, c.Endpoint.URL)
		}
		if c.Server == nil || c.Server.URL == "" {
			continue
		}
		at, _ := credential.Address(c.Server.URL, false) // Check has read it.
		rule := policy.Rule{Name: "mcp-" + c.Name, Host: at.Host, Ports: []int32{int32(cmp.Or(at.Port, 443))}, PathPrefix: at.PathPrefix, Private: c.Server.Private}
		if p.Egress.Allow = append(p.Egress.Allow, rule); len(c.Server.Tools) > 0 {
			p.Egress.ToolLimits = append(p.Egress.ToolLimits, policy.ToolLimit{Host: at.Host, PathPrefix: at.PathPrefix, Tools: c.Server.Tools})
		}
	}
}
