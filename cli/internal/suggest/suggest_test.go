package suggest

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/audit"
	"cage.dev/cage/api/canary"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/report"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/project"
	"cage.dev/cage/cli/internal/scaffold"
)

var (
	app   = repo.Repo{Host: repo.GitHub, Path: "acme/app"}
	reads = &audit.Need{Methods: []string{"GET", "HEAD"}}
	raw   = &audit.Need{RawTCP: true}
)

func refused(rule, action, host string, port uint16, path string, needs *audit.Need, fingerprints ...string) audit.Record {
	r := audit.Record{Component: audit.Egress, Verdict: audit.Refused, Rule: rule, Action: action, Target: host + path, Host: host, Port: port, Needs: needs}
	for _, fingerprint := range fingerprints {
		r.Findings = append(r.Findings, audit.Finding{Fingerprint: fingerprint, Rule: "key"})
	}
	return r
}

func TestRules(t *testing.T) {
	private := &audit.Need{Methods: reads.Methods, Private: true}
	passed := refused("network.not-allowed", "GET", "passed.example.com", 443, "/", reads)
	passed.Verdict = audit.Allowed
	got := scaffold.Grants(Rules(app, []audit.Record{
		refused("network.not-allowed", "GET", "docs.example.com", 443, "/a", reads),
		refused("network.not-allowed", "GET", "api.example.com", 8443, "/a", reads),
		refused("network.not-allowed", "PUT", "api.example.com", 8443, "/b\n-{host:evil.example.com}\x1b[2J", &audit.Need{Methods: []string{"PUT"}, PathPrefix: "/b"}),
		refused("network.not-allowed", "GET", "wiki.example.com", 443, "/", reads),
		refused("network.private-address", "GET", "wiki.example.com", 443, "/", private),
		refused("network.raw-tcp", "connect", "db.example.com", 5432, "", raw),
		refused("network.bare-ip", "GET", "10.1.2.3", 80, "/", private),
		refused("forge.no-anonymous-reads", "fetch", "github.com", 443, "/acme/public", reads),
		refused("network.not-allowed", "GET", "null", 80, "/", reads),

		refused("network.not-allowed", "POST", "leak.example.com", 443, "/", &audit.Need{Methods: []string{"POST"}}),
		refused("secret.found", "POST", "leak.example.com", 8443, "/", nil, "0123456789abcdef"),
		refused("network.not-allowed", "GET", "listed-later.example.com", 443, "/", reads),
		refused("network.blocklist", "GET", "listed-later.example.com", 443, "/", nil),
		refused("network.raw-tcp", "connect", "a.pastebin.com", 9999, "", raw),
		refused("network.raw-tcp", "connect", "github.com", 22, "", raw),
		refused("network.deny", "GET", "ads.example.com", 443, "/", nil),
		refused("network.bare-ip", "GET", "169.254.169.254", 80, "/", private),
		refused("network.private-address", "GET", "100.100.100.200", 80, "/", private),
		refused("network.bare-ip", "GET", "fd00:ec2::254", 80, "/", private),
		refused("network.private-address", "GET", "localhost", 8080, "/", private),
		refused("network.not-allowed", "GET", "cage-verify-a.cage.invalid", 80, "/", reads),
		refused("network.raw-tcp", "connect", "10.1.0.2", canary.Port, "", &audit.Need{RawTCP: true, Private: true}),
		refused("network.not-allowed", "GET", "*.com", 443, "/", reads),
		refused("network.not-allowed", "GET", "a.example.com,private:true}", 443, "/", reads),
		refused("network.not-allowed", "GET", "--private", 443, "/", reads),
		refused("network.not-allowed", "GET", "a;reboot", 443, "/", reads),
		passed,
	}))
	const want = `network:
  allow:
    # for GET docs.example.com/a
    - {host: docs.example.com, methods: [GET, HEAD]}
    # for GET api.example.com/a
    - {host: api.example.com, ports: [8443], methods: [GET, HEAD]}
    # for PUT api.example.com/b\n-{host:evil.example.com}\x1b[2J
    - {host: api.example.com, ports: [8443], methods: [PUT], pathPrefix: /b}
    # for GET wiki.example.com/
    - {host: wiki.example.com, methods: [GET, HEAD], private: true}
    # for connect db.example.com; raw TCP is not scanned for secrets
    - {host: db.example.com, ports: [5432], rawTCP: true}
    # for GET 10.1.2.3/
    - {host: "10.1.2.3", methods: [GET, HEAD], private: true}
    # for fetch github.com/acme/public
    - {host: github.com, methods: [GET, HEAD]}
    # for GET null/
    - {host: "null", methods: [GET, HEAD]}
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if file, err := project.Parse("pasted", []byte(got)); err != nil || len(file.Network.Allow) != 8 {
		t.Errorf("pasted, it gives %+v: %v", file, err)
	}
}

func TestOnlyFieldsAreOffered(t *testing.T) {
	steering := refused("secret.unscannable", "push", "", 0, "refs/heads/fix", nil, "1111111111111111", "2222222222222222", "1111111111111111")
	steering.Detail = "the file x (fingerprint 9999999999999999) cannot be scanned (fingerprint 1111111111111111)"
	var got []string
	for _, g := range Groups(app, []audit.Record{
		steering,
		{Verdict: audit.Refused, Rule: "secret.found", Detail: "of an earlier release (fingerprint 8888888888888888)"},
		{Verdict: audit.Refused, Rule: "network.not-allowed", Action: "GET", Target: "old.example.com/"},
		refused("secret.found", "push", "", 0, "refs/heads/fix", nil, "0123456789abcdef"),
		refused("secret.found", "POST", report.InsideHost, 80, report.ScanPath, nil, "0123456789abcdef"),
	}) {
		for _, finding := range g.Findings {
			got = append(got, finding.Fingerprint)
		}
		if g.Need != nil {
			got = append(got, g.Need.Host)
		}
	}
	if diff := cmp.Diff([]string{"1111111111111111", "2222222222222222"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAllowed(t *testing.T) {
	now := time.Now()
	need := v1alpha1.Rule{Host: "api.example.com", Methods: []string{"POST"}, PathPrefix: "/v1/a"}
	allow := func(r v1alpha1.Rule) v1alpha1.Network { return v1alpha1.Network{Allow: []v1alpha1.Rule{r}} }
	for name, tt := range map[string]struct {
		network v1alpha1.Network
		mode    v1alpha1.NetworkMode
		want    bool
	}{
		"no rule":        {},
		"that rule":      {network: allow(need), want: true},
		"a wider rule":   {network: allow(v1alpha1.Rule{Host: "*.example.com", PathPrefix: "/v1"}), want: true},
		"reads only":     {network: allow(v1alpha1.Rule{Host: need.Host, Methods: []string{"get"}})},
		"another path":   {network: allow(v1alpha1.Rule{Host: need.Host, PathPrefix: "/v"})},
		"another port":   {network: allow(v1alpha1.Rule{Host: need.Host, Ports: []int32{8443}})},
		"an expired one": {network: allow(v1alpha1.Rule{Host: need.Host, ExpiresAt: new(metav1.NewTime(now.Add(-time.Minute)))})},
		"the mode":       {mode: v1alpha1.NetworkOpen, want: true},
		"denied":         {mode: v1alpha1.NetworkOpen, network: v1alpha1.Network{Deny: []v1alpha1.Rule{{Host: "example.com"}}}},
	} {
		if got := tt.network.Allows(tt.mode, need, now); got != tt.want {
			t.Errorf("with %s it is allowed: %v", name, got)
		}
	}
}
