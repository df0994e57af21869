package spec

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
)

var (
	ownRepo = repo.Repo{Host: repo.GitHub, Path: "acme/app"}
	soon    = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
)

// typed applies commands such as "allow a.test/x GET for" to a network.
func typed(network *v1alpha1.Network, commands ...string) error {
	for _, command := range commands {
		words := strings.Fields(command)
		o := RuleOptions{Target: words[1]}
		for _, word := range words[2:] {
			switch word {
			case "for":
				o.Until = soon
			case "private":
				o.Private = true
			case "tcp":
				o.TCP = true
			default:
				o.Methods = append(o.Methods, word)
			}
		}
		rule, err := Rule(o)
		if err == nil && words[0] == "allow" {
			err = Allow(network, ownRepo, rule)
		} else if err == nil {
			Deny(network, rule)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hosts(network v1alpha1.Network) string {
	var words []string
	for _, rule := range network.Allow {
		words = append(words, "allow "+rule.Host)
	}
	for _, rule := range network.Deny {
		words = append(words, map[bool]string{true: "deny ", false: "suspended "}[rule.StartsAt == nil]+rule.Host)
	}
	return strings.Join(words, ", ")
}

func TestATimedRuleNeverRemovesALastingOne(t *testing.T) {
	for _, tt := range [][3]string{
		{"deny a.test; allow a.test for", "allow a.test, suspended a.test", "deny a.test"},
		{"deny a.test; allow a.test for; allow a.test for", "allow a.test, suspended a.test", "deny a.test"},
		{"deny a.test; deny a.test for", "deny a.test, deny a.test", "deny a.test"},
		{"deny a.test; allow a.test for; deny a.test", "deny a.test", "deny a.test"},
		{"allow a.test; allow a.test for", "allow a.test, allow a.test", "allow a.test"},
		{"allow a.test; deny a.test for", "allow a.test, deny a.test", "allow a.test"},
		{"deny a.test; deny a.test for; allow a.test", "allow a.test", "allow a.test"},
	} {
		var network v1alpha1.Network
		if err := typed(&network, strings.Split(tt[0], "; ")...); err != nil {
			t.Fatal(err)
		}
		for _, rules := range [][]v1alpha1.Rule{network.Allow, network.Deny} {
			if len(rules) == 2 && rules[0].Name == rules[1].Name {
				t.Errorf("%s: two rules of a list are named %q", tt[0], rules[0].Name)
			}
		}
		meanwhile := hosts(network)
		Prune(&network, soon.Add(time.Second))
		if diff := cmp.Diff(tt, [3]string{tt[0], meanwhile, hosts(network)}); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWhatCannotBeAllowedIsAnError(t *testing.T) {
	for commands, want := range map[string]string{
		"deny 203.0.113.0/24":                           "range",
		"deny 10/8":                                     "range",
		"deny 10.0.0.0/255.0.0.0":                       "range",
		"deny 10.0.0.1-10.0.0.9":                        "range",
		"deny 10.0.0.*":                                 "range",
		"allow 2001:db8::/32":                           "range",
		"allow [2001:db8::]/32":                         "range",
		"deny http://203.0.113.7/24":                    "",
		"deny 203.0.113.7/admin":                        "",
		"deny a.test; allow www.a.test":                 "deny beats allow",
		"deny *.a.test; allow a.test":                   "deny beats allow",
		"deny a.test for; allow www.a.test":             "until 2030",
		"deny a.test POST PUT; allow a.test/v1 POST":    "deny beats allow",
		"deny a.test POST; allow a.test:5432 tcp":       "deny beats allow",
		"deny a.test POST; allow a.test":                "",
		"deny a.test; allow ba.test":                    "",
		"allow 10.1.2.3":                                "--private",
		"allow localhost:3000":                          "--private",
		"allow 10.1.2.3 private":                        "",
		"allow github.com/acme/lib":                     "--read-repo",
		"allow api.github.com POST":                     "anonymous reads",
		"allow github.com/acme/public GET HEAD":         "",
		"allow git.test/a/b.git/git-receive-pack":       "own branch",
		"allow *.amazonaws.com":                         "anyone can get a name",
		"allow *.s3.amazonaws.com PUT":                  "anyone can get a name",
		"allow *.github.io":                             "anyone can get a name",
		"allow *.com":                                   "anyone can get a name",
		"allow *.github.io GET":                         "",
		"allow *.acme.github.io; allow *.example.co.uk": "",
		"allow *.internal private":                      "",
	} {
		err := typed(&v1alpha1.Network{}, strings.Split(commands, "; ")...)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", commands, err, want)
		}
	}
}

func TestResettle(t *testing.T) {
	specOf := func(mode v1alpha1.NetworkMode, commands ...string) v1alpha1.AgentSandboxSpec {
		s := v1alpha1.AgentSandboxSpec{Network: v1alpha1.Network{Mode: mode}}
		if err := typed(&s.Network, commands...); err != nil {
			t.Fatal(err)
		}
		return s
	}
	sb := &v1alpha1.AgentSandbox{Spec: specOf(v1alpha1.NetworkAllowlist, "allow file.test", "allow both.test", "allow mine.test", "deny ads.test")}
	sb.Spec.Git = v1alpha1.Git{Push: new(false), ProtectedPaths: []string{"by-file", "by-kubectl"}}
	files := specOf("", "allow file.test", "allow both.test")
	files.Git.ProtectedPaths = []string{"by-file"}
	NoteFromFiles(sb, files)
	Own(sb, sb.Spec.Network.Allow[1])

	got := Resettle(sb, specOf(v1alpha1.NetworkOpen, "allow new.test"), specOf(""))
	if want := "allow new.test, allow both.test, allow mine.test, deny ads.test"; hosts(got.Network) != want || got.Network.Mode != v1alpha1.NetworkAllowlist {
		t.Errorf("got %s in %s, want %s in Allowlist", hosts(got.Network), got.Network.Mode, want)
	}
	if diff := cmp.Diff(v1alpha1.Git{Push: new(false), ProtectedPaths: []string{"by-kubectl"}}, got.Git); diff != "" {
		t.Error(diff)
	}
	flags := specOf(v1alpha1.NetworkOpen, "allow ads.test")
	if got := Resettle(sb, flags, flags); got.Network.Mode != v1alpha1.NetworkOpen || len(got.Network.Deny) > 0 {
		t.Errorf("flags gave %s in %s", hosts(got.Network), got.Network.Mode)
	}
	sb.Annotations = nil
	if got := Resettle(sb, specOf(""), specOf("")); hosts(got.Network) != hosts(sb.Spec.Network) {
		t.Errorf("a sandbox without a record kept only %s", hosts(got.Network))
	}
}

func TestATokenOfYourOwnNeedsItsRepositories(t *testing.T) {
	o := ScopeOptions{Name: "npm", Hosts: []string{"npm.example.com"}, Env: "NPM_TOKEN"}
	if s, err := Scope(o, ""); err == nil {
		t.Errorf("with none named, it is for %v", s.Repos)
	}
	o.Repos = []string{"*"}
	if s, err := Scope(o, ""); err != nil || s.Fit(ownRepo) == 0 {
		t.Errorf("with '*', it is for %v: %v", s.Repos, err)
	}
}
