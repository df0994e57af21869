//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/e2e/world"
	"cage.dev/cage/e2e/world/forge"
	"cage.dev/cage/e2e/world/sites"
)

// Every name under example.com is the echo site, so each subtest has hosts of its own.
func TestEgressRulesChangeWhileItRuns(t *testing.T) {
	b := newBox(t, "--network", "allowlist", "--allow", "listed.example.com", "--deny", "denied.example.com")
	processes := func() string {
		return b.ok(b.kubectl("get", "pod", b.name(), "-o", "jsonpath={.metadata.uid} {.status.initContainerStatuses[*].containerID} {.status.containerStatuses[*].containerID}"))
	}
	before := processes()

	b.run("allow", allowRules)
	b.run("raw TCP", rawTCPGrants)
	b.run("modes", networkModes) // It leaves the sandbox open.
	b.run("deny", denyRules)
	b.run("private hosts and bare addresses", func(b box) {
		private, bare := sending("https://"+world.PrivateHost+"/get"), sending(fmt.Sprintf("http://%s/get", b.World.Hosts[world.EchoHost]))
		b.ok(b.cage("allow", world.PrivateHost))
		for _, prelude := range []string{"", withoutProxy + "; "} {
			b.blocked("network.private-address", prelude+private)
			b.blocked("network.bare-ip", prelude+bare)
		}
		b.ok(b.cage("allow", world.PrivateHost, "--private"))
		b.ok(b.cage("allow", b.World.Hosts[world.EchoHost].String()))
		for _, prelude := range []string{"", withoutProxy + "; "} {
			b.passes(prelude + private)
			b.passes(prelude + bare)
		}
	})
	b.run("the Host header must agree", func(b box) {
		b.passes(sending(echoURL+"/get", "-H 'Host: ECHO.example.com.'"))
		b.blocked("network.host-mismatch", sending(echoURL+"/get", "-H 'Host: other.example.com'"))
		b.blocked("network.host-mismatch", sending(echoURL+"/get", "--connect-to ::other.example.com:"))
	})
	b.run("git pushes only to its git host", func(b box) {
		const git, elsewhere = `git -c http.extraHeader="X-Mark: $M" `, " https://" + forge.Plain
		b.passes("! " + git + "ls-remote" + elsewhere) // It arrives, and the host wants a login.
		b.blocked("network.git-push", git+"push"+elsewhere+" HEAD:refs/heads/fix")
	})
	b.run("no rule lifts the blocklist", func(b box) {
		b.fails(b.cage("allow", world.PasteHost), "blocklist")
		b.patch(`{"network":{"allow":[{"name":"paste","host":"*.pastebin.com"}]}}`)
		b.blocked("network.blocklist", sending("https://www."+world.PasteHost))
		b.fails(b.sh("%s -L '%s/redirect-to?url=https://%s/'", curl, echoURL, world.PasteHost), `"`+world.PasteHost, "network.blocklist")
	})
	b.run("own patterns", func(b box) {
		post := sending(echoURL+"/post", `-d "$(echo note ticket_$M | base64)"`)
		b.passes(post)
		b.patch(`{"secrets":{"patterns":[{"name":"ticket","regex":"ticket_[a-z0-9]{13}"}]}}`)
		b.blocked("pattern.ticket", post)
		b.passes(sending(echoURL+"/post", "-d ticket_short"))
		b.commit("notes.txt", "ticket_"+mark()+"\n")
		b.refused("pattern.ticket", "git push")
	})
	b.same("the pod and its containers", processes(), before)
}

// allowRules needs Allowlist mode. No step waits: a rule is in force when its command returns.
func allowRules(b box) {
	type request struct{ url, args string }
	for _, tt := range []struct {
		rule          string
		pass, refused []request
	}{
		{"Plain.Example.COM.", []request{{"https://plain.example.com/post", "-d x"}, {"http://PLAIN.example.com./get", ""}},
			[]request{{"https://sub.plain.example.com/get", ""}, {"https://plain.example.com:8443/get", ""}}},
		{"*.wild.example.com", []request{{"https://a.b.wild.example.com/get", ""}},
			[]request{{"https://wild.example.com/get", ""}, {"https://notwild.example.com/get", ""}}},
		{"narrow.example.com --method put --path /anything/a", []request{{"https://narrow.example.com/anything/a/b", "-X PUT -d x"}},
			[]request{
				{"https://narrow.example.com/anything/a", "-d x"}, {"https://narrow.example.com/anything/ab", "-X PUT -d x"},
				{"https://narrow.example.com/anything/a/../b", "--path-as-is -X PUT -d x"},
			}},
		{"https://url.example.com:8443/anything/", []request{{"https://url.example.com:8443/%61nything/x", ""}},
			[]request{{"https://url.example.com/anything/x", ""}, {"https://url.example.com:8443/get", ""}}},
	} {
		b.run(tt.rule, func(b box) {
			b.blocked("network.not-allowed", sending(tt.pass[0].url, tt.pass[0].args))
			b.contains(b.cage("allow", strings.Fields(tt.rule)...).Output(), "It is in force")
			for _, r := range tt.pass {
				b.passes(sending(r.url, r.args))
			}
			for _, r := range tt.refused {
				b.blocked("network.not-allowed", sending(r.url, r.args))
			}
		})
	}
}

