package hack

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "cage.dev/cage/"

// under reports whether path is one of the packages, or lies below one.
func under(path string, packages ...string) bool {
	return slices.ContainsFunc(packages, func(p string) bool { return path == p || strings.HasPrefix(path, p+"/") })
}

// forbidden gives the reason why pkg may not import dependency, or "". Paths in this module have no prefix.
func forbidden(pkg, dependency string, ours bool) string {
	component, _, _ := strings.Cut(pkg, "/")
	pure := under(pkg, "api/policy", "api/repo", "controllers/internal/desired", "cli/internal/spec", "cli/internal/suggest",
		"egress/internal/rules", "dispatcher/internal/rules", "dispatcher/internal/github/graph")
	switch {
	case strings.Contains(dependency, "trufflehog") && !under(pkg, "dispatcher/cmd/cage-gate"):
		return "TruffleHog is AGPL-3.0 and takes 2 s to start, so only cage-gate links it"
	case pure && (under(dependency, "os", "net/http", "k8s.io/client-go") || strings.Contains(dependency, "controller-runtime")):
		return "policy and object builders decide, and never act"
	case under(pkg, "egress", "dispatcher", "internal") && strings.Contains(dependency, "k8s.io/"):
		return "the sidecars never talk to the cluster, and stay small"
	case !ours || under(dependency, "api", component):
		return ""
	case under(pkg, "egress", "dispatcher") && under(dependency, "internal", "egress/scan"):
		return ""
	case component == "cli" && under(dependency, "config", "vagrant", "egress/scan", "internal/spare"):
		return ""
	}
	return "components share only api, egress/scan and internal; e2e drives the built programs"
}

func TestImports(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir = ".."
	out, err := list.Output()
	if err != nil || !strings.Contains(string(out), "trufflehog") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		for _, path := range fields[1:] {
			dependency, ours := strings.CutPrefix(path, module)
			if why := forbidden(pkg, dependency, ours); why != "" {
				t.Errorf("%s imports %s: %s", pkg, dependency, why)
			}
		}
	}
}
