package desired

import (
	"encoding/json"
	"strings"
	"testing"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/repo"
)

func endpoint(t *testing.T, e credential.Endpoint, repos repo.Pattern, value string) credential.Credential {
	t.Helper()
	scope, err := e.Scope(e.Provider)
	if err != nil {
		t.Fatal(err)
	}
	scope.Repos = []repo.Pattern{repos}
	return credential.Credential{Scope: scope, Value: value, Access: credential.Access{Token: "the access token"}}
}

func TestWhichAccountAnAgentUses(t *testing.T) {
	subscription := token("anthropic", "*")
	subscription.Scope, _ = credential.BuiltIn("anthropic", "sk-ant-oat")
	bedrock := func(repos repo.Pattern) credential.Credential {
		return endpoint(t, credential.Endpoint{Provider: credential.Bedrock, Region: "eu-west-1"}, repos, "a key")
	}
	type all = []credential.Credential
	for name, tt := range map[string]struct {
		stored         all
		edit           func(*spec)
		hosts, missing string
	}{
		"its maker's among equals": {all{bedrock("*"), subscription}, func(*spec) {}, "api.anthropic.com", ""},
		"the narrowest":            {all{bedrock("github.com/acme/*"), subscription}, func(*spec) {}, "bedrock-runtime.eu-west-1.amazonaws.com bedrock.eu-west-1.amazonaws.com", ""},
		"the named one, or none":   {all{subscription}, func(s *spec) { s.Agent.Provider = "bedrock" }, "", "bedrock"},
		"not another client's":     {all{bedrock("github.com/rival/*")}, func(*spec) {}, "", "anthropic"},
		"not one that it cannot":   {all{bedrock("*")}, func(s *spec) { s.Agent.Name = "codex" }, "", "openai"},
		"all but a subscription":   {all{subscription, token("openai", "*"), token("gemini", "*")}, func(s *spec) { s.Agent.Name = "pi" }, "generativelanguage.googleapis.com api.openai.com", ""},
	} {
		stored := storedTokens(t)
		stored.Credentials = tt.stored
		p := sandbox(t, tt.edit).Policies(stored)
		var hosts []string
		for _, c := range p.Egress.Credentials {
			hosts = append(hosts, c.Hosts...)
		}
		if strings.Join(hosts, " ") != tt.hosts || p.Session.MissingKey != tt.missing {
			t.Errorf("%s: it has keys for %v, and lacks %q", name, hosts, p.Session.MissingKey)
		}
	}
}

func TestARefreshTokenStaysWithTheOperator(t *testing.T) {
	stored := storedTokens(t)
	stored.Credentials = []credential.Credential{endpoint(t, credential.Endpoint{Provider: credential.ChatGPT}, "*", `{"clientID":"c","refreshToken":"the refresh token"}`)}
	p := sandbox(t, func(s *spec) { s.Agent.Name = "codex" }).Policies(stored)
	pod, _ := json.Marshal(p)
	agent, _ := json.Marshal(p.Session)
	if strings.Contains(string(pod), "the refresh token") || !strings.Contains(string(pod), "the access token") || strings.Contains(string(agent), "the access token") {
		t.Errorf("the pod gets %s", pod)
	}
}
