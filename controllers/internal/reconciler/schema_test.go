package reconciler

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"cage.dev/cage/api/repo"
	"cage.dev/cage/api/settings"
	"cage.dev/cage/api/v1alpha1"
	"cage.dev/cage/controllers/internal/desired"
)

type spec = v1alpha1.AgentSandboxSpec

func TestSchemaDefaults(t *testing.T) {
	f := newFixture(t)
	sb := f.object("a")
	f.must(admin.Create(t.Context(), sb, client.DryRunAll))
	want := spec{
		Repo: sb.Spec.Repo, Branch: "fix", Agent: v1alpha1.Agent{Name: "claude"}, Network: v1alpha1.Network{Mode: "RestrictWrites"},
		Approvals: []v1alpha1.Approval{},
		Git:       v1alpha1.Git{Push: new(true), ForcePush: "Own"},
		Workspace: v1alpha1.Workspace{Size: new(resource.MustParse("20Gi"))},
	}
	if diff := cmp.Diff(want, sb.Spec); diff != "" {
		t.Error(diff)
	}
}

func TestSchemaRefusesBadSpecs(t *testing.T) {
	f := newFixture(t)
	allow := func(rule v1alpha1.Rule) func(*spec) {
		return func(s *spec) { rule.Name = "a"; s.Network.Allow = []v1alpha1.Rule{rule} }
	}
	for cause, edits := range map[string][]func(*spec){
		"spec.repo": {
			func(s *spec) { s.Repo = "" }, func(s *spec) { s.Repo = "acme/app" },
			func(s *spec) { s.Repo = "http://github.com/acme/app" }, func(s *spec) { s.Repo = "https://me:pw@github.com/acme/app" },
		},
		"spec.base":          {func(s *spec) { s.Base = "--upload-pack=x" }},
		"spec.network.mode":  {func(s *spec) { s.Network.Mode = "Closed" }},
		"allow[0].host":      {allow(v1alpha1.Rule{Host: "https://example.com"}), allow(v1alpha1.Rule{Host: "example.com:443"}), allow(v1alpha1.Rule{Host: "*"})},
		"rawTCP rule needs":  {allow(v1alpha1.Rule{Host: "example.com", RawTCP: true})},
		"allow[0].ports":     {allow(v1alpha1.Rule{Host: "example.com", Ports: []int32{70000}})},
		"belong in allow":    {func(s *spec) { s.Network.Deny = []v1alpha1.Rule{{Name: "a", Host: "example.com", Private: true}} }},
		"waivers[0].fingerp": {func(s *spec) { s.Secrets.Waivers = []v1alpha1.Waiver{{Fingerprint: "*"}} }},
	} {
		for _, edit := range edits {
			sb := f.object("a")
			edit(&sb.Spec)
			if err := admin.Create(t.Context(), sb, client.DryRunAll); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("spec %+v: got %v, want an error about %q", sb.Spec, err, cause)
			}
		}
	}
}

func TestSchemaAndCLIAgreeOnBranchNames(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{
		"a", "feat/a", "a@b", "größe", "a$(b)`c`;'\"", "a{b}]", "x/-y", "a./b", "x/HEAD", "a.locked", strings.Repeat("x", 250),
		"", "-a", "a b", "a..b", "a/", "/a", "a//b", ".a", "a/.b", "a.", "a.lock", "a.lock/b", "a~", "a^", "a:",
		"a?", "a*", "a[", `a\b`, "a@{1}", "a\x7f", "a\nb", "HEAD", "@", "refs/heads/main", strings.Repeat("x", 251),
	} {
		sb := f.object("a")
		sb.Spec.Branch = v1alpha1.RefName(name)
		if err, want := admin.Create(t.Context(), sb, client.DryRunAll), repo.CheckBranch(name); (err == nil) != (want == nil) {
			t.Errorf("branch %q: the schema says %v, the CLI %v", name, err, want)
		}
	}
}

func TestSchemaKeepsIdentityImmutable(t *testing.T) {
	f := newFixture(t)
	sb := f.create("a")
	for field, edit := range map[string]func(*spec){
		"repo":             func(s *spec) { s.Repo = "https://github.com/acme/other" },
		"branch":           func(s *spec) { s.Branch = "main" },
		"base":             func(s *spec) { s.Base = "v1" },
		"storageClassName": func(s *spec) { s.Workspace.StorageClassName = new("fast") },
	} {
		if err := f.edit(sb.DeepCopy(), edit); err == nil || !strings.Contains(err.Error(), field+" is immutable") {
			t.Errorf("changing %s: got %v", field, err)
		}
	}
	f.must(f.edit(sb, func(s *spec) { s.Network.Mode = v1alpha1.NetworkAllowlist }))
}

func TestSamplesAreValid(t *testing.T) {
	f := newFixture(t)
	samples, err := filepath.Glob(root + "/config/samples/*.yaml")
	if err != nil || len(samples) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, path := range samples {
		text, err := os.ReadFile(path)
		f.must(err)
		sb := &v1alpha1.AgentSandbox{}
		f.must(yaml.UnmarshalStrict(text, sb))
		sb.Namespace = f.namespace.Name
		f.must(admin.Create(t.Context(), sb, client.DryRunAll))
		s, err := desired.For(sb, settings.Settings{})
		f.must(err)
		f.must(s.Policies(desired.Stored{}).Fault)
	}
}

// One stored object that Go cannot decode would stop the operator for everyone.
func TestSchemaTakesOnlyWhatTheOperatorCanRead(t *testing.T) {
	f := newFixture(t)
	sb := f.create("a")
	const expiry, memory = `{"network":{"deny":[{"name":"a","host":"example.com","expiresAt":%s}]}}`, `{"pod":{"resources":{"limits":{"memory":%s}}}}`
	for _, tt := range []struct {
		field, value string
		valid        bool
	}{
		{expiry, `"2030-01-31T12:00:00.5+02:00"`, true}, {expiry, `"2030-01-31t12:00:00z"`, false},
		{expiry, `"9999-12-31T23:00:00-02:00"`, false}, {expiry, `"2030-13-31T12:00:00Z"`, false},
		{memory, `"1.5Gi"`, true}, {memory, `2`, true}, {memory, `"1e1.5"`, false}, {memory, `"1..5"`, false},
	} {
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":`+tt.field+`}`, tt.value))
		if err := admin.Patch(t.Context(), sb.DeepCopy(), patch, client.DryRunAll); (err == nil) != tt.valid || (err != nil && !apierrors.IsInvalid(err)) {
			t.Errorf("%s: got %v", tt.value, err)
		}
	}
}