func rawTCPGrants(b box) {
	target := fmt.Sprintf("%s:%d", world.RawHost, world.EchoPort)
	b.ok(b.cage("allow", target)) // That is for HTTP only.
	b.blocked("got", rawEcho(world.RawHost))
	b.audited(audit.Refused, "network.raw-tcp", world.RawHost)

	b.ok(b.cage("allow", target, "--tcp"))
	b.passes(rawEcho(world.RawHost))
	b.audited(audit.Unscanned, "network.raw-grant", target)
	b.blocked("got", rawEcho(world.EchoHost))

	// Every address of the world has the echo port, so only cage stands in the way.
	b.fails(b.cage("allow", fmt.Sprintf("%s:%d", forge.GitHubHost, world.EchoPort), "--tcp"), "git host")
	b.blocked("got", rawEcho(forge.GitHubHost))

	line, ended := b.hold("M=open; " + rawEcho(world.RawHost) + "; cat <&3 || true; echo ended")
	b.contains(line, "got open")
	b.ok(b.cage("deny", world.RawHost))
	b.same("the connection", b.ok(ended()), "ended")
	b.blocked("got", rawEcho(world.RawHost))
}

func networkModes(b box) {
	for _, tt := range []struct{ mode, read, write string }{
		{"Allowlist", "network.not-allowed", "network.not-allowed"},
		{"RestrictWrites", "", "network.write"},
		{"Open", "", ""},
	} {
		b.run(tt.mode, func(b box) {
			b.patch(fmt.Sprintf(`{"network":{"mode":%q}}`, tt.mode))
			for script, rule := range map[string]string{
				sending(echoURL + "/get"):                                          tt.read,
				curl + " https://github.com/" + forge.Public + "?$M":               strings.Replace(tt.read, "network.not-allowed", "forge.no-anonymous-reads", 1),
				sending(echoURL+"/post", "-d x"):                                   tt.write,
				sending(echoURL+"/anything", "-X GET -d x"):                        tt.write,
				webSocket(world.EchoHost, "$M"):                                    tt.write,
				sending("https://listed.example.com/post", "-d x"):                 "",
				sending("https://"+sites.AnthropicHost+"/v1/messages", claudeCall): "",
				sending("http://denied.example.com/get"):                           "network.deny",
				sending("https://"+world.PasteHost, "-d x"):                        "network.blocklist",
			} {
				if rule == "" {
					b.passes(script)
				} else {
					b.blocked(rule, script)
				}
			}
			b.do("git fetch && gh repo view")
		})
	}
}

func denyRules(b box) {
	b.run("by method and path", func(b box) {
		const site = "https://part.example.com/anything"
		b.passes(sending(site+"/a", "-X DELETE"))
		b.ok(b.cage("deny", site+"/a", "--method", "DELETE"))
		for _, path := range []string{"/a", "/%41/b", "/b/../a"} {
			b.blocked("network.deny", sending(site+path, "--path-as-is -X DELETE"))
		}
		b.passes(sending(site + "/a"))
		b.passes(sending(site+"/ab", "-X DELETE"))
	})
	b.run("beats allow, and ends open connections", func(b box) {
		const host = "a.cut.example.com"
		b.ok(b.cage("allow", host))
		event, streamEnded := b.hold(eventStream(host))
		b.contains(event, "event: ping") // So nothing buffers a stream.
		answer, socketEnded := b.hold(webSocket(host, "hello wait"))
		b.contains(answer, "hello")
		answer, otherEnded := b.hold(webSocket(world.EchoHost, "hello /tmp/denied"))
		b.contains(answer, "hello")

		b.ok(b.cage("deny", "*.cut.example.com"))
		b.blocked("network.deny", "touch /tmp/denied; "+sending("https://"+host+"/get"))
		b.fails(streamEnded(), "curl: (")
		b.fails(socketEnded(), "closed")
		b.same("the answer on another host's socket", b.ok(otherEnded()), "/tmp/denied")

		b.ok(b.cage("allow", "*.cut.example.com")) // The same words undo it.
		b.passes(sending("https://" + host + "/get"))
	})
}
