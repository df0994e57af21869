package rules_test

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/egress/internal/rules"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// request reads "METHOD URL".
func request(t *testing.T, line string) rules.Request {
	t.Helper()
	method, target, _ := strings.Cut(line, " ")
	u, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	tls := u.Scheme == "https"
	to, err := rules.ParseEndpoint(u.Host, rules.DefaultPort(tls))
	if err != nil {
		t.Fatal(err)
	}
	git := rules.ClassifyGit(method, u.EscapedPath(), u.RawQuery, "application/x-git-upload-pack-request")
	return rules.Request{Endpoint: to, TLS: tls, Method: method, Path: u.EscapedPath(), Query: u.RawQuery, Git: git}
}

func testPolicy(mode policy.Mode) *policy.Egress {
	return &policy.Egress{
		Mode: mode, Blocklist: []string{"paste.test"}, ForgeHosts: []string{"github.com", "*.github.com"},
		ModelAPIs: []policy.ModelAPI{{Provider: policy.OpenAI, Host: "model.test"}},
		Allow: []policy.Rule{
			{Host: "*.ok.test"}, {Host: "*.githubcopilot.com"}, {Host: "paste.test"}, {Host: "203.0.113.9"}, {Host: "xn--bcher-kva.test"},
			{Host: "port.test", Ports: []int32{8443}}, {Host: "read.test", Methods: []string{"get"}}, {Host: "path.test", PathPrefix: "/v1/"},
			{Host: "old.test", ExpiresAt: now}, {Host: "new.test", ExpiresAt: now.Add(time.Second)},
			{Host: "*.test", Ports: []int32{5432}, RawTCP: true}, {Host: "*.com", Ports: []int32{22}, RawTCP: true},
		},
		Deny: []policy.Rule{
			{Host: "no.ok.test"}, {Host: "part.ok.test", Methods: []string{"POST"}, PathPrefix: "/admin"},
			{Host: "*.wild.ok.test"}, {Host: "later.ok.test", StartsAt: now.Add(time.Second)}, {Host: "again.ok.test", StartsAt: now},
			{Host: "was.ok.test", ExpiresAt: now}, {Host: "gist.github.com", Ports: []int32{443}}, {Host: "model.test", PathPrefix: "/files"},
		},
	}
}

