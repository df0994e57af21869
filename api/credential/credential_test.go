package credential

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
)

// version1 is a scope as users have it stored.
const version1 = `{"version":1,"name":"npm","kind":"Header","repos":["github.com/acme/*"],"hosts":["npm.example.com"],` +
	`"header":"Authorization","env":"NPM_TOKEN","routes":[{"methods":["GET","HEAD"]}]}`

func stored(scope, value string) *corev1.Secret {
	return &corev1.Secret{Data: map[string][]byte{ScopeKey: []byte(scope), ValueKey: []byte(value)}}
}

func TestVersion1RoundTrips(t *testing.T) {
	value := rand.Text()
	got, err := FromSecret(stored(version1, value+"\n"))
	want := Credential{Value: value, Scope: Scope{
		Version: 1, Name: "npm", Kind: Header, Repos: []repo.Pattern{"github.com/acme/*"}, Hosts: []string{"npm.example.com"},
		Header: "Authorization", Env: "NPM_TOKEN", Routes: []policy.Route{{Methods: []string{"GET", "HEAD"}}},
	}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Fatalf("FromSecret: %v\n%s", err, diff)
	}
	secret, err := got.Secret("cage")
	if err != nil || string(secret.Data[ScopeKey]) != version1 {
		t.Errorf("Secret: %v, scope %s", err, secret.Data[ScopeKey])
	}
}

func TestAFaultyCredentialIsRefusedWithoutItsValue(t *testing.T) {
	value := rand.Text()
	for name, secret := range map[string]*corev1.Secret{
		"git host":         stored(strings.Replace(version1, "npm.example.com", "api.github.com", 1), value),
		"suffix of forge":  stored(strings.Replace(version1, "npm.example.com", "*.com", 1), value),
		"no repository":    stored(strings.Replace(version1, `"github.com/acme/*"`, "", 1), value),
		"loose pattern":    stored(strings.Replace(version1, "acme/*", "acme*", 1), value),
		"unknown field":    stored(strings.Replace(version1, `"env"`, `"ports":[1],"env"`, 1), value),
		"header injection": stored(version1, value+"\r\nHost: x"),
		"no value":         stored(version1, ""),
		"no scope":         stored("", value),
	} {
		if _, err := FromSecret(secret); err == nil || strings.Contains(err.Error(), value) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBuiltInScopes(t *testing.T) {
	for _, tt := range []struct{ name, value, env string }{
		{"github", "", ""}, {"openai", "", "OPENAI_API_KEY"}, {"gemini", "", "GEMINI_API_KEY"},
		{"anthropic", "sk-ant-api", "ANTHROPIC_API_KEY"}, {"anthropic", "sk-ant-oat", "CLAUDE_CODE_OAUTH_TOKEN"},
	} {
		if s, ok := BuiltIn(tt.name, tt.value); !ok || s.Check() != nil || s.Env != tt.env {
			t.Errorf("BuiltIn(%q, %q) = %+v, %v; Check: %v", tt.name, tt.value, s, ok, s.Check())
		}
	}
}
