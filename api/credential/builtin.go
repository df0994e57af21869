package credential

import (
	"strings"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
)

// GitHub is the name of GitHub's token. A model key has its provider's name.
const GitHub = "github"

// BuiltIn returns the scope of a credential that cage knows by name. The value
// matters only to tell Anthropic's two kinds of key apart. A model key reaches
// inference and the list of models, and not the provider's file or admin APIs.
func BuiltIn(name, value string) (Scope, bool) {
	s := Scope{Version: Version, Name: name, Kind: Model, Repos: []repo.Pattern{repo.Everything}}
	switch name {
	case GitHub:
		s.Kind, s.Hosts, s.Username = Forge, []string{repo.GitHub}, policy.DefaultUsername
	case string(policy.Anthropic):
		s.Hosts, s.Header, s.Env = []string{policy.Anthropic.Host()}, "X-Api-Key", "ANTHROPIC_API_KEY"
		if strings.HasPrefix(value, "sk-ant-oat") { // What "claude setup-token" prints.
			s.Header, s.Env = "Authorization", setupTokenEnv
		}
		s.Routes = []policy.Route{
			post("/v1/messages"), get("/v1/models"),
			get("/api/claude_code/settings"), get("/api/claude_code/policy_limits"),
		}
	case string(policy.OpenAI):
		s.Hosts, s.Header, s.Env = []string{policy.OpenAI.Host()}, "Authorization", "OPENAI_API_KEY"
		s.Routes = []policy.Route{
			post("/v1/responses"), get("/v1/responses"), // Codex opens a WebSocket there.
			post("/v1/chat/completions"), get("/v1/models"), post(policy.OpenAISearch),
		}
	case string(policy.Gemini):
		s.Hosts, s.Header, s.Env = []string{policy.Gemini.Host()}, "X-Goog-Api-Key", "GEMINI_API_KEY"
		s.Routes = []policy.Route{post("/v1beta/models"), get("/v1beta/models"), post("/v1/models"), get("/v1/models")}
	default:
		return Scope{}, false
	}
	return s, true
}

const setupTokenEnv = "CLAUDE_CODE_OAUTH_TOKEN"

// IsSetupToken reports whether it is a Claude subscription's token, which is for Claude Code alone.
func (s Scope) IsSetupToken() bool { return s.Env == setupTokenEnv }

func get(path string) policy.Route  { return policy.Route{Methods: []string{"GET"}, PathPrefix: path} }
func post(path string) policy.Route { return policy.Route{Methods: []string{"POST"}, PathPrefix: path} }
