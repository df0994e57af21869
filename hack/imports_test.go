package hack

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "cage.dev/cage/"

// pkg is a package of this module. Paths within the module have no prefix, and others start with "+".
type pkg struct {
	path string
	// imports are its own, links are all that it reaches, and testImports are its tests' own.
	imports, links, testImports []string
}

// under reports whether path is one of the packages, or lies below one.
func under(path string, packages ...string) bool {
	return slices.ContainsFunc(packages, func(p string) bool { return path == p || strings.HasPrefix(path, p+"/") })
}

func ours(path string) bool { return !strings.HasPrefix(path, "+") }

func links(p pkg) []string       { return p.links }
func imports(p pkg) []string     { return p.imports }
func testImports(p pkg) []string { return p.testImports }

// importRules each have an example of what they forbid, so that none can go dead unnoticed.
var importRules = []struct {
	reason  string
	among   func(pkg) []string
	forbids func(from, to string) bool
	example [2]string
}{
	{
		"TruffleHog is AGPL-3.0 and takes 2 s to start, so only cage-gate links it", links,
		func(from, to string) bool {
			return under(to, "+github.com/trufflesecurity/trufflehog") && !under(from, "dispatcher/cmd/cage-gate")
		},
		[2]string{"dispatcher/cmd/cage-dispatcher", "+github.com/trufflesecurity/trufflehog/v3/pkg/engine"},
	},
	{
		"the sidecars never talk to the cluster, and stay small", links,
		func(from, to string) bool {
			return under(from, "egress", "dispatcher", "internal") && under(to, "+k8s.io")
		},
		[2]string{"egress/cmd/cage-egress", "+k8s.io/api/core/v1"},
	},
	{
		"cage-agent has no way to the cluster, and each sandbox holds a copy of it", links,
		func(from, to string) bool {
			return under(from, "cli/cmd/cage-agent") && under(to, "+k8s.io/client-go", "+k8s.io/api")
		},
		[2]string{"cli/cmd/cage-agent", "+k8s.io/client-go/rest"},
	},
	{
		"the pod and the host speak through api/agentcmd, and share only these packages", links,
		func(from, to string) bool {
			return under(from, "cli/cmd/cage-agent") && under(to, "cli/internal") &&
				!under(to, "cli/internal/gitrun", "cli/internal/transfer", "cli/internal/duplex", "cli/internal/toolchain")
		},
		[2]string{"cli/cmd/cage-agent", "cli/internal/cluster"},
	},
	{
		"command is the top of the CLI: only main uses it", links,
		func(from, to string) bool { return to == "cli/internal/command" && from != "cli/cmd/cage" },
		[2]string{"cli/cmd/cage-guest", "cli/internal/command"},
	},
	{
		"use cases return values, so that any front end can show them", links,
		func(from, to string) bool {
			useCase := under(from, "cli/internal/sandbox", "cli/internal/plan", "cli/internal/auth", "cli/internal/suggest", "cli/internal/driver")
			return useCase && under(to, "cli/internal/ui", "cli/internal/dash", "+github.com/spf13/cobra")
		},
		[2]string{"cli/internal/sandbox", "cli/internal/ui"},
	},
	{
		"flags flow one way: to a spec, to a plan, to a use case, to the cluster", links,
		func(from, to string) bool {
			layers := []string{"cli/internal/spec", "cli/internal/project", "cli/internal/plan"}
			above := slices.Concat(layers[slices.Index(layers, from)+1:], []string{"cli/internal/sandbox", "cli/internal/cluster", "cli/internal/driver"})
			return slices.Contains(layers, from) && under(to, above...)
		},
		[2]string{"cli/internal/spec", "cli/internal/plan"},
	},
	{
		"policy and object builders decide, and never act", imports, // fmt itself links os.
		func(from, to string) bool {
			pure := under(from, "api/policy", "api/repo", "controllers/internal/desired", "cli/internal/spec", "cli/internal/suggest",
				"egress/internal/rules", "dispatcher/internal/rules", "dispatcher/internal/github/graph")
			return pure && under(to, "+os", "+net/http", "+k8s.io/client-go", "+sigs.k8s.io/controller-runtime", "cli/internal/cluster")
		},
		[2]string{"api/policy", "+os"},
	},
	{
		"components share only api, egress/scan and internal; e2e drives the built programs", links,
		func(from, to string) bool {
			component, _, _ := strings.Cut(from, "/")
			embedded := component == "cli" && under(to, "config", "vagrant")
			return ours(to) && !embedded && !under(to, component, "api", "egress/scan", "internal")
		},
		[2]string{"egress/internal/proxy", "dispatcher/internal/rules"},
	},
	{
		"other tests may use the simulated internet, and nothing else of e2e", testImports,
		func(from, to string) bool { return !under(from, "e2e") && under(to, "e2e") && !under(to, "e2e/world") },
		[2]string{"cli/internal/command", "e2e/rig"},
	},
}

func list(t *testing.T, goos string) (all []pkg) {
	const format = `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}};{{join .TestImports " "}} {{join .XTestImports " "}}`
	cmd := exec.Command("go", "list", "-e", "-tags", "e2e", "-f", format, "./...")
	cmd.Dir, cmd.Env = "..", append(os.Environ(), "GOOS="+goos)
	out, err := cmd.Output()
	if err != nil || !strings.Contains(string(out), "k8s.io/client-go") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		var columns [4][]string
		for i, column := range strings.Split(line, ";") {
			for path := range strings.FieldsSeq(column) {
				columns[i] = append(columns[i], strings.TrimPrefix("+"+path, "+"+module))
			}
		}
		all = append(all, pkg{columns[0][0], columns[1], columns[2], columns[3]})
	}
	return all
}

func TestImports(t *testing.T) {
	for _, goos := range []string{"linux", "darwin"} {
		all := list(t, goos)
		for _, rule := range importRules {
			if !rule.forbids(rule.example[0], rule.example[1]) || !slices.ContainsFunc(all, func(p pkg) bool { return p.path == rule.example[0] }) {
				t.Errorf("the rule %q does not catch its example", rule.reason)
			}
			for _, p := range all {
				if i := slices.IndexFunc(rule.among(p), func(to string) bool { return rule.forbids(p.path, to) }); i >= 0 {
					t.Errorf("on %s, %s uses %s: %s", goos, p.path, rule.among(p)[i], rule.reason)
				}
			}
		}
	}
}
