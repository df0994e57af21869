package desired

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"cage.dev/cage/api/credential"
	"cage.dev/cage/api/layout"
	"cage.dev/cage/api/policy"
	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/identity"
)

type spec = v1alpha1.AgentSandboxSpec

func sandbox(t *testing.T, edit func(*spec)) Sandbox {
	t.Helper()
	sb := &v1alpha1.AgentSandbox{
		ObjectMeta: metav1.ObjectMeta{Name: "fix", Namespace: "cage", UID: "0123456789"},
		Spec: spec{
			Repo: "git@github.com:acme/app.git", Branch: "fix", Agent: v1alpha1.Agent{Name: v1alpha1.AgentClaude},
			Network: v1alpha1.Network{Mode: v1alpha1.NetworkOpen}, Git: v1alpha1.Git{Push: new(true), ForcePush: v1alpha1.ForcePushOwn},
		},
	}
	edit(&sb.Spec)
	s, err := For(sb, settings.Settings{SidecarImage: "sidecar", AgentImage: "agent"})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// token's value names it, so that tests can tell which one went where.
func token(name string, repos repo.Pattern) credential.Credential {
	s, builtIn := credential.BuiltIn(name, "")
	if !builtIn {
		s = credential.Scope{Name: name, Kind: credential.Header, Hosts: []string{name + ".example.com"}, Header: "Authorization", Env: "TOKEN"}
	}
	s.Repos = []repo.Pattern{repos}
	return credential.Credential{Scope: s, Value: "value of " + name + " for " + string(repos)}
}

func storedTokens(t *testing.T) Stored {
	t.Helper()
	id, err := identity.New(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	work := credential.Credential{Value: "value of work", Scope: credential.Scope{
		Name: "work", Kind: credential.Forge, Hosts: []string{"git.example.com"}, Repos: []repo.Pattern{"*"}, Username: "me",
	}}
	return Stored{Identity: id, Credentials: []credential.Credential{
		token("github", "*"), token("github", "github.com/acme/*"), token("github", "github.com/rival/app"), work,
		token("anthropic", "*"), token("anthropic", "github.com/acme/app"), token("openai", "*"),
		token("npm", "github.com/acme/*"), token("rival", "github.com/rival/*"), token("git", "*"),
	}}
}

func held(p Policies) []string {
	values := []string{p.Dispatcher.Token}
	for _, c := range p.Egress.Credentials {
		values = append(values, c.Value)
	}
	return values
}

func TestASandboxHoldsOnlyWhatIsGrantedToItsRepository(t *testing.T) {
	const forge, model, npm = "value of github for github.com/acme/*", "value of anthropic for github.com/acme/app", "value of npm for github.com/acme/*"
	for name, tt := range map[string]struct {
		edit  func(*spec)
		want  []string
		fault string
	}{
		"by default":              {edit: func(*spec) {}, want: []string{forge, model, npm}},
		"another agent":           {edit: func(s *spec) { s.Agent.Name = v1alpha1.AgentCodex }, want: []string{forge, "value of openai for *", npm}},
		"an empty list":           {edit: func(s *spec) { s.Credentials = []string{} }, want: []string{forge}},
		"a list":                  {edit: func(s *spec) { s.Credentials = []string{"github", "npm"} }, want: []string{forge, npm}},
		"another client's":        {edit: func(s *spec) { s.Credentials = []string{"rival"} }, want: []string{forge}, fault: `"rival"`},
		"one bound to a git host": {edit: func(s *spec) { s.Credentials = []string{"git"} }, want: []string{forge}, fault: `"git"`},
		"another git host":        {edit: func(s *spec) { s.Repo, s.Agent.Name = "https://git.example.com/a", v1alpha1.AgentNone }, want: []string{"value of work"}},
		"a host with no token":    {edit: func(s *spec) { s.Repo, s.Agent.Name = "https://evil.example/acme/app", v1alpha1.AgentNone }, want: []string{""}},
		"another port of it":      {edit: func(s *spec) { s.Repo, s.Agent.Name = "https://git.example.com:8/a", v1alpha1.AgentNone }, want: []string{""}},
		"reading another owner":   {edit: func(s *spec) { s.Git.ReadRepos = []string{"https://github.com/rival/app"} }, want: []string{forge, model, npm}, fault: "readRepos"},
	} {
		t.Run(name, func(t *testing.T) {
			p := sandbox(t, tt.edit).Policies(storedTokens(t))
			if diff := cmp.Diff(tt.want, held(p)); diff != "" || len(p.Dispatcher.ReadRepos) > 0 {
				t.Errorf("held credentials, with readRepos %v:\n%s", p.Dispatcher.ReadRepos, diff)
			}
			if (p.Fault == nil) != (tt.fault == "") || (p.Fault != nil && !strings.Contains(p.Fault.Error(), tt.fault)) {
				t.Errorf("fault is %v, want one about %q", p.Fault, tt.fault)
			}
		})
	}
}

func TestEachContainerGetsOnlyItsOwnSecrets(t *testing.T) {
	s := sandbox(t, func(*spec) {})
	docs, err := s.Documents(s.Policies(storedTokens(t)))
	if err != nil {
		t.Fatal(err)
	}
	egress, dispatcher := docs.Egress.Data[layout.PolicyKey], docs.Dispatcher.Data[layout.PolicyKey]
	for _, tt := range []struct{ secret, holder string }{{"value of github", "dispatcher"}, {"value of anthropic", "egress"}, {"PRIVATE KEY", "egress"}} {
		for holder, document := range map[string]string{"egress": string(egress), "dispatcher": string(dispatcher), "agent": docs.Session.Data[layout.SessionKey]} {
			if got := strings.Contains(document, tt.secret); got != (holder == tt.holder) {
				t.Errorf("the %s holds %q: %v", holder, tt.secret, got)
			}
		}
	}
	if _, err := policy.DecodeEgress(egress); err != nil {
		t.Error(err)
	}
	if _, err := policy.DecodeDispatcher(dispatcher); err != nil {
		t.Error(err)
	}
}

func TestAFaultyRestrictionClosesTheSandbox(t *testing.T) {
	for field, edit := range map[string]func(*spec){
		"network.deny":       func(s *spec) { s.Network.Deny = []v1alpha1.Rule{{Name: "a", Host: "a..b"}} },
		"secrets.patterns":   func(s *spec) { s.Secrets.Patterns = []v1alpha1.Pattern{{Name: "a", Regex: "hunter2("}} },
		"git.protectedPaths": func(s *spec) { s.Git.ProtectedPaths = []string{"[a"} },
	} {
		p := sandbox(t, func(s *spec) {
			s.Network.Allow, s.Forge.WriteIssues = []v1alpha1.Rule{{Name: "a", Host: "example.com"}}, true
			edit(s)
		}).Policies(storedTokens(t))
		open := p.Egress.Mode != policy.Allowlist || len(p.Egress.Allow)+len(p.Egress.ModelAPIs)+len(p.Egress.Credentials) > 0
		if open || p.Dispatcher.Push || p.Dispatcher.WriteIssues {
			t.Errorf("with a faulty %s the sandbox is not closed", field)
		}
		if p.Fault == nil || !strings.Contains(p.Fault.Error(), field) || strings.Contains(p.Fault.Error(), "hunter2") {
			t.Errorf("with a faulty %s the fault is %v", field, p.Fault)
		}
	}
}

func TestRulesAreCompiledAndAFaultyGrantIsLeftOut(t *testing.T) {
	p := sandbox(t, func(s *spec) {
		s.Network.Allow = []v1alpha1.Rule{
			{Name: "ssh", Host: "ssh.GitHub.com", Ports: []int32{443}, RawTCP: true},
			{Name: "docs", Host: "*.Example.COM.", Methods: []string{"get"}},
		}
		s.Git.ProtectedPaths = []string{"/Makefile", "./ci/"}
	}).Policies(Stored{})
	if diff := cmp.Diff([]policy.Rule{{Name: "docs", Host: "*.example.com", Methods: []string{"GET"}}}, p.Egress.Allow); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(append(policy.ProtectedGlobs(policy.DefaultProtectedPaths()...), "Makefile", "ci/**"), p.Dispatcher.ProtectedPaths); diff != "" {
		t.Error(diff)
	}
	if p.Fault == nil || !strings.Contains(p.Fault.Error(), "git host") || !p.Dispatcher.Push {
		t.Errorf("fault %v, push %v", p.Fault, p.Dispatcher.Push)
	}
}

func pod(t *testing.T, edit func(*spec)) *corev1.Pod {
	t.Helper()
	pod, err := sandbox(t, edit).Pod("ca", "digest")
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestTheAgentSharesNoVolumeWithASidecar(t *testing.T) {
	containers := pod(t, func(*spec) {}).Spec.Containers
	for _, mount := range containers[2].VolumeMounts {
		for _, sidecar := range containers[:2] {
			if slices.ContainsFunc(sidecar.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == mount.Name }) {
				t.Errorf("%s and %s both mount %s", containers[2].Name, sidecar.Name, mount.Name)
			}
		}
	}
}

func TestASmallLimitLowersTheDefaultRequest(t *testing.T) {
	got := pod(t, func(s *spec) {
		s.Pod.Resources.Limits.Memory, s.Pod.Resources.Requests.CPU = new(resource.MustParse("100Mi")), new(resource.MustParse("3"))
	}).Spec.Containers[2].Resources
	if got.Requests.Memory().String() != "100Mi" || got.Limits.Cpu().String() != "3" {
		t.Errorf("resources are %v", got)
	}
}

func TestAltered(t *testing.T) {
	for name, tt := range map[string]struct {
		edit    func(*corev1.PodSpec)
		altered bool
	}{
		"mirrored image":     {func(p *corev1.PodSpec) { p.Containers[0].Image = "mirror/sidecar" }, false},
		"added variable":     {func(p *corev1.PodSpec) { p.Containers[2].Env = append(p.Containers[2].Env, corev1.EnvVar{Name: "TZ"}) }, false},
		"added container":    {func(p *corev1.PodSpec) { p.Containers = append(p.Containers, corev1.Container{Name: "mesh"}) }, true},
		"added init":         {func(p *corev1.PodSpec) { p.InitContainers = append(p.InitContainers, corev1.Container{Name: "mesh"}) }, true},
		"removed fence":      {func(p *corev1.PodSpec) { p.InitContainers = nil }, true},
		"a sidecar's uid":    {func(p *corev1.PodSpec) { *p.Containers[2].SecurityContext.RunAsUser = layout.EgressUID }, true},
		"added mount":        {func(p *corev1.PodSpec) { p.Containers[2].VolumeMounts[0].Name = egressPolicyVolume }, true},
		"added volume":       {func(p *corev1.PodSpec) { p.Volumes = append(p.Volumes, corev1.Volume{Name: "token"}) }, true},
		"shared processes":   {func(p *corev1.PodSpec) { *p.ShareProcessNamespace = true }, true},
		"the host's network": {func(p *corev1.PodSpec) { p.HostNetwork = true }, true},
	} {
		want := &pod(t, func(*spec) {}).Spec
		got := want.DeepCopy()
		tt.edit(got)
		if err := Altered(want, got); (err != nil) != tt.altered {
			t.Errorf("%s: Altered = %v", name, err)
		}
	}
}