func TestDecide(t *testing.T) {
	const allowed, refused = true, false
	type answers = [3]rules.Rule // In Open, RestrictWrites and Allowlist.
	always := func(r rules.Rule) answers { return answers{r, r, r} }
	read, write := answers{rules.OpenMode, rules.Read, rules.NotAllowed}, answers{rules.OpenMode, rules.WriteRefused, rules.NotAllowed}
	for line, want := range map[string]answers{
		"GET https://any.test": read, "HEAD http://any.test:8080": read, "POST https://any.test": write, "OPTIONS https://any.test": write,
		"POST https://a.b.OK.test.": always(rules.AllowRule), "POST https://ok.test": write, "POST https://notok.test": write,
		"POST https://a.ok.test:8443": write, "POST https://port.test:8443": always(rules.AllowRule), "POST https://port.test": write,
		"POST https://bücher.test": always(rules.AllowRule),
		"GET https://read.test":    always(rules.AllowRule), "PUT https://read.test": write,
		"PUT https://path.test/v1": always(rules.AllowRule), "PUT https://path.test/v10": write,
		"PUT https://old.test": write, "PUT https://new.test": always(rules.AllowRule), "PUT https://was.ok.test": always(rules.AllowRule),
		"GET http://no.ok.test:81": always(rules.DenyRule), "GET http://gist.github.com": always(rules.DenyRule), "GET https://model.test/files": always(rules.DenyRule),
		"post https://part.ok.test/ADMIN/x": always(rules.DenyRule), "GET https://part.ok.test/admin": always(rules.AllowRule),
		"GET https://a.b.no.ok.test": always(rules.DenyRule), "GET https://wild.ok.test": always(rules.DenyRule), "GET https://nono.ok.test": always(rules.AllowRule),
		"GET https://later.ok.test": always(rules.AllowRule), "GET https://again.ok.test": always(rules.DenyRule),
		"POST https://api.githubcopilot.com/mcp/": always(rules.ForgeMCP), "GET http://api.business.githubcopilot.com:81/MCP/x/all": always(rules.ForgeMCP),
		"POST https://api.githubcopilot.com/a/%2e%2e/mcp": always(rules.ForgeMCP), "POST https://copilot-api.acme.ghe.com/mcp": always(rules.ForgeMCP),
		"POST https://api.githubcopilot.com/agents/swe": always(rules.ForgeMCP), "POST https://api.githubcopilot.com/chat/completions": always(rules.AllowRule),
		"GET https://paste.test": always(rules.Blocklist), "GET http://a.paste.test:81": always(rules.Blocklist), "GET https://toothpaste.test": read,
		"GET https://203.0.113.8": always(rules.BareIP), "GET https://[2001:db8::1]": always(rules.BareIP),
		"PUT https://[::ffff:203.0.113.9]": always(rules.AllowRule),
		"POST https://model.test/v1":       always(rules.ModelAPI), "POST http://model.test/v1": write,
		"POST https://github.com/a/git-receive-pack": always(rules.Forge), "GET https://npm.pkg.github.com/a": read, "PUT https://maven.pkg.github.com/a": write,
		"POST https://any.test/a/git-upload-pack": read, "POST https://read.test/a/git-upload-pack": always(rules.AllowRule),
		"POST https://a.ok.test/a/git-receive-pack":                    always(rules.GitPush),
		"POST https://a.ok.test/a/%67it-receive-pack/":                 always(rules.GitPush),
		"GET https://a.ok.test/a/info/refs?service=git-%72eceive-pack": always(rules.GitPush),
		"GET https://any.test/docs/git-receive-pack":                   read,
	} {
		for i, mode := range []policy.Mode{policy.Open, policy.RestrictWrites, policy.Allowlist} {
			verdict := refused
			switch want[i] {
			case rules.OpenMode, rules.Read, rules.AllowRule, rules.ModelAPI, rules.Forge:
				verdict = allowed
			}
			if got := rules.Decide(testPolicy(mode), request(t, line), now); got.Rule != want[i] || got.Allowed != verdict {
				t.Errorf("%s in %s: %+v, want %s", line, mode, got, want[i])
			}
		}
	}
	if got := rules.Decide(&policy.Egress{}, request(t, "GET https://any.test"), now); got.Allowed {
		t.Errorf("the zero policy: %+v", got)
	}
}

func TestDecideRaw(t *testing.T) {
	for address, want := range map[string]rules.Rule{
		"db.test:5432": rules.RawGrant, "example.com:22": rules.RawGrant, "db.test:5433": rules.RawTCP, "a.ok.test:443": rules.RawTCP,
		"api.githubcopilot.com:22": rules.ForgeMCP, "a.no.ok.test:5432": rules.DenyRule, "later.ok.test:5432": rules.RawGrant,
		"github.com:22": rules.RawTCP, "ssh.github.com:22": rules.RawTCP, "paste.test:5432": rules.Blocklist, "part.ok.test:5432": rules.DenyRule,
	} {
		got := rules.DecideRaw(testPolicy(policy.Open), request(t, "GET http://"+address).Endpoint, now)
		if got.Rule != want || got.Allowed != (want == rules.RawGrant) {
			t.Errorf("%s: %+v, want %s", address, got, want)
		}
	}
}

func TestPaths(t *testing.T) {
	const yes, maybe, no = "yes", "maybe", "no"
	for _, tt := range [][3]string{
		{"/a", "/a", yes}, {"/a/", "/a", yes}, {"/a/b", "/a/", yes}, {"//a/./b", "/a/b", yes}, {"/%61/b", "/a", yes},
		{"/é", "/%C3%A9", yes}, {"/g%2fp/x", "/g%2Fp", yes}, {"/a/100%", "/a", yes}, {"/..", "/", yes}, {"/a/..b", "/a", yes},
		{"/A", "/a", maybe}, {"/a%2Fb", "/a", maybe}, {"/%2561", "/a", maybe}, {`/a\b`, "/a", maybe}, {"/a;x/b", "/a/b", maybe}, {"/a%00", "/a", maybe},
		{"/a/../b", "/a", maybe}, {"/b/../a", "/a", maybe}, {"/a/%2e%2E/b", "/a", maybe}, {"/a/..%2fb", "/a", maybe},
		{"/a/..;/b", "/a", maybe}, {`/a/..\b`, "/a", maybe}, {"/a/%252e%252e", "/a", maybe}, {"/a/%252525252e.", "/a", maybe},
		{"/ab", "/a", no}, {"/", "/a", no}, {"/b/a", "/a", no}, {"*", "/a", no},
	} {
		path, prefix, want := tt[0], tt[1], tt[2]
		if under, may := rules.Under(path, prefix), rules.MayBeUnder(path, prefix); under != (want == yes) || may != (want != no) {
			t.Errorf("%q under %q: surely %v, possibly %v; want %s", path, prefix, under, may, want)
		}
	}
}

