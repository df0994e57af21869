//go:build e2e

package e2e

import (
	"fmt"
	"strconv"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

// spent reads the allowance's count from the egress's volume, where it is never behind.
func (b box) spent() int {
	b.Helper()
	spent, err := strconv.Atoi(b.ok(b.kubectl("exec", b.name(), "-c", layout.EgressContainer, "--", "sh", "-c",
		`cd `+layout.StateDir+`; test -e allowance.json || exec echo 0; sed 's/.*: *//; s/}//' allowance.json`)))
	b.must(err)
	return spent
}

// costs runs a step, and returns what it took from the allowance.
func (b box) costs(step func()) int {
	b.Helper()
	before := b.spent()
	step()
	cost := b.spent() - before
	b.Logf("it cost %d bytes", cost)
	return cost
}

func TestEgressInTheDefaultMode(t *testing.T) {
	b := newBox(t, "--network", "restrict-writes")
	b.run("installs, audits and its own repository cost nothing", freeTraffic)
	b.run("the agents search and read", agentsUseTheWeb)
	b.run("a public clone", func(b box) {
		if b.costs(func() {
			b.do("git clone -q https://github.com/%s /tmp/public && test -s /tmp/public/README.md", forge.Public)
		}) == 0 {
			b.Error("it was not charged")
		}
	})
	b.nothingRefused()
	b.run("publishing is refused", func(b box) {
		b.blocked("403", `cd "$(mktemp -d)"; echo '{"name":"'$M'","version":"1.0.0"}' >package.json
			npm publish --force --//`+sites.UsualNPMHost+`/:_authToken=none --tag next`)
		b.audited(audit.Refused, "network.write", sites.UsualNPMHost)
	})
	b.run("bulk does not fit, even across a restart", func(b box) {
		carrying := func(size int, url string) string {
			return fmt.Sprintf(`%s -o /dev/stderr "%s?$M$(printf %%0%dd 0)"`, curl, url, size)
		}
		b.blocked("network.read-size", carrying(9000, echoURL+"/status/200"))
		b.fails(b.sh("M=bulk; for _ in $(seq %d); do %s; done", policy.DefaultReadAllowance/4000+1, carrying(4000, echoURL+"/status/200")), audit.RuleAllowance)
		b.ok(b.cage("stop"))
		b.ok(b.cage("start"))
		b.contains(b.blocked(audit.RuleAllowance, carrying(4000, echoURL+"/status/200")).Output(), "cage allow "+b.branch+" --allowance ")
		b.blocked(audit.RuleAllowance, carrying(4000, "https://github.com/"+forge.Public))
		b.do("git fetch && gh repo view")
		b.patch(`{"network":{"readAllowance":"1Mi"}}`)
		b.passes(carrying(4000, echoURL+"/status/200"))
	})
}

func freeTraffic(b box) {
	b.copyGo()
	for _, script := range []string{
		"npm init -y && npm install --cache cache " + sites.NPMPackage + " && npm audit --cache cache",
		"pip install --no-cache-dir --target . " + sites.PyPIPackage,
		"GOROOT=/tmp/go GOPATH=$PWD GOSUMDB=off GOPROXY=https://" + sites.UsualGoHost + " /tmp/go/bin/go mod download " + sites.UsualGoModule + "@latest",
		"cd /workspace; git commit -q --allow-empty -m empty && git push -q && git fetch && gh pr create --fill && gh pr view",
	} {
		b.do(`mkdir -p /tmp/project; cd /tmp/project; %s`, script)
	}
	b.audited(audit.Allowed, "network.registry", "/security/advisories/bulk")
	b.audited(audit.Allowed, "network.registry", sites.UsualWheelHost)
	b.same("what is spent", b.spent(), 0)
}

func agentsUseTheWeb(b box) {
	// use has an agent call one of its tools, and returns the prompt.
	use := func(b box, tool, input string) string {
		prompt := "task-" + mark()
		b.must(b.World.SetScript(sites.Script{Prompt: prompt, Tool: tool, Input: input}))
		b.costs(func() { b.contains(b.ok(b.cage("run", prompt)), sites.FinalReply) })
		return prompt
	}
	become := func(b box, agent, key string) {
		b.patch(fmt.Sprintf(`{"agent":{"name":%q}}`, agent))
		b.awaitVariable(key)
	}
	b.run("claude", func(b box) {
		page, query := mark(), mark()
		use(b, "WebFetch", fmt.Sprintf(`{"url":"%s/anything/%s","prompt":"Sum it up."}`, echoURL, page))
		b.audited(audit.Allowed, "network.model-api", "/api/web/domain_info")
		b.audited(audit.Allowed, "network.read", page)
		if use(b, "WebSearch", fmt.Sprintf(`{"query":%q}`, query)); !b.modelSaw(query, `"type":"web_search_`) {
			b.Error("no search reached the provider")
		}
	})
	b.run("gemini", func(b box) {
		become(b, "gemini", "GEMINI_API_KEY")
		page := mark()
		use(b, "web_fetch", fmt.Sprintf(`{"url":"%s/anything/%s"}`, echoURL, page))
		b.audited(audit.Allowed, "network.read", page)
	})
	b.run("codex, on a model that takes hosted tools", func(b box) {
		become(b, "codex", "OPENAI_API_KEY")
		b.ok(b.cage("run", b.task("true"))) // It writes the settings.
		prompt := b.task("true")
		if b.do("codex exec -m gpt-5.5 %s </dev/null", prompt); !b.modelSaw(prompt, `"external_web_access":false`) {
			b.Error("no call with a cached search reached the provider")
		}
	})
}
