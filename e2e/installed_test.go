//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"cage.dev/cage/e2e/rig"
	"cage.dev/cage/e2e/world/sites"
)

// sdkCalls calls each dialect, streamed and not, with the makers' own libraries, and prints the tokens that each has read from the reply.
const sdkCalls = `
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { GoogleGenAI } from "@google/genai";
const model = "m", messages = [{ role: "user", content: "hello" }], apiKey = process.env.COMPANY_API_KEY, url = "https://` + sites.GatewayHost + `/llm";
const anthropic = new Anthropic({ apiKey, baseURL: url }), openai = new OpenAI({ apiKey, baseURL: url + "/v1" });
const google = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: url, apiVersion: "v1beta" } }).models;
const last = async stream => (await Array.fromAsync(await stream)).at(-1);
for (const { usage: u } of [await anthropic.messages.create({ model, messages, max_tokens: 99 }), await anthropic.messages.stream({ model, messages, max_tokens: 99 }).finalMessage()])
	console.log(u.input_tokens, u.cache_read_input_tokens, u.output_tokens);
for (const { usage: u } of [await openai.responses.create({ model, input: "hello" }), (await last(openai.responses.create({ model, input: "hello", stream: true }))).response])
	console.log(u.input_tokens - u.input_tokens_details.cached_tokens, u.input_tokens_details.cached_tokens, u.output_tokens);
for (const { usage: u } of [await openai.chat.completions.create({ model, messages }), await last(openai.chat.completions.create({ model, messages, stream: true, stream_options: { include_usage: true } }))])
	console.log(u.prompt_tokens - u.prompt_tokens_details.cached_tokens, u.prompt_tokens_details.cached_tokens, u.completion_tokens);
for (const { usageMetadata: u } of [await google.generateContent({ model, contents: "hello" }), await last(google.generateContentStream({ model, contents: "hello" }))])
	console.log(u.promptTokenCount - u.cachedContentTokenCount, u.cachedContentTokenCount, u.candidatesTokenCount + u.thoughtsTokenCount);
`

func TestInstalledAgents(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"opencode", "pi", "copilot"} {
		t.Run(agent, func(t *testing.T) {
			b := newRepo(t).serves("node", "agents")
			b.addServers()
			b.create("--agent", agent, "--model", map[bool]string{false: "anthropic/"}[agent == "copilot"]+"claude-haiku-4-5")
			const own = `{"mcpServers":{}}`
			b.do("mkdir -p ~/.pi/agent; echo '%s' >~/.pi/agent/mcp.json", own)
			b.works(sites.AnthropicHost)
			b.same("the user's own servers for Pi", b.do("cat ~/.pi/agent/mcp.json"), own)
			b.metered(2)
			next := mark()
			b.ok(b.cage("run", "--continue", next))
			if !b.modelSaw(next, "[cage masked anthropic", "Your sandbox") {
				t.Error("--continue began another conversation, or the agent lacks cage's instructions")
			}
			term, typed := b.terminal(b.command("attach")), mark()
			term.expect(sites.FinalReply)
			term.ask(typed, func() bool { return b.modelSaw(typed, next) })
			if b.listedTools(); agent != "pi" {
				return
			}

			// Pi has brought the makers' libraries.
			b.setCredential(b.World.ModelKeys.Other, "company", b.repo, "--url", "https://"+sites.GatewayHost+"/llm")
			b.patch(`{"credentials":["company"]}`)
			b.awaitVariable("COMPANY_API_KEY")
			before := b.used(0).Calls
			const script = `cd ~/.local/lib/node_modules/@earendil-works/pi-coding-agent && ~/.local/share/mise/installs/node/22.19.0/bin/node --input-type=module`
			each := fmt.Sprintln(sites.Used.Input, sites.Used.CacheRead, sites.Used.Output)
			b.same("what the libraries have read", b.ok(rig.Run(b.command("exec", "--", "sh", "-c", script), sdkCalls))+"\n", strings.Repeat(each, 8))
			b.metered(int(before) + 8)
		})
	}
	t.Run("another version", func(t *testing.T) {
		b := newRepo(t).serves("agents").create("--agent", "claude@2.1.357")
		version := func() string {
			prompt := b.task("true")
			b.ok(b.cage("run", prompt))
			return b.lastArrival(prompt).Header.Get("User-Agent")
		}
		b.contains(version(), "2.1.357")
		b.patch(`{"agent":{"version":null}}`)
		b.lacks(version(), "2.1.357")
		b.patch(`{"agent":{"version":"0.0.1"}}`)
		b.fails(b.cage("run", "hello"), "claude-code@0.0.1")
	})
}
