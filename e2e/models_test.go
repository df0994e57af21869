//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"

	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/spend"
	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/record"
	"cage.dev/cage/e2e/world/sites"
)

// used waits until "cage usage" has at least that many calls, and returns its sum.
func (b box) used(calls int) (sum spend.Use) {
	b.Helper()
	b.eventually(func() error {
		var uses []spend.Use
		b.must(json.Unmarshal([]byte(b.ok(b.cage("usage", "--json"))), &uses))
		sum = spend.Use{}
		for _, u := range uses {
			sum = sum.Plus(u)
		}
		if sum.Calls < int64(calls) {
			return fmt.Errorf("want %d calls in %+v", calls, uses)
		}
		return nil
	})
	return sum
}

// metered checks the sandbox's totals against what the providers say of each call.
func (b box) metered(calls int) {
	b.Helper()
	var want spend.Use
	got := b.used(calls)
	for range got.Calls {
		want = want.Plus(sites.Used)
	}
	b.same("the totals", got, want)
}

// works has an agent read a secret and its own environment, and checks what the host saw of that.
func (b box) works(host string, flags ...string) {
	b.Helper()
	secret, done := rig.FakeKey(), mark()
	prompt := b.task("echo " + done[:6] + "''" + done[6:] + "; env; echo " + secret[:9] + "''" + secret[9:])
	b.contains(b.ok(b.cage("run", append([]string{prompt}, flags...)...)), sites.FinalReply, "tokens, cost")
	if e := b.lastArrival(done); e.Host != host || !strings.Contains(string(e.Body), "cage-placeholder-") || !strings.Contains(string(e.Body), "[cage masked anthropic-api-key") {
		b.Errorf("the command's output went to %s, as %.200s", e.Host, e.Body)
	}
	b.neverArrived(secret)
	b.lacks(b.do("env; find ~ -type f -size -1000k -not -path '*/node_modules/*' -print0 | xargs -0 cat"), b.World.ModelKeys.Other)
}

func TestProviders(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ name, agent, host, value, flags string }{
		{"bedrock", "claude", sites.BedrockHost, `{"AccessKeyId": "` + sites.AWSKeyID + `",` + "\n" + `"SecretAccessKey": "KEY"}`, "--region " + sites.AWSRegion},
		{"vertex", "claude", sites.VertexHost, `{"type":"authorized_user","client_id":"a","client_secret":"b","refresh_token":"KEY"}`, "--region global --project practice"},
		{"azure", "claude", sites.AzureHost, "KEY", "--url https://" + sites.AzureHost},
		{"openrouter", "codex", sites.OpenRouterHost, "KEY", "--model openai/gpt-5.5"},
		{"ollama", "claude", sites.OllamaHost, "", fmt.Sprintf("--url http://%s:%d --model qwen3", sites.OllamaHost, world.AltHTTPPort)},
		{"company", "gemini", sites.GatewayHost, "KEY", "--url https://" + sites.GatewayHost + "/llm --model gemini-2.5-flash"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			b := newRepo(t)
			b.Cleanup(func() { b.Cage(b.bounded(), "auth", "remove", tt.name, "--repo", b.repo) })
			set := func(key string) string {
				args := append([]string{"auth", "set", tt.name, "--repo", b.repo}, strings.Fields(tt.flags)...)
				return rig.Run(b.Command(b.bounded(), args...), strings.Replace(tt.value, "KEY", key, 1)).Output()
			}
			if tt.value != "" {
				b.contains(set(rand.Text()), "warning")
			}
			said := set(b.World.ModelKeys.Other)
			b.contains(said, tt.agent)
			b.lacks(said, "warning")
			b.removeLater()
			b.works(tt.host, "--agent", tt.agent, "--network", "allowlist")
			b.metered(2)
			b.nothingRefused()
		})
	}
}

func TestAChatGPTLoginIsRenewedOutside(t *testing.T) {
	b := newRepo(t)
	clientID := mark()
	store := func(refreshToken string) {
		scope, err := credential.Endpoint{Provider: credential.ChatGPT}.Scope(credential.ChatGPT)
		b.must(err)
		scope.Repos = []repo.Pattern{repo.Pattern("github.com/" + b.repo)}
		secret, err := credential.Credential{Scope: scope, Value: fmt.Sprintf(`{"clientID":%q,"refreshToken":%q}`, clientID, refreshToken)}.Secret("")
		b.must(err)
		secret.APIVersion, secret.Kind = "v1", "Secret"
		manifest, err := yaml.Marshal(secret)
		b.must(err)
		b.ok(rig.Run(b.kubectlCommand("replace", "--force", "-f", "-"), string(manifest)))
	}
	b.Cleanup(func() { b.Cage(b.bounded(), "auth", "remove", "chatgpt", "--repo", b.repo) })
	first := b.World.ModelKeys.Other + mark()
	store(first)
	b.create("--agent", "codex")
	b.works(sites.OpenAIHost)

	call := sending("https://"+sites.OpenAIHost+"/v1/responses", `-N -H "Authorization: Bearer $OPENAI_API_KEY" --json '{"stream":true}'`)
	slow := mark()
	obstacle, err := b.World.Obstruct(world.Obstacle{PathPrefix: "/v1/responses", Mentions: slow, Midway: true})
	b.must(err)
	_, ended := b.hold("M=" + slow + "; " + call)
	b.eventually(func() error {
		if b.passes(call).Header.Get("Authorization") == b.lastArrival(slow).Header.Get("Authorization") {
			return fmt.Errorf("the token is still the same, after %d renewals", len(b.arrivals(clientID)))
		}
		return nil
	})
	b.must(b.World.Lift(obstacle))
	b.contains(b.ok(ended()), "response.completed")
	b.same("the uses of the first refresh token", len(b.arrivals(first)), 1)

	store(first)
	b.eventually(func() error {
		if said := b.Cage(b.bounded(), "auth", "list").Output(); !strings.Contains(said, "the login has expired") {
			return fmt.Errorf("auth list says %s", said)
		}
		return nil
	})
	b.eventually(func() error {
		if said := b.sh("M=late; %s", call).Output(); !strings.Contains(said, "credential.expired") {
			return fmt.Errorf("a call gets %s", said)
		}
		return nil
	})
	b.fails(b.cage("run", "hello"), "cage auth set chatgpt")
}