func FuzzPaths(f *testing.F) {
	f.Add("/a/%2e%2e/b;c", "/a")
	f.Fuzz(func(t *testing.T, path, prefix string) {
		if rules.Under(path, prefix) && !rules.MayBeUnder(path, prefix) {
			t.Errorf("an allow of %q covers %q, and a deny does not", prefix, path)
		}
		if rules.Under("/a/"+path+"/../x", "/a") {
			t.Errorf("%q hides a climb", path)
		}
	})
}

func FuzzParseEndpoint(f *testing.F) {
	for _, seed := range []string{"A.test.:80", "[::ffff:1.2.3.4]:1", "::1", "bücher.test", "a:", "\xba"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, authority string) {
		first, err := rules.ParseEndpoint(authority, 443)
		if err != nil {
			return
		}
		if again, err := rules.ParseEndpoint(first.Authority(true), 443); again != first {
			t.Errorf("%q is %v, and that is %v, %v", authority, first, again, err)
		}
	})
}

func packet(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }

func TestIsFetch(t *testing.T) {
	for body, want := range map[string]bool{
		packet("command=fetch") + "0001" + packet("want abc\n") + packet("done\n") + "0000": true, "0000": true,
		"data": false, packet("hello"): false, packet("want " + strings.Repeat("a", 2000)): false, packet("done") + "x": false, "0009don": false, "0004": false,
	} {
		if got := rules.IsFetch(strings.NewReader(body)); got != want {
			t.Errorf("IsFetch(%.40q) = %v", body, got)
		}
	}
}

func FuzzIsFetch(f *testing.F) {
	f.Add(packet("want abc\n") + "0000")
	f.Fuzz(func(t *testing.T, body string) {
		if rules.IsFetch(strings.NewReader(body)) && rules.IsFetch(strings.NewReader(body+"PACK")) {
			t.Errorf("%q lets anything follow it", body)
		}
	})
}

func TestAddresses(t *testing.T) {
	judge, err := rules.NewAddresses([]string{"198.51.100.0/25"}, []netip.Addr{netip.MustParseAddr("192.0.2.7")}, []netip.Addr{netip.MustParseAddr("192.0.2.8")})
	if err != nil {
		t.Fatal(err)
	}
	// What is permitted with no rule, under a private rule for a name, and under one for the address itself.
	for want, list := range map[[3]bool]string{
		{true, true, true}: "8.8.8.8 34.118.240.1 203.0.113.10 192.0.2.9 198.51.100.200 2001:db8::1 2606:4700::1 64:ff9b::808:808",
		{false, true, true}: "127.0.0.1 ::1 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 198.18.0.1 34.118.224.1 34.118.239.254 0.0.0.1 240.0.0.1 fd00::1 fec0::1 ::ffff:10.0.0.1 " +
			"::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 198.51.100.1 192.0.2.7 192.0.2.8",
		{false, false, true}:  "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 169.254.170.2 fe80::1 fe80::1%eth0 fd00:ec2::254 100.100.100.200 168.63.129.16",
		{false, false, false}: "0.0.0.0 :: 224.0.0.1 ff02::1",
	} {
		for text := range strings.FieldsSeq(list) {
			addr := netip.MustParseAddr(text)
			byName, byAddress := rules.Endpoint{Host: "a.test", Port: 80}, rules.Endpoint{Host: addr.WithZone("").Unmap().String(), Port: 80}
			got := [3]bool{judge.Permit(byAddress, addr, false), judge.Permit(byName, addr, true), judge.Permit(byAddress, addr, true)}
			if got != want {
				t.Errorf("%s: %v, want %v", text, got, want)
			}
		}
	}
	for _, own := range []string{"127.0.0.1", "::1", "192.0.2.7"} {
		for _, port := range []uint16{layout.ProxyPort, layout.RedirectPort, layout.DNSPort, layout.StatusPort} {
			if judge.Permit(rules.Endpoint{Host: own, Port: port}, netip.MustParseAddr(own), true) {
				t.Errorf("the egress may dial its own port %d on %s", port, own)
			}
		}
	}
}
