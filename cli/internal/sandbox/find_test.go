package sandbox

import (
	"strings"
	"testing"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/cli/internal/checkout"
	"cage.dev/cage/cli/internal/cluster"
)

func TestPick(t *testing.T) {
	on := func(path string) repo.Repo { return repo.Repo{Host: repo.GitHub, Path: path} }
	var all []cluster.Sandbox
	for _, s := range [][3]string{{"app-fix", "acme/app", "fix"}, {"app-docs", "acme/app", "docs"}, {"web-fix", "acme/web", "fix"}} {
		object := &v1alpha1.AgentSandbox{Spec: v1alpha1.AgentSandboxSpec{Branch: v1alpha1.RefName(s[2])}}
		object.Name = s[0]
		all = append(all, cluster.Sandbox{AgentSandbox: object, Repo: on(s[1])})
	}
	for _, tt := range []struct {
		name string
		here checkout.Checkout
		want string
	}{
		{"docs", checkout.Checkout{}, "app-docs"},
		{"docs", checkout.Checkout{Repo: on("acme/web")}, "app-docs"},
		{"fix", checkout.Checkout{}, "app-fix web-fix"},
		{"fix", checkout.Checkout{Repo: on("acme/web"), Branch: "main"}, "web-fix"},
		{"fix", checkout.Checkout{Repo: on("acme/elsewhere"), Branch: "fix"}, "app-fix web-fix"},
		{"web-fix", checkout.Checkout{}, "web-fix"},
		{"fxi", checkout.Checkout{Repo: on("acme/web"), Branch: "fix"}, ""},
		{"", checkout.Checkout{Repo: on("acme/app"), Branch: "docs"}, "app-docs"},
		{"", checkout.Checkout{Repo: on("acme/app"), Branch: "main"}, "app-fix app-docs"},
	} {
		var names []string
		for _, s := range pick(all, tt.name, tt.here) {
			names = append(names, s.Name)
		}
		if got := strings.Join(names, " "); got != tt.want {
			t.Errorf("%q in %v gives %q, want %q", tt.name, tt.here, got, tt.want)
		}
	}
}