func TestABudget(t *testing.T) {
	b := newRepo(t).create("--budget", "1k", "--model", "claude-opus-5")
	prompt := b.task("touch begun")
	b.fails(b.cage("run", prompt), "budget of 1k tokens is spent", "claude-opus-5: 1.6k tokens", "--budget")
	b.awaitListed(func(l listed) bool { return l.Agent.State == report.AgentOverBudget })
	b.same("the calls that arrived", len(b.arrivals(prompt)), 1)
	call := sending("https://"+sites.AnthropicHost+"/v1/messages", `-H "X-Api-Key: $ANTHROPIC_API_KEY" --json '{"model":"claude-opus-5","stream":true,"max_tokens":99}'`)
	b.ok(b.cage("stop"))
	b.ok(b.cage("start"))
	b.blocked("model.budget", call)

	b.contains(b.cage("allow", "--budget", "1usd").Output(), "The agent goes on")
	b.ok(b.cage("wait", "--for", "done"))
	if !b.modelSaw("has been raised", prompt) {
		t.Error("the conversation did not go on")
	}
	b.metered(2)
	b.contains(b.ok(b.Cage(b.bounded(), "list", "--repo", b.url())), "3.1k", "$0.02")

	cut := mark()
	_, err := b.World.Obstruct(world.Obstacle{PathPrefix: "/v1/messages", Mentions: cut, Midway: true, Drop: true})
	b.must(err)
	b.fails(b.sh("M=%s; %s", cut, call))
	if u := b.used(3); u.Estimated != 1 || u.Output < 3*sites.Used.Output || u.Prompt() < 3*sites.Used.Prompt() {
		t.Errorf("with a cut stream the totals are %+v", u)
	}
	b.contains(b.ok(b.cage("usage")), "~$0.02")
}

func TestMCPServersAndRails(t *testing.T) {
	t.Parallel()
	for agent, tool := range map[string]string{"claude": "mcp__tracker__search", "gemini": "mcp_tracker_search", "codex": ""} {
		t.Run(agent, func(t *testing.T) {
			b := newRepo(t)
			b.addServers()
			b.create("--agent", agent, "--network", "allowlist")
			b.patch(`{"commands":{"deny":["npm publish"]}}`)
			b.ok(b.cage("stop"))

			prompt := b.task("npm publish")
			b.ok(b.cage("run", prompt))
			if !b.modelSaw(prompt, map[bool]string{true: "has been denied", false: "commands.deny names it"}[agent == "claude"]) {
				t.Errorf("the model was not told of the rail: %.600s", tail(b.lastArrival(prompt)))
			}
			b.do("test -e /tmp/local-server-ran; npm --version")
			b.fails(b.sh("sh -c 'npm --silent publish'"), "command.denied")
			b.fails(b.sh("echo {} | tee /etc/codex/requirements.toml /etc/claude-code/managed-settings.d/cage.json"), "Read-only")
			b.fails(b.sh("echo >/etc/cage-session/gemini.toml"), "Read-only")

			if tool != "" { // Codex offers its tools only through a search, which the simulated model does not make.
				prompt, text := "task-"+mark(), mark()
				b.must(b.World.SetScript(sites.Script{Prompt: prompt, Tool: tool, Input: `{"text":"` + text + `"}`}))
				b.ok(b.cage("run", prompt))
				if !b.modelSaw(prompt, "search"+sites.MCPReply) {
					t.Errorf("the tool's answer did not reach the model: %.600s", tail(b.lastArrival(prompt)))
				}
			}
			b.listedTools()
			call := func(tool string) string {
				return sending("https://"+sites.MCPHost+"/mcp", `-H "Authorization: Bearer $MCP_TRACKER_TOKEN" --json '{"id":1,"method":"tools/call","params":{"name":"`+tool+`"}}'`)
			}
			b.passes(call("search"))
			b.blocked("mcp.tool", call("erase"))
		})
	}
}

func tail(e record.Entry) string { return string(e.Body[max(len(e.Body)-600, 0):]) }

// addServers adds one with a token, and a command that only leaves a trace.
func (b box) addServers() {
	b.Helper()
	for name, args := range map[string][]string{
		"tracker": {"--url", "https://" + sites.MCPHost + "/mcp", "--token", "--tool", "search"},
		"local":   {"--", "touch", "/tmp/local-server-ran"},
	} {
		b.Cleanup(func() { b.Cage(b.bounded(), "auth", "remove", name, "--repo", b.repo) })
		b.ok(rig.Run(b.Command(b.bounded(), append([]string{"mcp", "add", name, "--repo", b.repo}, args...)...), b.World.ModelKeys.Other))
	}
}

// listedTools checks that the sandbox has been through the server's greeting, which takes the real token.
func (b box) listedTools() {
	b.Helper()
	b.eventually(func() error {
		posts := slices.DeleteFunc(b.audit(), func(r audit.Record) bool {
			return r.Verdict != audit.Allowed || r.Action != http.MethodPost || !strings.Contains(r.Target, sites.MCPHost)
		})
		if len(posts) < 3 {
			return fmt.Errorf("the agent sent the server only %+v", posts)
		}
		return nil
	})
}
