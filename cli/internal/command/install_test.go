package command

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/settings"
)

func TestAnUpgradeChangesOnlyWhatItsFlagsName(t *testing.T) {
	installed := func(change func(*settings.Settings)) settings.Settings {
		s := settings.Settings{
			SidecarImage: "registry.example.com/team/cage-sidecar@sha256:0", PullSecret: "{}",
			Uplink: policy.Uplink{Proxy: "http://proxy.example.com", ClusterCIDRs: []string{"198.51.100.0/24"}},
			Floor:  settings.Floor{LoosestMode: "Allowlist", DeniedHosts: []string{"a.example.com"}, NoPrivate: true, NoRawTCP: true, NoWaivers: true},
		}
		change(&s)
		return s
	}
	for args, change := range map[string]func(*settings.Settings){
		"":                                      func(*settings.Settings) {},
		"--registry=registry.example.com/team/": func(*settings.Settings) {},
		"--floor-no-raw-tcp=false":              func(s *settings.Settings) { s.Floor.NoRawTCP = false },
		"--floor-mode= --floor-deny=":           func(s *settings.Settings) { s.Floor.LoosestMode, s.Floor.DeniedHosts = "", nil },
		"--floor-deny=B.test.,*.a.test,b.test":  func(s *settings.Settings) { s.Floor.DeniedHosts = []string{"*.a.test", "b.test"} },
		"--proxy= --cluster-cidr=":              func(s *settings.Settings) { s.Uplink = policy.Uplink{} },
		"--registry=other.test --pull-secret=":  func(s *settings.Settings) { s.PullSecret = "" },
		"--registry=other.test":                 nil, // Refused: the nodes could not pull.
	} {
		var f settingFlags
		f.register(pflag.NewFlagSet("install", pflag.ContinueOnError))
		got := installed(func(*settings.Settings) {})
		err := f.set.Parse(strings.Fields(args))
		if err == nil {
			_, err = f.applyTo(&got)
		}
		if (err != nil) != (change == nil) {
			t.Errorf("%q: %v", args, err)
		} else if err == nil && !cmp.Equal(installed(change), got) {
			t.Errorf("%q:\n%s", args, cmp.Diff(installed(change), got))
		}
	}
}
