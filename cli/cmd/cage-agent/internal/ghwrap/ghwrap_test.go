package ghwrap

import (
	"strings"
	"testing"
)

func TestRefuse(t *testing.T) {
	for line, want := range map[string]string{
		"api user": "github.not-listed", "pr merge 1 --admin": "github.merge", "pr -R a/b merge": "github.merge",
		"pr --repo=a/b merge": "github.merge", "repo delete --yes": "github.delete",
		"": "", "pr merge --help": "", "pr create --title merge": "", "pr view merge": "", "help api": "", "pr -R merge list": "",
	} {
		got := ""
		if refused := Refuse(strings.Fields(line)); refused != nil {
			got = refused.Rule
		}
		if got != want {
			t.Errorf("gh %s: rule %q, want %q", line, got, want)
		}
	}
}
