package desired

import (
	"encoding/json"
	"testing"

	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/internal/goldentest"
)

// releasedSpec uses each part of the released API that reaches a pod's documents.
const releasedSpec = `
base: main
env: [{name: A, value: b}]
setup: make
services: [{name: db, image: postgres, ports: [5432]}]
network:
  allow: [{name: docs, host: docs.example.com, methods: [GET], pathPrefix: /a, expiresAt: "2100-01-01T00:00:00Z"}, {name: db, host: db.example.com, ports: [5432], private: true, rawTCP: true}]
  deny: [{name: ads, host: ads.example.com}]
git: {protectedPaths: ["deploy/**"], readRepos: ["https://github.com/acme/lib"]}
forge: {writeIssues: true}
secrets: {patterns: [{name: own, regex: "own_[0-9]{9}"}], waivers: [{fingerprint: 0123456789abcdef}]}
`

// newFields lists what the programs in a released pod would not understand.
func newFields(t *testing.T, edit func(*spec)) []string {
	t.Helper()
	s := sandbox(t, edit)
	policies := s.Policies(storedTokens(t))
	d, err := s.Documents(policies)
	if err != nil || policies.Fault != nil {
		t.Fatal(err, policies.Fault)
	}
	found := goldentest.NewFields(t, "egress-policy", d.Egress.Data[layout.PolicyKey])
	found = append(found, goldentest.NewFields(t, "dispatcher-policy", d.Dispatcher.Data[layout.PolicyKey])...)
	return append(found, goldentest.NewFields(t, "session", []byte(d.Session.Data[layout.SessionKey]))...)
}

// An upgrade restarts no pod, and a running sidecar refuses everything if its policy has a field that it does not know.
func TestAnUpgradeAloneSendsNoNewField(t *testing.T) {
	document, err := yaml.YAMLToJSON([]byte(releasedSpec))
	if unknown := goldentest.NewFields(t, "sandbox-spec", document); err != nil || len(unknown) > 0 {
		t.Fatal(err, unknown)
	}
	for _, mode := range []v1alpha1.NetworkMode{v1alpha1.NetworkOpen, v1alpha1.NetworkRestrictWrites, v1alpha1.NetworkAllowlist} {
		for _, agent := range []v1alpha1.AgentName{"claude", "codex", "gemini", "none"} {
			found := newFields(t, func(s *spec) {
				if err := json.Unmarshal(document, s); err != nil {
					t.Fatal(err)
				}
				s.Network.Mode, s.Agent.Name = mode, agent
			})
			if len(found) > 0 {
				t.Errorf("%s, %s: a running pod would get %v; leave a new field out while it is not used", mode, agent, found)
			}
		}
	}
	if found := newFields(t, func(s *spec) { s.Forge.BotCommands = true }); len(found) != 1 {
		t.Errorf("control: a new feature gave the new fields %v", found)
	}
}
