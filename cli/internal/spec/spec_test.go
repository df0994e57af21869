package spec

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

var app = repo.Repo{Host: repo.GitHub, Path: "acme/app"}

func rule(t *testing.T, o RuleOptions) v1alpha1.Rule {
	t.Helper()
	r, err := Rule(o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestATargetMeansTheSameHoweverItIsTyped(t *testing.T) {
	for want, targets := range map[string][]string{
		"example.com":          {"example.com", " Example.COM. ", "https://example.com", "http://example.com/"},
		"*.example.com:8443":   {"*.Example.com:8443", "https://*.example.com:8443/"},
		"example.com/a%20b":    {"example.com/a%20b/", "https://example.com/a b"},
		"xn--bcher-kva.test":   {"bücher.test"},
		"2001:db8::1":          {"2001:DB8::1", "[2001:db8:0::1]"},
		"[2001:db8::1]:443":    {"[2001:db8::1]:443"},
		"203.0.113.7:5432/x/y": {"203.0.113.7:5432/x/y"},
	} {
		for _, target := range targets {
			if got := rule(t, RuleOptions{Target: target}); Describe(got) != want || got.Name != rule(t, RuleOptions{Target: want}).Name {
				t.Errorf("%q is %q, named %s; want %q", target, Describe(got), got.Name, want)
			}
		}
	}
}

func TestAllowAndDenyUndoEachOther(t *testing.T) {
	var network v1alpha1.Network
	host := rule(t, RuleOptions{Target: "a.example.com"})
	allow := func() error { return Allow(&network, app, host) }
	for i, step := range []struct {
		do          func() error
		allow, deny int
	}{
		{allow, 1, 0},
		{allow, 1, 0},
		{func() error { Deny(&network, host); return nil }, 0, 1},
		{allow, 1, 0},
	} {
		if err := step.do(); err != nil || len(network.Allow) != step.allow || len(network.Deny) != step.deny {
			t.Fatalf("step %d: %+v, %v", i, network, err)
		}
	}
}

func TestAGrantThatCouldNeverApplyChangesNothing(t *testing.T) {
	for cause, o := range map[string]RuleOptions{
		"blocklist":        {Target: "www.pastebin.com"},
		"deny beats allow": {Target: "a.example.com"},
		"git host":         {Target: "github.com:22", TCP: true},
	} {
		network := v1alpha1.Network{Deny: []v1alpha1.Rule{{Name: "wide", Host: "*.Example.com"}}}
		before := network.DeepCopy()
		if err := Allow(&network, app, rule(t, o)); err == nil || !strings.Contains(err.Error(), cause) || !cmp.Equal(*before, network) {
			t.Errorf("%s: got %v, and %+v", o.Target, err, network)
		}
	}
}

func TestAnExpiryIsNeverRoundedDown(t *testing.T) {
	now := time.Unix(100, 1)
	network := v1alpha1.Network{Allow: []v1alpha1.Rule{rule(t, RuleOptions{Target: "example.com", Until: now})}}
	if Prune(&network, now); len(network.Allow) != 1 {
		t.Fatal("the rule ended early")
	}
	if Prune(&network, now.Add(time.Second)); len(network.Allow) != 0 {
		t.Error("the rule outlasted its time")
	}
}

func TestMemoryAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]string{"4Gi": "4Gi", "4G": "4Gi", "4gb": "4Gi", "4 GiB": "4Gi", "512m": "512Mi", "1.5g": "1536Mi", "4": "", "1M": "", "-1G": ""} {
		got, err := limits("", text)
		if (err != nil) != (want == "") || (err == nil && got.Memory.String() != want) {
			t.Errorf("--memory %q gives %v, %v; want %q", text, got.Memory, err, want)
		}
	}
}

func TestYourOwnTokenIsReadOnlyUnlessYouSaySo(t *testing.T) {
	o := ScopeOptions{Name: "npm", Hosts: []string{"https://NPM.example.com/"}, Env: "NPM_TOKEN", Repos: []string{"Acme/*"}}
	for write, methods := range map[bool][]string{false: {"GET", "HEAD"}, true: nil} {
		o.Write = write
		s, err := Scope(o, "")
		if err != nil || s.Hosts[0] != "npm.example.com" || s.Repos[0] != "github.com/acme/*" || !cmp.Equal(s.Routes, []policy.Route{{Methods: methods}}) {
			t.Errorf("with --write=%v: %+v, %v", write, s, err)
		}
	}
}
