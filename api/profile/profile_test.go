package profile

import (
	"strings"
	"testing"
)

func TestBuiltInProfilesAreWhole(t *testing.T) {
	for _, name := range Names() {
		if p := BuiltIn(name); p == nil || p.Package == "" || p.Key() == "" || len(p.Resume)*len(p.Run)*len(p.Continue) == 0 || p.Instructions == "" {
			t.Errorf("%s has the profile %+v", name, p)
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for document, cause := range map[string]string{
		"run: [a]":                                         "command is missing",
		"command: [a]\ncomand: [b]":                        "comand",
		"command: [a]\npackage: --registry=x":              "package",
		"command: [a]\ncarry: [../.ssh]":                   "../.ssh",
		"command: [a]\ninstructions: /etc/motd":            "/etc/motd",
		"command: [a]\nenv: [{name: 'A=B', value: c}]":     "A=B",
		"command: [a]\nfiles: [{path: ~/a, content: b}]\n": "~/a",
	} {
		if _, err := Parse([]byte(document)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want an error about %q", document, err, cause)
		}
	}
}
