package desired

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/repo"
)

func TestAnUnreadableCredentialIsNotReplacedByAWiderOne(t *testing.T) {
	const forge, model, npm = "value of github for github.com/acme/*", "value of anthropic for github.com/acme/app", "value of npm for github.com/acme/*"
	for scope, want := range map[string][]string{
		`{"version": 2, "name": "mine", "kind": "Forge", "repos": ["github.com/acme/app"], "hosts": ["github.com"]}`: {"", model, npm},
		`{"version": 1, "name": "npm", "kind": "Header", "repos": ["Acme/App"], "fromANewerCLI": true}`:              {forge, model},
		`{"name": "npm", "kind": "Header", "repos": "github.com/acme/app"}`:                                          {forge, model},
		`{"kind": "Model", "repos": ["github.com/acme/app"]}`:                                                        {forge},
		`not JSON`: {""},

		`{"name": "github", "kind": "Forge", "repos": ["*"]}`:                                 {forge, model, npm},
		`{"name": "github", "kind": "Forge", "repos": ["github.com/rival/app"]}`:              {forge, model, npm},
		`{"name": "work", "kind": "Forge", "repos": 1, "hosts": ["git.example.com"]}`:         {forge, model, npm},
		`{"name": "other", "kind": "Header", "repos": ["github.com/acme/app"], "more": true}`: {forge, model, npm},
	} {
		stored := storedTokens(t)
		stored.Unreadable = append(stored.Unreadable, credential.Salvage(&corev1.Secret{Data: map[string][]byte{credential.ScopeKey: []byte(scope)}}))
		if diff := cmp.Diff(want, held(sandbox(t, func(*spec) {}).Policies(stored))); diff != "" {
			t.Errorf("beside %s:\n%s", scope, diff)
		}
	}
}

func TestAnotherSpellingDoesNotEscapeToAWiderToken(t *testing.T) {
	stored := storedTokens(t)
	narrow := credential.Credential{Value: "value for client-a", Scope: credential.Scope{
		Name: "work", Kind: credential.Forge, Hosts: []string{"git.example.com"}, Repos: []repo.Pattern{"git.example.com/client-a/*"},
	}}
	stored.Credentials = append(stored.Credentials, narrow)
	for path, want := range map[string]string{"Client-A/app": narrow.Value, "client-ab/app": "value of work"} {
		if got := sandbox(t, func(s *spec) { s.Repo = "https://git.example.com/" + path }).Policies(stored).Dispatcher.Token; got != want {
			t.Errorf("%s gets the %s", path, got)
		}
	}
}
