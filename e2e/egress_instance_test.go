//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/record"
)

// It changes the shared instance, so it runs alone, and each subtest puts the instance back.
func TestEgressWhileTheInstanceChanges(t *testing.T) {
	b := sharedBox(t).anotherRepo().create("--network", "allowlist", "--allow", "*.listed.example.com")
	b.run("a grant expires with the operator down", grantsExpireAlone)
	b.run("a company proxy", companyProxy)
}

func grantsExpireAlone(b box) {
	const host = "brief.example.com"
	operator := func(args ...string) { b.ok(b.kubectl(append([]string{"-n", "cage-system"}, args...)...)) }
	restore := func() {
		operator("scale", "deployment/cage-operator", "--replicas=1")
		operator("rollout", "status", "deployment/cage-operator")
	}
	defer restore()

	// The stream must be open and the operator gone before the grant ends. A slow machine gets a longer one.
	for lasts := 6 * time.Second; lasts < waitLimit; lasts *= 2 {
		end := time.Now().Add(lasts)
		b.ok(b.cage("allow", host, "--for", lasts.String()))
		event, ended := b.hold(eventStream(host))
		operator("scale", "deployment/cage-operator", "--replicas=0")
		operator("wait", "--for=delete", "pod", "--all", "--timeout="+waitLimit.String())
		control := b.sh("M=control; %s", sending("https://"+host+"/get"))
		inTime := time.Now().Before(end)
		result := ended()
		if !inTime {
			restore()
			continue
		}
		b.ok(control)
		b.contains(event, "event: ping")
		b.fails(result, "curl: (")
		if early := time.Until(end); early > 0 {
			b.Errorf("the stream ended %v before the grant", early)
		}
		b.blocked("network.not-allowed", sending("https://"+host+"/get"))
		b.passes(sending("https://a.listed.example.com/get"))
		return
	}
	b.Error("the operator never stopped within a grant's time")
}

func companyProxy(b box) {
	// proxied reports whether a request to a new name went through the proxy.
	proxied := func(scheme, suffix string) bool {
		host := mark() + suffix
		b.passes(sending(scheme + "://" + host + "/get"))
		return slices.ContainsFunc(b.arrivals(host), func(e record.Entry) bool { return e.Kind == record.Proxy })
	}
	set := func(proxy, bypass string) {
		b.ok(b.Cage(b.bounded(), "up", "--proxy", proxy, "--no-proxy", bypass))
		b.eventually(func() error {
			if got := proxied("https", ".listed.example.com"); got != (proxy != "") {
				return fmt.Errorf("with --proxy %q, the use of the proxy is %v", proxy, got)
			}
			return nil
		})
	}
	start := b.passes(sending("https://a.listed.example.com/get")).Seq
	defer set("", "")
	set(fmt.Sprintf("http://%s:%d", world.ProxyHost, world.ProxyPort), "*.direct.listed.example.com")

	b.same("plain http is proxied", proxied("http", ".listed.example.com"), true)
	b.same("a host of --no-proxy is proxied", proxied("https", ".direct.listed.example.com"), false)
	b.blocked("network.not-allowed", curl+` "https://$M.example.com/get"`)

	b.patch(`{"git":{"forcePush":"Never"}}`) // When this is in force, the dispatcher has the proxy too.
	b.commit("a.txt", "a")
	b.lands("git push && gh repo view")
	for _, host := range []string{forge.GitHubHost, forge.APIHost} {
		if tunnels, err := b.World.Record(record.Filter{Kind: record.Proxy, Host: host, After: start}); err != nil || len(tunnels) == 0 {
			b.Errorf("the dispatcher did not ask the proxy for %s: %v", host, err)
		}
	}
}
