package rules

import (
	"cmp"

	"cage.dev/cage/api/policy"
)

// ModelOf returns the model API that r goes to, if it goes to one.
func ModelOf(p *policy.Egress, r Request) (policy.ModelAPI, bool) {
	for _, api := range p.ModelAPIs {
		if api.Host == r.Host && r.TLS != api.PlainHTTP && r.Port == cmp.Or(api.Port, DefaultPort(r.TLS)) && Under(r.Path, api.PathPrefix) {
			return api, true
		}
	}
	return policy.ModelAPI{}, false
}

// Provider returns the dialect of the model API that r goes to, if it goes to one.
func Provider(p *policy.Egress, r Request) (policy.Provider, bool) {
	api, isModel := ModelOf(p, r)
	if !isModel {
		return "", false
	}
	call, _ := api.Call(r.Path)
	return call.Dialect, true
}

// Writes reports whether an origin could take r for more than a read.
func (r Request) Writes() bool { return !r.reads() }

// givesLogins reports whether a request could be one in which a model's provider hands out a token or a key.
func givesLogins(host string, mayBeUnder func(path string) bool) bool {
	path, has := loginPaths[host]
	return has && mayBeUnder(path)
}

var loginPaths = map[string]string{
	"platform.claude.com": "/v1/oauth/token", "console.anthropic.com": "/v1/oauth/token", "claude.ai": "/v1/oauth/token",
	"api.anthropic.com": "/v1/oauth/token", "auth.openai.com": "/", "oauth2.googleapis.com": "/token", "openrouter.ai": "/api/v1/auth/keys",
}

// ToolLimits returns the lists of tools that hold for r, one for each MCP server that it may reach.
func ToolLimits(p *policy.Egress, r Request) (lists [][]string) {
	for _, limit := range p.ToolLimits {
		if limit.Host == r.Host && MayBeUnder(r.Path, limit.PathPrefix) {
			lists = append(lists, limit.Tools)
		}
	}
	return lists
}
